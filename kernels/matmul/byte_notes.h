// What a tier that sums in pairs must know of a block of activations, before weights of 8 bits meet
// them. See x86/byte_panel_pairs.h.
#pragma once

#include "formats/weights/rotated.h"
#include "kernels/matmul/input_block.h"

namespace lacuna::LACUNA_TIER {

struct ByteNotes {
  /// A bit for each step with a pair of levels whose products with weights of up to 255 may not fit
  /// in 16 bits. One or two steps in a hundred are risky.
  uint32_t risky_steps = 0;
  /// As [half of the block][pair of a step]: those 8 products fit in 16 bits, if half the squared
  /// norm of their weights is at most this.
  int16_t norm_limits[4] = {};
};

HWY_INLINE ByteNotes byte_notes(const uint8_t* levels) {
  const hn::Full128<int32_t> steps;
  const hn::Full128<float> floats;
  ByteNotes notes;
  unroll<2>([&]<size_t kHalf>() LACUNA_INLINE_LAMBDA {
    const auto bytes = load_bytes(steps, levels + 16 * kHalf);
    auto any_excess = hn::Zero(floats);
    unroll<2>([&]<size_t kPair>() LACUNA_INLINE_LAMBDA {
      const auto first =
          hn::ConvertTo(floats, hn::ShiftRight<24>(hn::ShiftLeft<24 - 16 * kPair>(bytes)));
      const auto second =
          hn::ConvertTo(floats, hn::ShiftRight<24>(hn::ShiftLeft<16 - 16 * kPair>(bytes)));
      const auto excess =
          hn::Max(hn::Sub(hn::Abs(hn::Add(first, second)), hn::Set(floats, 128)), hn::Zero(floats));
      any_excess = hn::Add(any_excess, excess);
      // What saturation takes from a sum counts against it. A little more makes up for rounding.
      const auto room = hn::Max(hn::NegMulAdd(hn::SumOfLanes(floats, excess), hn::Set(floats, 255),
                                              hn::Set(floats, 32760)),
                                hn::Zero(floats));
      const auto squares = hn::SumOfLanes(
          floats, hn::MulAdd(first, first, hn::MulAdd(second, second, hn::Set(floats, 1))));
      const auto limit = hn::MulSub(hn::Div(hn::Mul(room, room), squares), hn::Set(floats, 0.5F),
                                    hn::Set(floats, 1));
      notes.norm_limits[2 * kHalf + kPair] = static_cast<int16_t>(
          hn::GetLane(hn::Min(hn::Max(limit, hn::Zero(floats)), hn::Set(floats, INT16_MAX - 1))));
    });
    uint8_t bits[8];
    hn::StoreMaskBits(floats, hn::Gt(any_excess, hn::Zero(floats)), bits);
    notes.risky_steps |= uint32_t{bits[0]} << 4 * kHalf;
  });
  return notes;
}

}  // namespace lacuna::LACUNA_TIER
