#pragma once

#include "engine/token.h"

namespace lacuna {

/// Proposes that a text which has begun to repeat an earlier passage will go on repeating it.
class PromptLookup {
 public:
  /// Up to `limit` tokens that may follow `history`, as a part of it.
  [[nodiscard]] Tokens propose(Tokens history, size_t limit) const;
  /// Wrong draft tokens make it ask for longer matches, so that they stay rare.
  void learn(size_t proposed, size_t right);

 private:
  static constexpr size_t kShortestMatch = 4;
  static constexpr size_t kLongestMatch = 32;

  size_t match_needed_ = kShortestMatch;
};

}  // namespace lacuna
