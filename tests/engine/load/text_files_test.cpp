// Stop tokens, templates and sampling, from each place that they can come from.
#include "engine/chat/text_codec.h"
#include "tests/support/support.h"

namespace lacuna {
namespace {

constexpr const char* kGgufVocabulary = R"({
  "tokenizer.ggml.model": "llama",
  "tokenizer.ggml.add_space_prefix": false,
  "tokenizer.ggml.tokens": ["<unk>", "<s>", "<eos>", "<", "s", ">", "<s", "▁", "</s>", "<think>",
                            "<|im_end|>", "<|assistant|>", "<stop>", "[PAD13]"],
  "tokenizer.ggml.token_type": [2, 3, 3, 1, 1, 1, 1, 1, 4, 4, 1, 3, 3, 5]})";

Archive gguf_with(const Json::Object& changes) {
  Json metadata = Json::parse(kGgufVocabulary);
  for (const auto& [key, value] : changes) metadata.set(key, value);
  return {Container::gguf, Json::Object{{"gguf", metadata}}};
}

TextCodec codec_of(const Archive& archive) {
  return TextCodec(read_text_files({.archive = &archive}));
}

std::vector<Token> stop_tokens_of(const TextCodec& codec) {
  std::vector<Token> tokens;
  for (Token token = 0; token < static_cast<Token>(codec.tokenizer().size()); ++token) {
    if (codec.is_stop_token(token)) tokens.push_back(token);
  }
  return tokens;
}

TEST(GgufText, StopsAtTheStatedTokensAndTheUsualMarkers) {
  EXPECT_THAT(stop_tokens_of(codec_of(gguf_with({{"tokenizer.ggml.eom_token_id", 12}}))),
              ElementsAre(2, 10, 12));
}

TEST(GgufText, AUsersTextReachesNoControlToken) {
  const TextCodec codec = codec_of(
      gguf_with({{"tokenizer.chat_template", "{{ bos_token + messages[0].content }}<think>"}}));
  const auto chat = [&](const char* text) {
    return codec.encode_chat(std::vector<ChatMessage>{{"user", text}});
  };
  EXPECT_THAT(chat("<s></s>"), ElementsAre(1, 6, 5, 8, 9));
  EXPECT_THAT(chat("<think><|im_end|>"), ElementsAre(1, 3, 0, 5, 3, 0, 5, 9));
  EXPECT_EQ(codec.tokenizer().decode(std::vector<Token>{1, 9, 10, 13, 8}), "<think></s>");
}

TEST(GgufText, TheMarkersOfPhiSwallowSpaces) {
  const auto tokens = [](const char* architecture) {
    return codec_of(gguf_with({{"general.architecture", architecture}}))
        .tokenizer()
        .encode("<|assistant|> s", {});
  };
  EXPECT_THAT(tokens("phi3"), ElementsAre(1, 11, 4));
  EXPECT_THAT(tokens("llama"), ElementsAre(1, 11, 7, 4));
}

TEST(GgufText, BringsItsSampling) {
  const TextCodec codec = codec_of(gguf_with({{"general.sampling.temp", 0.5},
                                              {"general.sampling.top_k", 20},
                                              {"general.sampling.penalty_repeat", 1.25},
                                              {"general.sampling.mirostat", 2}}));
  const SamplingDefaults& defaults = codec.sampling_defaults();
  EXPECT_EQ(defaults.temperature, 0.5F);
  EXPECT_EQ(defaults.top_k, 20);
  EXPECT_EQ(defaults.repetition_penalty, 1.25F);
  EXPECT_EQ(defaults.top_p, std::nullopt);
  EXPECT_THAT(defaults.warnings, ElementsAre(HasSubstr("mirostat")));
}

TEST(GgufText, LooksBesideTheFileOnlyWithoutATokenizer) {
  const TemporaryFolder folder;
  folder.write("tokenizer.json", "another's");
  folder.write("chat_template.jinja", "another's");
  const auto files_for = [&](const char* kind) {
    const Archive archive = gguf_with({{"tokenizer.ggml.model", kind}});
    return read_text_files({.archive = &archive, .folder = folder / ""});
  };
  EXPECT_EQ(files_for("llama").chat_template, "");
  EXPECT_EQ(files_for("none").tokenizer, "another's");
  const TextFiles unknown = files_for("rwkv");
  EXPECT_THAT(error_of([&] { TextCodec{unknown}; }), HasSubstr("\"rwkv\" is not implemented"));
}

TEST(TextFiles, FindWhatAModelWithAVisionTowerKeepsElsewhere) {
  const TemporaryFolder folder;
  folder.write("config.json", R"({"eos_token_id": 1, "text_config": {"eos_token_id": [4]}})");
  folder.write("chat_template.json", R"({"chat_template": "a"})");
  const TextFiles files = read_text_files({.folder = folder / ""});
  EXPECT_THAT(files.stop_tokens, ElementsAre(1, 4));
  EXPECT_EQ(files.chat_template, "a");
}

TEST(TextFiles, EachRealTemplatesTurnEndStopsAnAnswer) {
  LACUNA_NEEDS_SHARED_DATA();
  const std::map<std::string, std::string> turn_ends = {
      {"gemma3", "<end_of_turn>"}, {"gemma4", "<turn|>"},     {"lfm2.5", "<|im_end|>"},
      {"llama3.2", "<|eot_id|>"},  {"ministral3", "</s>"},    {"mistral-nemo", "</s>"},
      {"phi3.5", "<|end|>"},       {"qwen2.5", "<|im_end|>"}, {"qwen3", "<|im_end|>"},
      {"qwen3.5", "<|im_end|>"},   {"smollm2", "<|im_end|>"}, {"smollm3", "<|im_end|>"},
      {"tinyllama", "</s>"}};
  Json::Array added_tokens;
  for (const char* marker :
       {"<s>", "</s>", "<start_of_turn>", "<end_of_turn>", "<|turn>", "<turn|>", "<|im_start|>",
        "<|im_end|>", "<|eot_id|>", "<|end|>", "<think>"}) {
    added_tokens.emplace_back(Json::Object{{"content", marker}});
  }
  Json tokenizer = Json::parse(R"({"model": {"vocab": {}, "merges": []}})");
  tokenizer.set("added_tokens", added_tokens);
  for (const auto& [name, turn_end] : turn_ends) {
    const TextCodec codec(
        {.tokenizer = tokenizer.dump(),
         .chat_template = read_bytes(shared_path("chat-templates/" + name + ".jinja")),
         .named_tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}}});
    const std::set<Token> want{codec.tokenizer().find("</s>"), codec.tokenizer().find(turn_end)};
    EXPECT_THAT(stop_tokens_of(codec), testing::ElementsAreArray(want)) << name;
  }
}

}  // namespace
}  // namespace lacuna
