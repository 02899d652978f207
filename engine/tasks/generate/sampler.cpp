#include "engine/tasks/generate/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/chat/generation_settings.h"

namespace lacuna {
namespace {

void check_range(const NumberRange& range, float value) {
  if (!(value >= static_cast<float>(range.lowest) && value <= static_cast<float>(range.highest))) {
    fail(ErrorKind::invalid_argument, range.name, ": expected ", range.lowest, " to ",
         range.highest, ", found ", value);
  }
}

constexpr float kMasked = -HUGE_VALF;
constexpr float kBanned = -1e30F;

constexpr auto kIsBetter = [](const auto& left, const auto& right) {
  return left.value != right.value ? left.value > right.value : left.token < right.token;
};

}  // namespace

void Sampler::check(const SamplerSettings& settings, size_t vocabulary) {
  check_range(kTemperatureRange, settings.temperature < 0 ? 0 : settings.temperature);
  check_range(kTopPRange, settings.top_p);
  check_range(kMinPRange, settings.min_p);
  check_range(kRepetitionPenaltyRange, settings.repetition_penalty);
  check_range(kPresencePenaltyRange, settings.presence_penalty);
  check_range(kFrequencyPenaltyRange, settings.frequency_penalty);
  if (vocabulary == 0) fail(ErrorKind::malformed, "the tokenizer has no tokens");
  for (const auto& [token, bias] : settings.biases) {
    if (static_cast<size_t>(token) >= vocabulary) {
      fail(ErrorKind::invalid_argument, "logit_bias: expected a token below ", vocabulary,
           ", found ", token);
    }
    check_range(kLogitBiasRange, bias);
  }
}

Sampler::Sampler(const SamplerSettings& settings, size_t vocabulary, Tokens prompt)
    : settings_(settings), vocabulary_(vocabulary), random_(settings.seed) {
  check(settings, vocabulary);
  if (settings.temperature <= 0) settings_.top_k = 1;
  if (settings_.top_k >= vocabulary) settings_.top_k = vocabulary == 1 ? 1 : 0;
  candidates_.reserve(settings_.top_k == 0 ? vocabulary : settings_.top_k);

  if (settings.repetition_penalty != 1 || settings.presence_penalty != 0 ||
      settings.frequency_penalty != 0) {
    adjusted_.resize(vocabulary);
    answer_counts_.resize(vocabulary);
    last_positions_.resize(vocabulary);
    for (const Token token : prompt) note_appearance(token);
  }
}

void Sampler::note_appearance(Token token) {
  ++position_;
  if (static_cast<size_t>(token) < last_positions_.size()) last_positions_[token] = position_;
}

void Sampler::count(Token token) {
  note_appearance(token);
  if (static_cast<size_t>(token) < answer_counts_.size()) ++answer_counts_[token];
}

Token Sampler::pick(std::span<const float> logits, const TokenSet* allowed) {
  logits = bias(penalize(logits.first(vocabulary_)));
  if (allowed != nullptr) logits = mask(logits, *allowed);
  double total_weight = 0;
  if (settings_.top_k == 0) {
    total_weight = weigh_all(logits);
  } else {
    keep_best(logits, settings_.top_k);
    const float top_logit = candidates_.front().value;
    for (Candidate& candidate : candidates_) {
      candidate.value = weight(candidate.value, top_logit);
      total_weight += candidate.value;
    }
  }
  const Token token = draw(total_weight);
  count(token);
  return token;
}

float Sampler::weight(float logit, float top_logit) const {
  return logit == top_logit ? 1 : std::exp((logit - top_logit) / settings_.temperature);
}

std::span<const float> Sampler::penalize(std::span<const float> logits) {
  if (answer_counts_.empty()) return logits;
  const size_t window = settings_.repetition_window;
  const size_t forgotten = window == 0 ? 0 : position_ - std::min(window, position_);
  for (size_t token = 0; token < logits.size(); ++token) {
    float logit = logits[token];
    const int32_t count = answer_counts_[token];
    if (last_positions_[token] > forgotten) {
      logit =
          logit > 0 ? logit / settings_.repetition_penalty : logit * settings_.repetition_penalty;
    }
    if (count > 0) {
      logit -= settings_.presence_penalty + settings_.frequency_penalty * static_cast<float>(count);
    }
    adjusted_[token] = logit;
  }
  return adjusted_;
}

std::span<const float> Sampler::bias(std::span<const float> logits) {
  if (settings_.biases.empty() && banned_.empty()) return logits;
  if (logits.data() != adjusted_.data()) adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [token, bias] : settings_.biases) adjusted_[token] += bias;
  for (const Token token : banned_) {
    if (static_cast<size_t>(token) < vocabulary_) adjusted_[token] = kBanned;
  }
  return adjusted_;
}

