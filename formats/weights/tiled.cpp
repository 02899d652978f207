#include "formats/weights/tiled.h"

namespace lacuna::tiled {

const TileFormat* find_format(Encoding encoding) {
  for (const TileFormat& format : kTileFormats) {
    if (encoding_of(format) == encoding) return &format;
  }
  return nullptr;
}

const TileFormat& format_of(Encoding encoding) { return *find_format(encoding); }

uint64_t tile_bytes(const TileFormat& format, uint64_t cols) {
  const uint64_t spans = divide_up(cols, span_blocks(format) * kBlockCols);
  return tile_head_bytes(format) + spans * span_bytes(format);
}

}  // namespace lacuna::tiled
