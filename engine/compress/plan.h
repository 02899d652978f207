// The encoding of every large tensor of a model.
#pragma once

#include <map>

#include "engine/compress/job.h"
#include "engine/compress/recode.h"

namespace lacuna {

struct Choice {
  Encoding encoding;
  bool is_pruned = false;  ///< To the recipe's pattern.
  bool is_kept = false;    ///< Its weights are the source's, to the bit.
};

inline Recoding recoding_of(const Recipe& recipe, const Choice& choice) {
  return {choice.encoding.dtype, choice.is_pruned ? recipe.sparsity : Pattern{},
          recipe.format_version};
}

using Plan = std::map<std::string, Choice, std::less<>>;

/// For each large tensor, how far a given relative error in it moves the model's predictions.
using Sensitivities = std::map<std::string, double, std::less<>>;

using Names = std::set<std::string, std::less<>>;

Names projection_names(const ModelSpec& spec);

/// About `fraction` of the projections' weights: those that are least sensitive for their size.
Names least_sensitive(const ModelSpec& spec, const Sensitivities& sensitivities, double fraction);

/// With a size, the smallest plan. It throws if that is too large, and names its size.
Plan first_plan(Job& job, const Names& pruned);

/// Spends the recipe's size on the tensors where a byte lowers the divergence most.
Plan plan_for_size(Job& job, const Names& pruned, const Sensitivities& sensitivities);

/// Of the file, at most.
uint64_t planned_bytes(const Job& job, const Plan& plan);

}  // namespace lacuna
