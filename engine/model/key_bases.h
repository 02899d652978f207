// How attention in integers takes each head's keys and queries. Some of their channels are dozens
// of times as large as the others, as Qwen2's biases and Qwen3's norms make them. Under one scale
// they would leave the others only a few levels, with or without a rotation.
//
// So each channel of a key is made as large as the query's that it meets (as in SmoothQuant, Xiao
// et al., 2023). Where both are large even then, the channel stays a float.
#pragma once

#include "engine/model/decoder.h"

namespace lacuna {

/// Judges by the weights alone, and reads few of them. Saved sessions of version 3 rely on the
/// result, so it is the same on every machine.
KeyBases find_key_bases(const Decoder& decoder);

}  // namespace lacuna
