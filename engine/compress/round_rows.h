#pragma once

#include <functional>

#include "engine/runtime/thread_pool.h"
#include "formats/weights/packed_tensor.h"

namespace lacuna {

/// Throws for a weight that is not finite, or that would not be in this type.
void expect_representable(Dtype dtype, size_t row, std::span<const float> weights);

/// Fills in one row of weights. Called from several threads.
using RowSource = std::function<void(size_t row, std::span<float> weights)>;

/// Writes every row of `packed`, rounded to its type. `importance` is for `search_scales`.
void round_rows(PackedTensor& packed, const RowSource& source, ThreadPool& pool,
                std::span<const float> importance = {});

}  // namespace lacuna
