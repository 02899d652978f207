#include "engine/grammar/matcher.h"

#include <algorithm>

#include "engine/grammar/speller.h"
#include "formats/base/error.h"
#include "formats/base/utf8.h"

namespace lacuna {
namespace {

/// A string with a length has new states for each character, so a long answer needs more steps.
constexpr uint64_t kStepsPerToken = 4000;
constexpr size_t kMaxKeptRows = 2048;
/// A row takes as much memory as this many of the grammar's steps.
constexpr uint64_t kStepsPerRow = 16;
constexpr size_t kMaxForcedBytes = 512;
// The states that a text has left behind are collected, so only those of one token add up. In
// expressions, which take about 50 bytes each:
constexpr size_t kUsualGrowth = 60'000;
constexpr size_t kMaxGrowth = 250'000;
constexpr size_t kGrowthFactor = 4;

}  // namespace

Matcher::Matcher(Grammar grammar, Expr start, const Tokenizer& tokenizer, const TokenIndex& index)
    : grammar_(std::move(grammar)),
      tokenizer_(tokenizer),
      index_(index),
      state_(start),
      allowed_(index.size),
      rows_(1) {
  const CharSet plain = ~(CharSet(0, 0x1F) | CharSet::of(TokenIndex::kNotPlain));
  grammar_.allow(Grammar::kMaxSteps);
  plain_character_ = Speller(grammar_, Speller::kNoEscapes).any_of(plain);
  collected_weight_ = lasting_size_ = grammar_.size();
  grammar_.limit_weight(kGrowthFactor * lasting_size_ + kMaxGrowth);
}

void Matcher::forget_rows() {
  grammar_.allow(rows_.size() * kStepsPerRow);
  rows_.resize(1);
  row_numbers_.clear();
}

void Matcher::collect_garbage() {
  state_ = grammar_.collect_garbage(lasting_size_, state_);
  collected_weight_ = grammar_.weight();
  state_of_allowed_ = Expr::nothing;
  after_plain_.clear();
  forget_rows();
}

bool Matcher::matches(Expr expr, std::string_view text) const {
  constexpr size_t kStretch = 16;
  // As the state, it outlasts each collection.
  Matcher other(grammar_, expr, tokenizer_, index_);
  for (size_t at = 0; at < text.size() && !other.has_failed(); at += kStretch) {
    other.advance(text.substr(at, kStretch));
  }
  return other.may_end();
}

std::vector<Grammar::Edge> Matcher::live_edges(Expr state) {
  std::vector<Grammar::Edge> edges = grammar_.edges(state);
  std::erase_if(edges, [this](const auto& edge) { return !grammar_.is_satisfiable(edge.rest); });
  return edges;
}

uint32_t Matcher::row_of(Expr state) {
  const auto number = static_cast<size_t>(state);
  if (number >= row_numbers_.size()) row_numbers_.resize(2 * grammar_.size());
  if (row_numbers_[number] != 0) return row_numbers_[number];
  grammar_.spend(kStepsPerRow);
  Row row{};
  for (const auto& [first, last, rest] : live_edges(state)) {
    for (Symbol byte = first; byte <= last && byte < kFirstControl; ++byte) row[byte] = rest;
  }
  rows_.push_back(row);
  return row_numbers_[number] = static_cast<uint32_t>(rows_.size() - 1);
}

/// Visits the tokens among the nodes that may follow `start`, until `visit` says no. It skips the
/// branches that have only plain tokens of up to `skipped_length` characters.
template <class Visit>
void Matcher::walk(Expr start, std::span<const TokenIndex::Node> nodes, uint8_t skipped_length,
                   Visit visit) {
  if (nodes.empty()) return;
  std::array<Expr, UINT8_MAX + 1> states{};  // Before each depth.
  std::array<uint32_t, UINT8_MAX + 1> rows{};
  rows[nodes[0].depth] = row_of(states[nodes[0].depth] = start);
  for (size_t at = 0; at < nodes.size();) {
    const TokenIndex::Node& node = nodes[at];
    const Expr next = rows_[rows[node.depth]][node.byte];
    if (next == Expr::nothing || node.plain_length <= skipped_length) {
      at += node.size;
      continue;
    }
    if (node.token != kNoToken && !visit(node.token)) return;
    ++at;
    if (node.size == 1) continue;
    const auto number = static_cast<size_t>(next);
    const bool is_known = number < row_numbers_.size() && row_numbers_[number] != 0;
    if (!is_known && rows_.size() >= 2 * kMaxKeptRows) {
      forget_rows();
      for (size_t depth = nodes[0].depth; depth <= node.depth; ++depth) {
        rows[depth] = row_of(states[depth]);
      }
    }
    states[node.depth + 1] = next;
    rows[node.depth + 1] = is_known ? row_numbers_[number] : row_of(next);
  }
}

const TokenSet& Matcher::allowed() {
  if (state_of_allowed_ == state_) return allowed_;
  if (rows_.size() > kMaxKeptRows) forget_rows();
  const uint8_t room = plain_room();
  allowed_ = index_.plain[room];
  walk(state_, index_.trie_beyond(room), room, [this](Token token) {
    allowed_.set(token);
    return true;
  });
  for (const auto& [token, twin] : index_.twins) allowed_.set(twin, allowed_.has(token));
  for (const auto& [first, last, rest] : live_edges(state_)) {
    if (last < kFirstControl) continue;
    for (const Token token : index_.controls) {
      const Symbol symbol = kFirstControl + static_cast<Symbol>(token);
      if (first <= symbol && symbol <= last) allowed_.set(token);
    }
  }
  state_of_allowed_ = state_;
  return allowed_;
}

/// How many plain characters may surely follow, whichever they are.
uint8_t Matcher::plain_room() {
  constexpr size_t kMaxStates = 24;
  std::vector<Expr> states{state_};
  for (uint8_t length = 0; length < TokenIndex::kMaxPlainLength; ++length) {
    std::vector<Expr> reached;
    for (const Expr state : states) {
      const std::vector<Expr>& next = after_plain_character(state);
      if (next.empty()) return length;
      reached.insert(reached.end(), next.begin(), next.end());
    }
    std::ranges::sort(reached);
    reached.erase(std::unique(reached.begin(), reached.end()), reached.end());
    if (reached == states) break;
    if (reached.size() > kMaxStates) return length;
    states = std::move(reached);
  }
  return TokenIndex::kMaxPlainLength;
}

/// Empty unless every plain character may follow.
const std::vector<Expr>& Matcher::after_plain_character(Expr state) {
  const auto [known, is_new] = after_plain_.try_emplace(state);
  if (is_new && !follow_all(plain_character_, state, known->second)) known->second.clear();
  return known->second;
}

bool Matcher::follow_all(Expr characters, Expr state, std::vector<Expr>& reached) {
  if (characters == Expr::empty) {
    if (std::ranges::find(reached, state) == reached.end()) reached.push_back(state);
    return true;
  }
  const uint32_t own = row_of(characters);
  const uint32_t row = row_of(state);
  std::pair<Expr, Expr> previous{};
  for (size_t byte = 0; byte < kFirstControl; ++byte) {
    const std::pair step(rows_[own][byte], rows_[row][byte]);
    if (step.first == Expr::nothing || step == previous) continue;
    if (step.second == Expr::nothing || !follow_all(step.first, step.second, reached)) return false;
    previous = step;
  }
  return true;
}

std::vector<Token> Matcher::forced() {
  std::string text;
  Expr state = state_;
  bool is_at_boundary = false;  // No token can reach across it.
  while (text.size() < kMaxForcedBytes) {
    const std::vector<Grammar::Edge> edges = live_edges(state);
    if (grammar_.is_nullable(state) || edges.size() != 1 || edges[0].first != edges[0].last) break;
    if (edges[0].first >= kFirstControl) {
      if (text.empty()) return {static_cast<Token>(edges[0].first - kFirstControl)};
      is_at_boundary = true;
      break;
    }
    text += static_cast<char>(edges[0].first);
    state = edges[0].rest;
  }
  const std::vector<Token> tokens =
      split(std::string_view(text).substr(0, valid_utf8_prefix(text)));
  std::vector<Token> kept;
  std::string_view rest = text;
  for (const Token token : tokens) {
    bool may_be_longer = false;
    if (!is_at_boundary) {
      walk(state, index_.extensions_of(rest), 0, [&](Token) { return !(may_be_longer = true); });
    }
    if (may_be_longer) break;
    kept.push_back(token);
    rest.remove_prefix(tokenizer_.bytes_of(token).size());
  }
  return kept;
}

/// No tokens if the tokenizer would join the text to what came before it, or would change it.
std::vector<Token> Matcher::split(std::string_view text) const {
  if (text.empty()) return {};
  // A tokenizer may add a space to the start of a text, so the text must not be the start.
  const std::string before = last_bytes_.empty() ? "\n" : repair_utf8(last_bytes_);
  std::vector<Token> tokens = tokenizer_.encode_bare(MarkedText(concat(before, text), true));
  auto first = tokens.end();
  while (!text.empty() && first != tokens.begin()) {
    const Token token = *--first;
    const std::string_view bytes = tokenizer_.bytes_of(token);
    if (bytes.empty() || !text.ends_with(bytes) || static_cast<size_t>(token) >= index_.size) break;
    text.remove_suffix(bytes.size());
  }
  tokens.erase(tokens.begin(), text.empty() ? first : tokens.end());
  return tokens;
}

void Matcher::accept(Token token) {
  const bool is_control = !tokenizer_.control_spelling(token).empty();
  last_bytes_ = is_control ? "" : tokenizer_.bytes_of(token);
  advance(last_bytes_);
  if (is_control) state_ = grammar_.after(state_, kFirstControl + static_cast<Symbol>(token));
}

void Matcher::advance(std::string_view bytes) {
  grammar_.allow(kStepsPerToken);
  state_ = grammar_.after(state_, bytes);
  if (grammar_.weight() > 2 * collected_weight_ + kUsualGrowth) collect_garbage();
}

}  // namespace lacuna
