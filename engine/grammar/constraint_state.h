#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>

#include "engine/grammar/constraint.h"
#include "engine/grammar/matcher.h"

namespace lacuna {

/// Holds one answer to its constraint, and takes it apart. It never sees a stop token.
class ConstraintState final : private CallJudge {
 public:
  struct Settings {
    std::shared_ptr<const Constraint> compiled = nullptr;
    std::shared_ptr<const TokenIndex> index = nullptr;  ///< Null unless the constraint constrains.
  };

  /// `loses_leading_space` is as for the TextStream that the text will go through.
  ConstraintState(Settings settings, const Tokenizer& tokenizer, std::vector<Token> stop_tokens,
                  bool loses_leading_space);
  ConstraintState(const ConstraintState&) = delete;
  ConstraintState& operator=(const ConstraintState&) = delete;

  /// The token that must come next, or kNoToken.
  [[nodiscard]] Token forced() const { return forced_.empty() ? kNoToken : forced_.front(); }
  /// Gives logits of which at least the best among some tokens is exact. Null stands for all.
  using LogitsFor = std::function<std::span<const float>(const TokenSet* among)>;
  /// Masks the vocabulary: the tokens that may come next, for a model with these logits; null for
  /// all. Throws if there are none.
  const TokenSet* token_mask(const LogitsFor& logits);
  const TokenSet* token_mask(std::span<const float> logits) {
    return token_mask([logits](const TokenSet* /*among*/) { return logits; });
  }
  [[nodiscard]] bool is_complete() const { return is_complete_; }
  [[nodiscard]] bool is_thinking() const { return reader_.is_thinking(); }
  /// Then the constraint's follow-up must give the answer.
  [[nodiscard]] bool has_only_unfit_calls() const { return reader_.has_only_unfit_calls(); }
  /// Whether the text of an answer fits the constraint's schema or grammar, if it has one.
  [[nodiscard]] bool fits(std::string_view text) const;

  std::vector<AnswerPart> accept(Token token);
  /// As an AnswerReader's.
  std::vector<AnswerPart> finish(bool is_whole) { return reader_.finish(is_whole); }

 private:
  struct Level {
    const AnswerGrammar& answer;
    Matcher matcher;
  };

  std::optional<Call> fit(std::string_view name, const Json& arguments) override;
  bool is_calls(std::string_view text) override;

  [[nodiscard]] Matcher start_matcher(const AnswerGrammar& answer, bool loses_leading_space) const;
  void find_allowed(Matcher& matcher, TokenSet& tokens) const;
  void forbid_stalling(const LogitsFor& logits);
  [[nodiscard]] bool is_thinking_marker(std::string_view spelling) const;
  void look_ahead();

  Settings settings_;
  const Constraint& constraint_;
  const Tokenizer& tokenizer_;
  std::vector<Token> stop_tokens_;
  std::list<Level> levels_;  ///< Those of the constraint's grammars that the answer has not left.
  AnswerReader reader_;
  TokenSet allowed_;
  TokenSet others_;
  std::deque<Token> forced_;
  size_t thinking_tokens_ = 0;
  bool has_closed_thinking_ = false;
  bool is_complete_ = false;
};

/// A token as a part of an answer's text.
AnswerPart text_part(Token token, const Tokenizer& tokenizer);

}  // namespace lacuna
