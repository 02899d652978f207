#include "engine/tasks/generate/generation.h"

#include <algorithm>

#include "formats/base/ascii.h"

namespace lacuna {
namespace {

bool loses_leading_space(const GenerationRequest& request) {
  return request.starts_a_text && request.codec != nullptr &&
         request.codec->tokenizer().strips_leading_space();
}

bool begins_answer(const AnswerPart& part) {
  return part.kind != PartKind::thinking && !part.is_unseen && !trimmed(part.bytes).empty();
}

}  // namespace

size_t pickable_tokens(const TextCodec* codec, size_t vocabulary) {
  return codec == nullptr ? vocabulary : std::min(vocabulary, codec->tokenizer().size());
}

Generation::Generation(GenerationRequest request, TaskContext context)
    : request_(std::move(request)),
      model_(context.model),
      runner_(context.runner),
      context_(context.any_sequence.limits().context),
      vocabulary_(context.model.spec().vocabulary),
      stream_(std::move(request_.on_piece), request_.stop_strings, loses_leading_space(request_)),
      history_(std::move(request_.prompt)),
      prompt_size_(history_.size()),
      may_screen_(request_.skips_logits &&
                  Sampler::needs_only_the_best(request_.sampler,
                                               pickable_tokens(request_.codec, vocabulary_))),
      report_{.prompt_tokens = history_.size()} {
  if (history_.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  Sampler::check(request_.sampler, pickable_tokens(request_.codec, vocabulary_));
  runner_.expect_head();
  context.any_sequence.check(history_, 0);
  model_.expect_unchanged_files();
  if (context.draft != nullptr) context.draft->expect_unchanged_files();
  if (request_.codec != nullptr && !request_.ignores_stop_tokens) find_turn_markers();
}

void Generation::find_turn_markers() {
  const TextCodec& codec = *request_.codec;
  std::vector<Token>& stops = request_.stop_tokens;
  stops.insert(stops.end(), codec.stop_tokens().begin(), codec.stop_tokens().end());
  std::ranges::copy(codec.endings_after(history_.back()), std::back_inserter(stops));
  const Constraint* constraint = request_.constraint.compiled.get();
  if (constraint != nullptr && constraint->layout.calls != nullptr) {
    const Token afterthought = codec.tokenizer().find(constraint->layout.calls->afterthought);
    if (afterthought != kNoToken) stops.push_back(afterthought);
  }
  if (!request_.starts_a_text && (constraint == nullptr || !constraint->is_of_chat)) return;
  for (const Token token : codec.turn_openers()) {
    if (!is_stop_token(token)) turn_openers_.push_back(token);
  }
  stops.insert(stops.end(), turn_openers_.begin(), turn_openers_.end());
}

void Generation::begin_answer() {
  has_begun_ = false;
  if (request_.codec == nullptr) return;
  std::vector<Token> banned = request_.codec->sampling_defaults().suppressed_tokens;
  // With tools, a model's second choice would often be to repeat its last call.
  if (!has_follow_up()) banned.insert(banned.end(), turn_openers_.begin(), turn_openers_.end());
  sampler_->ban(std::move(banned));
  if (!request_.constraint.compiled) return;
  constraint_.emplace(request_.constraint, request_.codec->tokenizer(), request_.stop_tokens,
                      loses_leading_space(request_));
}

bool Generation::has_follow_up() const {
  return request_.constraint.compiled && request_.constraint.compiled->follow_up.constraint;
}

void Generation::allow_turn_end() {
  if (std::exchange(has_begun_, true)) return;
  sampler_->ban(request_.codec->sampling_defaults().suppressed_tokens);
}

template <class Action>
void Generation::guarded(const Action& action) noexcept {
  try {
    action();
  } catch (...) {
    end_with_current_exception();
  }
}

void Generation::end_with_current_exception() noexcept {
  report_.failure = std::current_exception();
  end(Ending::cancelled);
}

void Generation::start(Sequence& sequence) {
  sequence_ = &sequence;
  if (!was_suspended_) watch_.lap();
  sequence.rewind(sequence.common_start(cacheable_start()));
  report_.reused_tokens =
      std::min(sequence.cached(), was_suspended_ ? report_.reused_tokens : SIZE_MAX);
  sequence.append(prompt().subspan(sequence.tokens().size()));
}

void Generation::suspend() {
  release_sequence();
  sequence_ = nullptr;
  prompt_size_ = history_.size();
  drafted_ = {};
  looked_up_ = 0;
  has_unread_text_ = was_suspended_ = true;
}

Work Generation::prefill(size_t max_count) const {
  const size_t count = std::min(max_count, sequence_->pending());
  return {sequence_, count,          count == sequence_->pending() ? 1U : 0U,
          0,         Output::logits, may_screen_};
}

size_t Generation::room_for_draft_tokens() const {
  if (!request_.speculates) return 0;
  return std::min(context_ - history_.size(), request_.max_tokens - report_.generated_tokens - 1);
}

std::optional<DraftOrder> Generation::draft_order() const {
  if (!has_started() || is_prefilling() || !sampler_) return std::nullopt;
  // A passage that has long been repeated is likelier than a draft model's token, and costs
  // nothing.
  constexpr size_t kTrustedLookup = 5;
  const bool repeats = lookup_.propose(history_, kTrustedLookup).size() == kTrustedLookup;
  return DraftOrder{history_, &*sampler_, repeats ? 0 : room_for_draft_tokens()};
}

Work Generation::decode(size_t max_draft_tokens) {
  const size_t limit = std::min(max_draft_tokens, room_for_draft_tokens());
  Tokens draft_tokens = std::exchange(drafted_, {});
  looked_up_ = 0;
  if (draft_tokens.empty() && limit != 0) {
    draft_tokens = lookup_.propose(history_, limit);
    looked_up_ = draft_tokens.size();
  }
  draft_tokens = draft_tokens.first(std::min(draft_tokens.size(), limit));
  sequence_->rewind(history_.size() - 1);
  sequence_->append(Tokens(history_).last(1));
  sequence_->append(draft_tokens);
  // After a wrong draft token, recurrent layers take the right ones before it again.
  return {sequence_,           sequence_->pending(), 1 + draft_tokens.size(),
          draft_tokens.size(), Output::logits,       may_screen_};
}

void Generation::take(const Work& work, const float* logits) noexcept {
  if (work.wanted == 0 || has_ended_) return;
  guarded([&] {
    model_.expect_readable_files();
    if (!std::exchange(has_prefilled_, true)) report_.prompt_seconds = watch_.lap();
    runner_.expect_finite(logits, 1);
    if (request_.max_tokens == 0) return end(Ending::length);
    if (!sampler_) {
      sampler_.emplace(request_.sampler, pickable_tokens(request_.codec, vocabulary_), prompt(),
                       runner_.kernels());
      begin_answer();
    }
    if (constraint_ && constraint_->is_complete()) return end(Ending::stop);
    has_unread_text_ = false;
    bool goes_on = verify_draft(sequence_->tokens().last(work.draft_tokens), logits);
    while (goes_on && has_forced_token() && !request_.wants_all_logits) goes_on = add_pick({});
  });
}

/// Speculative decoding: samples from each row of logits, for as long as that gives the draft token
/// which led to the next row. So the answer is the one without a draft. False if it has ended.
bool Generation::verify_draft(Tokens draft_tokens, const float* logits) {
  bool goes_on = add_pick({logits, vocabulary_});
  for (const Token draft_token : draft_tokens) {
    if (!goes_on || picks_.back().token != draft_token) break;
    logits += vocabulary_;
    // Only now, since what follows a rejected token must not fail the answer.
    runner_.expect_finite(logits, 1);
    goes_on = add_pick({logits, vocabulary_});
  }
  lookup_.learn(std::exchange(looked_up_, 0), picks_.size() - 1);
  return goes_on;
}

/// False if the answer ends with this token.
bool Generation::add_pick(std::span<const float> logits) {
  Pick pick{kNoToken, logits, {}, has_forced_token()};
  if (pick.is_forced) {
    sampler_->count(pick.token = constraint_->forced());
  } else {
    const Logits row(logits, runner_.head().screened_row(logits.data()));
    // A penalty says nothing of what the model means.
    const auto meant = [&](const TokenSet* among) { return sampler_->bias(row, among); };
    pick.token = sampler_->pick(row, constraint_ ? constraint_->token_mask(meant) : nullptr);
  }
  const bool is_stop = is_stop_token(pick.token);
  if (constraint_ && !is_stop) {
    pick.is_thinking = constraint_->is_thinking();
    pick.parts = constraint_->accept(pick.token);
    pick.is_thinking |= constraint_->is_thinking();
  }
  pick.is_last = is_stop || (constraint_ && constraint_->is_complete());
  if (constraint_ && pick.is_last)
    std::ranges::move(constraint_->finish(true), std::back_inserter(pick.parts));
  if (request_.codec != nullptr && (is_stop || !constraint_)) {
    pick.parts.push_back(text_part(pick.token, request_.codec->tokenizer()));
    // A stop token prints nothing, but a stop string may end with its spelling.
    pick.parts.back().is_unseen |= is_stop;
  }
  if (std::ranges::any_of(pick.parts, begins_answer) ||
      (constraint_ && constraint_->has_only_unfit_calls())) {
    allow_turn_end();
  }
  picks_.push_back(std::move(pick));
  return !picks_.back().is_last && report_.generated_tokens + picks_.size() < request_.max_tokens &&
         history_.size() + picks_.size() < context_;
}

void Generation::deliver() noexcept {
  if (!has_prefilled_ && !has_ended_ && request_.on_progress) {
    guarded([&] { request_.on_progress(sequence_->cached(), report_.prompt_tokens); });
  }
  if (picks_.empty()) return;
  guarded([&] {
    queue_forced_text();
    for (size_t i = 0; i < picks_.size() && !has_ended_; ++i) {
      if (i != 0 && !picks_[i].logits.empty()) ++report_.accepted_tokens;
      accept(picks_[i]);
      poll();
    }
    if (!has_ended_ || report_.ending == Ending::cancelled) return;
    model_.expect_unchanged_files();
    if (constraint_) stream_.push(constraint_->finish(false));
    stream_.finish();
  });
  picks_.clear();
}

/// Puts the last token that had logits, and the forced ones after it, in the place of any draft
/// tokens.
void Generation::queue_forced_text() {
  const auto is_batched = [](const Pick& pick) { return pick.logits.empty(); };
  const auto first = std::ranges::find_if(picks_, is_batched);
  has_unread_text_ = first != picks_.end();
  if (!has_unread_text_) return;
  sequence_->rewind(history_.size() + static_cast<size_t>(first - picks_.begin()) - 1);
  for (auto pick = first - 1; pick != picks_.end(); ++pick) sequence_->append({&pick->token, 1});
}

bool Generation::is_stop_token(Token token) const {
  return std::ranges::count(request_.stop_tokens, token) != 0;
}

void Generation::accept(const Pick& pick) {
  history_.push_back(pick.token);
  ++report_.generated_tokens;
  if (pick.is_forced) ++report_.forced_tokens;
  if (pick.is_thinking) ++report_.thinking_tokens;
  const PartKind kind = pick.is_thinking ? PartKind::thinking : PartKind::text;
  if (is_stop_token(pick.token)) {
    stream_.push(pick.parts);
  } else if (!stream_.push(pick.parts, pick.token,
                           request_.skips_logits ? std::span<const float>() : pick.logits, kind)) {
    return cancel();
  }
  if (stream_.has_stopped()) {
    report_.stop_string = stream_.found_stop();
    return end(!constraint_ || constraint_->fits(stream_.text()) ? Ending::stop : Ending::length);
  }
  const bool is_silent = !has_begun_ && std::ranges::count(turn_openers_, pick.token) != 0;
  const bool needs_words = has_follow_up() && (is_silent || constraint_->has_only_unfit_calls());
  if (pick.is_last && !needs_words) return end(Ending::stop);
  if (report_.generated_tokens == request_.max_tokens) return end(Ending::length);
  if (pick.is_last) return follow_up();
  if (history_.size() >= context_) end(Ending::context_full);
}

/// Tells the model what is amiss, and lets it answer anew.
void Generation::follow_up() {
  const Constraint::FollowUp next = request_.constraint.compiled->follow_up;
  const Tokens notice =
      constraint_->has_only_unfit_calls() ? next.after_unfit_calls : next.after_silence;
  if (history_.size() + notice.size() >= context_) return end(Ending::context_full);
  sequence_->rewind(std::min(sequence_->tokens().size(), history_.size() - 1));
  if (is_stop_token(history_.back())) history_.pop_back();  // The template ends the turn itself.
  history_.insert(history_.end(), notice.begin(), notice.end());
  sequence_->append(Tokens(history_).subspan(sequence_->tokens().size()));
  has_unread_text_ = true;
  if (!stream_.text().empty()) stream_.push({{{PartKind::text, "\n\n"}}});
  request_.constraint.compiled = next.constraint;
  begin_answer();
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
  (has_prefilled_ ? report_.generation_seconds : report_.prompt_seconds) = watch_.lap();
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
