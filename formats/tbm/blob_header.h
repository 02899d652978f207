// The header of one tensor in a .tbm file, or of a .tb file.
#pragma once

#include <array>

#include "formats/base/bytes.h"
#include "formats/weights/tensor.h"

namespace lacuna {

constexpr std::string_view kBlobMagic = "TB01";

constexpr int kNewestFormatVersion = 3;

/// The first format version that can hold a tensor of this encoding.
int lowest_version(Encoding encoding);

struct BlobHeader {
  static constexpr size_t kBytes = 4096;

  uint32_t version = 1;
  Pattern pattern;
  uint64_t weight_count = 0;
  uint64_t mask_bytes = 0;
  uint64_t weights_offset = kBytes;
  uint64_t masks_offset = 0;
  uint8_t precision = 0;
  uint8_t layout = 0;  ///< From version 2 on.

  /// Checks the size, the magic number and the version.
  static BlobHeader read(Bytes blob);
  [[nodiscard]] std::array<uint8_t, kBytes> bytes() const;
};

bool starts_with_blob_magic(Bytes bytes);

}  // namespace lacuna
