#include "engine/generate/generation.h"

#include <algorithm>
#include <chrono>

#include "engine/generate/prompt_lookup.h"
#include "engine/generate/text_stream.h"

namespace lacuna {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Generation {
 public:
  Generation(Sequence& sequence, const GenerationRequest& request)
      : sequence_(sequence),
        request_(request),
        language_(sequence.model().language()),
        // Rows beyond the tokenizer's ids are padding.
        sampler_(request.sampler,
                 std::min(sequence.model().config().vocabulary, language_.tokenizer().size()),
                 request.prompt),
        stream_(request.stop_strings,
                request.starts_a_text && language_.tokenizer().strips_leading_space()) {
    history_.reserve(sequence.context() + Sequence::kMaxKeptLogits);
    history_.assign(request.prompt.begin(), request.prompt.end());
  }

  GenerationReport run() {
    const Clock::time_point start = Clock::now();
    const bool has_prompt = read_prompt();
    report_.prompt_seconds = seconds_since(start);
    report_.ending = has_prompt ? write_answer() : Ending::cancelled;
    report_.generation_seconds = seconds_since(start) - report_.prompt_seconds;

    const size_t right_tokens = history_.size() - (report_.generated_tokens == 0 ? 0 : 1);
    sequence_.rewind(std::min(sequence_.tokens().size(), right_tokens));
    if (report_.ending != Ending::cancelled) {
      const std::string& rest = stream_.finish();
      if (!rest.empty() && request_.on_piece) request_.on_piece({kNoToken, rest, {}});
    }
    return report_;
  }

 private:
  bool read_prompt() {
    const auto common = std::ranges::mismatch(history_, sequence_.tokens()).in1 - history_.begin();
    // The last token is always run, for its logits.
    report_.reused_tokens = std::min(static_cast<size_t>(common), history_.size() - 1);
    sequence_.rewind(report_.reused_tokens);
    return sequence_.extend(Tokens(history_).subspan(report_.reused_tokens), 1,
                            request_.keep_going);
  }

  Ending write_answer() {
    if (request_.max_tokens == 0) return Ending::length;
    while (true) {
      const std::span<const float> logits = sequence_.logits_at(history_.size() - 1);
      const Token token = sampler_.pick(logits);
      history_.push_back(token);
      ++report_.generated_tokens;
      if (language_.is_stop_token(token)) return Ending::stop;

      const std::string& text = stream_.push(language_.tokenizer().bytes_of(token));
      if (request_.on_piece && !request_.on_piece({token, text, logits})) return Ending::cancelled;
      if (stream_.has_stopped()) return Ending::stop;
      if (report_.generated_tokens == request_.max_tokens) return Ending::length;
      if (history_.size() >= sequence_.context()) return Ending::context_full;
      if (request_.keep_going && !request_.keep_going()) return Ending::cancelled;
      advance();
    }
  }

  /// Gets the logits after the newest token, which a right guess has already done.
  void advance() {
    const size_t position = history_.size() - 1;
    if (position < sequence_.tokens().size() && sequence_.tokens()[position] == history_.back()) {
      ++report_.guessed_tokens;
      ++right_guesses_;
      return;
    }
    lookup_.learn(guesses_, std::exchange(right_guesses_, 0));
    const size_t limit =
        std::min({Sequence::kMaxKeptLogits - 1, sequence_.context() - history_.size(),
                  request_.max_tokens - report_.generated_tokens - 1});
    const Tokens guess = request_.speculates ? lookup_.guess(history_, limit) : Tokens();
    guesses_ = guess.size();

    std::array<Token, Sequence::kMaxKeptLogits> batch{history_.back()};
    std::ranges::copy(guess, batch.begin() + 1);
    sequence_.rewind(position);
    sequence_.extend({batch.data(), 1 + guesses_}, 1 + guesses_);
  }

  Sequence& sequence_;
  const GenerationRequest& request_;
  const Language& language_;
  Sampler sampler_;
  TextStream stream_;
  PromptLookup lookup_;
  std::vector<Token> history_;
  size_t guesses_ = 0;
  size_t right_guesses_ = 0;
  GenerationReport report_;
};

}  // namespace

GenerationReport generate(Sequence& sequence, const GenerationRequest& request) {
  if (request.prompt.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  sequence.check(request.prompt, 0);
  return Generation(sequence, request).run();
}

}  // namespace lacuna
