// OpenAI's HTTP API over one model. It uses the public API alone. docs/server.md is the guide.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <lacuna/lacuna.hpp>

namespace lacuna {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  ///< 0: any free one.
  std::string api_key = {};
  std::vector<std::string> allowed_origins = {};
  size_t max_queue = 32;                     ///< Requests that wait for a slot.
  size_t memory_budget = size_t{128} << 20;  ///< For all bodies, grammars and replies.
  std::string model_name = {};
  /// The model's file has changed, so no request can succeed. Any thread may call this.
  std::function<void(const Exception&)> on_lost_model = [](const Exception& /*error*/) {};
};

/// Serves from its construction on. Its destruction cancels the answers and closes all connections.
class Server {
 public:
  Server(const Model& model, Batcher& batcher, const ServerOptions& options);
  ~Server();

  [[nodiscard]] int port() const;

 private:
  class Routes;
  std::unique_ptr<Routes> routes_;
};

}  // namespace lacuna
