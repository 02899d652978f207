#include "engine/cache/sequence.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {

Sequence::Sequence(const CacheShape& shape, CacheLimits limits, Arena& arena)
    : vocabulary_(shape.vocabulary),
      limits_(limits),
      cache_(shape.layers, limits, arena),
      state_(shape.state_size, arena),
      tokens_(arena.take<Token>(limits.context, "the tokens")) {}

void Sequence::check(Tokens tokens, size_t position) const {
  if (tokens.size() > limits_.context - position) {
    refuse_long_prompt(uint64_t{position} + tokens.size(), limits_.context);
  }
  for (const Token token : tokens) {
    if (static_cast<size_t>(token) >= vocabulary_) {
      fail(ErrorKind::invalid_argument, "token ", token, " is not among the model's ", vocabulary_,
           " tokens; is the tokenizer this model's?");
    }
  }
}

void Sequence::append(Tokens tokens) {
  check(tokens, size_);
  // One by one, since they may be those that were just rewound.
  for (const Token token : tokens) tokens_[size_++] = token;
}

void Sequence::rewind(size_t count) {
  if (count > size_) {
    fail(ErrorKind::invalid_argument, "cannot keep ", count, " of ", size_, " tokens");
  }
  size_ = count;
  cached_ = reusable(count);
  state_.return_to(cached_);
  if (cached_ == 0) earliest_restart_ = 0;
}

size_t Sequence::common_start(Tokens other) const {
  return static_cast<size_t>(std::ranges::mismatch(other, tokens()).in1 - other.begin());
}

size_t Sequence::reusable(size_t count) const {
  count = state_.latest_within(std::min(count, cached_));
  return count < earliest_restart_ ? 0 : count;
}

void Sequence::copy_start(const Sequence& source, size_t count) {
  adopt(source.tokens().first(count), source.earliest_restart_);
  cache_.copy_start(source.cache_, count);
  state_.copy_from(source.state_, count);
}

void Sequence::begin_pass(size_t count, size_t draft_tokens) {
  earliest_restart_ = std::max(earliest_restart_, cache_.earliest_restart(cached_ + count));
  state_.begin_pass(
      {.begin = cached_, .end = cached_ + count, .size = size_, .draft_tokens = draft_tokens});
}

Row Sequence::row(size_t position) const {
  return {&cache_, position, state_.current(), state_.planned_snapshot(position + 1)};
}

void Sequence::end_pass(size_t count) {
  cached_ += count;
  state_.end_pass(cached_);
}

void Sequence::adopt(Tokens tokens, size_t earliest_restart) {
  std::ranges::copy(tokens, tokens_);
  size_ = cached_ = tokens.size();
  earliest_restart_ = earliest_restart;
}

}  // namespace lacuna
