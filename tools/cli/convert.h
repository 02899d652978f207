#pragma once

#include "engine/compress/recipe.h"
#include "tools/cli/commands.h"

namespace lacuna {

struct ConvertArguments {
  ModelArguments model;  ///< Its name is not used.
  std::vector<std::string> sources;
  std::string output;
  Recipe recipe;
  bool is_dry_run = false;
  bool is_forced = false;
};

/// Reads "930MB", "1.5GiB" or a number of bytes.
uint64_t parse_size(std::string_view text);

/// Throws for flags that contradict each other.
void check_recipe(const Recipe& recipe);

void convert(const ConvertArguments& arguments);

}  // namespace lacuna
