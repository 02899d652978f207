#include "engine/tasks/speculate/prompt_lookup.h"

#include <algorithm>

namespace lacuna {

Tokens PromptLookup::propose(Tokens history, size_t limit) const {
  size_t best_length = 0;
  size_t best_end = 0;
  for (size_t end = history.size(); end-- > 1 && best_length < kLongestMatch;) {
    size_t length = 0;
    while (length < std::min(end, kLongestMatch) &&
           history[end - 1 - length] == history[history.size() - 1 - length]) {
      ++length;
    }
    if (length > best_length) {
      best_length = length;
      best_end = end;
    }
  }
  if (best_length < match_needed_) return {};
  // The longer the match, the more it is worth risking.
  const size_t count = best_length - match_needed_ + 2;
  return history.subspan(best_end, std::min({count, limit, history.size() - best_end}));
}

void PromptLookup::learn(size_t proposed, size_t right) {
  if (proposed == 0) return;
  if (right == 0) match_needed_ = std::min(match_needed_ + 2, kLongestMatch);
  if (right == proposed) match_needed_ = std::max(match_needed_ - 1, kShortestMatch);
}

}  // namespace lacuna
