#include "engine/runtime/autotuner.h"

#include <algorithm>
#include <span>

namespace lacuna {
namespace {

/// The best setting changes as the context grows, and as other programs come and go. So the tuning
/// comes again, after this many times its own length.
constexpr size_t kPause = 64;
/// A later setting must win by more than noise does.
constexpr double kMargin = 0.97;

}  // namespace

Autotuner::Autotuner(std::vector<size_t> settings, size_t rounds)
    : settings_(std::move(settings)), rounds_(rounds), costs_(settings_.size() * rounds) {}

void Autotuner::note(double cost) {
  const size_t count = settings_.size();
  if (run_ < costs_.size()) costs_[candidate() * rounds_ + run_ / count] = cost;
  run_ = (run_ + 1) % (kPause * costs_.size());
  if (run_ == costs_.size()) choose();
}

void Autotuner::choose() {
  // Not the median: half of the first tuning may be spent waiting for the weights' pages.
  const auto lower_quartile = [this](size_t setting) {
    const auto costs = std::span(costs_).subspan(setting * rounds_, rounds_);
    std::ranges::sort(costs);
    return costs[rounds_ / 4];
  };
  best_ = 0;
  for (size_t setting = 1; setting < settings_.size(); ++setting) {
    if (lower_quartile(setting) < kMargin * lower_quartile(best_)) best_ = setting;
  }
}

}  // namespace lacuna
