#pragma once

#include <random>
#include <vector>

#include "engine/token_set.h"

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

/// Picks tokens. The same seed gives the same picks from the same logits.
class Sampler {
 public:
  /// Only ids below `vocabulary` are ever picked. Throws for a setting that is out of range.
  Sampler(const SamplerSettings& settings, size_t vocabulary, Tokens prompt);

  /// Throws as the constructor would.
  static void check(const SamplerSettings& settings, size_t vocabulary);

  /// The logits must be finite. Unless `allowed` is null, it must have a token, and the pick is
  /// from the model's distribution among those alone.
  Token pick(std::span<const float> logits, const TokenSet* allowed = nullptr);
  /// With the biases and the bans. The result lasts until the next call.
  std::span<const float> bias(std::span<const float> logits);
  /// Counts a token of the answer for the penalties. `pick` counts its own.
  void count(Token token);
  /// From now on, these are picked only where nothing else is allowed.
  void ban(std::vector<Token> tokens) { banned_ = std::move(tokens); }

  [[nodiscard]] size_t vocabulary() const { return vocabulary_; }

 private:
  struct Candidate {
    float value;  ///< First the logit, then a weight.
    Token token;
  };

  void note_appearance(Token token);
  std::span<const float> penalize(std::span<const float> logits);
  std::span<const float> mask(std::span<const float> logits, const TokenSet& allowed);
  void keep_best(std::span<const float> logits, size_t count);
  double weigh_all(std::span<const float> logits);
  Token draw(double total_weight);
  [[nodiscard]] float weight(float logit, float top_logit) const;

  SamplerSettings settings_;
  size_t vocabulary_;
  std::mt19937_64 random_;
  std::vector<Candidate> candidates_;
  std::vector<float> adjusted_;
  std::vector<Token> banned_;
  // These stay empty without a penalty.
  std::vector<int32_t> answer_counts_;
  std::vector<size_t> last_positions_;  ///< From 1; 0 for a token that has not appeared.
  size_t position_ = 0;
};

}  // namespace lacuna
