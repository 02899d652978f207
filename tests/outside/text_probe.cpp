// Many texts in one process, for the comparisons in this folder. The input is a JSON list on stdin.
//   text-probe encode TOKENIZER        for each text, its ids and their decoding
//   text-probe render TEMPLATE         for [pairs of role and content, variables], the prompt
#include <unistd.h>

#include "engine/text/text_codec.h"
#include "formats/base/text_file.h"
#include "tools/cli/terminal.h"

namespace lacuna {
namespace {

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

}  // namespace
}  // namespace lacuna

int main(int argc, char** argv) try {
  using namespace lacuna;
  if (argc != 3) return 2;
  const Json input = Json::parse(read_text(STDIN_FILENO));
  (std::string_view(argv[1]) == "encode" ? encode : render)(argv[2], JsonField(input));
} catch (const std::exception& error) {
  lacuna::note(error.what());
  return 1;
}
