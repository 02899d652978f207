#pragma once

#include "engine/grammar/constraint_state.h"
#include "engine/tasks/generate/answer_stream.h"
#include "engine/tasks/generate/sampler.h"
#include "engine/tasks/speculate/prompt_lookup.h"
#include "engine/tasks/task.h"
#include "formats/base/stopwatch.h"

namespace lacuna {

enum class Ending { stop, length, context_full, cancelled };

struct GenerationReport {
  Ending ending = Ending::length;
  std::exception_ptr failure = nullptr;  ///< If set, this is why it ended.
  size_t prompt_tokens = 0;
  size_t reused_tokens = 0;  ///< Of the prompt: they were in a cache.
  size_t generated_tokens = 0;
  size_t accepted_tokens = 0;  ///< Of those, the ones that speculation had right.
  size_t forced_tokens = 0;    ///< Of those, the ones that the constraint left no choice about.
  size_t thinking_tokens = 0;
  double prompt_seconds = 0;
  double generation_seconds = 0;
  size_t stop_string = 0;  ///< The number of the one that ended it, from 1.
};

struct GenerationRequest {
  std::vector<Token> prompt;
  const TextCodec* codec;  ///< Without one, pieces have no text, and no token stops the answer.
  size_t max_tokens = SIZE_MAX;
  SamplerSettings sampler = {};
  std::vector<std::string> stop_strings = {};
  std::vector<Token> stop_tokens = {};  ///< Beside the model's own.
  bool ignores_stop_tokens = false;     ///< The model's own.
  bool starts_a_text = false;  ///< A chat answer: it loses the space that a tokenizer adds.
  bool speculates = false;
  ConstraintState::Settings constraint = {};  ///< It needs a codec.
  bool wants_all_logits = false;              ///< Forced tokens then take a pass each.
  bool skips_logits = false;  ///< Pieces come without them, so the head may be screened.
  /// Either ends the generation by returning false, or by throwing. The second is asked while the
  /// request waits, and during its prompt, too.
  std::function<bool(const GeneratedPiece&)> on_piece = nullptr;
  std::function<bool()> keep_going = nullptr;
  /// Is told how many of the prompt's tokens have been read, after each pass.
  std::function<void(size_t done, size_t total)> on_progress = nullptr;
  std::string cache_salt = {};  ///< As a Task has it.
  size_t system_tokens = 0;     ///< Likewise.
  bool uses_prompt_cache = true;
  /// Called once, when the generation has left its sequence.
  std::function<void(const GenerationReport&)> on_end = nullptr;
};

/// Rows of logits beyond the tokenizer's ids are padding. `codec` may be null.
size_t pickable_tokens(const TextCodec* codec, size_t vocabulary);

/// One answer, which advances a pass at a time: it is asked for its work, picks tokens from the
/// logits, and delivers them. The answer depends neither on what its sequence held before, nor on
/// speculation, nor on how its prompt is cut.
class Generation final : public Task {
 public:
  /// Throws for a request that cannot be served.
  Generation(GenerationRequest request, TaskContext context);

  [[nodiscard]] Tokens prompt() const override { return Tokens(history_).first(prompt_size_); }
  /// The last token is always run, for its logits.
  [[nodiscard]] Tokens cacheable_start() const override {
    return prompt().first(prompt().size() - 1);
  }
  [[nodiscard]] std::string_view cache_salt() const override { return request_.cache_salt; }
  [[nodiscard]] size_t whole_messages(size_t count) const override {
    return request_.codec == nullptr ? 0 : request_.codec->whole_messages(prompt().first(count));
  }
  [[nodiscard]] size_t system_tokens() const override {
    return std::min(request_.system_tokens, report_.prompt_tokens - 1);
  }
  [[nodiscard]] bool uses_prompt_cache() const override { return request_.uses_prompt_cache; }
  [[nodiscard]] bool may_be_continued() const override { return true; }
  [[nodiscard]] bool has_started() const override { return sequence_ != nullptr; }
  /// Text that the constraint forces is prefilled, as a prompt is, and so is what a suspension
  /// lost.
  [[nodiscard]] bool is_prefilling() const override {
    return has_started() && (!has_prefilled_ || has_unread_text_);
  }
  [[nodiscard]] bool has_ended() const override { return has_ended_; }

  void start(Sequence& sequence) override;
  void suspend() override;
  [[nodiscard]] std::optional<DraftOrder> draft_order() const override;
  void offer(Tokens draft_tokens) override { drafted_ = draft_tokens; }
  Work next_work(size_t limit) override { return is_prefilling() ? prefill(limit) : decode(limit); }
  void take(const Work& work, const float* logits) noexcept override;
  void deliver() noexcept override;

  void poll() noexcept override;
  void cancel() override { end(Ending::cancelled); }
  void end_with_current_exception() noexcept override;
  /// Leaves the sequence with the prompt and the answer, but for its last token.
  void release_sequence() override;
  void report_end() const override;

 private:
  struct Pick {
    Token token;
    std::span<const float> logits;  ///< None for a token that was forced in a batch.
    std::vector<AnswerPart> parts = {};
    bool is_forced = false;
    bool is_thinking = false;
    bool is_last = false;  ///< A stop token, or the end of the constraint.
  };

  [[nodiscard]] Work prefill(size_t max_count) const;
  [[nodiscard]] size_t room_for_draft_tokens() const;
  Work decode(size_t max_draft_tokens);
  template <class Action>
  void guarded(const Action& action) noexcept;
  [[nodiscard]] bool is_stop_token(Token token) const;
  [[nodiscard]] bool has_forced_token() const {
    return constraint_ && constraint_->forced() != kNoToken;
  }
  void find_turn_markers();
  void begin_answer();
  [[nodiscard]] bool has_follow_up() const;
  void allow_turn_end();
  bool verify_draft(Tokens draft_tokens, const float* logits);
  bool add_pick(std::span<const float> logits);
  void accept(const Pick& pick);
  void follow_up();
  void queue_forced_text();
  void end(Ending ending);

  GenerationRequest request_;
  const LoadedModel& model_;
  Runner& runner_;
  size_t context_;
  size_t vocabulary_;
  AnswerStream stream_;
  // These two can be large, so a request that waits has neither.
  std::optional<Sampler> sampler_;
  std::optional<ConstraintState> constraint_;
  PromptLookup lookup_;
  Tokens drafted_;
  size_t looked_up_ = 0;        ///< The draft tokens of the last work, if they came from `lookup_`.
  std::vector<Token> history_;  ///< The prompt, and the answer so far.
  size_t prompt_size_;
  Sequence* sequence_ = nullptr;
  std::vector<Pick> picks_;
  /// They end an answer that has begun. Before that, they are banned.
  std::vector<Token> turn_openers_;
  bool may_screen_;
  bool has_begun_ = false;
  bool has_unread_text_ = false;
  bool was_suspended_ = false;
  bool has_prefilled_ = false;
  bool has_ended_ = false;
  Stopwatch watch_;
  GenerationReport report_;
};

}  // namespace lacuna
