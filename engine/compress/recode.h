#pragma once

#include "engine/compress/encodings.h"
#include "engine/runtime/thread_pool.h"
#include "formats/weights/packed_tensor.h"

namespace lacuna {

struct Recoding {
  Dtype dtype;
  Pattern prune_to = {};  ///< By magnitude.
  int format_version = kNewestFormatVersion;
  std::span<const float> importance = {};
};

/// It stops reading once the rows are known to have no pattern.
Occupancy find_occupancy(const Tensor& tensor, ThreadPool& pool);

/// One tensor in its best encoding. Lossless if it keeps its type and is not pruned.
PackedTensor recode(const Tensor& tensor, const Recoding& recoding, ThreadPool& pool);

}  // namespace lacuna
