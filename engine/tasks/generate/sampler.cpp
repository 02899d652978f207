#include "engine/tasks/generate/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "engine/chat/generation_settings.h"
#include "engine/model/head.h"

namespace lacuna {
namespace {

void check_range(const NumberRange& range, float value) {
  if (!(value >= static_cast<float>(range.lowest) && value <= static_cast<float>(range.highest))) {
    fail(ErrorKind::invalid_argument, range.name, ": expected ", range.lowest, " to ",
         range.highest, ", found ", value);
  }
}

/// With a top-k of 1 for a greedy pick, and of 0 for one that cuts nothing.
SamplerSettings with_plain_top_k(SamplerSettings settings, size_t vocabulary) {
  if (settings.temperature <= 0) settings.top_k = 1;
  if (settings.top_k >= vocabulary) settings.top_k = vocabulary == 1 ? 1 : 0;
  return settings;
}

/// Whether a pick does without the total of all the weights.
bool draws_from_best(const SamplerSettings& settings) {
  return settings.top_k != 0 || (settings.min_p > 0 && settings.top_p == 1);
}

constexpr float kMasked = -HUGE_VALF;
constexpr float kBanned = -1e30F;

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

Sampler::Sampler(const SamplerSettings& settings, size_t vocabulary, Tokens prompt,
                 const Kernels& kernels)
    : settings_(with_plain_top_k(settings, vocabulary)),
      vocabulary_(vocabulary),
      random_(settings.seed),
      kernels_(&kernels) {
  check(settings, vocabulary);
  if (settings.repetition_penalty != 1 || settings.presence_penalty != 0 ||
      settings.frequency_penalty != 0) {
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

bool Sampler::needs_only_the_best(const SamplerSettings& settings, size_t vocabulary) {
  constexpr size_t kMostWorthScreening = 128;
  SamplerSettings plain = with_plain_top_k(settings, vocabulary);
  if (plain.top_k > kMostWorthScreening) plain.top_k = 0;
  return draws_from_best(plain);
}

Token Sampler::pick(Logits logits, const TokenSet* allowed) {
  logits.values = logits.values.first(vocabulary_);
  const Adjustment adjustment{!answer_counts_.empty(), allowed};
  Token token = kNoToken;
  if (draws_from_best(settings_)) {
    token = draw_from_best(logits, adjustment);
  } else if (settings_.top_p < 1) {
    token = draw_from_nucleus(adjust(logits.values, adjustment));
  } else {
    token = draw_from_all(adjust(logits.values, adjustment));
  }
  count(token);
  return token;
}

std::span<const float> Sampler::bias(Logits logits, const TokenSet* among) {
  logits.values = logits.values.first(vocabulary_);
  if (logits.screened != nullptr) find_best(logits, {false, among}, 1, HUGE_VALF);
  return adjust(logits.values, {false, nullptr});
}

std::span<const float> Sampler::adjust(std::span<const float> logits, Adjustment adjustment) {
  if (!adjustment.has_penalties && adjustment.allowed == nullptr && settings_.biases.empty() &&
      banned_.empty()) {
    return logits;
  }
  adjusted_.resize(vocabulary_);
  adjust_range(logits, adjustment, 0, vocabulary_);
  return adjusted_;
}

/// A higher logit never comes out lower, so a bound stays one.
void Sampler::adjust_range(std::span<const float> logits, Adjustment adjustment, size_t first,
                           size_t end) {
  std::copy(&logits[first], &logits[first] + (end - first), &adjusted_[first]);
  if (adjustment.has_penalties) penalize(first, end);
  const auto is_within = [=](Token token) {
    return static_cast<size_t>(token) - first < end - first;
  };
  for (const auto& [token, bias] : settings_.biases) {
    if (is_within(token)) adjusted_[token] += bias;
  }
  for (const Token token : banned_) {
    if (is_within(token)) adjusted_[token] = kBanned;
  }
  if (adjustment.allowed != nullptr) mask(*adjustment.allowed, first, end);
}

void Sampler::penalize(size_t first, size_t end) {
  const size_t window = settings_.repetition_window;
  const size_t forgotten = window == 0 ? 0 : position_ - std::min(window, position_);
  for (size_t token = first; token < end; ++token) {
    if (last_positions_[token] == 0) continue;
    float& logit = adjusted_[token];
    if (last_positions_[token] > forgotten) {
      logit =
          logit > 0 ? logit / settings_.repetition_penalty : logit * settings_.repetition_penalty;
    }
    if (const int32_t count = answer_counts_[token]; count > 0) {
      logit -= settings_.presence_penalty + settings_.frequency_penalty * static_cast<float>(count);
    }
  }
}

/// The range starts at a word, or lies within one.
void Sampler::mask(const TokenSet& allowed, size_t first, size_t end) {
  for (; first < end; first += TokenSet::kWordBits) {
    const size_t size = std::min(TokenSet::kWordBits, end - first);
    uint64_t banned = ~allowed.words()[first / TokenSet::kWordBits] >> first % TokenSet::kWordBits;
    if (banned == UINT64_MAX) {
      std::fill_n(&adjusted_[first], size, kMasked);
      continue;
    }
    for (; banned != 0; banned &= banned - 1) {
      const auto bit = static_cast<size_t>(std::countr_zero(banned));
      if (bit < size) adjusted_[first + bit] = kMasked;
    }
  }
}

Sampler::Candidates& Sampler::find_best(Logits logits, Adjustment adjustment, size_t count,
                                        float reach) {
  const std::span<const float> adjusted = adjust(logits.values, adjustment);
  if (logits.screened == nullptr) return best_.find(adjusted, count, reach);
  return best_.find(adjusted, count, reach, [&](std::span<const uint32_t> groups) {
    if (!logits.screened->settle(groups)) {
      adjust(logits.values, adjustment);
      return false;
    }
    if (adjusted.data() == logits.values.data()) return true;
    for (const size_t group : groups) {
      adjust_range(logits.values, adjustment, group * kLogitGroup,
                   std::min((group + 1) * kLogitGroup, vocabulary_));
    }
    return true;
  });
}

Token Sampler::draw_from_best(Logits logits, Adjustment adjustment) {
  const size_t count = settings_.top_k == 0 ? vocabulary_ : settings_.top_k;
  const float reach = settings_.top_k == 1 ? HUGE_VALF : reach_of(settings_.min_p);
  Candidates* candidates = &find_best(logits, adjustment, count, reach);
  size_t kept = count_kept(*candidates, weigh(*candidates));
  // Those beyond the reach only add to the total, and so matter only where top-p made the cut.
  if (reach != HUGE_VALF && kept < candidates->size() &&
      (*candidates)[kept].value >= settings_.min_p) {
    candidates = &find_best(logits, adjustment, count, HUGE_VALF);
    kept = count_kept(*candidates, weigh(*candidates));
  }
  candidates->resize(kept);
  if (settings_.top_k == 0) std::ranges::sort(*candidates, {}, &BestLogits::Entry::token);
  return draw(*candidates);
}

/// The nucleus is usually small, so the search for it starts near the top.
Token Sampler::draw_from_nucleus(std::span<const float> logits) {
  const float top_logit = best_.find(logits, 1)[0].value;
  const double total =
      kernels_->sum_exponentials(logits.data(), logits.size(), top_logit, inverse_temperature());
  // All that are lighter than this, together, lie beyond top-p.
  const float least =
      std::max(settings_.min_p, (1 - settings_.top_p) / static_cast<float>(logits.size()));
  for (int halvings = 8;; halvings += 4) {
    const float lightest = std::max(std::ldexp(1.0F, -halvings), least);
    Candidates& candidates = best_.find(logits, vocabulary_, reach_of(lightest));
    weigh(candidates);
    std::erase_if(candidates, [=](const BestLogits::Entry& one) { return one.value < lightest; });
    const size_t kept = count_kept(candidates, total);
    if (kept < candidates.size() || lightest == least) return draw({candidates.data(), kept});
  }
}

/// First a chunk of the vocabulary is drawn, and then a token in it.
Token Sampler::draw_from_all(std::span<const float> logits) {
  constexpr size_t kChunk = 512;
  const BestLogits::Entry top = best_.find(logits, 1)[0];
  std::vector<double> sums;
  for (size_t first = 0; first < logits.size(); first += kChunk) {
    sums.push_back(kernels_->sum_exponentials(
        &logits[first], std::min(kChunk, logits.size() - first), top.value, inverse_temperature()));
  }
  double point = random_fraction() * std::accumulate(sums.begin(), sums.end(), 0.0);
  size_t chunk = 0;
  for (; chunk + 1 < sums.size() && point >= sums[chunk]; ++chunk) point -= sums[chunk];
  for (size_t token = chunk * kChunk; token < logits.size(); ++token) {
    point -= weight(logits[token], top.value);
    if (point < 0) return static_cast<Token>(token);
  }
  return top.token;
}

double Sampler::weigh(Candidates& candidates) const {
  const float top_logit = candidates.front().value;
  double total = 0;
  for (BestLogits::Entry& candidate : candidates) {
    candidate.value = weight(candidate.value, top_logit);
    total += candidate.value;
  }
  return total;
}

size_t Sampler::count_kept(const Candidates& candidates, double total_weight) const {
  double kept_weight = 0;
  size_t kept = 0;
  for (const BestLogits::Entry& candidate : candidates) {
    const bool is_past_top_p = settings_.top_p < 1 && kept_weight >= settings_.top_p * total_weight;
    if (kept > 0 && (is_past_top_p || candidate.value < settings_.min_p)) break;
    kept_weight += candidate.value;
    ++kept;
  }
  return kept;
}

Token Sampler::draw(std::span<const BestLogits::Entry> kept) {
  double total = 0;
  for (const BestLogits::Entry& candidate : kept) total += candidate.value;
  double point = random_fraction() * total;
  for (const BestLogits::Entry& candidate : kept.first(kept.size() - 1)) {
    point -= candidate.value;
    if (point < 0) return candidate.token;
  }
  return kept.back().token;
}

/// Not a standard distribution: those differ between libraries.
double Sampler::random_fraction() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

float Sampler::weight(float logit, float top_logit) const {
  return logit == top_logit ? 1 : std::exp((logit - top_logit) / settings_.temperature);
}

float Sampler::inverse_temperature() const { return std::min(1 / settings_.temperature, 1e30F); }

float Sampler::reach_of(float lightest) const {
  constexpr float kRoomForRounding = 0.001F;
  return lightest == 0 ? HUGE_VALF
                       : settings_.temperature * (kRoomForRounding - std::log(lightest));
}

}  // namespace lacuna
