#include "engine/text/vocab_merges.h"

#include <algorithm>

#include "formats/base/ascii.h"
#include "formats/base/file_kind.h"
#include "formats/base/text_file.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

struct TokenizerClass {
  std::string_view name;
  std::string_view normal_form;
  std::string_view words;  ///< Empty: GPT-2's pattern, which the byte-level step has.
  std::array<const char*, 3> end_of_text_names;
};

constexpr TokenizerClass kTokenizerClasses[] = {
    {"GPT2Tokenizer", "", "", {"bos_token", "eos_token", "unk_token"}},
    {"Qwen2Tokenizer",
     "NFC",
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     {"eos_token", "unk_token", "pad_token"}}};

const TokenizerClass& find_class(const fs::path& folder) {
  std::string name;
  with_json_file(folder / "config.json", [&](const JsonField& json) {
    const bool is_qwen = json["model_type"].string("").starts_with("qwen");
    name = json["tokenizer_class"].string(is_qwen ? "Qwen2Tokenizer" : "");
  });
  with_json_file(folder / "tokenizer_config.json",
                 [&](const JsonField& json) { name = json["tokenizer_class"].string(name); });
  for (const TokenizerClass& known : kTokenizerClasses) {
    if (name == known.name || name == concat(known.name, "Fast")) return known;
  }
  fail(ErrorKind::unsupported, "vocab.json and merges.txt need the tokenizer_class GPT2Tokenizer ",
       "or Qwen2Tokenizer, found ", quote(name), "; save the tokenizer as tokenizer.json");
}

Json::Array read_merges_file(const fs::path& path) {
  const std::string text = read_text_file(path);
  if (!text.empty()) {
    about(path.string(), [&] { refuse_foreign_file(as_bytes(text), "a list of merges"); });
  }
  Json::Array merges;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = trimmed(take_until(rest, '\n'));
    if (!line.empty() && !line.starts_with("#version")) merges.emplace_back(std::string(line));
    if (merges.size() > Json::kMaxValues) {
      fail(ErrorKind::unsupported, path.string(), ": more than the limit of ", Json::kMaxValues,
           " merges");
    }
  }
  return merges;
}

/// A cut file of merges still parses. But each token beyond bytes and markers comes of a merge.
void expect_enough_merges(size_t merges, size_t tokens) {
  constexpr size_t kBytesAndMarkers = 1024;
  if (2 * merges + kBytesAndMarkers >= tokens) return;
  fail(ErrorKind::malformed, "it has ", tokens, " tokens, but merges.txt has only ", merges,
       " merges, so that file seems cut short; copy or download it again");
}

Json pre_tokenizer_of(const TokenizerClass& kind, bool adds_space) {
  Json::Array steps;
  if (!kind.words.empty()) {
    steps.emplace_back(Json::Object{{"type", "Split"},
                                    {"pattern", Json::Object{{"Regex", std::string(kind.words)}}},
                                    {"behavior", "Isolated"}});
  }
  steps.emplace_back(Json::Object{
      {"type", "ByteLevel"}, {"add_prefix_space", adds_space}, {"use_regex", kind.words.empty()}});
  return Json::Object{{"type", "Sequence"}, {"pretokenizers", std::move(steps)}};
}

}  // namespace

bool has_vocab_and_merges(const fs::path& folder) {
  return is_file(folder / "vocab.json") && is_file(folder / "merges.txt");
}

AssembledTokenizer read_vocab_and_merges(const fs::path& folder) {
  const TokenizerClass& kind = find_class(folder);
  Json::Object defaults;
  for (const char* name : kind.end_of_text_names) defaults.emplace_back(name, "<|endoftext|>");
  AssembledTokenizer result{{}, read_tokenizer_config(folder, defaults)};
  const JsonField config(result.config.json);

  Json model = Json::Object{{"type", "BPE"}};
  Json vocabulary = Json::parse_file(folder / "vocab.json");
  Json::Array merges = read_merges_file(folder / "merges.txt");
  about((folder / "vocab.json").string(),
        [&] { expect_enough_merges(merges.size(), JsonField(vocabulary).object().size()); });
  model.set("vocab", std::move(vocabulary));
  model.set("merges", std::move(merges));
  Json& tokenizer = result.tokenizer;
  tokenizer.set("model", std::move(model));
  if (!kind.normal_form.empty()) {
    tokenizer.set("normalizer", Json::Object{{"type", std::string(kind.normal_form)}});
  }
  tokenizer.set("pre_tokenizer", pre_tokenizer_of(kind, config["add_prefix_space"].boolean(false)));
  tokenizer.set("decoder", Json::Object{{"type", "ByteLevel"}});

  Json::Array parts{Json::Object{{"Sequence", Json::Object{{"id", "A"}}}}};
  for (const std::string name : {"bos_token", "eos_token"}) {
    const auto token = result.config.named_tokens.find(name);
    if (!config["add_" + name].boolean(false) || token == result.config.named_tokens.end())
      continue;
    parts.emplace(name == "bos_token" ? parts.begin() : parts.end(),
                  Json::Object{{"SpecialToken", Json::Object{{"id", token->second}}}});
  }
  tokenizer.set("post_processor",
                Json::Object{{"type", "TemplateProcessing"}, {"single", std::move(parts)}});
  return result;
}

}  // namespace lacuna
