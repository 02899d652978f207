// `lacuna bench --report`: a page of Markdown that says what a machine is, and what it can do. It
// is meant to be shared, so it names no folder, user or host.
#include "formats/base/ascii.h"
#include "formats/base/os.h"
#include "tools/cli/engine_options.h"
#include "tools/cli/speeds.h"

namespace lacuna {
namespace {

/// Every count that a board has, and then the powers of two.
std::vector<size_t> thread_counts(size_t most) {
  std::vector<size_t> counts;
  for (size_t count = 1; count < most; count = count < 4 ? count + 1 : 2 * count) {
    counts.push_back(count);
  }
  counts.push_back(most);
  return counts;
}

/// A name as a span of code, in which nothing is markup.
std::string code_span(std::string name) {
  std::ranges::replace(name, '`', '\'');
  return concat('`', trimmed(cell(std::move(name), 0)), '`');
}

std::string heading(const LoadedModel& model, const BenchArguments& arguments) {
  const std::string machine = os::machine_name();
  return concat(
      "## Lacuna ", lacuna_version(), " on ",
      machine.empty() ? "a machine without a name" : code_span(machine), "\n\nIt runs the ",
      8 * sizeof(void*), "-bit build with the `", choose_tier(arguments.model.isa).name,
      "` tier, and has ", size_text(static_cast<double>(os::free_memory().value_or(0))),
      " of memory free.\nThe model is ", code_span(short_name(arguments.model)), ", which reads ",
      size_text(static_cast<double>(model.bytes_per_token())),
      " for each token.\nThe figures are from `-p ", arguments.prefill, " -n ", arguments.decode,
      " -d ", arguments.depth, " -r ", arguments.repetitions, " --sequences ", arguments.sequences,
      " --kv-cache ",
      info(cache_type_of(instance_options(arguments.model), model.has_integer_weights())).name,
      "`.\n\n| Threads | Prefill, tokens/s | Multiply-adds, G/s | The CPU's peak | "
      "Decode, tokens/s | "
      "Reads, GB/s | The memory's peak |\n|---|---|---|---|---|---|---|\n");
}

}  // namespace

void report(const BenchArguments& arguments) {
  const LoadedModel model = load_to_run(arguments.model, Use::weights);
  const auto given = static_cast<size_t>(arguments.model.threads);
  std::string start = heading(model, arguments);
  for (const size_t threads : thread_counts(given != 0 ? given : os::useful_threads())) {
    BenchArguments one = arguments;
    one.model.threads = static_cast<int>(threads);
    one.samples = false;
    const Speeds speeds = measure_speeds(model, one);
    std::string row = concat(std::exchange(start, ""), "| ", threads);
    for (const double figure : {speeds.prefill_tokens, speeds.prefill_multiply_adds / 1e9,
                                speeds.peak_multiply_adds / 1e9, speeds.decode_tokens,
                                speeds.decode_bytes / 1e9, speeds.memory_bytes / 1e9}) {
      row += " | " + (figure == 0 ? "" : fixed(figure, 1));
    }
    print(row + " |\n");
  }
}

}  // namespace lacuna
