#include "tools/server/loader.h"

#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/pages.h"
#include "tools/flag_names.h"
#include "tools/hub/conversions.h"
#include "tools/hub/repacked.h"
#include "tools/or_null.h"
#include "tools/sampling_fields.h"
#include "tools/server/small_thread.h"

namespace lacuna {
namespace {

class StoppableProgress : public Progress {
 public:
  explicit StoppableProgress(const std::atomic<bool>& gives_up) : gives_up_(gives_up) {}

  void advance(double /*amount*/) override {
    if (gives_up_) throw std::runtime_error("the server is shutting down");
  }

 private:
  const std::atomic<bool>& gives_up_;
};

}  // namespace

Loader::Loader(LoaderOptions options) : options_(std::move(options)) {}

/// A model that waits for room would say the same at each try.
void Loader::warn(const std::string& message) {
  const std::lock_guard lock(warning_mutex_);
  if (message == last_warning_) return;
  last_warning_ = message;
  options_.log("warning: " + with_flag_names(message));
}

Reporter Loader::reporter() {
  return {
      .warn = [this](const std::string& message) { warn(message); },
      .note = options_.log,
      .start = [this](const std::string& /*task*/,
                      double /*total*/) { return std::make_unique<StoppableProgress>(gives_up_); }};
}

Loader::Files Loader::prepare(const Offer& offer) {
  std::ignore = followed_parameters(offer.modelfile().parameters, reporter().warn);
  std::filesystem::path path = offer.path;
  if (offer.cached) {
    HubSettings hub = HubSettings::from_environment(reporter());
    hub.is_offline = true;
    path = find_hub_model(*offer.cached, hub,
                          {.is_offline = true, .threads = options_.runtime.threads});
  }
  const std::optional<std::filesystem::path> folder = repack_once(path, reporter());
  return {path, folder ? std::optional(folder->string()) : std::nullopt};
}

Model Loader::open_model(const Offer& offer, const Files& files) {
  const std::optional<std::string> chat_template = offer.chat_template();
  ModelOptions options;
  options.adapter_path = or_null(offer.adapter);
  options.cache_folder = or_null(files.cache_folder);
  options.chat_template = or_null(chat_template);
  options.config_path = or_null(offer.config);
  options.tokenizer_path = or_null(offer.tokenizer);
  options.log = [](void* self, const char* message) { static_cast<Loader*>(self)->warn(message); };
  options.log_data = this;
  return Model(files.path, options);
}

std::optional<Batcher> Loader::open_batcher(const Model& model, const Offer& offer,
                                            size_t context) const try {
  // Some room for the requests is taken while the caches are fitted into the rest.
  constexpr uint64_t kUsualRequestBytes = uint64_t{24} << 20;
  const uint64_t room = std::min(kOwnStackBytes + kUsualRequestBytes,
                                 os::available_memory().value_or(UINT64_MAX) / 2);
  const Pages taken =
      Pages::allocate(room + options_.slots * SmallThread::kStackBytes, "the server's requests");
  SessionOptions session = options_.session;
  session.runtime = runtime_.handle();
  session.draft = offer.draft;
  std::optional<Batcher> batcher(std::in_place, model, session, options_.slots);
  context = std::min(context, model.info().trained_context);
  const size_t usual = batcher->info().context;
  if (usual >= context) return batcher;
  batcher.reset();
  for (size_t tokens = context; !batcher; tokens -= tokens / 8 + 1) {
    session.context = tokens > usual ? static_cast<int32_t>(tokens) : 0;
    try {
      batcher.emplace(model, session, options_.slots);
    } catch (const Exception& error) {
      if (error.status() != LACUNA_OUT_OF_MEMORY || session.context == 0) throw;
    }
  }
  options_.log(concat("For a num_ctx of ", context, ", ", offer.name, " gets a context of ",
                      batcher->info().context));
  return batcher;
} catch (const Exception& error) {
  if (error.status() != LACUNA_NO_ROOM) throw;
  return std::nullopt;
}

}  // namespace lacuna
