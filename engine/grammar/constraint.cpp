#include "engine/grammar/constraint.h"

#include "engine/grammar/call_grammar.h"
#include "engine/grammar/gbnf.h"
#include "formats/base/ascii.h"

namespace lacuna {
namespace {

constexpr uint32_t kMaxSpaceAfterThinking = 4;
constexpr const char* kUnfitCallNotice =
    "The tool does not accept that value, so nothing was done. Tell me in a sentence which value "
    "it does not accept.";
constexpr const char* kSilenceNotice = "Now give me your answer in words.";

/// Where a call is bare JSON, and so may the answer be, only a tool's name tells them apart.
std::vector<std::string> find_call_starts(const ToolFormat& format, const AnswerRules& rules) {
  std::vector<std::string> starts{std::string(format.opener)};
  if (!format.is_bare) return starts;
  for (const char* start : {R"({ "name")", R"({ "type" : "function" , "name")"}) {
    if (!rules.constraint) starts.emplace_back(start);
    for (size_t i = 0; rules.constraint && i < rules.tools.size(); ++i) {
      starts.push_back(concat(start, R"( : ")", rules.tools[i].name, '"'));
    }
  }
  if (!rules.constraint) starts.push_back(concat(R"({ ")", format.arguments_key, '"'));
  return starts;
}

/// Builds one grammar of a whole answer.
class AnswerCompiler {
 public:
  AnswerCompiler(const AnswerRules& rules, const AnswerLayout& layout, const TextCodec& codec)
      : rules_(rules), layout_(layout), codec_(codec) {
    space_ = grammar_.choice({grammar_.literal(" "), grammar_.literal("\t"), grammar_.literal("\r"),
                              grammar_.literal("\n")});
    if (rules.constraint && rules.tool_choice != ToolChoice::required) {
      result_.text = constrained(*rules.constraint);
    }
  }

  AnswerGrammar with_calls(CallCheck check) {
    result_.allows_other_keys = check == CallCheck::syntax;
    CallCompiler compiler(rules_, codec_, check, grammar_);
    result_.calls = compiler.calls(Marker::also_spelled, compiler.gap());
    if (rules_.tool_choice == ToolChoice::required) {
      return finish(compiler.calls(Marker::as_token, compiler.gap()));
    }
    const Expr words = without_calls(layout_.call_starts, layout_.has_calls_only_at_start);
    if (rules_.constraint) {
      return finish(grammar_.choice({words, compiler.calls(Marker::as_token, compiler.gap())}));
    }
    if (layout_.has_calls_only_at_start) {
      const Expr calls = grammar_.sequence(grammar_.repeat(space_), result_.calls);
      return finish(
          grammar_.choice({words, calls, check == CallCheck::schemas ? words : other_json()}));
    }
    const Expr between = check == CallCheck::syntax ? words : compiler.gap();
    return finish(
        grammar_.sequence(words, grammar_.optional(compiler.calls(Marker::also_spelled, between))));
  }

  /// The texts in which no call starts.
  Expr without_calls(const std::vector<std::string>& call_starts, bool only_at_start) {
    std::vector<Expr> options;
    for (std::string_view start : call_starts) {
      Expr whole = marked(take_until(start, ' '), Marker::also_spelled);
      while (!start.empty()) {
        whole = grammar_.sequence(
            {whole, grammar_.repeat(space_), grammar_.literal(take_until(start, ' '))});
      }
      options.push_back(whole);
    }
    const Expr starts = grammar_.choice(options);
    if (starts == Expr::nothing) return result_.text;
    return only_at_start ? not_starting_with(result_.text, starts)
                         : grammar_.except(result_.text, grammar_.containing(starts));
  }

  /// `body` is what follows the thinking.
  AnswerGrammar finish(Expr body) {
    const bool thinks = body != Expr::anything && layout_.thinking != nullptr;
    result_.start = thinks ? with_thinking(body) : body;
    grammar_.collect_garbage(grammar_.size(), result_.start);
    return std::move(result_);
  }

 private:
  Expr constrained(const ConstraintField& given) {
    const JsonField& field = given.field;
    if (!given.is_grammar) {
      return about_field(field.path(), [&] {
        return compile_json(read_schema(field, given.is_strict), grammar_);
      });
    }
    const std::string& text = field.string();
    return about_field(field.path(), [&] { return compile_gbnf(text, grammar_); });
  }

  /// It begins as a bare call does, but has no arguments.
  Expr other_json() {
    const Expr keys =
        grammar_.choice({grammar_.literal(R"("parameters")"), grammar_.literal(R"("arguments")")});
    const Expr start = grammar_.sequence(grammar_.repeat(space_), grammar_.literal("{"));
    return grammar_.sequence(start, grammar_.except(Expr::anything, grammar_.containing(keys)));
  }

  Expr with_thinking(Expr body) {
    const ThinkingFormat& format = *layout_.thinking;
    const Expr close = marked(format.close, Marker::also_spelled);
    const Expr gap = layout_.gap ? grammar_.literal(*layout_.gap)
                                 : grammar_.repeat(space_, 0, kMaxSpaceAfterThinking);
    // A model may make its calls, and stop, without closing its thinking.
    const bool may_call_within = layout_.calls != nullptr && !layout_.calls->is_bare;
    const Expr ending = grammar_.choice(
        {grammar_.sequence({close, gap, body}), may_call_within ? result_.calls : Expr::nothing});
    const Expr after_open =
        grammar_.sequence(grammar_.except(Expr::anything, grammar_.containing(close)), ending);
    if (layout_.starts_in_thinking) return after_open;
    const Expr open = marked(format.open, Marker::also_spelled);
    const Expr opening = rules_.is_free() ? grammar_.sequence(grammar_.repeat(space_), open)
                                          : marked(format.open, Marker::as_token);
    return grammar_.choice({not_starting_with(body, open), grammar_.sequence(opening, after_open)});
  }

  Expr marked(std::string_view text, Marker marker) {
    return compile_marker(text, marker, codec_.tokenizer(), grammar_);
  }

  Expr not_starting_with(Expr texts, Expr start) {
    const Expr excluded = grammar_.sequence({grammar_.repeat(space_), start, Expr::anything});
    return grammar_.pruned(grammar_.except(texts, excluded));
  }

  const AnswerRules& rules_;
  const AnswerLayout& layout_;
  const TextCodec& codec_;
  AnswerGrammar result_;
  Grammar& grammar_ = result_.grammar;
  Expr space_;
};

bool ends_in_marker(const MarkedText& prompt, std::string_view marker) {
  const size_t end = prompt.text().find_last_not_of(kAsciiSpaces) + 1;
  return std::string_view(prompt.text()).substr(0, end).ends_with(marker) &&
         !prompt.has_user_text(end - marker.size(), marker.size());
}

void lay_out_thinking(const AnswerRules& rules, const MarkedText& prompt, const TextCodec& codec,
                      Constraint& constraint) {
  const ThinkingFormat* thinking = codec.thinking_format();
  if (thinking == nullptr) return;
  constraint.thinking_budget = ends_in_marker(prompt, thinking->close) ? 0 : rules.thinking_budget;
  constraint.layout.starts_in_thinking = ends_in_marker(prompt, thinking->open);
  // A free answer may begin to think against the request, and is then stopped at once.
  if (rules.is_free() || constraint.thinking_budget != 0 || constraint.layout.starts_in_thinking) {
    constraint.layout.thinking = thinking;
  }
  // A grammar may want white space of its own at its start.
  if (rules.constraint && rules.constraint->is_grammar) {
    const std::string_view close = thinking->usual_close;
    constraint.layout.gap = close.substr(close.find_last_not_of(kAsciiSpaces) + 1);
  }
}

Constraint::FollowUp make_follow_up(const AnswerRules& asked, const AnswerLayout& layout,
                                    const TextCodec& codec) {
  const AnswerRules rules{.constraint = asked.constraint, .thinking_budget = 0};
  ChatPrompt prompt = codec.encode_follow_up(kUnfitCallNotice);
  Constraint constraint;
  constraint.is_of_chat = true;
  lay_out_thinking(rules, prompt.text, codec, constraint);
  // A model that may not end its opener would write a garbled one.
  std::vector<std::string> banned = layout.call_starts;
  banned.push_back(banned.front().substr(0, banned.front().size() - 1));
  AnswerCompiler compiler(rules, constraint.layout, codec);
  constraint.grammars.push_back(
      compiler.finish(compiler.without_calls(banned, layout.has_calls_only_at_start)));
  return {std::move(prompt.tokens), codec.encode_follow_up(kSilenceNotice).tokens,
          std::make_shared<const Constraint>(std::move(constraint))};
}

void allow_calls(const AnswerRules& rules, const TextCodec& codec, Constraint& constraint) {
  AnswerLayout& layout = constraint.layout;
  layout.calls = &codec.tool_format();
  layout.call_starts = find_call_starts(*layout.calls, rules);
  layout.has_calls_only_at_start = layout.calls->is_bare || rules.constraint;
  layout.holds_calls = rules.tool_choice == ToolChoice::automatic;
  constraint.grammars.push_back(
      AnswerCompiler(rules, layout, codec).with_calls(CallCheck::schemas));
  for (const Tool& tool : rules.tools) {
    constraint.tools.push_back({tool.name, tool.parameters.value().dump(), tool.is_strict});
  }
  if (!layout.holds_calls) return;
  for (const CallCheck check : {CallCheck::keys, CallCheck::syntax}) {
    constraint.grammars.push_back(AnswerCompiler(rules, layout, codec).with_calls(check));
  }
  constraint.follow_up = make_follow_up(rules, layout, codec);
}

}  // namespace

size_t Constraint::bytes() const {
  size_t total = follow_up.constraint ? follow_up.constraint->bytes() : 0;
  for (const AnswerGrammar& answer : grammars) total += answer.grammar.bytes();
  for (const ToolSchema& tool : tools) total += tool.parameters.size();
  return total;
}

Constraint compile_constraint(const ConstraintField& given, const TextCodec& codec) {
  Constraint constraint;
  const AnswerRules rules{.constraint = given};
  AnswerCompiler compiler(rules, constraint.layout, codec);
  constraint.grammars.push_back(compiler.finish(compiler.without_calls({}, true)));
  return constraint;
}

Constraint compile_constraint(const ChatRequest& request, const MarkedText& prompt,
                              const TextCodec& codec) {
  const AnswerRules& rules = request.answer;
  Constraint constraint;
  constraint.is_of_chat = request.render.ending != ChatEnding::closed;
  if (request.render.ending != ChatEnding::continued)
    lay_out_thinking(rules, prompt, codec, constraint);
  if (!rules.tools.empty() && rules.tool_choice != ToolChoice::none) {
    allow_calls(rules, codec, constraint);
    return constraint;
  }
  std::vector<std::string> banned;
  if (!rules.tools.empty() && !rules.constraint && !codec.tool_format().is_bare) {
    banned.emplace_back(codec.tool_format().opener);
  }
  AnswerCompiler compiler(rules, constraint.layout, codec);
  AnswerGrammar grammar = compiler.finish(compiler.without_calls(banned, false));
  if (grammar.start != Expr::anything) constraint.grammars.push_back(std::move(grammar));
  return constraint;
}

}  // namespace lacuna
