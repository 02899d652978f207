#pragma once

#include <vector>

#include "engine/compress/matrix.h"

namespace lacuna {

/// Raises the channels' energies, since one that was quiet may speak in another text.
Vector with_energy_floor(const Vector& energy);

/// Sums over tokens of the products of an input's channels: each channel with itself, and with the
/// others of its *window*. Windows lie side by side, over the channels padded as a rotation needs.
class Moments {
 public:
  /// With a `window_cols` of 0, there are no windows.
  Moments(size_t cols, size_t window_cols);

  /// The size of `sums()`.
  static uint64_t count(size_t cols, size_t window_cols);
  /// With the tokens that wait to be added.
  static uint64_t bytes_while_adding(size_t cols, size_t window_cols);

  /// `input` is [tokens][cols].
  void add(const float* input, size_t tokens, Backend& backend);
  /// Must follow the last `add`. It throws if an input was not finite.
  void finish(Backend& backend);

  /// Each channel's sum of squares, with that floor.
  [[nodiscard]] Vector energy() const;
  [[nodiscard]] size_t windows() const;
  /// The symmetric matrix of a window's sums.
  [[nodiscard]] Matrix window(size_t index) const;

  /// The energies, and then each window's lower triangle in squares of kOuterSize.
  [[nodiscard]] std::span<float> sums() { return sums_; }

 private:
  void add_waiting(Backend& backend);
  void tame_outlier_tokens();
  [[nodiscard]] size_t square_offset(size_t strip, size_t other_strip) const;

  size_t cols_;
  size_t padded_cols_;
  size_t window_cols_;
  std::vector<float> sums_;
  std::vector<float> waiting_;  ///< [strip of kOuterSize channels][token][channel]
  std::vector<float> token_energies_;
};

}  // namespace lacuna
