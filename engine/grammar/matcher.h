#pragma once

#include <unordered_map>

#include "engine/grammar/grammar.h"
#include "engine/grammar/token_index.h"

namespace lacuna {

/// Follows one text through a grammar, token by token. Whatever it allows can be completed.
class Matcher {
 public:
  /// The references must outlive this. Matching adds to the grammar, but within bounds.
  Matcher(Grammar grammar, Expr start, const Tokenizer& tokenizer, const TokenIndex& index);

  [[nodiscard]] bool may_end() const { return grammar_.is_nullable(state_); }
  [[nodiscard]] bool must_end() { return may_end() && live_edges(state_).empty(); }
  [[nodiscard]] bool has_failed() const { return state_ == Expr::nothing; }
  /// Valid until the next call.
  const TokenSet& allowed();
  /// The tokens of the text that must come next, as the tokenizer would split it. It leaves out an
  /// end that the model may want to write as part of a longer token.
  std::vector<Token> forced();
  void accept(Token token);
  /// For an expression that the grammar had at first, and any text.
  [[nodiscard]] bool matches(Expr expr, std::string_view text) const;

 private:
  using Row = std::array<Expr, kFirstControl>;

  std::vector<Grammar::Edge> live_edges(Expr state);
  uint32_t row_of(Expr state);
  void forget_rows();
  void collect_garbage();
  void advance(std::string_view bytes);
  template <class Visit>
  void walk(Expr start, std::span<const TokenIndex::Node> nodes, uint8_t skipped_length,
            Visit visit);
  uint8_t plain_room();
  const std::vector<Expr>& after_plain_character(Expr state);
  bool follow_all(Expr characters, Expr state, std::vector<Expr>& reached);
  [[nodiscard]] std::vector<Token> split(std::string_view text) const;

  Grammar grammar_;
  const Tokenizer& tokenizer_;
  const TokenIndex& index_;
  Expr state_;
  Expr plain_character_;
  size_t lasting_size_;  ///< Of the grammar, before it has matched anything.
  size_t collected_weight_;
  std::string_view last_bytes_;
  TokenSet allowed_;
  Expr state_of_allowed_ = Expr::nothing;
  // The states that walks have met, as tables. Row 0 stands for none.
  std::vector<Row> rows_;
  std::vector<uint32_t> row_numbers_;
  std::unordered_map<Expr, std::vector<Expr>> after_plain_;
};

}  // namespace lacuna
