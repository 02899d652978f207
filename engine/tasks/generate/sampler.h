#pragma once

#include <random>
#include <vector>

#include "engine/token_set.h"
#include "kernels/best_logits.h"

namespace lacuna {

/// Applied in this order: the penalties, the biases, temperature, top-k, top-p, min-p.
struct SamplerSettings {
  float temperature = 0;  ///< 0 or less is greedy.
  size_t top_k = 0;       ///< 0 is all.
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;  ///< As in transformers: on the prompt's tokens too.
  size_t repetition_window = 0;  ///< It counts only so many last tokens; 0 is all.
  float presence_penalty = 0;    ///< These two as in OpenAI's API: on the answer's tokens.
  float frequency_penalty = 0;
  uint64_t seed = 0;
  std::vector<std::pair<Token, float>> biases = {};  ///< Added to logits.
};

class ScreenedRow;

/// A row of logits. If it is screened, some of them are only upper bounds so far.
struct Logits {
  template <class Numbers>
  Logits(const Numbers& numbers, ScreenedRow* row = nullptr)  // NOLINT(*-explicit-*)
      : values(numbers), screened(row) {}

  std::span<const float> values;
  ScreenedRow* screened;
};

/// Picks tokens. The same seed gives the same picks from the same logits.
class Sampler {
 public:
  /// Only ids below `vocabulary` are ever picked. Throws for a setting that is out of range.
  Sampler(const SamplerSettings& settings, size_t vocabulary, Tokens prompt,
          const Kernels& kernels = portable::kKernels);

  /// Throws as the constructor would.
  static void check(const SamplerSettings& settings, size_t vocabulary);

  /// Whether only the best logits bear on a pick, so that the others may be screened.
  static bool needs_only_the_best(const SamplerSettings& settings, size_t vocabulary);

  /// The logits must be finite. Unless `allowed` is null, it must have a token, and the pick is
  /// from the model's distribution among those alone.
  Token pick(Logits logits, const TokenSet* allowed = nullptr);
  /// With the biases and the bans. The best of `among`, or of all if that is null, is exact. The
  /// result lasts until the next call.
  std::span<const float> bias(Logits logits, const TokenSet* among);
  /// Counts a token of the answer for the penalties. `pick` counts its own.
  void count(Token token);
  /// From now on, these are picked only where nothing else is allowed.
  void ban(std::vector<Token> tokens) { banned_ = std::move(tokens); }

  [[nodiscard]] size_t vocabulary() const { return vocabulary_; }

 private:
  /// A candidate's value is first its logit, and then its weight.
  using Candidates = std::vector<BestLogits::Entry>;

  /// What is done to the logits beside the biases and the bans.
  struct Adjustment {
    bool has_penalties;
    const TokenSet* allowed;
  };

  void note_appearance(Token token);
  std::span<const float> adjust(std::span<const float> logits, Adjustment adjustment);
  void adjust_range(std::span<const float> logits, Adjustment adjustment, size_t first, size_t end);
  void penalize(size_t first, size_t end);
  void mask(const TokenSet& allowed, size_t first, size_t end);
  Candidates& find_best(Logits logits, Adjustment adjustment, size_t count, float reach);
  Token draw_from_best(Logits logits, Adjustment adjustment);
  Token draw_from_nucleus(std::span<const float> logits);
  Token draw_from_all(std::span<const float> logits);
  /// Returns their total weight.
  double weigh(Candidates& candidates) const;
  [[nodiscard]] size_t count_kept(const Candidates& candidates, double total_weight) const;
  Token draw(std::span<const BestLogits::Entry> kept);
  double random_fraction();
  [[nodiscard]] float weight(float logit, float top_logit) const;
  [[nodiscard]] float inverse_temperature() const;
  /// How far below the best a logit may lie, and still weigh `lightest`.
  [[nodiscard]] float reach_of(float lightest) const;

  SamplerSettings settings_;
  size_t vocabulary_;
  std::mt19937_64 random_;
  const Kernels* kernels_;
  BestLogits best_{*kernels_};
  std::vector<float> adjusted_;
  std::vector<Token> banned_;
  // These stay empty without a penalty.
  std::vector<int32_t> answer_counts_;
  std::vector<size_t> last_positions_;  ///< From 1; 0 for a token that has not appeared.
  size_t position_ = 0;
};

}  // namespace lacuna
