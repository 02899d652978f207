// The fastest that the tier's dot product can go, for `lacuna bench`.
#include "kernels/matmul/token_group.h"

namespace lacuna::LACUNA_TIER {

uint64_t repeat_dots(size_t rounds) {
  // More than any CPU has in flight.
  constexpr size_t kSums = kRegisters == 32 ? 16 : 12;
  // The narrowest sums have 16 bits, and gain 2 in a round.
  constexpr size_t kRoundsInSum = 4096;
  uint64_t total = 0;
  for (; rounds != 0; rounds -= smaller(rounds, kRoundsInSum)) {
    OctetVector ones = hn::Set(Octets(), 1);
    BareSums sums[kSums];
    unroll<kSums>([&]<size_t kSum>() { sums[kSum] = hn::Zero(hn::DFromV<BareSums>()); });
    for (size_t left = smaller(rounds, kRoundsInSum); left != 0; --left) {
      unroll<kSums>([&]<size_t kSum>() LACUNA_INLINE_LAMBDA {
        pin(ones);
        add_bare_dot(ones, sums[kSum]);
        pin(sums[kSum]);
      });
    }
    unroll<kSums>([&]<size_t kSum>() LACUNA_INLINE_LAMBDA {
      const hn::DFromV<BareSums> d;
      hn::TFromV<BareSums> lanes[hn::MaxLanes(d)];
      hn::StoreU(sums[kSum], d, lanes);
      total += static_cast<uint64_t>(lanes[0]) * hn::MaxLanes(d);
    });
  }
  return total;
}

}  // namespace lacuna::LACUNA_TIER
