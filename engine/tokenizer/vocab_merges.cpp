#include "engine/tokenizer/vocab_merges.h"

#include <algorithm>

#include "engine/tokenizer/word_patterns.h"
#include "formats/base/ascii.h"
#include "formats/base/error.h"
#include "formats/base/file_kind.h"
#include "formats/base/text_file.h"

namespace lacuna {
namespace {

namespace fs = std::filesystem;

struct TokenizerClass {
  std::string_view name;
  WordRules rules;
  std::array<const char*, 3> end_of_text_names;
};

constexpr TokenizerClass kTokenizerClasses[] = {
    {"GPT2Tokenizer", {}, {"bos_token", "eos_token", "unk_token"}},
    {"Qwen2Tokenizer",
     {.patterns = {&kQwen2Words, 1}, .composes = true},
     {"eos_token", "unk_token", "pad_token"}}};

const TokenizerClass& find_class(const fs::path& folder) {
  auto [name, model_type] = read_tokenizer_class(folder);
  if (name.empty() && model_type.starts_with("qwen")) name = "Qwen2Tokenizer";
  for (const TokenizerClass& known : kTokenizerClasses) {
    if (name == known.name) return known;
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
  set_byte_level_steps(tokenizer, kind.rules, config["add_prefix_space"].boolean(false));
  set_post_processor(tokenizer, result.config.named_tokens, config["add_bos_token"].boolean(false),
                     config["add_eos_token"].boolean(false));
  return result;
}

}  // namespace lacuna
