#pragma once

#include <cstddef>
#include <tuple>
#include <vector>

namespace lacuna {

/// Rotary embedding (Su et al., 2021): at position p, pair i of a head's channels is rotated by
/// p x theta^(-2i / channels). The comments name the keys of transformers' `rope_parameters`.
struct RopeSpec {
  enum class Scaling { none, linear, llama3, yarn, longrope, proportional };
  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  /// Let r = original_context x frequency / 2 pi. Llama 3 and YaRN (Peng et al., 2023) divide a
  /// frequency by `factor` if r < low, keep it if r > high, and blend between. These are Llama 3's
  /// low_freq_factor and high_freq_factor, or YaRN's beta_slow and beta_fast.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  size_t original_context = 0;     ///< original_max_position_embeddings
  bool blends_whole_pairs = true;  ///< truncate
  /// partial_rotary_factor: channels = fraction x head_dim. Proportional scaling has
  /// channels = head_dim instead, and a frequency of 0 from pair fraction x head_dim / 2 on.
  double fraction = 1;
  float amplitude = 1;  ///< attention_factor, which multiplies the cosines and sines.
  /// LongRoPE (Ding et al., 2024) divides frequency i by long_factor[i] if the context is over the
  /// original one, and else by short_factor[i].
  std::vector<float> short_factors = {};
  std::vector<float> long_factors = {};

  bool operator==(const RopeSpec&) const = default;
  [[nodiscard]] auto fields() const {
    return std::tie(theta, scaling, factor, low_frequency_factor, high_frequency_factor,
                    original_context, blends_whole_pairs, fraction, amplitude, short_factors,
                    long_factors);
  }

  /// The first so many channels of a head are paired, the first half with the second.
  [[nodiscard]] size_t paired_channels(size_t head_dim) const {
    if (scaling == Scaling::proportional) return head_dim;
    return static_cast<size_t>(fraction * static_cast<double>(head_dim) + 1e-9);
  }
  [[nodiscard]] bool takes_long_factors(size_t context) const {
    return context > original_context && long_factors != short_factors;
  }
};

}  // namespace lacuna
