#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>

#include "formats/base/error.h"
#include "formats/base/os.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"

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

}  // namespace

void bench(const BenchArguments& arguments, bool as_json) {
  const auto depth = static_cast<size_t>(arguments.depth);
  const size_t length = depth + static_cast<size_t>(std::max(arguments.prefill, arguments.decode));
  const LoadedModel model(open_source(find_model(arguments.model)), load_options(arguments.model),
                          std::nullopt);
  SequenceOptions options = sequence_options(arguments.model);
  if (options.context == 0) options.context = std::max<size_t>(length, 1);
  Sequence sequence(model, options);
  std::minstd_rand random(1);  // NOLINT(cert-msc*): every run has the same tokens
  std::vector<Token> all(std::max<size_t>(length, 1));
  for (Token& token : all) token = static_cast<Token>(random() % model.config().vocabulary);
  sequence.check(all, 0);

  // The first token brings the weights into memory.
  sequence.extend(Tokens(all).first(1), 1);
  sequence.rewind(0);
  sequence.extend(Tokens(all).first(depth), 0);
  const auto rate = [&](int count, size_t batch) {
    const Tokens tokens = Tokens(all).subspan(depth, static_cast<size_t>(count));
    std::vector<double> rates;
    for (int repetition = 0; repetition < arguments.repetitions; ++repetition) {
      sequence.rewind(depth);
      const double seconds = seconds_of([&] {
        for (size_t done = 0; done < tokens.size(); done += batch) {
          sequence.extend(tokens.subspan(done, batch), 1);
        }
      });
      rates.push_back(count == 0 ? 0 : count / seconds);
    }
    return median(rates);
  };
  const double prefill = rate(arguments.prefill, static_cast<size_t>(arguments.prefill));
  const double decode = rate(arguments.decode, 1);
  print_figures(
      Json::Object{{"prefill_tokens_per_s", prefill},
                   {"decode_tokens_per_s", decode},
                   {"decode_gb_per_s", decode * static_cast<double>(model.bytes_per_token()) / 1e9},
                   {"memory_gb_per_s", memory_speed(sequence.threads()) / 1e9},
                   {"isa", sequence.tier().name},
                   {"threads", sequence.threads()}},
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
