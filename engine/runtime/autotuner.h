#pragma once

#include <cstddef>
#include <vector>

namespace lacuna {

/// Finds the fastest of some settings that give the same results. Now and then, the runs of a job
/// take each setting in turns, and the fastest wins.
class Autotuner {
 public:
  /// The first setting is preferred. Each is tried so many `rounds`.
  Autotuner(std::vector<size_t> settings, size_t rounds);

  [[nodiscard]] size_t best() const { return settings_[best_]; }
  /// For the next run.
  [[nodiscard]] size_t next() const {
    return run_ < costs_.size() ? settings_[candidate()] : best();
  }
  /// What that run took.
  void note(double cost);

 private:
  /// Each round starts with another, in case the job has a rhythm of its own.
  [[nodiscard]] size_t candidate() const {
    return (run_ + run_ / settings_.size()) % settings_.size();
  }
  void choose();

  std::vector<size_t> settings_;
  size_t rounds_;
  std::vector<double> costs_;  ///< [setting][round]
  size_t best_ = 0;
  size_t run_ = 0;
};

}  // namespace lacuna
