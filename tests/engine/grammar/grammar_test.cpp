#include "engine/grammar/gbnf.h"
#include "engine/grammar/json_grammar.h"
#include "engine/grammar/matcher.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

using Texts = std::vector<std::string>;

Expr schema_expr(const std::string& text, Grammar& grammar, bool is_strict = true) {
  const Json json = Json::parse(text);
  return compile_json(read_schema(JsonField(json, "schema"), is_strict), grammar);
}

void expect_language(Grammar& grammar, Expr start, const Texts& inside, const Texts& outside) {
  for (const std::string& text : inside) EXPECT_TRUE(grammar.matches(start, text)) << text;
  for (const std::string& text : outside) EXPECT_FALSE(grammar.matches(start, text)) << text;
}

void expect_schema(const std::string& schema, const Texts& inside, const Texts& outside) {
  SCOPED_TRACE(schema);
  Grammar grammar;
  expect_language(grammar, schema_expr(schema, grammar), inside, outside);
}

void expect_gbnf(const std::string& gbnf, const Texts& inside, const Texts& outside) {
  SCOPED_TRACE(gbnf);
  Grammar grammar;
  expect_language(grammar, compile_gbnf(gbnf, grammar), inside, outside);
}

std::string schema_error(const std::string& schema) {
  Grammar grammar;
  return error_of([&] { schema_expr(schema, grammar); });
}

std::string gbnf_error(const std::string& gbnf) {
  Grammar grammar;
  return error_of([&] { compile_gbnf(gbnf, grammar); });
}

std::string times(size_t count, const std::string& text) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Gbnf, ReadsLlamaCppsNotation) {
  expect_gbnf(
      "\xEF\xBB\xBF# sums\r\nroot ::= term ( [-+] term )* # more\r\n"
      "term ::= [0-9]{1,3} |\r\n  \"(\" root \")\"\r\n",
      {"1", "(12+3)-((4))", times(3000, "(") + "1" + times(3000, ")")}, {"", "1234", "(1", "1+"});
  expect_gbnf(R"(root ::= "\x41\u00e9\"" [^\n\]a-c]? .)", {"Aé\"😀", "Aé\"d\n"},
              {"Aé\"", "Aé\"ab", "Aé\"\xED\xA0\x80", "Aé\"\xC0\x80"});
  expect_gbnf("root ::= \"a\"\n  # or\n  | \"b\"\n", {"a", "b"}, {"ab"});
  expect_gbnf("root ::= (gap gap)* \"x\"\ngap ::= \" \" gap | \"\"", {"x", "   x"}, {" "});
}

