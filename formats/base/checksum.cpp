#include "formats/base/checksum.h"

// Inlined, so that the library needs no libxxhash and cannot clash with the host's.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace lacuna {

uint64_t checksum_of(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t checksum_of(const ByteStream& stream) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  stream([&state](Bytes piece) { XXH3_64bits_update(&state, piece.data(), piece.size()); });
  return XXH3_64bits_digest(&state);
}

}  // namespace lacuna
