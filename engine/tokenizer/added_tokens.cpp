#include "engine/tokenizer/added_tokens.h"

#include <utf8proc.h>

#include <algorithm>

#include "formats/base/utf8.h"

namespace lacuna {
namespace {

bool is_word_character(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC;
}

bool stands_alone(std::string_view before, std::string_view after) {
  return (before.empty() || !is_word_character(last_character(before).code)) &&
         (after.empty() || !is_word_character(first_character(after).code));
}

}  // namespace

void AddedTokens::add(const std::string& text, AddedToken token) {
  if (text.empty()) return;
  tokens_.insert_or_assign(text, token);
  first_bytes_.set(static_cast<uint8_t>(text.front()));
}

void AddedTokens::make_controls(const std::set<Token>& ids) {
  for (auto& [text, token] : tokens_) token.is_control |= ids.contains(token.id);
}

const AddedTokens::Table::value_type* AddedTokens::longest_at_start(std::string_view text) const {
  if (!first_bytes_[static_cast<uint8_t>(text.front())]) return nullptr;
  // The last key that is not above the text is its prefix, or shows how long a prefix can be.
  while (!text.empty()) {
    auto entry = tokens_.upper_bound(text);
    if (entry == tokens_.begin()) break;
    --entry;
    if (text.starts_with(entry->first)) return &*entry;
    text = {text.begin(), std::ranges::mismatch(text, entry->first).in1};
  }
  return nullptr;
}

std::vector<AddedTokens::Piece> AddedTokens::split(const MarkedText& marked) const {
  const std::string_view text = marked.text();
  std::vector<Piece> pieces;
  size_t done = 0;
  for (size_t position = 0; position < text.size();) {
    const auto* entry = longest_at_start(text.substr(position));
    if (entry == nullptr ||
        (entry->second.is_control && marked.has_user_text(position, entry->first.size()))) {
      ++position;
      continue;
    }
    const AddedToken& token = entry->second;
    size_t begin = position;
    position += entry->first.size();
    if (token.is_single_word && !stands_alone(text.substr(0, begin), text.substr(position))) {
      continue;
    }
    while (token.strips_left && begin > done) {
      const Utf8Character character = last_character(text.substr(0, begin));
      if (!is_white_space(character.code)) break;
      begin -= character.size;
    }
    while (token.strips_right && position < text.size()) {
      const Utf8Character character = first_character(text.substr(position));
      if (!is_white_space(character.code)) break;
      position += character.size;
    }
    if (begin > done) pieces.push_back({done, begin, kNoToken});
    pieces.push_back({begin, position, token.id});
    done = position;
  }
  if (done < text.size()) pieces.push_back({done, text.size(), kNoToken});
  return pieces;
}

}  // namespace lacuna
