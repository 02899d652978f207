#pragma once

#include <algorithm>
#include <vector>

#include "engine/token.h"

namespace lacuna {

/// A bit for each token.
class TokenSet {
 public:
  static constexpr size_t kWordBits = 64;

  explicit TokenSet(size_t size = 0) : words_((size + kWordBits - 1) / kWordBits) {}

  [[nodiscard]] bool has(Token token) const {
    const auto index = static_cast<size_t>(token);
    return index / kWordBits < words_.size() &&
           (words_[index / kWordBits] >> index % kWordBits & 1) != 0;
  }
  void set(Token token, bool is_member = true) {
    const auto index = static_cast<size_t>(token);
    const uint64_t bit = uint64_t{1} << index % kWordBits;
    uint64_t& word = words_[index / kWordBits];
    word = is_member ? word | bit : word & ~bit;
  }
  // The other must have the same size.
  void add(const TokenSet& other) {
    for (size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
  }
  void remove(const TokenSet& other) {
    for (size_t i = 0; i < words_.size(); ++i) words_[i] &= ~other.words_[i];
  }
  [[nodiscard]] bool is_empty() const {
    return std::ranges::all_of(words_, [](uint64_t word) { return word == 0; });
  }
  [[nodiscard]] std::span<const uint64_t> words() const { return words_; }

 private:
  std::vector<uint64_t> words_;
};

}  // namespace lacuna
