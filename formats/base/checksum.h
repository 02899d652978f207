// XXH3, of 64 bits.
#pragma once

#include <functional>

#include "formats/base/bytes.h"

namespace lacuna {

uint64_t checksum_of(Bytes bytes);

/// Gives some bytes to its argument, a piece at a time.
using ByteStream = std::function<void(const std::function<void(Bytes)>& take)>;

/// As of the pieces together.
uint64_t checksum_of(const ByteStream& stream);

}  // namespace lacuna
