#include "engine/cache/sequence.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {

size_t Computed::reusable(size_t limit) const {
  const size_t latest = state.latest_within(std::min(limit, count));
  if (latest >= earliest_restart) return latest;
  return fork <= latest && state.latest_within(fork) == fork ? fork : 0;
}

void Computed::rewind(size_t limit) {
  count = reusable(limit);
  cache.truncate(count);
  state.return_to(count);
  earliest_restart = std::min(earliest_restart, count);
  if (fork > count) fork = 0;
  if (count == 0) is_restored = false;
}

void Computed::resume_at(size_t position) {
  const auto has_moved = [=](const KvCache::PageTable& table) {
    return table.first_page_seen(position) != 0;
  };
  count = fork = position;
  earliest_restart = std::ranges::any_of(cache.tables(), has_moved) ? position : 0;
  cache.truncate(position);
}

void Computed::for_each_page(const std::function<void(const Page&, uint64_t bytes)>& visit) const {
  for (const KvCache::PageTable& table : cache.tables()) {
    for (const Page& page : table.pages) {
      if (page) visit(page, table.page_bytes);
    }
  }
  for (const Page& page : state.pages()) {
    if (page) visit(page, state.bytes());
  }
}

Sequence::Sequence(const CacheShape& shape, CacheLimits limits, PagePool& pool, Arena& arena)
    : vocabulary_(shape.vocabulary),
      limits_(limits),
      computed_{{shape.layers, limits, pool}, {shape.state_size, pool}},
      tokens_(arena.take<Token>(limits.context, "the tokens")) {}

uint64_t Sequence::most_bytes() const {
  return computed_.cache.most_bytes() + computed_.state.most_bytes();
}

uint64_t Sequence::bytes_to_reach(size_t count) const {
  // To take draft tokens back may lead into a page that is shared.
  constexpr size_t kRewound = 16;
  return computed_.cache.bytes_to_reach(cached() - std::min(cached(), kRewound),
                                        std::min(count, limits_.context)) +
         computed_.state.missing_bytes();
}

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
  computed_.rewind(count);
}

void Sequence::adopt(Tokens tokens, Computed computed) {
  computed_ = std::move(computed);
  size_ = cached();
  std::copy_n(tokens.begin(), size_, tokens_);
}

size_t Sequence::common_start(Tokens other) const {
  return static_cast<size_t>(std::ranges::mismatch(other, tokens()).in1 - other.begin());
}

void Sequence::share_start(const Sequence& source, size_t count) {
  Computed shared = source.computed_;
  shared.rewind(count);
  adopt(source.tokens(), std::move(shared));
}

void Sequence::expect_fork(size_t position) {
  size_t& fork = computed_.fork;
  if (position >= cached() && (fork <= cached() || position < fork)) fork = position;
}

void Sequence::begin_pass(size_t count, size_t draft_tokens) {
  const size_t end = cached() + count;
  computed_.earliest_restart = std::max(computed_.earliest_restart,
                                        computed_.cache.drop_unseen(cached(), end, computed_.fork));
  computed_.cache.reserve(cached(), end);
  computed_.state.begin_pass({.begin = cached(),
                              .end = end,
                              .size = size_,
                              .draft_tokens = draft_tokens,
                              .fork = computed_.fork});
}

Row Sequence::row(size_t position) const {
  const RecurrentState& state = computed_.state;
  return {&computed_.cache, position, state.current(), state.planned_snapshot(position + 1)};
}

void Sequence::end_pass(size_t count) {
  computed_.count += count;
  computed_.state.end_pass(cached());
}

}  // namespace lacuna
