#include "engine/chat/infill.h"

#include <algorithm>

#include "formats/base/utf8.h"

namespace lacuna {
namespace {

constexpr InfillFormat kInfillFormats[] = {
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},   // Granite 4, Qwen
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},         // StarCoder, Granite 3
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"}};  // DeepSeek

/// In training, these came between two files.
constexpr std::string_view kFileBoundaries[] = {
    "<|endoftext|>", "<|fim_pad|>",  "<fim_pad>",   "<|file_sep|>",
    "<file_sep>",    "<|filename|>", "<filename>",  "<|reponame|>",
    "<|repo_name|>", "<reponame>",   "<repo_name>", "<|file_separator|>"};

}  // namespace

const InfillFormat* find_infill_format(const Tokenizer& tokenizer) {
  for (const InfillFormat& format : kInfillFormats) {
    const auto has = [&](std::string_view marker) { return tokenizer.find(marker) != kNoToken; };
    if (has(format.prefix) && has(format.suffix) && has(format.middle)) return &format;
  }
  return nullptr;
}

std::vector<Token> infill_endings(const InfillFormat& format, const Tokenizer& tokenizer) {
  std::vector<Token> tokens{tokenizer.find(format.prefix), tokenizer.find(format.suffix),
                            tokenizer.find(format.middle)};
  for (const std::string_view marker : kFileBoundaries) tokens.push_back(tokenizer.find(marker));
  std::erase(tokens, kNoToken);
  return tokens;
}

std::vector<Token> encode_infill(const InfillFormat& format, const Tokenizer& tokenizer,
                                 std::string_view prefix, std::string_view suffix, size_t context) {
  tokenizer.expect_room(prefix.size() + suffix.size(), context);
  MarkedText text;
  text.append(format.prefix);
  text.append(repair_utf8(prefix), true);
  text.append(format.suffix);
  text.append(repair_utf8(suffix), true);
  text.append(format.middle);
  // BOS is wanted, if the tokenizer adds one, but nothing that it adds at the end.
  std::vector<Token> tokens = tokenizer.encode(format.prefix, {});
  tokens.erase(std::ranges::find(tokens, tokenizer.find(format.prefix)), tokens.end());
  std::ranges::copy(tokenizer.encode_bare(text, context), std::back_inserter(tokens));
  return tokens;
}

}  // namespace lacuna
