// A segment of the KV cache on its way to a file, or back.
#pragma once

#include "kernels/kernels.h"

namespace lacuna {

/// Zeroes all but the positions [first, end). The others may hold text that was rewound, or that of
/// another sequence, which must not be given away.
void blank_other_positions(const Kernels& kernels, const SegmentShape& shape, uint8_t* segment,
                           size_t first, size_t end);

/// Between this CPU's levels and signed ones, in either direction. Floats stay as they are.
void flip_offsets(const SegmentShape& shape, uint8_t* segment);

/// Stores every position of an fp16 segment in one of another type.
void convert_from_fp16(const Kernels& kernels, const uint8_t* source, const SegmentShape& shape,
                       uint8_t* segment);

}  // namespace lacuna
