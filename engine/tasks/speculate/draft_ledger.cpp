#include "engine/tasks/speculate/draft_ledger.h"

#include <algorithm>
#include <utility>

namespace lacuna {
namespace {

/// The part of the time that exploring may waste.
constexpr double kAllowance = 0.015;
constexpr size_t kPassesBetweenPlainOnes = 48;

}  // namespace

void DraftLedger::RecentMean::add(double sample, double memory) {
  weight = std::min(weight + 1, memory);
  mean += (sample - mean) / weight;
}

size_t DraftLedger::bin(double confidence) {
  return std::min(static_cast<size_t>(confidence * kBins), kBins - 1);
}

double DraftLedger::plain_token_seconds() const {
  return answers_ == 0 ? 0 : plain_seconds_.mean / static_cast<double>(answers_);
}

/// What a right draft token saves: the better drafting goes, the less one more token is worth.
double DraftLedger::token_seconds() const {
  return tokens_.weight == 0 ? 0 : std::min(seconds_.mean / tokens_.mean, plain_token_seconds());
}

/// What one more row adds to a pass. Noise must not make that free.
double DraftLedger::row_seconds() const {
  const double token = plain_token_seconds();
  if (extra_rows_.weight == 0) return token / 2;
  return std::max(extra_seconds_.mean / extra_rows_.mean, token / 50);
}

bool DraftLedger::needs_a_plain_pass() const {
  return plain_seconds_.weight == 0 || passes_since_plain_ >= kPassesBetweenPlainOnes;
}

bool DraftLedger::pays_to_draft(double tokens, size_t draft_tokens) const {
  // Exploring comes first.
  if (step_seconds_.weight == 0) return false;
  return tokens * token_seconds() >
         step_seconds_.mean + static_cast<double>(draft_tokens) * row_seconds();
}

bool DraftLedger::pays_to_check(double chance_of_use) const {
  return chance_of_use * token_seconds() >= row_seconds();
}

void DraftLedger::note_draft_token(double confidence, bool is_right, bool was_checked) {
  by_confidence_[bin(confidence)].add(is_right ? 1 : 0);
  all_draft_tokens_.add(is_right ? 1 : 0);
  if (!is_right || !was_checked) return;
  ++newly_used_;
  loss_ = std::max(loss_ - plain_token_seconds(), 0.0);
}

void DraftLedger::note_step(double seconds) {
  // A step that waited for the disk, or for a core, must not stop the drafting.
  const bool is_faster = seconds < step_seconds_.mean / 2;
  if (step_seconds_.weight == 0 || is_faster) step_seconds_ = {seconds, 0};
  step_seconds_.add(std::min(seconds, 2 * step_seconds_.mean));
}

void DraftLedger::note_drafting(double seconds, size_t draft_tokens) {
  loss_ += seconds + static_cast<double>(draft_tokens) * row_seconds();
  // Reading a prompt is no lasting cost of a token.
  newly_drafted_seconds_ =
      std::min(seconds, static_cast<double>(draft_tokens + 1) * step_seconds_.mean);
}

void DraftLedger::note_pass(size_t answers, size_t rows, double seconds) {
  if (std::exchange(answers_, answers) != answers) plain_seconds_ = tokens_ = seconds_ = {};
  if (rows == answers) {
    plain_seconds_.add(seconds, 4);
    passes_since_plain_ = 0;
  } else if (plain_seconds_.weight != 0) {
    extra_rows_.add(static_cast<double>(rows - answers));
    // A row costs no more than a token, so the rest of a longer time is a hold-up.
    const double most = static_cast<double>(rows - answers) * plain_token_seconds();
    extra_seconds_.add(std::min(seconds - plain_seconds_.mean, most));
    ++passes_since_plain_;
  }
  tokens_.add(static_cast<double>(answers) + std::exchange(newly_used_, 0));
  seconds_.add(seconds + std::exchange(newly_drafted_seconds_, 0));
  loss_ = std::max(loss_ - kAllowance * seconds, 0.0);
}

}  // namespace lacuna
