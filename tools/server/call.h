#pragma once

#include "formats/base/stopwatch.h"
#include "tools/server/intake.h"
#include "tools/server/metrics.h"
#include "tools/server/server.h"

namespace lacuna {

constexpr const char* kJsonType = "application/json";

/// What all requests share.
struct Services {
  Catalog& catalog;
  Registry& registry;
  ServerOptions options;
  /// Shared, since a dispatcher may be in a pass for a request when the server has ended.
  std::shared_ptr<MemoryBudget> budget = std::make_shared<MemoryBudget>(options.memory_budget);
  Intake intake{*budget};
  Metrics metrics = {};
  std::atomic<size_t> admitted = 0;
  // A conversion takes much memory, and so does a vocabulary as Json.
  std::mutex pull_turn = {};
  std::mutex show_turn = {};

  [[nodiscard]] size_t max_admitted() const { return registry.slots() + options.max_queue; }
};

/// One request, from its body to its reply, as the handler of its route sees it.
class Call {
 public:
  /// `path_argument` is what follows the fixed part of the route, decoded.
  Call(Services& services, Exchange& http, CallRecord& record, std::string path_argument);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  [[nodiscard]] Services& services() const { return services_; }
  [[nodiscard]] Catalog& catalog() const { return services_.catalog; }
  [[nodiscard]] Exchange& http() const { return http_; }
  [[nodiscard]] const std::string& path_argument() const { return path_argument_; }

  /// Calls `use` with the body, which is an object. Other bodies wait meanwhile. If it asks for a
  /// model that has yet to be loaded, it is ended there, and called again when that is done.
  void read(const std::function<void(Json& body)>& use);
  /// A server of one model gives that for any name.
  [[nodiscard]] Offer find_offer(std::string_view name) const;
  /// Counts it among the requests that run or wait. Throws if there are too many.
  void admit();

  // These two are for within `read`.

  /// The one that the body's `model` names. It stays loaded until the call ends.
  const ServedModel& use_model(const Json& body, Registry::Wishes wishes = {});
  void submit(CompletionRequest request);
  void submit(EmbeddingsRequest request);

  [[nodiscard]] const ServedModel& served() const { return *served_; }
  [[nodiscard]] const CompletionRequest& request() const { return ticket_->request(); }
  [[nodiscard]] const EmbeddingsRequest& embeddings_request() const {
    return ticket_->embeddings_request();
  }
  [[nodiscard]] double seconds() const { return Stopwatch(watch_).lap(); }
  [[nodiscard]] double load_seconds() const { return record_.load_seconds; }

  /// Sends the answer to what was submitted, as it comes if it is streamed.
  void answer(Reply&& reply);
  /// For a stream, in the handler of its failure. Throws that again if the client has left.
  ApiError note_failure();
  void send(const Json& json) const { http_.send(200, kJsonType, json.dump()); }

 private:
  void await_model();
  void follow(Reply& reply, bool is_streamed);

  Services& services_;
  Exchange& http_;
  CallRecord& record_;
  std::string path_argument_;
  Stopwatch watch_;
  bool is_admitted_ = false;
  bool is_named_ = false;
  std::optional<Registry::Claim> claim_;
  std::optional<ServedModel> served_;
  std::optional<Dispatcher::Ticket> ticket_;
  size_t awaited_ends_ = 0;
};

}  // namespace lacuna
