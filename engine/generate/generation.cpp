#include "engine/generate/generation.h"

#include <algorithm>

namespace lacuna {

size_t pickable_tokens(const TextCodec* codec, size_t vocabulary) {
  return codec == nullptr ? vocabulary : std::min(vocabulary, codec->tokenizer().size());
}

Generation::Generation(GenerationRequest request, Instance& instance)
    : request_(std::move(request)),
      model_(instance.model()),
      runner_(instance.runner()),
      context_(instance.capacity().context),
      vocabulary_(instance.model().spec().vocabulary),
      sampler_(request_.sampler, pickable_tokens(request_.codec, vocabulary_), request_.prompt),
      stream_(request_.stop_strings, request_.starts_a_text && request_.codec != nullptr &&
                                         request_.codec->tokenizer().strips_leading_space()),
      history_(std::move(request_.prompt)),
      report_{.prompt_tokens = history_.size()} {
  if (history_.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  runner_.expect_head();
  instance.sequence().check(history_, 0);
  model_.expect_unchanged_files();
}

template <class Action>
void Generation::guarded(const Action& action) noexcept {
  try {
    action();
  } catch (...) {
    report_.failure = std::current_exception();
    end(Ending::cancelled);
  }
}

void Generation::start(Sequence& sequence) {
  sequence_ = &sequence;
  lap_start_ = Clock::now();
  sequence.rewind(sequence.common_start(cacheable_start()));
  report_.reused_tokens = sequence.cached();
  sequence.append(prompt().subspan(sequence.tokens().size()));
}

Work Generation::read_prompt(size_t max_count) const {
  const size_t count = std::min(max_count, sequence_->pending());
  return {sequence_, count, count == sequence_->pending() ? 1U : 0U};
}

Work Generation::decode(size_t max_guesses) {
  const size_t limit = std::min({max_guesses, context_ - history_.size(),
                                 request_.max_tokens - report_.generated_tokens - 1});
  const Tokens guesses = request_.speculates ? lookup_.guess(history_, limit) : Tokens();
  sequence_->rewind(history_.size() - 1);
  sequence_->append(Tokens(history_).last(1));
  sequence_->append(guesses);
  // After a wrong guess, recurrent layers take the right ones before it again.
  return {sequence_, sequence_->pending(), 1 + guesses.size(), guesses.size()};
}

void Generation::take(const Work& work, const float* logits) noexcept {
  if (work.wanted == 0 || has_ended_) return;
  guarded([&] {
    if (!std::exchange(has_read_prompt_, true)) report_.prompt_seconds = lap_seconds();
    runner_.expect_finite(logits, work.wanted);
    if (request_.max_tokens == 0) return end(Ending::length);
    // A right guess makes the next row of logits the one that is needed.
    const Tokens guesses = sequence_->tokens().last(work.guesses);
    picked_from_ = logits;
    do {
      picks_.push_back(sampler_.pick({logits + picks_.size() * vocabulary_, vocabulary_}));
    } while (picks_.size() <= guesses.size() && picks_.back() == guesses[picks_.size() - 1]);
    lookup_.learn(guesses.size(), picks_.size() - 1);
  });
}

void Generation::deliver() noexcept {
  if (picks_.empty()) return;
  guarded([&] {
    for (size_t i = 0; i < picks_.size() && !has_ended_; ++i) {
      if (i != 0) ++report_.guessed_tokens;
      accept(picks_[i], {picked_from_ + i * vocabulary_, vocabulary_});
      poll();
    }
    if (!has_ended_ || report_.ending == Ending::cancelled) return;
    model_.expect_unchanged_files();
    const std::string& rest = stream_.finish();
    if (!rest.empty() && request_.on_piece) request_.on_piece({kNoToken, rest, {}});
  });
  picks_.clear();
}

bool Generation::is_stop_token(Token token) const {
  return std::ranges::count(request_.stop_tokens, token) != 0 ||
         (request_.codec != nullptr && !request_.ignores_stop_tokens &&
          request_.codec->is_stop_token(token));
}

const std::string& Generation::push_to_stream(Token token, bool is_stop) {
  if (request_.codec == nullptr) return stream_.push("");
  const Tokenizer& tokenizer = request_.codec->tokenizer();
  const std::string_view bytes = tokenizer.bytes_of(token);
  if (bytes.empty()) return stream_.push_unseen(tokenizer.control_spelling(token));
  return is_stop ? stream_.push_unseen(bytes) : stream_.push(bytes);
}

void Generation::accept(Token token, std::span<const float> logits) {
  history_.push_back(token);
  ++report_.generated_tokens;
  const bool is_stop = is_stop_token(token);
  const std::string& text = push_to_stream(token, is_stop);
  if (is_stop) {
    if (!text.empty() && request_.on_piece) request_.on_piece({kNoToken, text, {}});
    return end(Ending::stop);
  }
  if (request_.on_piece && !request_.on_piece({token, text, logits})) return cancel();
  if (stream_.has_stopped()) return end(Ending::stop);
  if (report_.generated_tokens == request_.max_tokens) return end(Ending::length);
  if (history_.size() >= context_) end(Ending::context_full);
}

void Generation::poll() noexcept {
  guarded([&] {
    if (!has_ended_ && request_.keep_going && !request_.keep_going()) cancel();
  });
}

void Generation::end(Ending ending) {
  if (std::exchange(has_ended_, true)) return;
  report_.ending = ending;
  if (!has_started()) return;
  (has_read_prompt_ ? report_.generation_seconds : report_.prompt_seconds) = lap_seconds();
}

double Generation::lap_seconds() {
  const Clock::time_point start = std::exchange(lap_start_, Clock::now());
  return std::chrono::duration<double>(lap_start_ - start).count();
}

void Generation::release_sequence() {
  if (!has_started()) return;
  const size_t right_tokens = history_.size() - (report_.generated_tokens == 0 ? 0 : 1);
  // After a failure, the new part of the cache may hold NaNs.
  sequence_->rewind(
      std::min(sequence_->cached(), report_.failure ? report_.reused_tokens : right_tokens));
}

void Generation::report_end() const {
  if (request_.on_end) request_.on_end(report_);
}

}  // namespace lacuna
