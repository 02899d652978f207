// The routes of Ollama's API that change Lacuna's cache.
#include <thread>

#include "formats/base/error.h"
#include "tools/flag_names.h"
#include "tools/hub/cache.h"
#include "tools/hub/conversions.h"
#include "tools/hub/hash.h"
#include "tools/hub/repacked.h"
#include "tools/server/access.h"
#include "tools/server/ollama_fields.h"
#include "tools/server/routes.h"

namespace lacuna::ollama {
namespace {

using namespace std::chrono_literals;

/// The client of a pull. When it has left, these throw, which ends the work; the next pull resumes
/// it. Any thread may use it.
class PullClient {
 public:
  PullClient(Exchange& http, bool is_streamed) : http_(http), is_streamed_(is_streamed) {}

  void tell(const Json& status) {
    const std::lock_guard lock(mutex_);
    http_.expect_client(" ");
    if (is_streamed_) http_.send_piece(status.dump() + '\n');
  }

 private:
  Exchange& http_;
  bool is_streamed_;
  std::mutex mutex_;
};

class PullProgress final : public Progress {
 public:
  PullProgress(PullClient& client, const std::string& task, double total)
      : client_(client),
        total_(std::max(total, 0.0)),
        // Clients draw a bar for each digest.
        status_(Json::Object{{"status", "pulling " + task},
                             {"digest", "sha256:" + content_id(task)}}) {}

  void advance(double amount) override {
    const std::lock_guard lock(mutex_);
    done_ += amount;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_time_ && done_ != total_) return;
    next_time_ = now + 100ms;
    status_.set("total", static_cast<uint64_t>(std::max(total_, done_)));
    status_.set("completed", static_cast<uint64_t>(done_));
    client_.tell(status_);
  }
  void skip(double amount) override { advance(amount); }

 private:
  PullClient& client_;
  double total_;
  Json status_;
  std::mutex mutex_;
  double done_ = 0;
  std::chrono::steady_clock::time_point next_time_;
};

void pull_from_hub(Call& call, const std::string& name, PullClient& client) {
  const std::optional<Offer> offered = call.catalog().find(name);
  if (offered && !offered->cached) return;  // Apps pull to make sure that a model is there.
  if (!is_hub_name(name)) {
    fail(ErrorKind::invalid_argument, quote(name),
         " is not here, and Lacuna pulls only from the Hugging Face hub; name a model as "
         "hf.co/owner/name:Q4_K_M or owner/name, or let Ollama pull this one",
         call.catalog().suggest(name));
  }
  HubName hub_name = parse_hub_name(name);
  if (hub_name.type.empty() && hub_name.file.empty()) hub_name.type = kUsualType;
  const Warn& log = call.services().options.log;
  const Reporter reporter{.warn = [&](const std::string& message) { log("warning: " + message); },
                          .note = log,
                          .start =
                              [&client](const std::string& task, double total) {
                                return std::make_unique<PullProgress>(client, task, total);
                              }};
  std::unique_lock turn(call.services().pull_turn, std::defer_lock);
  for (; !turn.try_lock(); std::this_thread::sleep_for(500ms)) {
    client.tell(Json::Object{{"status", "waiting for another pull"}});
  }
  const HubNeeds needs{.chat = true, .full_check = true, .every_file = true};
  repack_once(find_hub_model(hub_name, HubSettings::from_environment(reporter), needs), reporter);
  call.catalog().note_pull(hub_name.repository);
}

}  // namespace

void pull(Call& call) {
  check_ownership(call.services().options, call.http());
  std::string name;
  bool is_streamed = true;
  call.read([&](Json& body) {
    name = read_either_name(call, JsonField(body));
    is_streamed = JsonField(body)["stream"].boolean(true);
  });
  call.admit();
  const Json success = Json::Object{{"status", "success"}};
  PullClient client(call.http(), is_streamed);
  const auto fetch = [&] {
    client.tell(Json::Object{{"status", "pulling manifest"}});
    on_large_stack([&] { pull_from_hub(call, name, client); });
  };
  if (!is_streamed) {
    fetch();
    return call.send(success);
  }
  call.http().begin_stream(kLinesType);
  try {
    fetch();
    client.tell(success);
  } catch (const std::exception&) {
    call.http().send_piece(describe_error(call.note_failure()) + '\n');
  }
}

void delete_model(Call& call) {
  check_ownership(call.services().options, call.http());
  std::string name;
  call.read([&](Json& body) { name = read_either_name(call, JsonField(body)); });
  const Offer offer = call.catalog().require(name);
  if (!offer.cached) {
    throw ApiError(
        403, concat(quote(name),
                    offer.stored
                        ? " is in Ollama's store, which Lacuna never changes; let Ollama remove it"
                        : " was named at the server's start, so it stays"));
  }
  call.services().registry.unload(offer);
  const HubSettings hub = HubSettings::from_environment({});
  const HubName download{offer.cached->repository, std::string(kExactType)};
  if (offer.path != download_folder(download.repository, hub))
    remove_from_cache(*offer.cached, hub);
  // The plain name stands for the download too, from which its conversion would be made again.
  const bool is_still_there = call.catalog().find(offer.name).value_or(Offer{}).cached.has_value();
  if (is_still_there && offer.cached->file.empty()) remove_from_cache(download, hub);
  on_large_stack([&] { remove_repacked_orphans(hub); });
  call.http().send(200, nullptr, "");
}

}  // namespace lacuna::ollama
