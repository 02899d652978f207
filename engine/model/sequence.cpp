#include "engine/model/sequence.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {

Sequence::Sequence(const ModelSpec& spec, CacheLimits limits, Arena& arena)
    : vocabulary_(spec.vocabulary),
      context_(limits.context),
      cache_(spec.layers, limits, arena),
      tokens_(arena.take<Token>(limits.context, "the tokens")) {}

void Sequence::check(Tokens tokens, size_t position) const {
  if (tokens.size() > context_ - position) {
    refuse_long_prompt(uint64_t{position} + tokens.size(), context_);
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
  if (cached_ == 0) earliest_restart_ = 0;
}

size_t Sequence::common_start(Tokens other) const {
  return static_cast<size_t>(std::ranges::mismatch(other, tokens()).in1 - other.begin());
}

size_t Sequence::reusable(size_t count) const {
  count = std::min(count, cached_);
  return count < earliest_restart_ ? 0 : count;
}

void Sequence::copy_start(const Sequence& source, size_t count) {
  adopt(source.tokens().first(count), source.earliest_restart_);
  cache_.copy_start(source.cache_, count);
}

void Sequence::expect_stores(size_t count) {
  earliest_restart_ = std::max(earliest_restart_, cache_.earliest_restart(cached_ + count));
}

void Sequence::adopt(Tokens tokens, size_t earliest_restart) {
  std::ranges::copy(tokens, tokens_);
  size_ = cached_ = tokens.size();
  earliest_restart_ = earliest_restart;
}

}  // namespace lacuna
