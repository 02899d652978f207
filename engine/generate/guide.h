#pragma once

#include <deque>
#include <memory>

#include "engine/generate/answer_form.h"
#include "engine/generate/grammar/matcher.h"

namespace lacuna {

/// Holds one answer to its form, and takes it apart. It never sees a stop token.
class Guide {
 public:
  struct Settings {
    std::shared_ptr<const AnswerForm> form = nullptr;
    std::shared_ptr<const TokenIndex> index = nullptr;  ///< Null unless the form constrains.
  };

  /// `loses_leading_space` is as for the TextStream that the text will go through.
  Guide(Settings settings, const Tokenizer& tokenizer, std::vector<Token> stop_tokens,
        bool loses_leading_space);
  Guide(const Guide&) = delete;
  Guide& operator=(const Guide&) = delete;

  /// The token that must come next, or kNoToken.
  [[nodiscard]] Token forced() const { return forced_.empty() ? kNoToken : forced_.front(); }
  /// The tokens that may come next; null for all. Throws if there are none.
  const TokenSet* allowed();
  [[nodiscard]] bool is_complete() const { return is_complete_; }
  [[nodiscard]] bool is_thinking() const { return reader_.is_thinking(); }

  std::vector<AnswerPart> accept(Token token);
  std::vector<AnswerPart> finish() { return reader_.finish(); }

 private:
  bool is_non_string(const std::string& tool, std::string_view key, std::string_view text);
  void look_ahead();

  Settings settings_;
  const Tokenizer& tokenizer_;
  std::vector<Token> stop_tokens_;
  Grammar grammar_;  ///< A copy, since matching adds to it.
  std::optional<Matcher> matcher_;
  AnswerReader reader_;
  TokenSet allowed_;
  std::deque<Token> forced_;
  size_t thinking_tokens_ = 0;
  bool has_closed_thinking_ = false;
  bool is_complete_ = false;
};

/// A token as a part of an answer's text.
AnswerPart text_part(Token token, const Tokenizer& tokenizer);

}  // namespace lacuna
