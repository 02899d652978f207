#pragma once

#include <array>
#include <cstddef>

namespace lacuna {

/// What a draft model's tokens cost, and how often they are right. It says which ones will pay.
/// Costs are measured, since they differ from machine to machine: checking a draft token is nearly
/// free where memory is the bound, and far from it where arithmetic is.
class DraftLedger {
 public:
  /// The chance that a draft token is right if those before it are. `confidence` is the probability
  /// that the draft itself gave it.
  [[nodiscard]] double chance(double confidence) const {
    return by_confidence_[bin(confidence)].mean;
  }
  /// The same for a draft token that has not been made yet.
  [[nodiscard]] double usual_chance() const { return all_draft_tokens_.mean; }

  /// Draft tokens are judged against a pass without any, so there must be one now and then.
  [[nodiscard]] bool needs_a_plain_pass() const;
  /// Whether a pass of the draft, and checking its `draft_tokens`, will pay. `tokens` is how many
  /// of them are expected to be used.
  [[nodiscard]] bool pays_to_draft(double tokens, size_t draft_tokens) const;
  [[nodiscard]] bool pays_to_check(double chance_of_use) const;
  /// Whether the draft may try although it is not expected to pay: the text may have changed.
  [[nodiscard]] bool affords_to_explore() const { return loss_ <= 0; }

  /// A draft token whose predecessors were right. It need not have been checked in a pass.
  void note_draft_token(double confidence, bool is_right, bool was_checked);
  /// One step of the draft.
  void note_step(double seconds);
  /// All that the draft did before a pass, and how many of its draft tokens that pass is to check.
  void note_drafting(double seconds, size_t draft_tokens);
  /// A pass of the large model that had only answers and their draft tokens.
  void note_pass(size_t answers, size_t rows, double seconds);
  /// One that also read a prompt, so that its time says nothing about them.
  void note_mixed_pass() { newly_used_ = newly_drafted_seconds_ = 0; }

 private:
  /// Of about the last `memory` samples.
  struct RecentMean {
    void add(double sample, double memory = 24);

    double mean = 0;
    double weight = 0;  ///< Of the mean, in samples.
  };

  static constexpr size_t kBins = 5;
  static size_t bin(double confidence);
  [[nodiscard]] double plain_token_seconds() const;
  [[nodiscard]] double token_seconds() const;
  [[nodiscard]] double row_seconds() const;

  // At first the draft is taken at its word.
  std::array<RecentMean, kBins> by_confidence_{{{0.2, 3}, {0.4, 3}, {0.6, 3}, {0.75, 3}, {0.9, 3}}};
  RecentMean all_draft_tokens_{0.7, 3};
  RecentMean step_seconds_;
  // Of the passes without draft tokens, for this many answers.
  size_t answers_ = 0;
  RecentMean plain_seconds_;
  size_t passes_since_plain_ = 0;
  // Of those with draft tokens: what they had beyond that.
  RecentMean extra_rows_;
  RecentMean extra_seconds_;
  // Of all, with the drafting before them.
  RecentMean tokens_;
  RecentMean seconds_;
  double newly_used_ = 0;
  double newly_drafted_seconds_ = 0;
  /// The seconds that drafting has cost beyond its gains and its allowance.
  double loss_ = 0;
};

}  // namespace lacuna
