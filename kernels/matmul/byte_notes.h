// What a tier that sums in pairs must know of a block of activations, before weights of 8 bits meet
// them. See x86/byte_panel_pairs.h.
#pragma once

#include "kernels/matmul/rotated_input.h"

namespace lacuna::LACUNA_TIER {

struct ByteNotes {
  /// A bit for each step with a pair of levels whose products with weights of up to 255 may not fit
  /// in 16 bits. One or two steps in a hundred are risky.
  uint32_t risky_steps = 0;
  /// As [half of the block][pair of a step]: those 8 products fit in 16 bits, if half the squared
  /// norm of their weights is at most this.
  int16_t norm_limits[4] = {};
  /// Of the same sums, for the offset of smaller weights, and for that of bytes.
  int16_t half_shares[4] = {};
  int16_t byte_shares[4] = {};
};

HWY_INLINE ByteNotes byte_notes(const uint8_t* levels) {
  const hn::Full128<int16_t> pairs;
  const hn::Full128<int32_t> steps;
  const hn::Full64<int16_t> sums;
  const hn::Full128<float> floats;
  using Halves = hn::Vec128<int16_t>[2];
  ByteNotes notes;
  Halves totals;
  Halves excesses;
  Halves quarter_squares;
  unroll<2>([&]<size_t kHalf>() LACUNA_INLINE_LAMBDA {
    const auto bytes = load_bytes(pairs, levels + 16 * kHalf);
    const auto first = hn::ShiftRight<8>(hn::ShiftLeft<8>(bytes));
    const auto second = hn::ShiftRight<8>(bytes);
    totals[kHalf] = hn::Add(first, second);
    excesses[kHalf] =
        hn::Max(hn::Sub(hn::Abs(totals[kHalf]), hn::Set(pairs, 128)), hn::Zero(pairs));
    quarter_squares[kHalf] =
        hn::ShiftRight<2>(hn::Add(hn::Mul(first, first), hn::Mul(second, second)));
    uint8_t bits[8];
    hn::StoreMaskBits(steps, hn::Gt(hn::BitCast(steps, excesses[kHalf]), hn::Zero(steps)), bits);
    notes.risky_steps |= uint32_t{bits[0]} << 4 * kHalf;
  });
  const auto over_steps = [&](const Halves& halves) LACUNA_INLINE_LAMBDA {
    const auto a = hn::BitCast(steps, halves[0]);
    const auto b = hn::BitCast(steps, halves[1]);
    const auto twos = hn::Add(hn::BitCast(pairs, hn::InterleaveLower(steps, a, b)),
                              hn::BitCast(pairs, hn::InterleaveUpper(steps, a, b)));
    return hn::Add(hn::LowerHalf(sums, twos), hn::UpperHalf(sums, twos));
  };
  const auto as_floats = [&](const Halves& halves) LACUNA_INLINE_LAMBDA {
    return hn::ConvertTo(floats, hn::PromoteTo(steps, over_steps(halves)));
  };
  hn::StoreU(hn::Mul(over_steps(totals), hn::Set(sums, -kShareOffset)), sums, notes.half_shares);
  hn::StoreU(hn::Mul(over_steps(totals), hn::Set(sums, -128)), sums, notes.byte_shares);

  // What saturation takes from a sum counts against it. A little more makes up for rounding.
  const auto room =
      hn::Max(hn::NegMulAdd(as_floats(excesses), hn::Set(floats, 255), hn::Set(floats, 32760)),
              hn::Zero(floats));
  const auto squares =
      hn::MulAdd(as_floats(quarter_squares), hn::Set(floats, 4), hn::Set(floats, 16));
  const auto limits =
      hn::MulSub(hn::Div(hn::Mul(room, room), squares), hn::Set(floats, 0.5F), hn::Set(floats, 1));
  const auto bounded = hn::Min(hn::Max(limits, hn::Zero(floats)), hn::Set(floats, INT16_MAX - 1));
  hn::StoreU(hn::DemoteTo(sums, hn::ConvertTo(steps, bounded)), sums, notes.norm_limits);
  return notes;
}

}  // namespace lacuna::LACUNA_TIER
