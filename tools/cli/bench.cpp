#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>

#include "formats/base/error.h"
#include "formats/base/os.h"
#include "tools/cli/engine_options.h"

namespace lacuna {
namespace {

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

/// The best of several ways to read, in bytes a second.
double memory_speed(size_t threads) {
  constexpr size_t kPiece = size_t{4} << 20;
  const uint64_t room = os::available_memory().value_or(UINT64_MAX) / 4;
  const auto pieces = static_cast<size_t>(std::clamp<uint64_t>(room / kPiece, 1, 256));
  const Pages memory = Pages::allocate(pieces * kPiece, "the memory benchmark");
  os::prefer_huge_pages(memory.data(), memory.size());
  std::memset(memory.data(), 1, memory.size());
  const Kernels& kernels = *choose_tier().kernels;
  ThreadPool pool(threads);
  double best = 0;
  for (size_t round = 0; round < 8; ++round) {
    const double seconds = seconds_of([&] {
      pool.for_each(pieces, [&](size_t piece) {
        kernels.read_memory(memory.data() + piece * kPiece, kPiece, size_t{1} << round % 4);
      });
    });
    best = std::max(best, static_cast<double>(memory.size()) / seconds);
  }
  return best;
}

/// Leaves `tokens` in a sequence's cache. The first sequence computes them, and the others copy.
void start_at(Instance& instance, size_t index, Tokens tokens) {
  Sequence& sequence = instance.sequence(index);
  if (index != 0) return sequence.copy_start(instance.sequence(0), tokens.size());
  sequence.rewind(sequence.common_start(tokens));
  instance.feed(tokens.subspan(sequence.tokens().size()));
}

}  // namespace

void bench(const BenchArguments& arguments, bool as_json) {
  const auto depth = static_cast<size_t>(arguments.depth);
  const size_t length = std::max<size_t>(
      depth + static_cast<size_t>(std::max(arguments.prefill, arguments.decode)), 1);
  const LoadedModel model = load_to_run(arguments.model, Use::weights);
  InstanceOptions options = instance_options(arguments.model);
  if (options.context == 0) options.context = length;
  options.sequences = arguments.sequences;
  Instance instance(model, options);
  // Each sequence reads this from a place of its own.
  std::vector<Token> text(length + arguments.sequences);
  std::minstd_rand random(1);  // NOLINT(cert-msc*): every run has the same tokens
  for (Token& token : text) token = static_cast<Token>(random() % model.spec().vocabulary);
  instance.sequence().check(Tokens(text).first(length), 0);

  // The first token brings the weights into memory.
  instance.feed(Tokens(text).first(1), 1, instance.logits());
  const auto rate = [&](int count, size_t sequences, const auto& action) {
    std::vector<double> rates;
    for (int repetition = 0; count != 0 && repetition < arguments.repetitions; ++repetition) {
      for (size_t i = 0; i < sequences; ++i) start_at(instance, i, Tokens(text).first(depth));
      rates.push_back(count / seconds_of(action));
    }
    return count == 0 ? 0 : median(rates);
  };
  const double prefill = rate(arguments.prefill, 1, [&] {
    instance.feed(Tokens(text).subspan(depth, arguments.prefill), 1, instance.logits());
  });
  const double steps = rate(arguments.decode, arguments.sequences, [&] {
    std::vector<Work> works(arguments.sequences);
    for (size_t at = depth; at < depth + static_cast<size_t>(arguments.decode); ++at) {
      for (size_t i = 0; i < works.size(); ++i) {
        works[i] = {&instance.sequence(i), 1, 1};
        works[i].sequence->append({&text[at + i], 1});
      }
      instance.runner().run(works, instance.logits());
      instance.runner().expect_finite(instance.logits(), works.size());
    }
  });
  const size_t threads = instance.pool().size();
  print_figures(
      Json::Object{{"prefill_tokens_per_s", prefill},
                   {"decode_tokens_per_s", steps * static_cast<double>(arguments.sequences)},
                   {"decode_gb_per_s", steps * static_cast<double>(model.bytes_per_token()) / 1e9},
                   {"memory_gb_per_s", memory_speed(threads) / 1e9},
                   {"isa", instance.backend().tier.name},
                   {"threads", threads}},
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
