#include "engine/generate/grammar/token_index.h"

#include <algorithm>

#include "formats/base/utf8.h"

namespace lacuna {
namespace {

constexpr uint8_t kNotPlainLength = UINT8_MAX;

struct SortedToken {
  uint64_t start;  ///< Its first bytes, which settle most comparisons.
  std::string_view bytes;
  Token token;
  uint8_t plain_length;
};

uint8_t plain_length_of(std::string_view bytes) {
  size_t characters = 0;
  bool is_ascii = true;
  for (const char byte : bytes) {
    const auto code = static_cast<uint8_t>(byte);
    if (code < 0x20 || std::ranges::count(TokenIndex::kNotPlain, byte) != 0) return kNotPlainLength;
    is_ascii &= code < 0x80;
    characters += is_continuation_byte(byte) ? 0U : 1U;
  }
  const bool is_whole = is_ascii || valid_utf8_prefix(bytes) == bytes.size();
  return is_whole ? static_cast<uint8_t>(characters) : kNotPlainLength;
}

SortedToken to_sort(std::string_view bytes, Token token) {
  uint64_t start = 0;
  for (size_t i = 0; i < sizeof start; ++i) {
    start = start << 8 | (i < bytes.size() ? static_cast<uint8_t>(bytes[i]) : 0U);
  }
  return {start, bytes, token, plain_length_of(bytes)};
}

}  // namespace

TokenIndex::TokenIndex(const Tokenizer& tokenizer, size_t count) : size(count) {
  std::vector<SortedToken> sorted;
  sorted.reserve(count);
  for (Token token = 0; static_cast<size_t>(token) < count; ++token) {
    const std::string_view bytes = tokenizer.bytes_of(token);
    if (!tokenizer.control_spelling(token).empty()) {
      controls.push_back(token);
    } else if (!bytes.empty() && bytes.size() <= UINT8_MAX) {
      sorted.push_back(to_sort(bytes, token));
    }
  }
  TokenSet so_far(count);
  for (uint8_t length = 0; length <= kMaxPlainLength; ++length) {
    for (const SortedToken& entry : sorted) {
      if (entry.plain_length == length) so_far.set(entry.token);
    }
    plain[length] = so_far;
  }
  std::ranges::sort(sorted, [](const SortedToken& left, const SortedToken& right) {
    return left.start != right.start ? left.start < right.start : left.bytes < right.bytes;
  });

  std::vector<size_t> path;
  const auto leave = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) {
      trie[path.back()].end = static_cast<uint32_t>(trie.size());
    }
  };
  for (const auto& [start, bytes, token, plain_length] : sorted) {
    size_t common = 0;
    while (common < std::min(path.size(), bytes.size()) &&
           trie[path[common]].byte == static_cast<uint8_t>(bytes[common])) {
      ++common;
    }
    leave(common);
    for (size_t depth = common; depth < bytes.size(); ++depth) {
      path.push_back(trie.size());
      trie.push_back(
          {0, kNoToken, static_cast<uint8_t>(bytes[depth]), static_cast<uint8_t>(depth), 0});
    }
    for (const size_t index : path) {
      trie[index].plain_length = std::max(trie[index].plain_length, plain_length);
    }
    Token& own = trie[path.back()].token;
    if (own != kNoToken) twins.emplace_back(own, token);
    if (own == kNoToken) own = token;
  }
  leave(0);
  trie.shrink_to_fit();
}

std::pair<size_t, size_t> TokenIndex::extensions_of(std::string_view bytes) const {
  size_t index = 0;
  size_t end = trie.size();
  for (const char byte : bytes) {
    while (index < end && trie[index].byte != static_cast<uint8_t>(byte)) index = trie[index].end;
    if (index == end) break;
    end = trie[index++].end;
  }
  return {index, end};
}

}  // namespace lacuna
