#include <mutex>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/overwrite_guard.h"
#include "formats/base/paths.h"
#include "formats/base/utf8.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"
#include "tools/sampling_fields.h"
#include "tools/server/registry.h"
#include "tools/system/system.h"

namespace lacuna {

#ifdef LACUNA_HAS_SERVER
namespace {

/// A line is dropped if nobody reads the log, or else the server would stop for that.
void write_log(const std::string& message) {
  constexpr size_t kLongestLine = 2000;  // A pipe that has any room takes so much.
  static std::mutex mutex;
  const std::tm now = os::local_time(std::time(nullptr));
  std::array<char, 32> time{};
  std::ignore = std::strftime(time.data(), time.size(), "%Y-%m-%d %H:%M:%S ", &now);
  const std::string line = time.data() + cell(message, 0).substr(0, kLongestLine);
  const std::lock_guard lock(mutex);
  if (sys::takes_a_line(stderr)) note(trimmed(line));
}

/// For [NAME=]MODEL. It is fetched now, since no request downloads.
Offer offer_named(const std::string& word, ModelArguments model) {
  std::error_code ignored;
  const size_t sign =
      std::filesystem::exists(to_path(word), ignored) ? std::string::npos : word.find('=');
  const bool has_name = sign != std::string::npos && sign != 0;
  model.name = has_name ? word.substr(sign + 1) : word;
  const ModelPlaces places = locate_model(model, Use::text);
  Offer offer{.name = short_name(model),
              .path = to_path(places.path),
              .stored = find_in_store(model.name),
              .adapter = places.adapter_path,
              .tokenizer = model.tokenizer,
              .config = model.config};
  if (offer.name.ends_with(".tbm")) offer.name.resize(offer.name.size() - 4);
  if (offer.stored) offer.name = offer.stored->name;
  if (!std::filesystem::exists(to_path(model.name), ignored)) offer.alias = model.name;
  offer.name = repair_utf8(has_name ? word.substr(0, sign) : offer.name);
  return offer;
}

RegistryOptions registry_options(const ServeArguments& arguments, SessionOptions session) {
  constexpr size_t kModelsAtOnce = 4;
  const size_t named = arguments.models.size();
  RegistryOptions options;
  LoaderOptions& loading = options.loading;
  loading.runtime.threads = static_cast<size_t>(std::exchange(session.threads, 0));
  loading.runtime.memory = std::exchange(session.memory, 0);
  loading.runtime.models = named == 0 ? kModelsAtOnce : std::min(named, kModelsAtOnce);
  loading.session = session;
  loading.slots = arguments.parallel;
  loading.log = write_log;
  if (named == 1) options.keep_alive = Registry::Seconds(-1);
  options.keep_alive = arguments.keep_alive.value_or(options.keep_alive);
  return options;
}

/// The other half is for what no estimate covers, such as a schema while it is compiled.
size_t fit_budget(size_t usual, uint64_t cache_budget) {
  constexpr uint64_t kLeast = uint64_t{4} << 20;
  const uint64_t taken = kOwnStackBytes + cache_budget;
  const uint64_t half = (std::max(os::available_memory().value_or(UINT64_MAX), taken) - taken) / 2;
  return static_cast<size_t>(std::clamp<uint64_t>(half, kLeast, usual));
}

ServerOptions server_options(const ServeArguments& arguments) {
  ServerOptions options = arguments.server;
  // A header cannot carry the spaces, or the line end that a file leaves.
  options.api_key = trimmed(arguments.api_key.value_or(""));
  options.sampling_of = [&arguments](const Model& model, const Modelfile& modelfile) {
    return generate_options(model, {.parameters = followed_parameters(modelfile.parameters)},
                            arguments.sampling);
  };
  options.log = write_log;
  return options;
}

void warn_of_access(const ServeArguments& arguments, const ServerOptions& options) {
  const char* variable = std::getenv("LACUNA_API_KEY");
  if (options.api_key.empty() && (arguments.api_key || variable != nullptr)) {
    warn("the API key is empty, so there is no key, and the server demands none");
  }
  if (options.api_key.empty() && !options.is_on_loopback()) {
    warn("anyone who can reach this address can use the models; see --api-key");
  }
  for (const std::string& origin : options.allowed_origins) {
    if (origin == "*" || origin == "null" || origin.find("://") != std::string::npos) continue;
    warn(
        concat("no browser has the origin ", quote(origin), "; put http:// or https:// before it"));
  }
}

}  // namespace

void serve(const ServeArguments& arguments) {
  os::return_large_blocks();
  std::vector<Offer> named;
  for (const std::string& word : arguments.models)
    named.push_back(offer_named(word, arguments.model));
  const SessionSettings session(arguments.model);
  if (named.size() == 1) named.front().draft = session.draft;
  Catalog catalog(std::move(named));
  sys::exit_on_unreadable_page(concat("lacuna: ", unreadable_in_use("a model's file"), '\n'));
  sys::prepare_server();
  sys::defer_endings();

  Registry registry(registry_options(arguments, session));
  ServerOptions options = server_options(arguments);
  std::string offered;
  uint64_t cache_budget = 0;
  if (catalog.only() != nullptr) {
    // So that a fault in it stops the start, and not the first request.
    const ProgressBar waiting("Preparing the model");
    Registry::Claim claim(registry, *catalog.only());
    while (!claim.await(std::chrono::minutes(1))) {
    }
    offered = concat("a context of ", claim.dispatcher().context(), " tokens");
    cache_budget = claim.dispatcher().info().cache_budget;
  } else {
    const size_t count = catalog.list().size();
    offered = concat(count, count == 1 ? " model" : " models");
    if (count == 0)
      warn("there is no model yet; `lacuna pull NAME` gets one" + note_on_unread_store());
  }
  options.memory_budget = fit_budget(options.memory_budget, cache_budget);
  warn_of_access(arguments, options);
  const Server server(catalog, registry, options);
  const bool is_ipv6 = options.host.find(':') != std::string::npos;
  const std::string address =
      concat("http://", is_ipv6 ? '[' + options.host + ']' : options.host, ':', server.port());
  note(concat("Listening on ", address, "/v1 with ", offered, ", ", arguments.parallel,
              arguments.parallel == 1 ? " request" : " requests", " at a time; chat at ", address,
              '/'));
  sys::await_ending();
}
#else
void serve(const ServeArguments& /*arguments*/) {
  fail(ErrorKind::unsupported, "this lacuna was built without the server");
}
#endif

}  // namespace lacuna
