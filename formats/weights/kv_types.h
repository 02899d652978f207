// Every type that the KV cache can have. The kernels, the C API, the program's option and Python's
// take theirs from this table. Every kernel tier includes it.
#pragma once

#include "formats/weights/types.h"

namespace lacuna {

/// A row of kKvTypes, by its number. Saved sessions and the C API hold that number.
enum class KvType : uint8_t { fp16, int8 };

struct KvTypeInfo {
  const char* name;
  Dtype dtype;  ///< Of each number.
  unsigned bits = info(dtype).bits;
  bool is_integer = info(dtype).is_integer;  ///< Then attention is in integers too.
};

inline constexpr KvTypeInfo kKvTypes[] = {
    {"fp16", Dtype::fp16},
    {"int8", Dtype::int8},
};

static constexpr const KvTypeInfo& info(KvType type) { return kKvTypes[static_cast<size_t>(type)]; }

/// Calls `action.template operator()<kDtype>()` with the type of the numbers, if they are floats.
template <size_t kRow = 0, class Action>
static constexpr void with_float_dtype(KvType type, const Action& action) {
  if constexpr (kRow < std::size(kKvTypes)) {
    if (static_cast<size_t>(type) != kRow) return with_float_dtype<kRow + 1>(type, action);
    if constexpr (!kKvTypes[kRow].is_integer) action.template operator()<kKvTypes[kRow].dtype>();
  }
}

}  // namespace lacuna
