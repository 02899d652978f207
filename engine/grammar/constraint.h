#pragma once

#include <memory>

#include "engine/chat/text_codec.h"
#include "engine/grammar/call_fitting.h"
#include "engine/grammar/grammar.h"

namespace lacuna {

struct AnswerGrammar {
  Grammar grammar;
  Expr start = Expr::anything;  ///< Of the whole answer, with its thinking.
  Expr text = Expr::anything;   ///< Of an answer without calls, after its thinking.
  Expr calls = Expr::nothing;
  bool allows_other_keys = false;  ///< Than the arguments of the tool that is called.
};

/// What an answer is held to, and how it is taken apart. Many generations may share one.
struct Constraint {
  /// A turn that the user does not see, which asks for an answer in words.
  struct FollowUp {
    std::vector<Token> after_unfit_calls;
    std::vector<Token> after_silence;  ///< The model would open another turn before it answers.
    std::shared_ptr<const Constraint> constraint;
  };

  /// None for a free answer. The first has the valid answers. Where the model may choose to call
  /// nothing, wider ones follow, so that what it means is heard out, and not bent until it fits.
  std::vector<AnswerGrammar> grammars;
  FollowUp follow_up;
  AnswerLayout layout;
  size_t thinking_budget = SIZE_MAX;
  std::vector<ToolSchema> tools;
  bool is_of_chat = false;

  [[nodiscard]] bool constrains() const { return !grammars.empty(); }
  /// About the memory that it takes. Each answer takes as much again while it is written.
  [[nodiscard]] size_t bytes() const;
};

/// For the continuation of a text.
Constraint compile_constraint(const ConstraintField& given, const TextCodec& codec);

/// For the answer to a chat, which was rendered as `prompt`.
Constraint compile_constraint(const ChatRequest& request, const MarkedText& prompt,
                              const TextCodec& codec);

}  // namespace lacuna
