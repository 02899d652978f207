#include "formats/base/os.h"
#include "tools/cli/engine_options.h"
#include "tools/cli/speeds.h"

namespace lacuna {

void bench(const BenchArguments& arguments, bool as_json) {
  const Speeds speeds = measure_speeds(load_to_run(arguments.model, Use::weights), arguments);
  print_figures(Json::Object{{"prefill_tokens_per_s", speeds.prefill_tokens},
                             {"prefill_gmacs_per_s", speeds.prefill_multiply_adds / 1e9},
                             {"peak_gmacs_per_s", speeds.peak_multiply_adds / 1e9},
                             {"decode_tokens_per_s", speeds.decode_tokens},
                             {"sampled_tokens_per_s", speeds.sampled_tokens},
                             {"decode_gb_per_s", speeds.decode_bytes / 1e9},
                             {"memory_gb_per_s", speeds.memory_bytes / 1e9},
                             {"isa", speeds.isa},
                             {"threads", speeds.threads},
                             {"decode_threads", speeds.decode_threads}},
                as_json);
}

void describe_cpu(const ModelArguments& model, bool as_json) {
  Json::Array names;
  for (const Tier& tier : available_tiers()) names.emplace_back(tier.name);
  const size_t threads =
      model.threads != 0 ? static_cast<size_t>(model.threads) : os::useful_threads();
  print_figures(
      Json::Object{
          {"isa", choose_tier(model.isa).name}, {"available", names}, {"threads", threads}},
      as_json);
}

}  // namespace lacuna
