// Many texts in one process, for the comparisons in this folder. The input is a JSON list on stdin.
//   text-probe encode TOKENIZER        for each text, its ids and their decoding
//   text-probe render TEMPLATE         for [pairs of role and content, variables], the prompt
//   text-probe request TEMPLATE        for an OpenAI chat request, the prompt
//   text-probe read FOLDER             for such a request and an answer, its names and arguments
//   text-probe match schema|grammar    for pairs of one and texts, whether each fits, or an error
//   text-probe match lax               the same for a schema, with all that a validator accepts
//   text-probe sample COUNT            for each schema, so many random texts that fit it
#include <unistd.h>

#include <iostream>
#include <random>

#include "engine/grammar/constraint_state.h"
#include "engine/grammar/gbnf.h"
#include "engine/grammar/json_grammar.h"
#include "engine/load/read_text_files.h"
#include "formats/base/text_file.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

void print(std::string_view text) { std::cout << text; }

void encode(const char* path, const JsonField& texts) {
  const TextCodec language(read_text_files({.tokenizer = path}));
  Json::Array results;
  for (const JsonField& text : texts.items()) {
    const std::vector<Token> tokens = language.tokenizer().encode(text.string(), {});
    results.emplace_back(Json::Array{Json::array_of(tokens), language.tokenizer().decode(tokens)});
  }
  print(Json(std::move(results)).dump());
}

void render(const char* source, const JsonField& given) {
  std::vector<ChatMessage> messages;
  for (const JsonField& turn : given.items().at(0).items()) {
    messages.push_back({turn.items().at(0).string(), turn.items().at(1).string()});
  }
  const ChatTemplate chat(source, {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  print(chat.render(messages, {.variables = given.items().at(1).object()}).text());
}

void request(const char* source, const JsonField& given) {
  const ChatTemplate chat(source, {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  print(render_request(read_chat_request(given), chat, find_tool_support(source, chat)).text());
}

void read_calls(const char* folder, const JsonField& given) {
  const TextCodec codec(read_text_files({.tokenizer = folder}));
  const Tokenizer& tokenizer = codec.tokenizer();
  const ChatRequest chat = read_chat_request(given.items().at(0));
  ConstraintState state({std::make_shared<Constraint>(
                             compile_constraint(chat, codec.encode_request(chat, 0).text, codec)),
                         std::make_shared<TokenIndex>(tokenizer, tokenizer.size())},
                        tokenizer, {}, false);
  std::vector<std::array<std::string, 2>> calls;
  for (const Token token : tokenizer.encode(given.items().at(1).string(), {.is_bare = true})) {
    std::vector<float> logits(tokenizer.size());
    logits[token] = 1;
    if (!state.token_mask(logits)->has(token)) {
      fail(ErrorKind::malformed, "not allowed: ", quote(text_part(token, tokenizer).bytes));
    }
    for (const AnswerPart& part : state.accept(token)) {
      if (part.kind == PartKind::call) calls.push_back({part.bytes, ""});
      if (part.kind == PartKind::arguments) calls.back()[1] += part.bytes;
    }
  }
  Json::Array results;
  for (const auto& call : calls) results.push_back(Json::array_of(call));
  print(Json(std::move(results)).dump());
}

Json match_texts(std::string_view kind, const JsonField& rules, const JsonField& texts) try {
  Grammar grammar;
  const Leeway leeway = kind == "lax" ? Leeway::all : Leeway::answer;
  const Expr start = kind == "grammar" ? compile_gbnf(rules.string(), grammar)
                                       : compile_json(read_schema(rules, true), grammar, leeway);
  Json::Array results;
  for (const JsonField& text : texts.items()) {
    grammar.allow(Grammar::kMaxSteps);
    results.emplace_back(grammar.matches(start, text.string()));
  }
  return results;
} catch (const Error& error) {
  return error.what();
}

void match(const char* kind, const JsonField& cases) {
  Json::Array results;
  for (const JsonField& pair : cases.items()) {
    results.push_back(match_texts(kind, JsonField(pair.array().at(0), kind), pair.items().at(1)));
  }
  print(Json(std::move(results)).dump());
}

/// Takes any of the ways on with equal chance, so it goes where no model would.
std::string random_text(Grammar& grammar, Expr state, std::mt19937& random) {
  std::string text;
  while (true) {
    grammar.allow(Grammar::kMaxSteps);
    std::vector<Grammar::Edge> edges = grammar.edges(state);
    std::erase_if(edges, [&](const auto& edge) { return !grammar.is_satisfiable(edge.rest); });
    const size_t ways = edges.size() + (grammar.is_nullable(state) ? 1 : 0);
    if (ways == 0) fail(ErrorKind::malformed, "a dead end after ", quote(text));
    const size_t way = random() % ways;
    if (way == edges.size()) return text;
    const auto [first, last, rest] = edges[way];
    text += static_cast<char>(first + random() % (last - first + 1));
    state = rest;
  }
}

void sample(const char* count, const JsonField& schemas) {
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must be repeatable
  Json::Array results;
  for (const JsonField& schema : schemas.items()) {
    Grammar grammar;
    const Expr start = compile_json(read_schema(schema, true), grammar);
    Json::Array texts;
    while (texts.size() < std::stoul(count)) {
      const std::string text = random_text(grammar, start, random);
      if (valid_utf8_prefix(text) != text.size()) fail(ErrorKind::malformed, "bad UTF-8");
      texts.emplace_back(text);
    }
    results.emplace_back(std::move(texts));
  }
  print(Json(std::move(results)).dump());
}

}  // namespace
}  // namespace lacuna

int main(int argc, char** argv) try {
  using namespace lacuna;
  if (argc != 3) return 2;
  const Json input = Json::parse(read_text(STDIN_FILENO));
  const std::map<std::string, void (*)(const char*, const JsonField&)> commands{
      {"encode", encode},   {"render", render}, {"request", request},
      {"read", read_calls}, {"match", match},   {"sample", sample}};
  commands.at(argv[1])(argv[2], JsonField(input));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
