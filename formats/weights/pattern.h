// N:M patterns in rows of weights: finding them, and making them.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "formats/weights/tensor.h"

namespace lacuna {

/// Reads "2:4".
Pattern parse_pattern(std::string_view text);

/// The most nonzero weights in any group of 4, 8, 16 and 32 columns.
class Occupancy {
 public:
  Occupancy() = default;
  /// The worst that a row of this pattern can have.
  explicit Occupancy(Pattern pattern);

  void include(std::span<const float> row);
  void include(const Occupancy& other);

  /// For an `m` of 4, 8, 16 or 32.
  [[nodiscard]] bool obeys(Pattern pattern) const;
  /// The sparsest pattern whose groups divide `cols`; dense if none drops a quarter.
  [[nodiscard]] Pattern sparsest(size_t cols) const;

 private:
  static constexpr std::array<uint32_t, 4> kWidths{4, 8, 16, 32};
  std::array<uint32_t, kWidths.size()> most_{};
};

/// Zeroes all but the `n` largest of each group. A short last group keeps up to `n` too.
void keep_largest(std::span<float> row, Pattern pattern);

/// Exactly `n` bits: a group's nonzero weights, and then its first zeros.
uint32_t kept_mask(const float* group, Pattern pattern);

}  // namespace lacuna
