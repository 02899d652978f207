// x86 multiplies unsigned bytes by signed ones. So a sparse weight keeps its size, and gives its
// sign to the shuffle that gathers its activation.
#pragma once

#include "kernels/unpack/unpack.h"

namespace lacuna::LACUNA_TIER {

template <class Format, size_t kStep>
HWY_INLINE void load_sparse_step(const uint8_t* block, size_t row, OctetVector& sizes,
                                 OctetVector& selectors) {
  OctetVector signs;  // In bit 3.
  if constexpr (Format::kCoding == Coding::table) {
    signs = Format::template codes<kStep>(block, row);
    sizes = hn::TableLookupBytes(hn::Abs(Format::level_table()), signs);
  } else {
    const OctetVector levels = Format::template levels<kStep>(block, row);
    sizes = hn::Abs(levels);
    signs = shift_bytes<-4>(levels);
  }
  selectors = hn::OrAnd(Format::template positions<kStep>(block, row), signs, hn::Set(Octets(), 8));
}

/// The activation of each slot, times its weight's sign.
HWY_INLINE OctetVector gather_step(const uint8_t* input, size_t step, OctetVector selectors) {
  const auto* table = reinterpret_cast<const int8_t*>(input) + 16 * step;
  return hn::TableLookupBytes(hn::LoadDup128(Octets(), table), selectors);
}

}  // namespace lacuna::LACUNA_TIER
