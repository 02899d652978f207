#include "engine/tokenizer/tokenizer_model.h"

#include <algorithm>
#include <charconv>

#include "formats/base/error.h"

namespace lacuna {
namespace {

/// transformers has a class for Llama and one for Gemma, which ignore the file's own settings.
enum class PieceStyle { llama, gemma, as_the_file_says };

PieceStyle find_style(const TokenizerClassName& stated) {
  const auto& [name, model_type] = stated;
  // Whatever class these name, transformers does not use it.
  for (const std::string_view family : {"mistral", "ministral", "phi3"}) {
    if (model_type.starts_with(family)) return PieceStyle::as_the_file_says;
  }
  if (name == "LlamaTokenizer" || (name.empty() && model_type == "llama")) return PieceStyle::llama;
  if (name == "GemmaTokenizer" || (name.empty() && model_type.starts_with("gemma"))) {
    return PieceStyle::gemma;
  }
  if (name.empty() || name == "PreTrainedTokenizer" || name == "TokenizersBackend") {
    return PieceStyle::as_the_file_says;
  }
  fail(ErrorKind::unsupported, "the tokenizer_class ", quote(name),
       " is not implemented; save the tokenizer as tokenizer.json");
}

DummyPrefix find_prefix(PieceStyle style, const SentencePieceModel& model,
                        const JsonField& config) {
  if (style == PieceStyle::llama && config["add_prefix_space"].boolean(true)) {
    return config["legacy"].boolean(false) ? DummyPrefix::if_missing
                                           : DummyPrefix::if_missing_at_start;
  }
  if (style == PieceStyle::as_the_file_says && model.adds_dummy_prefix) {
    return config["legacy"].boolean(true) ? DummyPrefix::always : DummyPrefix::if_missing_at_start;
  }
  return DummyPrefix::none;
}

/// Fine-tunes turn reserved pieces into markers of their own, in the config alone.
void rename_pieces(const JsonField& decoder, std::vector<Piece>& pieces) {
  if (!decoder.present()) return;
  for (const auto& [key, entry] : decoder.object()) {
    size_t id = SIZE_MAX;
    std::from_chars(key.data(), key.data() + key.size(), id);
    const JsonField content = JsonField(entry)["content"];
    if (id < pieces.size() && content.present()) pieces[id].text = content.string();
  }
}

}  // namespace

AssembledTokenizer read_tokenizer_model(const SentencePieceModel& model,
                                        const std::filesystem::path& folder) {
  const PieceStyle style = find_style(read_tokenizer_class(folder));
  Json::Object defaults;
  const auto name_if_present = [&](const char* name, std::string_view text) {
    if (std::ranges::count(model.pieces, text, &Piece::text) == 0) return;
    defaults.emplace_back(name, std::string(text));
  };
  name_if_present("bos_token", model.bos_piece);
  name_if_present("eos_token", model.eos_piece);
  name_if_present("unk_token", model.unk_piece);
  AssembledTokenizer result{{}, read_tokenizer_config(folder, defaults)};
  const JsonField config(result.config.json);

  const bool follows_file = style == PieceStyle::as_the_file_says;
  std::vector<Piece> pieces = model.pieces;
  if (follows_file) rename_pieces(config["added_tokens_decoder"], pieces);
  Json& tokenizer = result.tokenizer;
  tokenizer.set("model", scored_model_of(pieces));
  tokenizer.set("added_tokens", added_tokens_of(pieces));
  set_sentencepiece_steps(tokenizer, find_prefix(style, model, config),
                          follows_file && model.removes_extra_spaces);
  set_post_processor(tokenizer, result.config.named_tokens, config["add_bos_token"].boolean(true),
                     config["add_eos_token"].boolean(false));
  return result;
}

}  // namespace lacuna
