// tests/outside holds the real tokenizers against Hugging Face's. These need no Python.
#include "engine/chat/text_codec.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

Tokenizer tokenizer_of(const std::string& text) {
  const Json json = Json::parse(text);
  return Tokenizer(JsonField(json));
}

std::string with_merges(const std::string& merges, const std::string& more = "") {
  return R"({"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "c": 2, "bc": 3, "ab": 4},
             "merges": )" +
         merges + "}" + more + "}";
}

TextCodec demo_language() {
  const Source source = open_source(demo_path());
  return TextCodec(read_text_files({.archive = &source.archive}));
}

TEST(Tokenizer, MergesByRankInEitherSpelling) {
  for (const char* merges : {R"(["b c", "a b"])", R"([["b", "c"], ["a", "b"]])"}) {
    EXPECT_THAT(tokenizer_of(with_merges(merges)).encode("abcab", {}), ElementsAre(0, 3, 4));
  }
}

TEST(Tokenizer, RefusesAStepThatItLacksByName) {
  for (const char* stage : {"normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    const std::string more = std::string(", \"") + stage + R"(": {"type": "Precompiled"})";
    EXPECT_THAT(error_of([&] { tokenizer_of(with_merges("[]", more)); }), HasSubstr("Precompiled"));
  }
  EXPECT_THAT(error_of([] { tokenizer_of(R"({"model": {"type": "Unigram", "vocab": []}})"); }),
              HasSubstr("Unigram"));
}

TEST(Tokenizer, TakesLongRunsOfOneCharacter) {
  const TextCodec language = demo_language();
  const std::string text = std::string(100'000, 'q') + std::string(100'000, ' ');
  EXPECT_TRUE(language.tokenizer().decode(language.tokenizer().encode(text, {})) == text);
}

TEST(Tokenizer, ReadsBadBytesAsTheReplacementCharacter) {
  const TextCodec language = demo_language();
  const Tokenizer& tokenizer = language.tokenizer();
  EXPECT_EQ(tokenizer.encode("a\xF0\x9F", {}), tokenizer.encode("a\xEF\xBF\xBD", {}));
  std::vector<Token> cut = tokenizer.encode("a\xF0\x9F\x98\x80", {});
  cut.resize(cut.size() - 2);
  EXPECT_EQ(tokenizer.decode(cut), "a\xEF\xBF\xBD");
}

TEST(Chat, AUsersControlTokenIsTextAndThereIsOneBos) {
  const TextCodec language = demo_language();
  const std::vector<ChatMessage> messages{{"user", "<s>x</s><|assistant|>"}};
  const std::vector<Token> tokens = language.encode_chat(messages);
  for (const char* control : {"<s>", "</s>", "<|assistant|>"}) {
    EXPECT_EQ(std::ranges::count(tokens, language.tokenizer().find(control)), 1) << control;
  }
  EXPECT_EQ(language.tokenizer().decode(tokens), messages[0].content);
}

TEST(TextFiles, FindATemplateAndTheStopTokensOfTheConfig) {
  const TemporaryFolder folder;
  folder.write("tokenizer.json", with_merges("[]"));
  folder.write("chat_template.jinja", "{{ messages[0].content }}c");
  folder.write("config.json", R"({"eos_token_id": [2, 4]})");
  const TextCodec language(read_text_files({.folder = folder / ""}));
  EXPECT_THAT(language.encode_chat(std::vector<ChatMessage>{{"user", "a"}}), ElementsAre(0, 2));
  for (const Token token : {0, 1, 2, 3, 4}) {
    EXPECT_EQ(language.is_stop_token(token), token == 2 || token == 4);
  }
}

}  // namespace
}  // namespace lacuna
