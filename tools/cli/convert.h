#pragma once

#include "engine/compress/plan.h"
#include "tools/cli/commands.h"

namespace lacuna {

struct ConvertArguments {
  ModelArguments model;  ///< Its name is not used.
  std::vector<std::string> sources;
  std::string output;
  Recipe recipe;
};

/// Throws for flags that contradict each other.
void check_recipe(const Recipe& recipe);

void convert(const ConvertArguments& arguments);

}  // namespace lacuna