TEST(Gbnf, NamesWhatIsWrong) {
  EXPECT_THAT(gbnf_error("root ::= other"), HasSubstr("\"other\" is not defined"));
  EXPECT_THAT(gbnf_error("start ::= \"a\""), HasSubstr("\"root\" is not defined"));
  EXPECT_THAT(gbnf_error("root ::= \"a\"? root \"b\""), HasSubstr("starts with itself"));
  EXPECT_THAT(gbnf_error("root ::= a\na ::= \"x"), HasSubstr("in line 2"));
  EXPECT_THAT(gbnf_error("root ::= " + times(100'000, "(")), HasSubstr("nesting over the limit"));
  EXPECT_THAT(gbnf_error("root ::= \"a\"" + times(100'000, "+")), HasSubstr("over the limit"));
}

TEST(Schema, BoundsWhatAWeakModelWouldRunOnIn) {
  expect_schema(R"({"type": "number"})", {times(19, "9"), "-0.5e-12", "0." + times(17, "1")},
                {times(20, "9"), "1e100", "0." + times(18, "1"), "01", "1.", "-0"});
  expect_schema(R"({"type": "array"})", {"[\n" + times(32, " ") + "1\n]", "[ 1, 2 ]"},
                {"[\n\n1]", "[  1]", "[\n" + times(33, " ") + "1]", " []", "[] ", "[1,]"});
  const auto nested = [](size_t depth) {
    return times(depth, "{\"a\":") + "1" + times(depth, "}");
  };
  expect_schema(R"({"type": "object"})", {nested(9)}, {nested(10), "[]"});
  expect_schema(R"({"type": ["object", "integer"], "properties": {"a": {"$ref": "#"}}})",
                {nested(8)}, {nested(9)});
}

TEST(Schema, ANumberStaysInItsRangeAsADouble) {
  expect_schema(R"({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1})",
                {"0.5", "0.9999999999999999", "0.1e-7"},
                {"0", "0.0", "1", "1.0", "0.99999999999999999", "0.5e1", "-0.1"});
  expect_schema(R"({"type": "number", "minimum": 1e-30, "maximum": 2e-30})",
                {"0." + times(29, "0") + "15"}, {"0.0"});
  expect_schema(R"({"type": "integer", "minimum": -10.5, "maximum": 1e25, "multipleOf": 5})",
                {"-10", "0", "1" + times(25, "0")}, {"-15", "7", "5.0", "2" + times(25, "0")});
}

TEST(Schema, CountsCharactersHoweverTheyAreSpelled) {
  expect_schema(R"({"type": "string", "minLength": 2, "maxLength": 2})",
                {R"("é😀")", R"("\n\ud83d\uDE00")", R"("\u00e9\/")"},
                {R"("é")", R"("abc")", R"("a\ud83d")", R"("a\ude00")", "\"a\n\"", "\"a\xFF\""});
  expect_schema(R"({"properties": {"é": false}, "additionalProperties": true})", {R"({"e": 1})"},
                {R"({"é": 1})", R"({"\u00E9": 1})"});
}

TEST(Schema, KnowsTheCalendar) {
  expect_schema(R"({"type": "string", "format": "date"})",
                {R"("2024-02-29")", R"("2000-02-29")", R"("0001-12-31")"},
                {R"("2023-02-29")", R"("1900-02-29")", R"("2024-02-30")", R"("0000-01-01")",
                 R"("2024-04-31")"});
}

TEST(Schema, AnObjectThatListsItsPropertiesGetsNoOthersUnasked) {
  const std::string start = R"({"type": "object", "properties": {"a": {}, "b": {}})";
  expect_schema(start + "}", {"{}", R"({"b": 1})", R"({"a":1,"b":2})", R"({"b": 1, "a": 2})"},
                {R"({"c": 1})", R"({"a": 1, "a": 2})"});
  expect_schema(start + R"(, "additionalProperties": true})", {R"({"a": 1, "c": 1})"}, {});
}

TEST(Schema, NamesWhatItCannotEnforce) {
  const std::string set = R"({"properties": {"tags": {"type": "array", "uniqueItems": true}}})";
  EXPECT_THAT(schema_error(set),
              AllOf(HasSubstr("schema.properties.tags"), HasSubstr("\"uniqueItems\"")));
  EXPECT_THAT(schema_error(R"({"format": "isbn"})"), HasSubstr("\"isbn\""));
  EXPECT_THAT(schema_error(R"({"pattern": "(a)\\1"})"), HasSubstr("schema.pattern"));
  EXPECT_THAT(schema_error(R"({"oneOf": [{"type": "integer"}, {"minimum": 2}]})"),
              HasSubstr("\"oneOf\""));
  EXPECT_THAT(schema_error(R"({"$ref": "https://example.com/a"})"), HasSubstr("schema.$ref"));
  EXPECT_THAT(schema_error(R"({"name": "a", "schema": {}})"), HasSubstr("\"name\" is no keyword"));
  EXPECT_THAT(schema_error(R"({"type": "str"})"), HasSubstr("schema.type"));
  EXPECT_THAT(schema_error(R"({"type": "string", "pattern": "^a{5}", "maxLength": 4})"),
              HasSubstr("no value can fit"));
  Grammar grammar;
  expect_language(grammar, schema_expr(set, grammar, false), {R"({"tags": [1, 1]})"},
                  {R"({"tags": 1})"});
}

TEST(Schema, RefusesWhatIsOverItsLimits) {
  EXPECT_THAT(schema_error(concat(R"({"const": ")", times(300'000, "a"), "\"}")),
              HasSubstr("over the limit of 262144 bytes"));
  const std::string either = R"({"anyOf": [{"minLength": 1}, {"maxLength": 9}]},)";
  EXPECT_THAT(schema_error(concat(R"({"allOf": [)", times(40, either), "{}]}")),
              HasSubstr("too complex"));
  const std::string huge = R"({"maximum": 1e308},)";
  EXPECT_THAT(schema_error(concat(R"({"allOf": [)", times(900, huge), R"({}], "anyOf": [)",
                                  times(900, R"({"minLength": 1},)"), "{}]}")),
              HasSubstr("too complex"));
  std::string chain = R"({"$ref": "#/0")";
  for (int i = 0; i < 200; ++i) {
    chain += concat(",\"", i, R"(": {"type": "array", "minItems": 1, "items": {"$ref": "#/)", i + 1,
                    "\"}}");
  }
  EXPECT_THAT(schema_error(chain + R"(, "200": {}})"), HasSubstr("the limit on nesting"));
}

TEST(Schema, ManyTypesMayContainOneAnother) {
  std::string options;
  for (int i = 0; i < 60; ++i) {
    options += concat(i == 0 ? "" : ",", R"({"type": "object", "properties": {"k)", i,
                      R"(": {"type": "array", "items": {"$ref": "#"}}}})");
  }
  expect_schema(concat(R"({"anyOf": [)", options, "]}"),
                {R"({"k0": [{"k59": [{"k30": [{"k0": []}]}]}]})"}, {R"({"k0": [{"k60": []}]})"});
}

TEST(Schema, AUnionsTagIsRequired) {
  expect_schema(R"({"discriminator": {"propertyName": "kind"}, "type": "object", "oneOf": [
                    {"properties": {"kind": {"const": "cat"}}},
                    {"properties": {"kind": {"const": "dog"}}}]})",
                {R"({"kind": "dog"})"}, {"{}"});
}

TEST(Schema, AKeyMustSuitEveryValidator) {
  expect_schema(R"({"patternProperties": {"\\s": false}, "additionalProperties": true})",
                {R"({"é": 1})"}, {R"({" ": 1})", R"({"\u00a0": 1})"});
  expect_schema(R"({"type": "object", "patternProperties": {"^a+$": {}}})", {R"({"aa": 1})"},
                {R"({"b": 1})"});
  EXPECT_THAT(schema_error(R"({"pattern": "[[:alpha:]]"})"), HasSubstr("[: in a class"));
}

/// The mask must be what trying each token by itself gives, and forced tokens must be allowed.
void expect_exact_masks(const Tokenizer& tokenizer, size_t stride) {
  const std::string schema = R"({"type": "object", "required": ["a rather long key", "b", "c"],
      "properties": {"a rather long key": {"type": "string", "maxLength": 26},
                     "b": {"pattern": "^[a-zé ]+$"}, "c": {"type": "string"}}})";
  const std::string answer =
      R"({"a rather long key": "and the LORD said unto 😀", "b": "thé end", "c": "\"a\"\n"})";
  Grammar grammar;
  Expr state = schema_expr(schema, grammar);
  const TokenIndex index(tokenizer, tokenizer.size());
  Matcher matcher(grammar, state, tokenizer, index);
  grammar.allow(100 * Grammar::kMaxSteps);
  std::vector<Token> tokens = tokenizer.encode("\n" + answer, {.is_bare = true});
  tokens.erase(tokens.begin(), std::ranges::find_if(tokens, [&](Token token) {
                 return tokenizer.bytes_of(token).starts_with('{');
               }));
  size_t forced_count = 0;
  for (size_t at = 0; at < tokens.size(); ++at) {
    const TokenSet allowed = matcher.allowed();
    for (size_t other = at % stride; other < tokenizer.size(); other += stride) {
      const std::string_view bytes = tokenizer.bytes_of(static_cast<Token>(other));
      ASSERT_EQ(allowed.has(static_cast<Token>(other)),
                !bytes.empty() && grammar.after(state, bytes) != Expr::nothing)
          << at << ' ' << bytes;
    }
    const std::vector<Token> forced = matcher.forced();
    EXPECT_TRUE(std::equal(forced.begin(), forced.end(), &tokens[at])) << at;
    forced_count = std::max(forced_count, forced.size());
    ASSERT_TRUE(allowed.has(tokens[at]));
    matcher.accept(tokens[at]);
    state = grammar.after(state, tokenizer.bytes_of(tokens[at]));
  }
  EXPECT_TRUE(matcher.must_end());
  EXPECT_GE(forced_count, 4);
}

