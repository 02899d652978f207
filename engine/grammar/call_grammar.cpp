#include "engine/grammar/call_grammar.h"

#include "formats/base/ascii.h"

namespace lacuna {
namespace {

/// A weak model would go on repeating its call.
constexpr uint32_t kMaxCalls = 16;

}  // namespace

Expr compile_marker(std::string_view text, Marker marker, const Tokenizer& tokenizer,
                    Grammar& grammar) {
  Expr result = Expr::empty;
  for (const Token token : tokenizer.encode_bare(MarkedText(std::string(text)))) {
    const std::string_view spelling = tokenizer.control_spelling(token);
    const size_t at = spelling.empty() ? std::string_view::npos : text.find(spelling);
    if (at == std::string_view::npos) continue;
    const Symbol symbol = kFirstControl + static_cast<Symbol>(token);
    const Expr spelled = marker == Marker::as_token ? Expr::nothing : grammar.literal(spelling);
    result = grammar.sequence({result, grammar.literal(text.substr(0, at)),
                               grammar.choice({grammar.range(symbol, symbol), spelled})});
    text.remove_prefix(at + spelling.size());
  }
  return grammar.sequence(result, grammar.literal(text));
}

CallCompiler::CallCompiler(const AnswerRules& rules, const TextCodec& codec, CallCheck check,
                           Grammar& grammar)
    : format_(codec.tool_format()),
      tokenizer_(codec.tokenizer()),
      grammar_(grammar),
      allows_several_(rules.allows_several_calls && !format_.is_bare),
      gap_(grammar.sequence(grammar.optional(grammar.literal("\n")), compile_gap(grammar))),
      raw_quote_(
          compile_marker(format_.notation.raw_quote, Marker::also_spelled, tokenizer_, grammar)),
      call_(check == CallCheck::syntax ? any_call() : call_of_tools(rules.tools, check)) {}

/// A part of the format. White space may come before it, and before a tag within it.
Expr CallCompiler::marks(std::string_view text) {
  Expr result = Expr::empty;
  for (text = trimmed(text); !text.empty();) {
    const std::string_view mark = text.substr(0, text.find('<', 1));
    result = grammar_.sequence(
        {result, gap_, compile_marker(mark, Marker::also_spelled, tokenizer_, grammar_)});
    text.remove_prefix(mark.size());
  }
  return result;
}

Expr CallCompiler::opening(Marker marker) {
  const Expr opener = compile_marker(format_.opener, marker, tokenizer_, grammar_);
  const Expr whole = grammar_.sequence({opener, marks(format_.before_first), gap_});
  return format_.is_bare ? grammar_.optional(whole) : whole;
}

Expr CallCompiler::key(std::string_view name) {
  const Expr blank = grammar_.optional(grammar_.literal(" "));
  return grammar_.sequence(
      {gap_, grammar_.literal(concat('"', name, '"')), blank, grammar_.literal(":"), gap_});
}

Expr CallCompiler::type_member() {
  return grammar_.sequence(key("type"), grammar_.literal(R"("function")"));
}

Expr CallCompiler::id_member() {
  if (!format_.has_short_ids) return Expr::nothing;
  const Expr letter = grammar_.choice(
      {grammar_.range('0', '9'), grammar_.range('A', 'Z'), grammar_.range('a', 'z')});
  const Expr quote = grammar_.literal("\"");
  return grammar_.sequence(
      {key("id"), quote, grammar_.repeat(letter, kShortIdLength, kShortIdLength), quote});
}

/// From the name to the end of the arguments.
Expr CallCompiler::call_of(Expr names, Expr arguments) {
  if (!format_.arguments_key.empty()) {
    return grammar_.sequence(
        {names, grammar_.literal("\","), key(format_.arguments_key), arguments});
  }
  const Expr after_name =
      compile_marker(format_.after_name, Marker::also_spelled, tokenizer_, grammar_);
  return grammar_.sequence(
      {names, after_name, format_.notation.is_json() ? gap_ : Expr::empty, arguments});
}

/// The name comes first, since it decides on the arguments, and since a stream begins with it.
Expr CallCompiler::call_of_tools(const std::vector<Tool>& tools, CallCheck check) {
  const Leeway leeway = check == CallCheck::keys ? Leeway::values : Leeway::arguments;
  std::vector<Expr> names;
  std::vector<Expr> options;
  for (const Tool& tool : tools) {
    const Expr arguments = about_field(tool.parameters.path(), [&] {
      return compile_arguments(read_schema(tool.parameters, tool.is_strict), format_.notation,
                               raw_quote_, grammar_, leeway);
    });
    names.push_back(grammar_.literal(tool.name));
    options.push_back(call_of(names.back(), arguments));
  }
  if (check == CallCheck::keys) {
    options.push_back(
        call_of(grammar_.except(any_name(), grammar_.choice(names)), any_arguments()));
  }
  if (format_.arguments_key.empty()) return grammar_.choice(options);
  const Expr comma = grammar_.literal(",");
  const Expr type = format_.is_bare ? grammar_.sequence(type_member(), comma) : Expr::nothing;
  return grammar_.sequence({grammar_.literal("{"), grammar_.optional(type), key("name"),
                            grammar_.literal("\""), grammar_.choice(options),
                            grammar_.optional(grammar_.sequence(comma, id_member())), marks("}")});
}

Expr CallCompiler::any_name() {
  std::vector<Expr> letters;
  for (Symbol byte = 0; byte < kFirstControl; ++byte) {
    if (is_tool_name_byte(static_cast<char>(byte))) letters.push_back(grammar_.range(byte, byte));
  }
  return grammar_.repeat(grammar_.choice(letters), 1, kMaxToolNameBytes);
}

Expr CallCompiler::any_arguments() {
  static const Json any_object = Json::Object{{"type", "object"}};
  return compile_arguments(read_schema(JsonField(any_object), false), format_.notation, raw_quote_,
                           grammar_, Leeway::all);
}

Expr CallCompiler::any_call() {
  const Expr names = any_name();
  const Expr arguments = any_arguments();
  if (format_.arguments_key.empty()) return call_of(names, arguments);
  const Expr quote = grammar_.literal("\"");
  const Expr arguments_key = grammar_.choice({key("arguments"), key("parameters")});
  const Expr members =
      grammar_.members({.named = {{grammar_.sequence({key("name"), quote, names, quote}), true},
                                  {grammar_.sequence(arguments_key, arguments), true},
                                  {type_member(), false},
                                  {id_member(), false}},
                        .other = Expr::nothing,
                        .separator = grammar_.literal(","),
                        .keeps_order = false});
  return grammar_.sequence({grammar_.literal("{"), members, marks("}")});
}

Expr CallCompiler::calls(Marker first_opener, Expr between) {
  const Expr closing = marks(format_.closing);
  const Expr in_block =
      format_.separator.empty() ? Expr::nothing : grammar_.sequence(marks(format_.separator), gap_);
  const Expr link = grammar_.choice(
      {in_block, grammar_.sequence({closing, between, opening(Marker::also_spelled)})});
  const Expr others =
      grammar_.repeat(grammar_.sequence(link, call_), 0, allows_several_ ? kMaxCalls - 1 : 0);
  return grammar_.sequence(
      {opening(first_opener), call_, others, closing, allows_several_ ? between : Expr::empty});
}

}  // namespace lacuna
