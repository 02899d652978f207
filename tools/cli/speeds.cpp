#include "tools/cli/speeds.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "engine/schedule/scheduler.h"
#include "formats/base/os.h"
#include "formats/base/stopwatch.h"
#include "lacuna/lacuna.h"
#include "tools/cli/engine_options.h"

namespace lacuna {
namespace {

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

/// The best rates of the machine itself. Its speed drifts, so they are tried between the model's
/// runs.
class Limits {
 public:
  Limits(Backend& backend, uint64_t weight_bytes)
      : backend_(backend),
        memory_(Pages::allocate(buffer_bytes(weight_bytes), "the memory benchmark")) {
    os::prefer_huge_pages(memory_.data(), memory_.size());
    std::memset(memory_.data(), 1, memory_.size());
  }

  [[nodiscard]] double bytes() const { return bytes_; }
  [[nodiscard]] double multiply_adds() const {
    return multiply_adds_ * static_cast<double>(backend_.pool.size());
  }

  void try_memory() {
    const Kernels& fastest = *choose_tier().kernels;
    constexpr std::pair<size_t, Fetching> kWays[] = {
        {1, Fetching::in_order}, {1, Fetching::interleaved}, {2, {}}, {4, {}}, {8, {}}};
    for (const auto& way : kWays) {
      Stopwatch watch;
      backend_.pool.for_each(memory_.size() / kPiece, [&](size_t piece) {
        fastest.read_memory(memory_.data() + piece * kPiece, kPiece, way.first, way.second);
      });
      bytes_ = std::max(bytes_, static_cast<double>(memory_.size()) / watch.lap());
    }
  }

  void try_arithmetic() {
    for (int attempt = 0; attempt < 16; ++attempt) {
      Stopwatch watch;
      const auto count = static_cast<double>(backend_.kernels.repeat_dots(size_t{1} << 18));
      multiply_adds_ = std::max(multiply_adds_, count / watch.lap());
    }
  }

 private:
  static constexpr size_t kPiece = size_t{4} << 20;

  /// It should not push the weights out of memory, but must be far larger than a board's caches.
  static size_t buffer_bytes(uint64_t weight_bytes) {
    const uint64_t free = os::free_memory().value_or(UINT64_MAX);
    const uint64_t spare =
        std::max<uint64_t>((free - std::min(free, weight_bytes)) / 4, 8 * kPiece);
    const uint64_t room = std::min(spare, os::available_memory().value_or(UINT64_MAX) / 4);
    return kPiece * static_cast<size_t>(std::clamp<uint64_t>(room / kPiece, 1, 256));
  }

