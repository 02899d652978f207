#include "engine/tokenizer/assembly.h"

#include <algorithm>

#include "formats/base/error.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

Json sequence_of(std::string_view list_key, Json steps) {
  Json sequence = Json::parse(R"({"type": "Sequence"})");
  sequence.set(list_key, std::move(steps));
  return sequence;
}

bool is_spellable(const Piece& piece) {
  return !piece.text.empty() && valid_utf8_prefix(piece.text) == piece.text.size();
}

bool is_added(const Piece& piece) {
  return is_control(piece) || piece.type == PieceType::user_defined;
}

/// Added tokens are found before merging, and a user's text must not reach a marker by merges.
/// But the text still has plain spaces then, so a piece with "▁" can only come of a merge.
bool comes_of_merges(const Piece& piece) {
  return piece.type == PieceType::normal ||
         (piece.type == PieceType::user_defined && piece.text.starts_with("▁"));
}

Json::Array ranks_of(std::span<const Piece> pieces) {
  std::vector<float> scores;
  for (const Piece& piece : pieces) scores.push_back(-piece.score);
  std::ranges::sort(scores);
  Json::Array ranks(pieces.size());
  for (size_t id = 0; id < pieces.size(); ++id) {
    if (!comes_of_merges(pieces[id])) continue;
    ranks[id] = std::ranges::lower_bound(scores, -pieces[id].score) - scores.begin();
  }
  return ranks;
}

}  // namespace

void set_byte_level_steps(Json& tokenizer, const WordRules& rules, bool adds_space) {
  if (rules.composes) tokenizer.set("normalizer", Json::parse(R"({"type": "NFC"})"));
  Json::Array steps;
  for (const std::string_view pattern : rules.patterns) {
    Json regex;
    regex.set("Regex", std::string(pattern));
    steps.push_back(Json::parse(R"({"type": "Split", "behavior": "Isolated"})"));
    steps.back().set("pattern", std::move(regex));
  }
  steps.push_back(Json::parse(R"({"type": "ByteLevel"})"));
  steps.back().set("add_prefix_space", adds_space);
  steps.back().set("use_regex", rules.patterns.empty());
  tokenizer.set("pre_tokenizer", sequence_of("pretokenizers", std::move(steps)));
  tokenizer.set("decoder", Json::parse(R"({"type": "ByteLevel"})"));
}

void set_sentencepiece_steps(Json& tokenizer, DummyPrefix prefix, bool removes_extra_spaces) {
  constexpr std::string_view kRemoveExtraSpaces =
      R"({"type": "Replace", "pattern": {"Regex": "\\A +|(?<! ) +\\z|(?<= ) +"}, "content": ""},)";
  const std::string normalizers =
      concat('[', removes_extra_spaces ? kRemoveExtraSpaces : "",
             prefix == DummyPrefix::always ? R"({"type": "Prepend", "prepend": "▁"},)" : "",
             R"({"type": "Replace", "pattern": {"String": " "}, "content": "▁"}])");
  tokenizer.set("normalizer", sequence_of("normalizers", Json::parse(normalizers)));
  if (prefix == DummyPrefix::if_missing || prefix == DummyPrefix::if_missing_at_start) {
    Json step = Json::parse(R"({"type": "Metaspace", "replacement": "▁", "split": false})");
    step.set("prepend_scheme", prefix == DummyPrefix::if_missing ? "always" : "first");
    tokenizer.set("pre_tokenizer", std::move(step));
  }
  const std::string decoders =
      concat(R"([{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},)",
             R"({"type": "ByteFallback"}, {"type": "Fuse"},)",
             R"({"type": "Strip", "content": " ", "stop": 0, "start": )",
             prefix == DummyPrefix::none ? 0 : 1, "}]");
  tokenizer.set("decoder", sequence_of("decoders", Json::parse(decoders)));
}

void set_post_processor(Json& tokenizer, const NamedTokens& named, bool adds_bos, bool adds_eos) {
  Json::Array parts;
  const auto add = [&](std::string_view name) {
    const auto token = named.find(name);
    if (token == named.end()) return;
    Json part;
    part.set("id", token->second);
    parts.emplace_back().set("SpecialToken", std::move(part));
  };
  if (adds_bos) add("bos_token");
  parts.push_back(Json::parse(R"({"Sequence": {"id": "A"}})"));
  if (adds_eos) add("eos_token");
  Json step = Json::parse(R"({"type": "TemplateProcessing"})");
  step.set("single", std::move(parts));
  tokenizer.set("post_processor", std::move(step));
}

Json vocabulary_of(std::span<const Piece> pieces) {
  Json::Object vocabulary;
  vocabulary.reserve(pieces.size());
  // Of equal spellings the last one counts, and that must be the added token.
  for (const bool takes_added : {false, true}) {
    for (size_t id = 0; id < pieces.size(); ++id) {
      if (is_added(pieces[id]) != takes_added || !is_spellable(pieces[id])) continue;
      vocabulary.emplace_back(pieces[id].text, id);
    }
  }
  return vocabulary;
}

Json model_with_byte_fallback(std::span<const Piece> pieces) {
  Json model = Json::parse(R"({"type": "BPE", "byte_fallback": true, "fuse_unk": true})");
  const auto unknown = std::ranges::find(pieces, PieceType::unknown, &Piece::type);
  if (unknown != pieces.end()) model.set("unk_token", std::string(unknown->text));
  return model;
}

Json scored_model_of(std::span<const Piece> pieces) {
  Json model = model_with_byte_fallback(pieces);
  model.set("vocab", vocabulary_of(pieces));
  model.set("ranks", ranks_of(pieces));
  return model;
}

Json::Array added_tokens_of(std::span<const Piece> pieces) {
  Json::Array entries;
  for (const Piece& piece : pieces) {
    if (!is_added(piece) || !is_spellable(piece)) continue;
    Json& entry = entries.emplace_back();
    entry.set("id", &piece - pieces.data());
    entry.set("content", std::string(piece.text));
    entry.set("special", is_control(piece));
    entry.set("normalized", false);
  }
  return entries;
}

}  // namespace lacuna
