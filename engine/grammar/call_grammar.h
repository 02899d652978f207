// The grammar of tool calls, in a model's own format.
#pragma once

#include "engine/chat/text_codec.h"
#include "engine/grammar/json_grammar.h"

namespace lacuna {

/// How a marker that the tokenizer has as a control token may be written. The reader sees only
/// spellings, so wherever the model is free, the grammar must know both.
enum class Marker { as_token, also_spelled };

Expr compile_marker(std::string_view text, Marker marker, const Tokenizer& tokenizer,
                    Grammar& grammar);

enum class CallCheck {
  schemas,  ///< The request's tools, with arguments that fit.
  keys,     ///< Any other name too, and any values, but under the keys that a tool has.
  syntax    ///< Any name, and any arguments.
};

class CallCompiler {
 public:
  /// The references must outlive this.
  CallCompiler(const AnswerRules& rules, const TextCodec& codec, CallCheck check, Grammar& grammar);

  /// One block of calls or several, with `between` between two blocks.
  Expr calls(Marker first_opener, Expr between);
  /// White space between the parts of a block. It may hold an empty line.
  [[nodiscard]] Expr gap() const { return gap_; }

 private:
  Expr marks(std::string_view text);
  Expr opening(Marker marker);
  Expr key(std::string_view name);
  Expr type_member();
  Expr id_member();
  Expr call_of(Expr names, Expr arguments);
  Expr any_name();
  Expr any_arguments();
  Expr call_of_tools(const std::vector<Tool>& tools, CallCheck check);
  Expr any_call();

  const ToolFormat& format_;
  const Tokenizer& tokenizer_;
  Grammar& grammar_;
  bool allows_several_;
  Expr gap_;
  Expr raw_quote_;
  Expr call_;
};

}  // namespace lacuna