std::span<const float> Sampler::mask(std::span<const float> logits, const TokenSet& allowed) {
  if (logits.data() != adjusted_.data()) adjusted_.assign(logits.begin(), logits.end());
  for (size_t first = 0; first < vocabulary_; first += TokenSet::kWordBits) {
    const size_t size = std::min(TokenSet::kWordBits, vocabulary_ - first);
    uint64_t banned = ~allowed.words()[first / TokenSet::kWordBits];
    if (banned == UINT64_MAX) {
      std::fill_n(&adjusted_[first], size, kMasked);
      continue;
    }
    for (; banned != 0; banned &= banned - 1) {
      const auto bit = static_cast<size_t>(std::countr_zero(banned));
      if (bit < size) adjusted_[first + bit] = kMasked;
    }
  }
  return adjusted_;
}

/// Leaves the best candidates, sorted.
void Sampler::keep_best(std::span<const float> logits, size_t count) {
  candidates_.clear();
  for (size_t i = 0; i < count; ++i) candidates_.push_back({logits[i], static_cast<Token>(i)});
  std::ranges::make_heap(candidates_, kIsBetter);
  float worst = candidates_.front().value;
  for (size_t i = count; i < logits.size(); ++i) {
    if (logits[i] <= worst) continue;
    std::ranges::pop_heap(candidates_, kIsBetter);
    candidates_.back() = {logits[i], static_cast<Token>(i)};
    std::ranges::push_heap(candidates_, kIsBetter);
    worst = candidates_.front().value;
  }
  std::ranges::sort_heap(candidates_, kIsBetter);
  while (candidates_.back().value == kMasked && candidates_.size() > 1) candidates_.pop_back();
}

/// Leaves the candidates that top-p and min-p could keep, and returns the weight of all.
double Sampler::weigh_all(std::span<const float> logits) {
  const float top_logit = std::ranges::max(logits);
  // All that are lighter than this, together, lie beyond top-p.
  const float negligible = (1 - settings_.top_p) / static_cast<float>(logits.size());
  const float lightest = std::max(settings_.min_p, negligible);
  double total_weight = 0;
  candidates_.clear();
  for (size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] == kMasked) continue;
    const float value = weight(logits[i], top_logit);
    total_weight += value;
    if (value >= lightest) candidates_.push_back({value, static_cast<Token>(i)});
  }
  if (settings_.top_p < 1) std::ranges::sort(candidates_, kIsBetter);
  return total_weight;
}

Token Sampler::draw(double total_weight) {
  double kept_weight = 0;
  size_t kept = 0;
  for (const Candidate& candidate : candidates_) {
    const bool is_past_top_p = settings_.top_p < 1 && kept_weight >= settings_.top_p * total_weight;
    if (kept > 0 && (is_past_top_p || candidate.value < settings_.min_p)) break;
    kept_weight += candidate.value;
    ++kept;
  }
  // Not a standard distribution: those differ between libraries.
  double point = static_cast<double>(random_() >> 11) * 0x1p-53 * kept_weight;
  for (size_t i = 0; i + 1 < kept; ++i) {
    point -= candidates_[i].value;
    if (point < 0) return candidates_[i].token;
  }
  return candidates_[kept - 1].token;
}

}  // namespace lacuna
