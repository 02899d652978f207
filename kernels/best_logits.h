#pragma once

#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "kernels/kernels.h"

namespace lacuna {

/// Finds the highest of many logits. It looks only into the groups whose top may be one of them.
class BestLogits {
 public:
  struct Entry {
    float value;
    int32_t token;
  };

  /// For logits that are only upper bounds at first: makes those of some groups exact. False if it
  /// made all of them exact instead.
  using Settle = std::function<bool(std::span<const uint32_t> groups)>;

  explicit BestLogits(const Kernels& kernels) : kernels_(&kernels) {}

  /// The best first, and of equals the lowest token. Those at minus infinity are left out. Of the
  /// best `count`, it has at least all that are within `reach` of the very best. The caller may
  /// change the result, which lasts until the next call.
  std::vector<Entry>& find(std::span<const float> logits, size_t count, float reach = HUGE_VALF,
                           const Settle& settle = nullptr);

 private:
  bool search(std::span<const float> logits, size_t count, float reach, const Settle& settle);

  const Kernels* kernels_;
  std::vector<float> tops_;
  std::vector<Entry> groups_;  ///< By their tops.
  std::vector<uint32_t> batch_;
  std::vector<Entry> best_;
};

}  // namespace lacuna
