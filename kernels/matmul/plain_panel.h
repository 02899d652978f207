// What most blocks of a panel have in common. Each also has:
//
//   kVectors                   the vectors of rows that it holds
//   kHasRoomForSums            whether the registers hold a group's sums, beside what `add` needs
//   add<tokens>(input, sums)   adds its products to sums[token][vector]
#pragma once

#include "kernels/matmul/input_block.h"

namespace lacuna::LACUNA_TIER {

struct PlainPanel {
  /// The blocks that `add` takes at once.
  static constexpr size_t kBlocks = 1;
  /// The sums have room for a multiple of so many tokens.
  static constexpr size_t kTokenGrain = 1;

  /// Sees a vector's steps on their way into the block, and may put them into another order.
  static HWY_INLINE void arrange(OctetVector (&/*steps*/)[8], size_t /*vector*/) {}

  /// Puts the sums of `add` into the order [token][vector of rows].
  template <class Sums>
  static HWY_INLINE void exchange(Sums& /*sums*/) {}
};

}  // namespace lacuna::LACUNA_TIER
