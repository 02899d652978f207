#include "engine/tasks/embed/text_embedding.h"

#include <algorithm>

namespace lacuna {

TextEmbedding::TextEmbedding(EmbeddingRequest request, TaskContext context)
    : request_(std::move(request)),
      context_(context),
      pooler_(request_.poolings, context.model.spec().hidden_size),
      first_pooled_(request_.unpooled_tokens),
      report_{.prompt_tokens = request_.tokens.size()} {
  if (request_.tokens.size() <= first_pooled_) {
    fail(ErrorKind::invalid_argument, "the text has no tokens",
         first_pooled_ == 0 ? "" : " after the model's prompt");
  }
  context.any_sequence.check(request_.tokens, 0);
  context.model.expect_unchanged_files();
  if (request_.poolings == std::vector{Pooling::last}) first_pooled_ = request_.tokens.size() - 1;
}

void TextEmbedding::start(Sequence& sequence) {
  sequence_ = &sequence;
  if (!was_suspended_) watch_.lap();
  sequence.rewind(sequence.common_start(cacheable_start()));
  report_.reused_tokens =
      std::min(sequence.cached(), was_suspended_ ? report_.reused_tokens : SIZE_MAX);
  sequence.append(prompt().subspan(sequence.tokens().size()));
}

void TextEmbedding::suspend() {
  release_sequence();
  sequence_ = nullptr;
  was_suspended_ = true;
}

Work TextEmbedding::next_work(size_t limit) {
  const size_t count = std::min(limit, sequence_->pending());
  const size_t end = sequence_->cached() + count;
  return {.sequence = sequence_,
          .count = count,
          .wanted = std::min(count, end - std::min(end, first_pooled_)),
          .output = Output::hidden_states};
}

void TextEmbedding::take(const Work& work, const float* states) noexcept try {
  if (has_ended_) return;
  context_.model.expect_readable_files();
  const size_t width = context_.model.spec().hidden_size;
  context_.runner.expect_finite(states, work.wanted, work.output);
  for (size_t row = 0; row < work.wanted; ++row) {
    pooler_.add(states + row * width, sequence_->cached() - work.wanted + row);
  }
  // If it has to start again, these rows must not count twice.
  first_pooled_ = std::max(first_pooled_, sequence_->cached());
  if (sequence_->pending() != 0) return;
  context_.model.expect_unchanged_files();
  embedding_ = pooler_.finish(request_.dimensions, request_.normalizes);
  end(Ending::stop);
} catch (...) {
  end_with_current_exception();
}

void TextEmbedding::poll() noexcept try {
  if (!has_ended_ && request_.keep_going && !request_.keep_going()) cancel();
} catch (...) {
  end_with_current_exception();
}

void TextEmbedding::end_with_current_exception() noexcept {
  report_.failure = std::current_exception();
  end(Ending::cancelled);
}

void TextEmbedding::end(Ending ending) {
  if (std::exchange(has_ended_, true)) return;
  report_.ending = ending;
  if (!has_started()) return;
  report_.prompt_seconds = watch_.lap();
}

void TextEmbedding::release_sequence() {
  // After a failure, the new part of the cache may hold NaNs.
  sequence_->rewind(
      std::min(sequence_->cached(), report_.failure ? report_.reused_tokens : SIZE_MAX));
}

void TextEmbedding::report_end() const {
  if (request_.on_end) request_.on_end(report_, embedding_);
}

}  // namespace lacuna
