#include "engine/load/gguf_text.h"

#include <algorithm>
#include <cmath>

#include "engine/chat/generation_settings.h"
#include "engine/chat/named_templates.h"
#include "engine/load/gguf_vocabulary.h"
#include "formats/base/ascii.h"
#include "formats/base/os.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

/// A key `tokenizer.ggml.KEY_token_id`.
struct TokenKey {
  std::string_view key;
  std::string_view name;  ///< For templates.
  bool stops = false;
  size_t in_sentencepiece = SIZE_MAX;  ///< The id that goes without saying there.
};

constexpr TokenKey kTokenKeys[] = {{"unknown", "unk_token", false, 0},
                                   {"bos", "bos_token", false, 1},
                                   {"eos", "eos_token", true, 2},
                                   {"padding", "pad_token"},
                                   {"seperator", "sep_token"},  // So the format spells it.
                                   {"mask", "mask_token"},
                                   {"eot", "", true},
                                   {"eom", "", true},
                                   {"fim_pad", "", true},
                                   {"fim_rep", "", true},
                                   {"fim_sep", "", true}};

/// A file has room for one EOS, and models have several. So llama.cpp also stops at these.
constexpr std::string_view kEndMarkers[] = {"<|endoftext|>", "<|end_of_text|>",
                                            "<|eot_id|>",    "<|eom_id|>",
                                            "<|im_end|>",    "<|end|>",
                                            "<eos>",         "<end_of_turn>",
                                            "<turn|>",       "<|tool_response>",
                                            "<EOT>",         "<end_of_utterance>",
                                            "<|fim_pad|>",   "<|repo_name|>",
                                            "<reponame>",    "<|file_sep|>",
                                            "<fim_pad>",     "<｜end▁of▁sentence｜>"};

/// Keys `general.sampling.KEY`, and their names in generation_config.json.
constexpr std::pair<std::string_view, std::string_view> kSamplingKeys[] = {
    {"temp", "temperature"},
    {"top_k", "top_k"},
    {"top_p", "top_p"},
    {"min_p", "min_p"},
    {"penalty_repeat", "repetition_penalty"},
    {"mirostat", "mirostat"},
    {"xtc_probability", "xtc_probability"}};

/// Null if the list is absent.
const Json* one_for_each_token(const JsonField& list, size_t tokens) {
  if (!list.present()) return nullptr;
  if (list.array().size() < tokens) {
    fail(ErrorKind::malformed, list.path(), ": expected an item for each of the ", tokens,
         " tokens, found ", list.array().size());
  }
  return list.array().data();
}

/// Mistral's own files have whole numbers.
float read_score(const Json& item, const JsonField& scores) {
  if (const auto* rank = item.get<int64_t>()) return static_cast<float>(*rank);
  const auto* score = item.get<double>();
  if (score == nullptr || std::isnan(*score)) scores.reject("a list of numbers");
  return static_cast<float>(std::clamp(*score, -1e38, 1e38));
}

std::vector<Piece> read_gguf_pieces(const JsonField& metadata) {
  const JsonField tokens = metadata["tokenizer.ggml.tokens"];
  const JsonField scores = metadata["tokenizer.ggml.scores"];
  const JsonField types = metadata["tokenizer.ggml.token_type"];
  const size_t count = tokens.array().size();
  if (count > kMaxPieces) {
    fail(ErrorKind::unsupported, tokens.path(), ": more than the limit of ", kMaxPieces, " tokens");
  }
  const Json* each_score = one_for_each_token(scores, count);
  const Json* each_type = one_for_each_token(types, count);
  std::vector<Piece> pieces(count);
  for (size_t id = 0; id < count; ++id) {
    Piece& piece = pieces[id];
    const auto* text = tokens.array()[id].get<std::string>();
    if (text == nullptr) tokens.reject("a list of strings");
    if (each_score != nullptr) {
      piece.score = read_score(each_score[id], scores);
    }
    if (each_type != nullptr) {
      const auto* type = each_type[id].get<int64_t>();
      if (type == nullptr) types.reject("a list of whole numbers");
      const bool is_known = *type > 0 && *type <= static_cast<int64_t>(PieceType::byte);
      if (is_known) piece.type = static_cast<PieceType>(*type);
    }
    // Unused pieces only pad the list to the size of the embedding.
    if (piece.type != PieceType::unused && valid_utf8_prefix(*text) == text->size()) {
      piece.text = *text;
    }
  }
  return pieces;
}