TEST(Matching, ALongTextTakesBoundedMemory) {
  const LoadedModel model(open_source(demo_path()), {}, {});
  const Tokenizer& tokenizer = model.codec().tokenizer();
  const TokenIndex index(tokenizer, tokenizer.size());
  constexpr size_t kLength = 12'000;  // Its states would be far over a matcher's limit.
  Grammar grammar;
  const Expr start =
      schema_expr(concat(R"({"type": "array", "items": {"maxLength": )", kLength, "}}"), grammar);
  Matcher matcher(grammar, start, tokenizer, index);
  const auto token_of = [&](const char* byte) { return tokenizer.find(byte); };
  for (const char* byte : {"[", "\""}) matcher.accept(token_of(byte));
  for (size_t length = 0; length < kLength; ++length) {
    ASSERT_TRUE(matcher.allowed().has(token_of("a"))) << length;
    matcher.accept(token_of("a"));
  }
  EXPECT_FALSE(matcher.allowed().has(token_of("a")));
  for (const char* byte : {"\"", "]"}) matcher.accept(token_of(byte));
  EXPECT_TRUE(matcher.must_end());
}

TEST(Schema, ArgumentsComeInAnyOrderAndOnce) {
  const Json json =
      Json::parse(R"({"properties": {"a": {}, "b": {}, "c": {}}, "required": ["a", "c"]})");
  Grammar grammar;
  const Expr start = compile_json(read_schema(JsonField(json), true), grammar, Leeway::arguments);
  expect_language(grammar, start, {R"({"c":1,"a":1})", R"({"b":1,"c":1,"a":1})"},
                  {"{}", R"({"c":1,"b":1})", R"({"a":1,"c":1,"a":1})", R"({"a":1,"c":1,"d":1})"});
}

TEST(Matching, MasksAreExact) {
  expect_exact_masks(LoadedModel(open_source(demo_path()), {}, {}).codec().tokenizer(), 1);
}

TEST(Matching, MasksAreExactWithByteFallback) {
  LACUNA_NEEDS_SHARED_DATA();
  const TextCodec codec(read_text_files({.tokenizer = shared_path("tokenizers/llama2")}));
  expect_exact_masks(codec.tokenizer(), 11);
}

}  // namespace
}  // namespace lacuna
