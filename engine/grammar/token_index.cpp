#include "engine/grammar/token_index.h"

#include <algorithm>

#include "formats/base/ascii.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

constexpr uint8_t kNotPlainLength = UINT8_MAX;

struct SortedToken {
  uint64_t start;  ///< Its first bytes, which spare most reads of the others.
  std::string_view bytes;
  Token token;
  uint8_t plain_length;

  [[nodiscard]] uint8_t operator[](size_t index) const {
    if (index >= sizeof start) return static_cast<uint8_t>(bytes[index]);
    return static_cast<uint8_t>(start >> (56 - 8 * index));
  }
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

TokenIndex::Trie make_trie(std::span<const SortedToken> sorted, uint8_t omitted_length) {
  TokenIndex::Trie trie;
  std::vector<size_t> path;
  const auto leave = [&](size_t depth) {
    while (path.size() > depth) {
      TokenIndex::Node& node = trie[path.back()];
      node.size = static_cast<uint32_t>(trie.size() - path.back());
      path.pop_back();
      if (path.empty()) break;
      trie[path.back()].plain_length = std::max(trie[path.back()].plain_length, node.plain_length);
    }
  };
  // A usual vocabulary has two nodes for each token. Memory that stays untouched costs nothing.
  if (omitted_length == 0) trie.reserve(3 * sorted.size());
  for (const SortedToken& entry : sorted) {
    if (entry.plain_length <= omitted_length) continue;
    size_t common = 0;
    while (common < path.size() && trie[path[common]].byte == entry[common]) {
      ++common;
    }
    leave(common);
    for (size_t depth = common; depth < entry.bytes.size(); ++depth) {
      path.push_back(trie.size());
      trie.push_back({0, kNoToken, entry[depth], static_cast<uint8_t>(depth), 0});
    }
    trie.back().token = entry.token;
    trie.back().plain_length = entry.plain_length;
  }
  leave(0);
  return trie;
}

}  // namespace

TokenIndex::TokenIndex(const Tokenizer& tokenizer, size_t count) : size(count), blanks(count) {
  std::vector<SortedToken> sorted;
  sorted.reserve(count);
  plain.fill(TokenSet(count));
  for (Token token = 0; static_cast<size_t>(token) < count; ++token) {
    const std::string_view bytes = tokenizer.bytes_of(token);
    if (!tokenizer.control_spelling(token).empty()) {
      controls.push_back(token);
    } else if (!bytes.empty() && bytes.size() <= UINT8_MAX) {
      const uint8_t length = sorted.emplace_back(to_sort(bytes, token)).plain_length;
      if (length <= kMaxPlainLength) plain[length].set(token);
      if (trimmed(bytes).empty()) blanks.set(token);
    }
  }
  for (size_t length = 1; length <= kMaxPlainLength; ++length) plain[length].add(plain[length - 1]);
  std::ranges::sort(sorted, [](const SortedToken& left, const SortedToken& right) {
    return left.start != right.start ? left.start < right.start : left.bytes < right.bytes;
  });
  size_t kept = 0;
  for (const SortedToken& entry : sorted) {
    if (kept != 0 && entry.start == sorted[kept - 1].start &&
        entry.bytes == sorted[kept - 1].bytes) {
      twins.emplace_back(sorted[kept - 1].token, entry.token);
    } else {
      sorted[kept++] = entry;
    }
  }
  for (size_t i = 0; i < tries.size(); ++i) {
    tries[i] = make_trie(std::span(sorted).first(kept), kOmittedLengths[i]);
  }
}

const TokenIndex::Trie& TokenIndex::trie_beyond(uint8_t length) const {
  size_t index = tries.size() - 1;
  while (kOmittedLengths[index] > length) --index;
  return tries[index];
}

std::span<const TokenIndex::Node> TokenIndex::extensions_of(std::string_view bytes) const {
  std::span<const Node> nodes = tries[0];
  for (const char byte : bytes) {
    while (!nodes.empty() && nodes[0].byte != static_cast<uint8_t>(byte)) {
      nodes = nodes.subspan(nodes[0].size);
    }
    if (nodes.empty()) break;
    nodes = nodes.subspan(1, nodes[0].size - 1);
  }
  return nodes;
}

}  // namespace lacuna