  Backend& backend_;
  Pages memory_;
  double bytes_ = 0;
  double multiply_adds_ = 0;  ///< Of one thread.
};

/// Leaves `tokens` in a sequence's cache. The first sequence computes them, and the others share.
void start_at(Instance& instance, size_t index, Tokens tokens) {
  Sequence& sequence = instance.sequence(index);
  if (index != 0) return sequence.share_start(instance.sequence(0), tokens.size());
  sequence.rewind(sequence.common_start(tokens));
  instance.feed(tokens.subspan(sequence.tokens().size()));
}

/// Each sequence reads the text from a place of its own.
void decode(Instance& instance, Tokens text, size_t steps) {
  std::vector<Work> works(instance.capacity().sequences);
  for (size_t step = 0; step < steps; ++step) {
    for (size_t i = 0; i < works.size(); ++i) {
      works[i] = {&instance.sequence(i), 1, 1};
      works[i].sequence->append(text.subspan(step + i, 1));
    }
    instance.runner().run(works, instance.logits());
    instance.runner().expect_finite(instance.logits(), works.size());
  }
}

/// The tokens a second of answers as they are sampled by default, without drafts.
double sample(Instance& instance, Tokens prompt, size_t steps, bool has_exact_logits) {
  const lacuna_generate_options usual = LACUNA_GENERATE_OPTIONS_INIT;
  double rate = 0;
  Scheduler scheduler(instance, Reuse::anywhere);
  for (size_t index = 0; index < instance.capacity().sequences; ++index) {
    scheduler.submit({.prompt = {prompt.begin(), prompt.end()},
                      .codec = nullptr,
                      .max_tokens = steps,
                      .sampler = {.temperature = usual.temperature,
                                  .top_k = static_cast<size_t>(usual.top_k),
                                  .top_p = usual.top_p,
                                  .min_p = usual.min_p,
                                  .seed = index},
                      .skips_logits = !has_exact_logits,
                      .on_end = [&rate](const GenerationReport& report) {
                        if (report.failure) std::rethrow_exception(report.failure);
                        // The first token comes with the prompt.
                        if (report.generated_tokens < 2) return;
                        rate += static_cast<double>(report.generated_tokens - 1) /
                                report.generation_seconds;
                      }});
  }
  while (scheduler.unfinished() != 0) scheduler.step();
  return rate;
}

}  // namespace

Speeds measure_speeds(const LoadedModel& model, const BenchArguments& arguments) {
  const auto depth = static_cast<size_t>(arguments.depth);
  const size_t length = std::max<size_t>(
      depth + static_cast<size_t>(std::max(arguments.prefill, arguments.decode)), 1);
  InstanceOptions options = instance_options(arguments.model);
  if (options.context == 0) options.context = length;
  if (options.context < length) {
    fail(ErrorKind::context_full, "--depth and the larger of --prefill and --decode make ", length,
         " tokens, but --context is ", options.context);
  }
  options.sequences = arguments.sequences;
  Instance instance(model, options);
  Backend& backend = instance.backend();
  std::vector<Token> text(length + arguments.sequences);
  std::minstd_rand random(1);  // NOLINT(cert-msc*): every run has the same tokens
  for (Token& token : text) token = static_cast<Token>(random() % model.spec().vocabulary);
  const Tokens past = Tokens(text).first(depth);
  const Tokens timed = Tokens(text).subspan(depth);

  // The first token brings the weights into memory.
  instance.feed(Tokens(text).first(1), 1, instance.logits());
  Limits limits(backend, model.bytes_per_token());
  std::vector<double> prompts;
  uint64_t prompt_multiply_adds = 0;
  limits.try_arithmetic();
  for (int round = 0; arguments.prefill != 0 && round < arguments.repetitions; ++round) {
    start_at(instance, 0, past);
    const uint64_t before = backend.multiply_adds;
    Stopwatch watch;
    instance.feed(timed.first(arguments.prefill), 1, instance.logits());
    prompts.push_back(1 / watch.lap());
    prompt_multiply_adds = backend.multiply_adds - before;
    limits.try_arithmetic();
  }
  std::vector<double> passes;
  limits.try_memory();
  for (int round = 0; arguments.decode != 0 && round < arguments.repetitions; ++round) {
    for (size_t i = 0; i < arguments.sequences; ++i) start_at(instance, i, past);
    Stopwatch watch;
    decode(instance, timed, arguments.decode);
    passes.push_back(arguments.decode / watch.lap());
    limits.try_memory();
  }
  std::vector<double> samplings;
  for (int round = 0; arguments.samples && arguments.decode > 1 && round < arguments.repetitions;
       ++round) {
    samplings.push_back(sample(instance, Tokens(text).first(depth + 1), arguments.decode,
                               arguments.wants_exact_logits));
  }
  const double decode_bytes = median(passes) * static_cast<double>(model.bytes_per_token());
  return {.prefill_tokens = median(prompts) * arguments.prefill,
          .prefill_multiply_adds = median(prompts) * static_cast<double>(prompt_multiply_adds),
          .peak_multiply_adds = limits.multiply_adds(),
          .decode_tokens = median(passes) * static_cast<double>(arguments.sequences),
          .sampled_tokens = median(samplings),
          .decode_bytes = decode_bytes,
          // Decoding is a read too, and the best one if much of the model stays in a cache.
          .memory_bytes = std::max(limits.bytes(), decode_bytes),
          .isa = backend.tier.name,
          .threads = backend.pool.size(),
          .decode_threads =
              arguments.sequences > 1 ? backend.pool.size() : instance.runner().decode_threads()};
}

}  // namespace lacuna