/// Markers become control tokens, as they are in transformers, whatever type the file gives them.
NamedTokens find_markers(const JsonField& metadata, std::vector<Piece>& pieces,
                         std::vector<Token>& stop_tokens) {
  const auto stop_at = [&](size_t id) {
    const auto token = static_cast<Token>(id);
    if (stop_tokens.size() < kMaxStopTokens && std::ranges::count(stop_tokens, token) == 0) {
      stop_tokens.push_back(token);
    }
  };
  // Some files write -1, signed or not, for none.
  const auto is_token = [&pieces](const JsonField& id) {
    return id.present() && id.number() >= 0 && id.number() < static_cast<double>(pieces.size());
  };
  const bool is_sentencepiece = metadata["tokenizer.ggml.model"].string() == "llama";
  NamedTokens named;
  for (const TokenKey& known : kTokenKeys) {
    const JsonField stated = metadata[concat("tokenizer.ggml.", known.key, "_token_id")];
    const size_t usual = is_sentencepiece ? known.in_sentencepiece : SIZE_MAX;
    const size_t id = is_token(stated) ? stated.count(0, kMaxPieces) : usual;
    if (id >= pieces.size()) continue;
    Piece& piece = pieces[id];
    if (known.stops) stop_at(id);
    if (known.name.empty() || piece.text.empty()) continue;
    named.emplace(known.name, piece.text);
    const bool is_plain = piece.type == PieceType::normal || piece.type == PieceType::user_defined;
    if (is_plain && piece.text.size() > 2 && piece.text.starts_with('<')) {
      piece.type = PieceType::control;
    }
  }
  for (const JsonField& listed : metadata["tokenizer.ggml.eos_token_ids"].items()) {
    if (is_token(listed)) stop_at(listed.count(0, kMaxPieces));
  }
  for (size_t id = 0; id < pieces.size(); ++id) {
    Piece& piece = pieces[id];
    if (!piece.text.starts_with('<')) continue;
    // To Gemma and Qwen, "</s>" is a tag of HTML.
    if (std::ranges::count(kEndMarkers, piece.text) != 0 ||
        (piece.text == "</s>" && is_control(piece))) {
      piece.type = PieceType::control;
      stop_at(id);
    }
  }
  return named;
}

/// As `<start_of_turn>`, `</think>` or `[INST]`, and not as `<>` or `[0]`.
bool looks_like_marker(std::string_view text) {
  if (text.size() < 5 || text.find_first_of(kAsciiSpaces) != std::string_view::npos) return false;
  const std::string_view inside = text.substr(1, text.size() - 2);
  const auto is_capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  const auto is_letter = [&](char letter) { return is_capital(static_cast<char>(letter & ~0x20)); };
  if (text.front() == '<' && text.back() == '>') return std::ranges::any_of(inside, is_letter);
  return text.front() == '[' && text.back() == ']' && is_capital(inside.back());
}

/// Tools that save a fine-tune often lose the types of its markers, which merges cannot reach.
void restore_template_markers(std::string_view templates, std::vector<Piece>& pieces) {
  for (Piece& piece : pieces) {
    if (piece.type != PieceType::normal || !looks_like_marker(piece.text)) continue;
    // A template may build those with bars from a role's name.
    if (piece.text.starts_with("<|") ||
        os::find_bytes(templates, piece.text) != std::string::npos) {
      piece.type = PieceType::user_defined;
    }
  }
}

Json read_sampling_keys(const JsonField& metadata) {
  Json config;
  for (const auto& [key, name] : kSamplingKeys) {
    const JsonField value = metadata[concat("general.sampling.", key)];
    if (value.present()) config.set(name, value.value());
  }
  const JsonField suppressed = metadata["tokenizer.ggml.suppress_tokens"];
  if (suppressed.present()) config.set("suppress_tokens", suppressed.value());
  return config;
}

}  // namespace

bool has_gguf_tokenizer(const JsonField& metadata) {
  const std::string kind = metadata["tokenizer.ggml.model"].string("none");
  return kind != "none" && kind != "no_vocab" && metadata["tokenizer.ggml.tokens"].present();
}

void add_gguf_text(const JsonField& metadata, TextFiles& files) {
  if (files.chat_template.empty()) {
    files.chat_template = metadata["tokenizer.chat_template"].string("");
    files.tool_template = metadata["tokenizer.chat_template.tool_use"].string("");
  }
  files.generation_config = read_sampling_keys(metadata);
  if (!has_gguf_tokenizer(metadata)) return;
  try {
    std::vector<Piece> pieces = read_gguf_pieces(metadata);
    const TokenizerAmendments amendments = amend_vocabulary(metadata, pieces);
    const NamedTokens named = find_markers(metadata, pieces, files.stop_tokens);
    files.named_tokens.insert(named.begin(), named.end());
    if (!files.tokenizer.empty()) return;
    restore_template_markers(
        concat(template_source(files.chat_template).value_or(""), files.tool_template), pieces);
    files.tokenizer = assemble_gguf_tokenizer(metadata, pieces, named, amendments).dump();
    files.tokenizer_origin = "the tokenizer in the GGUF file";
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    files.why_no_tokenizer = error.what();
  }
}

}  // namespace lacuna
