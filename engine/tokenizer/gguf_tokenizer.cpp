#include "engine/tokenizer/gguf_tokenizer.h"

#include <algorithm>
#include <unordered_map>

#include "engine/token.h"
#include "engine/tokenizer/word_patterns.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

/// What a value of `tokenizer.ggml.pre` stands for.
struct GgufPreTokenizer {
  std::string_view names;  ///< With spaces between them.
  WordRules rules;
  bool prefers_whole_words = false;  ///< A word of the vocabulary is taken without merging.
  bool adds_bos = false;             ///< Unless the file says otherwise.
};

constexpr std::string_view kDigitsThenWords[] = {R"(\p{N})", kGpt2Words};
constexpr std::string_view kUnnamedWords[] = {R"([\p{P}$+<=>^~|]+)", kGpt2Words, R"(\p{N}+)",
                                              "[0-9]{3}"};

constexpr GgufPreTokenizer kGgufPreTokenizers[] = {
    {"default", {kUnnamedWords}},
    {"gpt-2 phi-2 gigachat a.x-4.0 mellum exaone4 trillion granite-docling", {}},
    {"smollm starcoder refact command-r codeshell exaone minerva-7b", {kDigitsThenWords}},
    {.names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 pixtral midm-2.0 lfm2",
     .rules = {{&kLlama3Words, 1}},
     .prefers_whole_words = true,
     .adds_bos = true},
    {"smaug-bpe dbrx", {{&kLlama3Words, 1}}},
    {"qwen2 deepseek-r1-qwen", {.patterns = {&kQwen2Words, 1}, .composes = true}},
    {"stablelm2 megrez", {{&kQwen2Words, 1}}},
    {"qwen35", {.patterns = {&kQwen35Words, 1}, .composes = true}},
    {.names = "tekken",
     .rules = {{&kTekkenWords, 1}},
     .prefers_whole_words = true,
     .adds_bos = true},
    {"gpt-4o llama4", {{&kGpt4oWords, 1}}}};

[[noreturn]] void refuse_name(const JsonField& key) {
  fail(ErrorKind::unsupported, key.path(), ": ", quote(key.string()),
       " is not implemented; pass `tokenizer_path` with the model's tokenizer.json");
}

const GgufPreTokenizer& find_pre_tokenizer(const JsonField& key, std::string_view amended) {
  const std::string name = amended.empty() ? key.string("") : std::string(amended);
  for (const GgufPreTokenizer& known : kGgufPreTokenizers) {
    for (std::string_view names = known.names; !names.empty();) {
      if (name.empty() || take_until(names, ' ') == name) return known;
    }
  }
  refuse_name(key);
}

/// Some fine-tunes take an ordinary piece, that of U+FFFD, as their unknown token. It is no marker.
bool is_marker(const Piece& piece) { return is_control(piece) && (piece.text.front() & 0x80) == 0; }

/// Without the merges that llama.cpp never applies, and those that would turn text into a marker.
Json::Array usable_merges(const JsonField& merges, std::span<const Piece> pieces) {
  if (!merges.present()) {
    fail(ErrorKind::unsupported, merges.path(), " is missing; pass `tokenizer_path`");
  }
  std::unordered_map<std::string_view, Token> ids(pieces.size());
  for (size_t id = 0; id < pieces.size(); ++id) {
    Token& known = ids.emplace(pieces[id].text, id).first->second;
    if (!is_control(pieces[known])) known = static_cast<Token>(id);
  }
  ids.erase("");
  Json::Array usable;
  std::string joined;
  for (const Json& entry : merges.array()) {
    if (entry.get<std::string>() == nullptr) merges.reject("a list of strings");
    std::string_view right = *entry.get<std::string>();
    const std::string_view left = take_until(right, ' ');
    const auto result = ids.find(joined.assign(left).append(right));
    if (result == ids.end() || is_marker(pieces[result->second])) continue;
    if (ids.contains(left) && ids.contains(right)) usable.push_back(entry);
  }
  return usable;
}

Json with_merges(Json model, const JsonField& metadata, std::span<const Piece> pieces) {
  model.set("vocab", vocabulary_of(pieces));
  model.set("merges", usable_merges(metadata["tokenizer.ggml.merges"], pieces));
  return model;
}

/// The markers of Phi-3 and Phi-4-mini swallow the spaces after them, which GGUF cannot state.
void restore_phi_stripping(const JsonField& metadata, std::span<const Piece> pieces,
                           Json::Array& added_tokens) {
  if (metadata["general.architecture"].string("") != "phi3" ||
      std::ranges::count(pieces, "<|assistant|>", &Piece::text) == 0) {
    return;
  }
  for (Json& entry : added_tokens) {
    const std::string content = JsonField(entry)["content"].string();
    entry.set("rstrip",
              content == "</s>" || (content.starts_with("<|") && content != "<|endoftext|>"));
  }
}

}  // namespace

Json assemble_gguf_tokenizer(const JsonField& metadata, std::span<const Piece> pieces,
                             const NamedTokens& named, const TokenizerAmendments& amendments) {
  const JsonField kind = metadata["tokenizer.ggml.model"];
  const JsonField states_bos = metadata["tokenizer.ggml.add_bos_token"];
  const JsonField states_pre = metadata["tokenizer.ggml.pre"];
  Json tokenizer;
  bool adds_bos = true;
  // Ollama names Gemma 4's as a pre-tokenizer.
  if (kind.string() == "gemma4" ||
      (kind.string() == "llama" && states_pre.string("") == "gemma4")) {
    // The model needs its BOS, though early files deny that.
    set_sentencepiece_steps(tokenizer, DummyPrefix::none);
    tokenizer.set("model", with_merges(model_with_byte_fallback(pieces), metadata, pieces));
  } else if (kind.string() == "llama" || amendments.merges_pieces) {
    const bool adds_space =
        amendments.adds_space.value_or(metadata["tokenizer.ggml.add_space_prefix"].boolean(true));
    set_sentencepiece_steps(tokenizer, adds_space ? DummyPrefix::always : DummyPrefix::none);
    tokenizer.set("model", amendments.merges_pieces
                               ? with_merges(model_with_byte_fallback(pieces), metadata, pieces)
                               : scored_model_of(pieces));
    adds_bos = states_bos.boolean(true);
  } else if (kind.string() == "gpt2") {
    const GgufPreTokenizer& pre = find_pre_tokenizer(states_pre, amendments.pre);
    set_byte_level_steps(tokenizer, pre.rules);
    Json model = Json::parse(R"({"type": "BPE"})");
    model.set("ignore_merges", pre.prefers_whole_words);
    tokenizer.set("model", with_merges(std::move(model), metadata, pieces));
    adds_bos = states_bos.boolean(pre.adds_bos);
  } else {
    refuse_name(kind);
  }
  Json::Array added_tokens = added_tokens_of(pieces);
  restore_phi_stripping(metadata, pieces, added_tokens);
  tokenizer.set("added_tokens", std::move(added_tokens));
  set_post_processor(tokenizer, named, amendments.adds_bos.value_or(adds_bos),
                     metadata["tokenizer.ggml.add_eos_token"].boolean(false));
  return tokenizer;
}

}  // namespace lacuna
