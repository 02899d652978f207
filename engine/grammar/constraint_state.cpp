#include "engine/grammar/constraint_state.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <utility>

namespace lacuna {
namespace {

constexpr std::string_view kConstraintSubject = "the answer's schema or grammar";
constexpr uint64_t kStepsForSpace = 1000;

/// A small model may copy its tool's schema into the call. That is put right, unless the model
/// likes it 150 times as well.
constexpr float kMarginForSlips = 5;

struct Best {
  float logit = -HUGE_VALF;
  Token token = kNoToken;
};

Best find_best(const TokenSet& tokens, const ConstraintState::LogitsFor& logits_for) {
  const std::span<const float> logits = logits_for(&tokens);
  Best best;
  size_t first = 0;
  for (uint64_t word : tokens.words()) {
    for (; word != 0; word &= word - 1) {
      const size_t token = first + static_cast<size_t>(std::countr_zero(word));
      if (logits[token] > best.logit) best = {logits[token], static_cast<Token>(token)};
    }
    first += TokenSet::kWordBits;
  }
  return best;
}

float best_logit(const TokenSet& tokens, const ConstraintState::LogitsFor& logits) {
  return find_best(tokens, logits).logit;
}

/// Punctuation or a schema's keyword. Any other word is an argument that the model means.
bool may_be_slip(std::string_view token) {
  constexpr std::string_view kKeywords[] = {
      "", "type", "properties", "required", "description", "default", "enum", "items"};
  std::string word(token);
  std::erase_if(word, [](unsigned char byte) { return std::ispunct(byte) != 0 || byte <= ' '; });
  return std::ranges::count(kKeywords, word) != 0;
}

}  // namespace

AnswerPart text_part(Token token, const Tokenizer& tokenizer) {
  const std::string_view bytes = tokenizer.bytes_of(token);
  return {PartKind::text, std::string(bytes.empty() ? tokenizer.control_spelling(token) : bytes),
          bytes.empty()};
}

ConstraintState::ConstraintState(Settings settings, const Tokenizer& tokenizer,
                                 std::vector<Token> stop_tokens, bool loses_leading_space)
    : settings_(std::move(settings)),
      constraint_(*settings_.compiled),
      tokenizer_(tokenizer),
      stop_tokens_(std::move(stop_tokens)),
      reader_(constraint_.layout, *this) {
  for (const AnswerGrammar& answer : constraint_.grammars) {
    levels_.push_back({answer, start_matcher(answer, loses_leading_space)});
  }
  look_ahead();
}

Matcher ConstraintState::start_matcher(const AnswerGrammar& answer,
                                       bool loses_leading_space) const {
  Grammar grammar = answer.grammar;
  Expr start = answer.start;
  if (loses_leading_space) {
    grammar.allow(kStepsForSpace);
    const Expr space = grammar.literal(" ");
    start = grammar.choice(
        {grammar.sequence(space, start), grammar.except(start, grammar.starting_with(space))});
  }
  return {std::move(grammar), start, tokenizer_, *settings_.index};
}

void ConstraintState::find_allowed(Matcher& matcher, TokenSet& tokens) const {
  tokens = about(kConstraintSubject, [&] { return matcher.allowed(); });
  for (const Token token : stop_tokens_) {
    if (static_cast<size_t>(token) < settings_.index->size) tokens.set(token, matcher.may_end());
  }
}

const TokenSet* ConstraintState::token_mask(const LogitsFor& logits) {
  if (levels_.empty()) return nullptr;
  find_allowed(levels_.front().matcher, allowed_);
  for (auto wider = std::next(levels_.begin()); wider != levels_.end(); ++wider) {
    find_allowed(wider->matcher, others_);
    others_.remove(allowed_);
    const Best wish = find_best(others_, logits);
    if (wish.token == kNoToken) continue;
    const bool is_doubted =
        wider->answer.allows_other_keys && may_be_slip(text_part(wish.token, tokenizer_).bytes);
    if (wish.logit > best_logit(allowed_, logits) + (is_doubted ? kMarginForSlips : 0))
      return &others_;
  }
  if (allowed_.is_empty()) {
    fail(ErrorKind::invalid_argument,
         "the answer cannot go on: the model has no token for what its schema or grammar needs");
  }
  if (reader_.is_in_call()) forbid_stalling(logits);
  return &allowed_;
}

/// A model may space a call as it likes. But where it is overruled, or has no liking, it would
/// write white space for as long as it may.
void ConstraintState::forbid_stalling(const LogitsFor& logits) {
  others_ = allowed_;
  others_.remove(settings_.index->blanks);
  if (others_.is_empty()) return;
  const float best = best_logit(allowed_, logits);
  const bool is_overruled = best < std::ranges::max(logits(nullptr).first(settings_.index->size));
  allowed_.remove(others_);
  const float best_blank = best_logit(allowed_, logits);
  if (!is_overruled && best_blank != best_logit(others_, logits)) return allowed_.add(others_);
  std::swap(allowed_, others_);
}

bool ConstraintState::is_thinking_marker(std::string_view spelling) const {
  const ThinkingFormat* format = constraint_.layout.thinking;
  return format != nullptr && (spelling == format->open || spelling == format->close);
}

std::vector<AnswerPart> ConstraintState::accept(Token token) {
  if (!forced_.empty()) forced_.pop_front();
  if (is_thinking()) ++thinking_tokens_;
  return about(kConstraintSubject, [&] {
    for (Level& level : levels_) level.matcher.accept(token);
    const auto is_left = [](const Level& level) { return level.matcher.has_failed(); };
    if (!std::ranges::all_of(levels_, is_left)) levels_.remove_if(is_left);
    const AnswerPart part = text_part(token, tokenizer_);
    std::vector<AnswerPart> parts =
        reader_.push(part.bytes, part.is_unseen || is_thinking_marker(part.bytes));
    if (forced_.empty()) look_ahead();
    return parts;
  });
}

void ConstraintState::look_ahead() {
  std::vector<Token> tokens;
  if (is_thinking() && thinking_tokens_ >= constraint_.thinking_budget &&
      !std::exchange(has_closed_thinking_, true)) {
    tokens =
        tokenizer_.encode_bare(MarkedText(std::string(constraint_.layout.thinking->usual_close)));
  } else if (!levels_.empty()) {
    is_complete_ =
        std::ranges::all_of(levels_, [](Level& level) { return level.matcher.must_end(); });
    tokens = levels_.back().matcher.forced();
  }
  forced_.assign(tokens.begin(), std::ranges::find_first_of(tokens, stop_tokens_));
}

bool ConstraintState::fits(std::string_view text) const {
  if (levels_.empty() || levels_.front().answer.text == Expr::anything) return true;
  return levels_.front().matcher.matches(levels_.front().answer.text, text);
}

bool ConstraintState::is_calls(std::string_view text) {
  return levels_.back().matcher.matches(levels_.back().answer.calls, text);
}

std::optional<CallJudge::Call> ConstraintState::fit(std::string_view name, const Json& arguments) {
  std::optional<Call> call = fit_call(constraint_.tools, name, arguments,
                                      constraint_.layout.calls->notation.has_bare_strings);
  // Otherwise the grammar has vouched for it.
  if (call || constraint_.layout.holds_calls) return call;
  return {{std::string(name), arguments.dump()}};
}

}  // namespace lacuna
