#include "engine/generate/guide.h"

#include <algorithm>
#include <utility>

namespace lacuna {

AnswerPart text_part(Token token, const Tokenizer& tokenizer) {
  const std::string_view bytes = tokenizer.bytes_of(token);
  return {PartKind::text, std::string(bytes.empty() ? tokenizer.control_spelling(token) : bytes),
          bytes.empty()};
}

Guide::Guide(Settings settings, const Tokenizer& tokenizer, std::vector<Token> stop_tokens,
             bool loses_leading_space)
    : settings_(std::move(settings)),
      tokenizer_(tokenizer),
      stop_tokens_(std::move(stop_tokens)),
      grammar_(settings_.form->grammar),
      reader_(settings_.form->layout, std::bind_front(&Guide::is_non_string, this)) {
  if (settings_.form->constrains()) {
    grammar_.allow(Grammar::kMaxSteps);
    Expr start = settings_.form->start;
    if (loses_leading_space) {
      const Expr space = grammar_.literal(" ");
      start = grammar_.choice(
          {grammar_.sequence(space, start), grammar_.except(start, grammar_.starting_with(space))});
    }
    matcher_.emplace(grammar_, start, tokenizer, *settings_.index);
  }
  look_ahead();
}

const TokenSet* Guide::allowed() {
  if (!matcher_) return nullptr;
  allowed_ = about("the answer's schema or grammar", [this] { return matcher_->allowed(); });
  for (const Token token : stop_tokens_) {
    if (static_cast<size_t>(token) < settings_.index->size)
      allowed_.set(token, matcher_->may_end());
  }
  if (std::ranges::all_of(allowed_.words(), [](uint64_t word) { return word == 0; })) {
    fail(ErrorKind::invalid_argument,
         "the answer cannot go on: the model has no token for what its schema or grammar needs");
  }
  return &allowed_;
}

std::vector<AnswerPart> Guide::accept(Token token) {
  if (!forced_.empty()) forced_.pop_front();
  if (is_thinking()) ++thinking_tokens_;
  if (matcher_) matcher_->accept(token);
  const AnswerPart part = text_part(token, tokenizer_);
  std::vector<AnswerPart> parts = reader_.push(part.bytes, part.is_unseen);
  if (forced_.empty()) look_ahead();
  return parts;
}

void Guide::look_ahead() {
  std::vector<Token> tokens;
  if (is_thinking() && thinking_tokens_ >= settings_.form->thinking_budget &&
      !std::exchange(has_closed_thinking_, true)) {
    const std::string close(settings_.form->layout.thinking->usual_close);
    tokens = tokenizer_.encode_bare(MarkedText(close));
  } else if (matcher_) {
    is_complete_ = matcher_->must_end();
    tokens = matcher_->forced();
  }
  forced_.assign(tokens.begin(), std::ranges::find_first_of(tokens, stop_tokens_));
}

bool Guide::is_non_string(const std::string& tool, std::string_view key, std::string_view text) {
  const ArgumentsGrammar& arguments = settings_.form->arguments.at(tool);
  const auto own = arguments.non_strings.find(key);
  return grammar_.matches(
      own == arguments.non_strings.end() ? arguments.unnamed_non_strings : own->second, text);
}

}  // namespace lacuna
