#pragma once

#include "engine/generate/grammar/json_grammar.h"
#include "engine/text/answer_reader.h"
#include "engine/text/text_codec.h"

namespace lacuna {

/// What an answer is held to, and how it is taken apart. Many generations may share one.
struct AnswerForm {
  Grammar grammar;
  Expr start = Expr::anything;  ///< Of the whole answer, with its thinking.
  AnswerLayout layout;
  size_t thinking_budget = SIZE_MAX;
  std::map<std::string, ArgumentsGrammar> arguments;  ///< Of each tool.

  [[nodiscard]] bool constrains() const { return start != Expr::anything; }
};

/// For the continuation of a text.
AnswerForm make_answer_form(const AnswerConstraint& constraint, const TextCodec& codec);

/// For the answer to a chat, which was rendered as `prompt`.
AnswerForm make_answer_form(const ChatRequest& request, const MarkedText& prompt,
                            const TextCodec& codec);

}  // namespace lacuna
