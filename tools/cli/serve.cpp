#include <mutex>

#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/os.h"
#include "formats/base/pages.h"
#include "formats/base/paths.h"
#include "formats/base/utf8.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"
#include "tools/server/small_thread.h"
#include "tools/system/system.h"

namespace lacuna {

#ifdef LACUNA_HAS_SERVER
namespace {

constexpr uint64_t kMebibyte = 1 << 20;
/// The threads that run the model and read bodies have usual stacks, which count against a ulimit.
constexpr uint64_t kOwnStacks = 24 * kMebibyte;

uint64_t available_bytes() { return os::available_memory().value_or(UINT64_MAX); }

/// Some room for the requests is taken while the caches are fitted into the rest.
Batcher open_batcher(const Model& model, const ServeArguments& arguments) {
  const SessionSettings settings(arguments.model);
  const uint64_t room = std::min(kOwnStacks + 24 * kMebibyte, available_bytes() / 2) +
                        arguments.parallel * SmallThread::kStackBytes;
  const Pages taken = Pages::allocate(room, "the server's requests");
  return Batcher(model, settings, arguments.parallel);
}

/// The other half is for what no estimate covers, such as a schema while it is compiled.
size_t fit_budget(size_t usual, uint64_t cache_budget) {
  const uint64_t taken = kOwnStacks + cache_budget;
  const uint64_t half = (std::max(available_bytes(), taken) - taken) / 2;
  return static_cast<size_t>(std::clamp<uint64_t>(half, 4 * kMebibyte, usual));
}

void warn_of_access(const ServeArguments& arguments, const ServerOptions& options) {
  const char* variable = std::getenv("LACUNA_API_KEY");
  if (options.api_key.empty() && (arguments.api_key || variable != nullptr)) {
    warn("the API key is empty, so there is no key, and the server demands none");
  }
  if (options.api_key.empty() && !options.host.starts_with("127.") && options.host != "localhost" &&
      options.host != "::1") {
    warn("anyone who can reach this address can use the model; see --api-key");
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
  const Model model = open_model(arguments.model);
  // A missing tokenizer should stop the start, not the first request.
  std::ignore = model.tokenize("");
  sys::defer_endings();

  Batcher batcher = open_batcher(model, arguments);
  ServerOptions options = arguments.server;
  options.memory_budget = fit_budget(options.memory_budget, batcher.info().cache_budget);
  const std::filesystem::path path = to_path(arguments.model.name);
  options.model_name = repair_utf8(short_name(arguments.model));
  if (path.extension() == ".tbm") options.model_name.resize(options.model_name.size() - 4);
  // A header cannot carry the spaces, or the line end that a file leaves.
  options.api_key = trimmed(arguments.api_key.value_or(""));
  std::once_flag first_loss;
  std::optional<Exception> loss;
  options.on_lost_model = [&](const Exception& error) {
    std::call_once(first_loss, [&] { loss = error; });
    sys::request_ending();
  };
  warn_of_access(arguments, options);
  const lacuna_batcher_info info = batcher.info();  // From here on, the batcher is the server's.
  {
    const Server server(model, batcher, options);
    const bool is_ipv6 = options.host.find(':') != std::string::npos;
    const std::string address =
        concat("http://", is_ipv6 ? '[' + options.host + ']' : options.host, ':', server.port());
    note(concat("Listening on ", address, "/v1 with a context of ", info.context, " tokens, ",
                info.places, info.places == 1 ? " request" : " requests", " at a time; chat at ",
                address, '/'));
    sys::await_ending();
  }
  if (loss) throw Exception(*loss);
}
#else
void serve(const ServeArguments& /*arguments*/) {
  fail(ErrorKind::unsupported, "this lacuna was built without the server");
}
#endif

}  // namespace lacuna
