// GGUF's weight types, and their exact translation into Lacuna's encodings.
#pragma once

#include "formats/weights/packed_tensor.h"

namespace lacuna {

struct GgufType {
  uint32_t code;
  const char* name;  ///< As llama.cpp spells it: "Q4_K".
  size_t block_weights;
  size_t block_bytes;
  Encoding encoding;  ///< It holds the same weights. A float type's is flat, with the same bytes.
  /// Takes a block apart, into a zeroed span. Null for a float type.
  void (*read_block)(const uint8_t* block, tiled::RowSpan& span) = nullptr;
};

/// Refuses, by its name, a type that Lacuna does not run.
const GgufType& find_gguf_type(uint32_t code);

/// Writes one row of `target`, which has the type's encoding, from a row of whole blocks.
void repack_row(const GgufType& type, const uint8_t* blocks, PackedTensor& target, size_t row);

}  // namespace lacuna
