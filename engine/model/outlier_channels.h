// Which channels of its keys an int8 cache keeps with 16 bits. Some are dozens of times as large as
// the others, as Qwen2's biases make them, and would otherwise leave those only a few levels.
#pragma once

#include "engine/model/decoder.h"

namespace lacuna {

/// Judges by the weights alone, and gives the same on every machine, since saved sessions rely on
/// it.
OutlierChannels find_outlier_channels(const Decoder& decoder);

}  // namespace lacuna
