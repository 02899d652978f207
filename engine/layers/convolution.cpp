#include "engine/layers/convolution.h"

#include <algorithm>

namespace lacuna {

Convolution::Convolution(size_t channels, size_t taps, const TensorName& filter,
                         const TensorName* bias, PartBuilder& builder)
    : channels_(channels),
      taps_(taps),
      filter_(builder.parameter(filter, channels, taps)),
      history_(builder.state(history_size())) {
  if (bias != nullptr) bias_ = builder.parameter(*bias, 1, channels);
}

void Convolution::apply(const Kernels& kernels, const Row& row, size_t first_channel,
                        std::span<float> x) const {
  const size_t begin = history_ + first_channel;
  const size_t end = history_ + history_size();
  for (size_t at = begin; row.position == 0 && at < end; at += channels_) {
    std::fill_n(row.state + at, x.size(), 0.0F);
  }
  kernels.convolve({&filter_[first_channel], row.state + begin, taps_, channels_}, x.data(),
                   x.size());
  if (!bias_.empty()) kernels.add(x.data(), &bias_[first_channel], x.size());
  for (size_t at = begin; row.snapshot != nullptr && at < end; at += channels_) {
    std::copy_n(row.state + at, x.size(), row.snapshot + at);
  }
}

}  // namespace lacuna
