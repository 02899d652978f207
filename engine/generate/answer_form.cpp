#include "engine/generate/answer_form.h"

#include "engine/generate/grammar/gbnf.h"
#include "formats/base/ascii.h"

namespace lacuna {
namespace {

/// A weak model would go on repeating its call.
constexpr uint32_t kMaxCalls = 16;
constexpr uint32_t kMaxSpaceAfterThinking = 4;

/// How a marker that the tokenizer has as a control token may be written. The reader sees only
/// spellings, so wherever the model is free, the grammar must know both.
enum class Marker { as_token, also_spelled };

class FormBuilder {
 public:
  FormBuilder(AnswerForm& form, const TextCodec& codec)
      : form_(form), grammar_(form.grammar), codec_(codec) {
    space_ = grammar_.choice({grammar_.literal(" "), grammar_.literal("\t"), grammar_.literal("\r"),
                              grammar_.literal("\n")});
  }

  Expr constrained(const AnswerConstraint& constraint) {
    const JsonField& field = constraint.field;
    if (!constraint.is_grammar) {
      return naming(field, [&] { return compile_json(read_schema(field, true), grammar_); });
    }
    const std::string& text = field.string();
    return about(field.path(), [&] { return compile_gbnf(text, grammar_); });
  }

  /// What follows the thinking.
  Expr body(const AnswerRules& rules) {
    const Expr text = rules.constraint && rules.tool_choice != ToolChoice::required
                          ? constrained(*rules.constraint)
                          : Expr::anything;
    if (rules.tools.empty()) return text;
    const ToolFormat& format = *codec_.tool_support().format;
    const bool is_at_start = format.opens_only_at_start || rules.constraint;
    if (rules.tool_choice == ToolChoice::none) {
      if (is_at_start) return text;
      return grammar_.except(text, grammar_.containing(openers(format, Marker::also_spelled)));
    }
    form_.layout.calls = &format;
    form_.layout.call_starts = call_starts(format, rules);
    form_.layout.has_calls_only_at_start = is_at_start;
    const Expr rest = calls_after_opener(format, rules);
    if (rules.tool_choice == ToolChoice::required) {
      return grammar_.sequence(openers(format, Marker::as_token), rest);
    }
    std::vector<Expr> starts;
    for (const std::string& start : form_.layout.call_starts) {
      starts.push_back(marked(start, Marker::also_spelled));
    }
    const Expr calls = grammar_.sequence(
        openers(format, rules.constraint ? Marker::as_token : Marker::also_spelled), rest);
    if (is_at_start) {
      const Expr lead = rules.constraint ? Expr::empty : grammar_.repeat(space_);
      return grammar_.choice(
          {not_starting_with(text, grammar_.choice(starts)), grammar_.sequence(lead, calls)});
    }
    const Expr words = grammar_.except(text, grammar_.containing(grammar_.choice(starts)));
    return grammar_.sequence(words, grammar_.optional(calls));
  }

  Expr with_thinking(Expr body, bool is_free) {
    const ThinkingFormat& format = *form_.layout.thinking;
    const Expr close = marked(format.close, Marker::also_spelled);
    const Expr gap = form_.layout.gap ? grammar_.literal(*form_.layout.gap)
                                      : grammar_.repeat(space_, 0, kMaxSpaceAfterThinking);
    const Expr after_open = grammar_.sequence(
        {grammar_.except(Expr::anything, grammar_.containing(close)), close, gap, body});
    if (form_.layout.starts_in_thinking) return after_open;
    const Expr open = marked(format.open, Marker::also_spelled);
    const Expr opening = is_free ? grammar_.sequence(grammar_.repeat(space_), open)
                                 : marked(format.open, Marker::as_token);
    return grammar_.choice({not_starting_with(body, open), grammar_.sequence(opening, after_open)});
  }

 private:
  /// Most errors name their place in the schema, but not those of the automaton's limits.
  template <class Compile>
  static auto naming(const JsonField& schema, const Compile& compile) -> decltype(compile()) {
    try {
      return compile();
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with(schema.path())) throw;
      fail(error.kind(), schema.path(), ": ", error.what());
    }
  }

  Expr marked(std::string_view text, Marker marker) {
    const Tokenizer& tokenizer = codec_.tokenizer();
    Expr result = Expr::empty;
    for (const Token token : tokenizer.encode_bare(MarkedText(std::string(text)))) {
      const std::string_view spelling = tokenizer.control_spelling(token);
      const size_t at = spelling.empty() ? std::string_view::npos : text.find(spelling);
      if (at == std::string_view::npos) continue;
      const Symbol symbol = kFirstControl + static_cast<Symbol>(token);
      const Expr spelled = marker == Marker::as_token ? Expr::nothing : grammar_.literal(spelling);
      result = grammar_.sequence({result, grammar_.literal(text.substr(0, at)),
                                  grammar_.choice({grammar_.range(symbol, symbol), spelled})});
      text.remove_prefix(at + spelling.size());
    }
    return grammar_.sequence(result, grammar_.literal(text));
  }

