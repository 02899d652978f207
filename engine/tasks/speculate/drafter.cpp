#include "engine/tasks/speculate/drafter.h"

#include <algorithm>
#include <cmath>

#include "formats/base/stopwatch.h"

namespace lacuna {
namespace {

constexpr size_t kShortestContext = 64;
constexpr size_t kLongestContext = 2048;
/// The most that a draft reads at once. The rest of its context is for the answer to grow into.
constexpr size_t kExcerptTokens = 320;

/// Null for a model that has none.
const Tokenizer* tokenizer_of(const LoadedModel& model) try {
  return &model.codec().tokenizer();
} catch (const Error&) {
  return nullptr;
}

/// Empty if nothing differs. Control tokens and padding may, since they print nothing.
std::string vocabulary_difference(const LoadedModel& model, const LoadedModel& draft) {
  const Tokenizer* own = tokenizer_of(model);
  const Tokenizer* other = tokenizer_of(draft);
  const auto sizes = [](size_t in_draft, size_t in_model) {
    return in_draft == in_model ? "" : concat("it has ", in_draft, " tokens, not ", in_model);
  };
  if (own == nullptr || other == nullptr) {
    return sizes(draft.spec().vocabulary, model.spec().vocabulary);
  }
  for (Token token = 0; std::cmp_less(token, std::max(own->size(), other->size())); ++token) {
    if (own->bytes_of(token) == other->bytes_of(token)) continue;
    if (own->size() != other->size()) return sizes(other->size(), own->size());
    return concat("its token ", token, " is ", quote(other->bytes_of(token)), ", not ",
                  quote(own->bytes_of(token)));
  }
  return "";
}

/// Roughly. A Distribution would take the exponential of every logit, for each draft token.
double probability_of(Token token, std::span<const float> logits) {
  constexpr float kNegligible = -8;
  const float top = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += logit - top < kNegligible ? 0 : std::exp(logit - top);
  return std::exp(logits[token] - top) / total;
}

}  // namespace

void expect_same_vocabulary(const LoadedModel& model, const LoadedModel& draft) {
  const std::string difference = vocabulary_difference(model, draft);
  if (difference.empty()) return;
  fail(ErrorKind::invalid_argument, "the draft ", draft.checkpoint().source.name,
       " has another vocabulary than ", model.checkpoint().source.name, ": ", difference,
       "; choose a smaller model of the same family");
}

void Excerpt::follow(Tokens text, Sequence& sequence, size_t context, size_t vocabulary) {
  const size_t fresh = std::min(kExcerptTokens, context * 3 / 4);
  const auto cut = [&] {
    const size_t opening = std::min(fresh / 8, text.size());
    tokens_.assign(text.begin(), text.end());
    const auto gap = tokens_.begin() + static_cast<ptrdiff_t>(opening);
    tokens_.erase(gap, gap + static_cast<ptrdiff_t>(left_out_));
    // The large model may have more control tokens.
    std::ranges::replace_if(
        tokens_, [=](Token token) { return static_cast<size_t>(token) >= vocabulary; }, 0);
    return sequence.common_start(Tokens(tokens_).first(tokens_.size() - 1));
  };
  const size_t most_left_out = text.size() - std::min(fresh, text.size());
  left_out_ = std::min(left_out_, most_left_out);
  size_t common = cut();
  if (tokens_.size() - sequence.reusable(common) > fresh ||
      tokens_.size() + kMaxDraftTokens > context) {
    left_out_ = most_left_out;
    common = cut();
  }
  sequence.rewind(common);
  sequence.append(Tokens(tokens_).subspan(common));
}

Capacity Drafter::capacity_beside(const LoadedModel& draft, Capacity capacity) {
  const size_t context = std::min(capacity.context, draft.spec().trained_context);
  // Its tokens are only guesses, so it takes the faster type.
  return {std::clamp(context, kShortestContext, kLongestContext), capacity.sequences, KvType::int8,
          &draft.key_bases()};
}

Drafter::Drafter(std::shared_ptr<const LoadedModel> draft, Capacity capacity, Backend& backend,
                 Arena& arena)
    : model_(std::move(draft)),
      capacity_(capacity_beside(*model_, capacity)),
      kernels_(backend.kernels),
      workspace_(model_->spec(), model_->decoder(), capacity_, backend, arena) {
  about(model_->checkpoint().source.name, [&] { workspace_.runner.expect_head(); });
  for (Sequence& sequence : workspace_.sequences) lines_.push_back({sequence});
}

void Drafter::propose(std::span<const std::optional<DraftOrder>> orders) {
  Stopwatch watch;
  growing_.clear();
  offered_ = 0;
  for (size_t index = 0; index < orders.size(); ++index) {
    Line& line = lines_[index];
    const std::optional<DraftOrder>& order = orders[index];
    // Between two answers, a sequence has no order.
    judge(line, order ? order->text : Tokens());
    line.offered = 0;
    line.chance = 1;
    if (order && order->limit != 0 && growing_.size() < kMaxDraftTokens) growing_.push_back(&line);
  }
  if (growing_.empty() || ledger_.needs_a_plain_pass()) return;
  is_exploring_ = !pays_to_go_on();
  if (is_exploring_ && !ledger_.affords_to_explore()) return;
  for (Line* line : growing_) start(*line, *orders[line - lines_.data()]);
  do {
    step();
    growing_.resize(std::min(growing_.size(), kMaxDraftTokens - offered_));
  } while (!is_exploring_ && pays_to_go_on());
  ledger_.note_drafting(watch.lap(), offered_);
}

void Drafter::judge(Line& line, Tokens text) {
  bool is_right = true;
  for (size_t i = 0; is_right && i < line.draft_tokens.size() && line.text_size + i < text.size();
       ++i) {
    is_right = text[line.text_size + i] == line.draft_tokens[i];
    ledger_.note_draft_token(line.confidences[i], is_right, i < line.offered);
  }
  line.draft_tokens.clear();
}

bool Drafter::pays_to_go_on() const {
  double tokens = 0;
  for (const Line* line : growing_) tokens += line->chance * ledger_.usual_chance();
  return ledger_.pays_to_draft(tokens, growing_.size());
}

void Drafter::keep_start(size_t index, size_t count) {
  Line& line = lines_[index];
  count -= std::min(count, line.excerpt.left_out());
  line.sequence.rewind(std::min(count, line.sequence.tokens().size()));
}

/// Leaves a few tokens of the text pending, the last among them.
void Drafter::start(Line& line, const DraftOrder& order) {
  Sequence& sequence = line.sequence;
  line.excerpt.follow(order.text, sequence, capacity_.context, model_->spec().vocabulary);
  line.sampler = *order.sampler;
  line.limit = order.limit;
  line.text_size = order.text.size();
  line.confidences.clear();
  // After a pass that used every draft token, the last of them has yet to be read.
  constexpr size_t kMostInAStep = 2;
  while (sequence.pending() > kMostInAStep) {
    const Work work{&sequence, std::min(sequence.pending() - 1, workspace_.runner.max_rows()), 0};
    workspace_.runner.run({&work, 1}, nullptr);
  }
}

/// One more draft token for each line that is still growing.
void Drafter::step() {
  Stopwatch watch;
  std::vector<Work> works;
  for (Line* line : growing_) {
    if (!line->draft_tokens.empty()) line->sequence.append(Tokens(line->draft_tokens).last(1));
    works.push_back({&line->sequence, line->sequence.pending(), 1, line->draft_tokens.size()});
  }
  workspace_.runner.run(works, workspace_.logits);
  const size_t vocabulary = model_->spec().vocabulary;
  for (size_t row = 0; row < works.size(); ++row) {
    Line*& line = growing_[row];
    if (!add_draft_token(*line, {workspace_.logits + row * vocabulary, vocabulary})) line = nullptr;
  }
  std::erase(growing_, nullptr);
  ledger_.note_step(watch.lap());
}

/// False if the line ends here. A damaged draft only makes no draft tokens.
bool Drafter::add_draft_token(Line& line, std::span<float> logits) {
  if (!kernels_.are_finite(logits.data(), logits.size())) {
    ledger_.note_draft_token(0, false, false);
    return false;
  }
  const size_t own_tokens = logits.size();
  if (own_tokens < line.sampler->vocabulary()) {
    padded_logits_.assign(logits.begin(), logits.end());
    padded_logits_.resize(line.sampler->vocabulary(), std::ranges::min(logits));
    logits = padded_logits_;
  }
  const Token token = line.sampler->pick(logits);
  line.draft_tokens.push_back(token);
  line.confidences.push_back(probability_of(token, logits));
  line.chance *= ledger_.chance(line.confidences.back());
  // Exploring also finds out what checking costs by now.
  if (!is_exploring_ && !ledger_.pays_to_check(line.chance)) return false;
  ++offered_;
  return ++line.offered < line.limit && static_cast<size_t>(token) < own_tokens;
}

}  // namespace lacuna
