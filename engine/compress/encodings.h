// What a recipe means for one tensor.
#pragma once

#include "engine/compress/recipe.h"
#include "engine/model/decoder.h"
#include "formats/weights/pattern.h"

namespace lacuna {

/// A tied embedding is the head too.
inline bool is_head(const ModelSpec& spec, Role role) {
  return role == Role::head || (role == Role::embedding && spec.ties_embeddings);
}

/// These stay floats.
inline bool is_small(Role role) { return role == Role::norm || role == Role::parameter; }

Dtype choose_dtype(const Recipe& recipe, const ModelSpec& spec, Role role, Encoding stored);

/// The smallest fast encoding for rows that have this occupancy. It is not rotated.
Encoding choose_encoding(Dtype dtype, const Occupancy& occupancy, size_t cols, int format_version);

/// The same for rows that are to be pruned to `pattern`, or left dense.
Encoding choose_encoding(Dtype dtype, Pattern pattern, size_t cols, int format_version);

}  // namespace lacuna
