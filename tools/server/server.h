// The HTTP APIs, over the models of a catalog. docs/server.md is the guide.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <lacuna/lacuna.hpp>

#include "formats/base/reporter.h"

namespace lacuna {

class Catalog;
class Registry;
struct Modelfile;

struct ServerOptions {
  [[nodiscard]] bool is_on_loopback() const {
    return host.starts_with("127.") || host == "localhost" || host == "::1";
  }

  std::string host = "127.0.0.1";
  int port = 8080;  ///< 0: any free one.
  std::string api_key = {};
  std::vector<std::string> allowed_origins = {};
  size_t max_queue = 32;                     ///< Requests that wait for a slot.
  size_t memory_budget = size_t{128} << 20;  ///< For all bodies, grammars and replies.
  // Defaults, which a request outranks.
  std::function<GenerateOptions(const Model&, const Modelfile&)> sampling_of = nullptr;
  std::string system = {};
  bool forbids_thinking = false;
  Warn log = [](const std::string& /*line*/) {};  ///< Any thread may call it.
};

/// Serves from its construction on. Its destruction cancels the answers and closes all connections.
class Server {
 public:
  /// The references must outlive this.
  Server(Catalog& catalog, Registry& registry, const ServerOptions& options);
  ~Server();

  [[nodiscard]] int port() const;

 private:
  class Router;
  std::unique_ptr<Router> router_;
};

}  // namespace lacuna