  Expr not_starting_with(Expr texts, Expr start) {
    const Expr excluded = grammar_.sequence({grammar_.repeat(space_), start, Expr::anything});
    return grammar_.pruned(grammar_.except(texts, excluded));
  }

  Expr openers(const ToolFormat& format, Marker marker) {
    std::vector<Expr> options;
    for (const std::string_view opener : format.openers) {
      if (!opener.empty()) options.push_back(marked(opener, marker));
    }
    return grammar_.choice(options);
  }

  /// Where a call is bare JSON, and so may the answer be, only a tool's name tells them apart.
  static std::vector<std::string> call_starts(const ToolFormat& format, const AnswerRules& rules) {
    std::vector<std::string> starts;
    for (const std::string_view opener : format.openers) {
      if (opener.empty()) continue;
      if (!format.opens_only_at_start || !rules.constraint) {
        starts.emplace_back(opener);
        continue;
      }
      for (const Tool& tool : rules.tools) {
        starts.push_back(concat(opener, format.before_first, tool.name, format.after_name));
      }
    }
    return starts;
  }

  Expr short_id() {
    const Expr letter = grammar_.choice(
        {grammar_.range('0', '9'), grammar_.range('A', 'Z'), grammar_.range('a', 'z')});
    return grammar_.sequence({grammar_.literal(R"(, "id": ")"),
                              grammar_.repeat(letter, kShortIdLength, kShortIdLength),
                              grammar_.literal("\"")});
  }

  Expr calls_after_opener(const ToolFormat& format, const AnswerRules& rules) {
    const auto fixed = [this](std::string_view text) { return marked(text, Marker::as_token); };
    const Expr after_name = fixed(format.after_name);
    const Expr raw_quote = fixed(format.notation.raw_quote);
    std::vector<Expr> options;
    for (const Tool& tool : rules.tools) {
      ArgumentsGrammar arguments = naming(tool.parameters, [&] {
        const SchemaDocument schema = read_schema(tool.parameters, tool.is_strict);
        return compile_arguments(schema, format.notation, raw_quote, grammar_);
      });
      options.push_back(
          grammar_.sequence({grammar_.literal(tool.name), after_name, arguments.text}));
      form_.arguments.emplace(tool.name, std::move(arguments));
    }
    const Expr call =
        grammar_.sequence({grammar_.choice(options),
                           format.has_short_ids ? grammar_.optional(short_id()) : Expr::empty,
                           fixed(format.after_call)});
    Expr others = Expr::empty;
    if (rules.allows_several_calls && !format.before_next.empty()) {
      const Expr next = grammar_.sequence(fixed(format.before_next), call);
      others = grammar_.sequence(grammar_.repeat(next, 0, kMaxCalls - 1),
                                 grammar_.optional(fixed(format.afterthought)));
    }
    return grammar_.sequence({fixed(format.before_first), call, others, fixed(format.closing)});
  }

  AnswerForm& form_;
  Grammar& grammar_;
  const TextCodec& codec_;
  Expr space_;
};

bool ends_in_marker(const MarkedText& prompt, std::string_view marker) {
  const size_t end = prompt.text().find_last_not_of(kAsciiSpaces) + 1;
  return std::string_view(prompt.text()).substr(0, end).ends_with(marker) &&
         !prompt.has_user_text(end - marker.size(), marker.size());
}

}  // namespace

AnswerForm make_answer_form(const AnswerConstraint& constraint, const TextCodec& codec) {
  AnswerForm form;
  form.start = FormBuilder(form, codec).constrained(constraint);
  return form;
}

AnswerForm make_answer_form(const ChatRequest& request, const MarkedText& prompt,
                            const TextCodec& codec) {
  const AnswerRules& rules = request.answer;
  const bool is_free = !rules.constraint && rules.tool_choice != ToolChoice::required;
  AnswerForm form;
  const ThinkingFormat* thinking = codec.thinking_format();
  if (thinking != nullptr && request.render.ending != ChatEnding::continued) {
    form.thinking_budget = ends_in_marker(prompt, thinking->close) ? 0 : rules.thinking_budget;
    form.layout.starts_in_thinking = ends_in_marker(prompt, thinking->open);
    // A free answer may begin to think against the request, and is then stopped at once.
    const bool may_think = is_free || form.thinking_budget != 0 || form.layout.starts_in_thinking;
    if (may_think) form.layout.thinking = thinking;
    // A grammar may want white space of its own at its start.
    if (rules.constraint && rules.constraint->is_grammar) {
      const std::string_view close = thinking->usual_close;
      form.layout.gap = close.substr(close.find_last_not_of(kAsciiSpaces) + 1);
    }
  }
  FormBuilder builder(form, codec);
  form.start = builder.body(rules);
  if (form.constrains() && form.layout.thinking != nullptr) {
    form.start = builder.with_thinking(form.start, is_free);
  }
  return form;
}

}  // namespace lacuna
