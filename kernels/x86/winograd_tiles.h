// A block of a panel of narrow tiles, for Winograd's inner product.
#pragma once

#include "kernels/matmul/panel_quads.h"
#include "kernels/x86/winograd.h"

namespace lacuna::LACUNA_TIER {

template <bool kHasMinimums, int kLowering>
class WinogradTileBlock : public PanelScales<InputForm::narrow, kHasMinimums> {
  using Input = InputBlock<InputForm::narrow>;

 public:
  template <class Format>
  HWY_INLINE void unpack(size_t vector, const SpanScales& scales, const uint8_t* block,
                         size_t row) {
    const auto levels = [&]<size_t kStep, int kOffset>() LACUNA_INLINE_LAMBDA {
      return Format::template levels<kStep, kOffset - kLowering>(block, row);
    };
    rows_.unpack(vector, levels, kPedestalBits);
    this->template unpack_scales<Format>(vector, scales, block, row);
  }

  template <size_t kTokens>
  HWY_INLINE void add(Input input, FloatVector (*totals)[kTileGroupVectors]) const {
    BlockSums<kTokens> sums[1];
    rows_.sum(
        input, [](Input own) LACUNA_INLINE_LAMBDA { return share(own); }, sums[0]);
    this->add_sums(sums, input, totals);
  }

 private:
  static HWY_INLINE WordVector share(Input input) {
    if constexpr (kLowering == 0) {
      return input.winograd_share();
    } else {
      constexpr int kHalvings = __builtin_ctz(kInputLayout.weight_offset / kLowering);
      return hn::Sub(input.winograd_share(), hn::ShiftRight<kHalvings>(input.offset_share(0)));
    }
  }

  WinogradRows<kTileGroupVectors> rows_;
};

template <class Format>
using WinogradPanelBlock =
    WinogradTileBlock<Format::kHasMinimums, winograd_lowering(Format::kLargestLevel)>;

}  // namespace lacuna::LACUNA_TIER
