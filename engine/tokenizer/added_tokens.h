#pragma once

#include <bitset>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/token.h"
#include "engine/tokenizer/marked_text.h"

namespace lacuna {

struct AddedToken {
  Token id;
  bool is_control = false;  ///< Never found in a user's text.
  bool strips_left = false;
  bool strips_right = false;
  bool is_single_word = false;
};

/// Finds the tokens that are matched whole, before any merging.
class AddedTokens {
 public:
  /// Bytes of the text, and the added token that they are, or kNoToken.
  struct Piece {
    size_t begin;
    size_t end;
    Token token;
  };

  void add(const std::string& text, AddedToken token);
  void make_controls(const std::set<Token>& ids);
  /// Takes the leftmost match, and of those the longest.
  [[nodiscard]] std::vector<Piece> split(const MarkedText& marked) const;

 private:
  using Table = std::map<std::string, AddedToken, std::less<>>;

  [[nodiscard]] const Table::value_type* longest_at_start(std::string_view text) const;

  Table tokens_;
  std::bitset<256> first_bytes_;
};

}  // namespace lacuna
