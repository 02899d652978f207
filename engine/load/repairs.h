// Version-1 files as Tensorbit's tools really write them: their config may count tensors as
// layers, describe another model, hold guesses, or be missing. docs/format.md lists the repairs.
#pragma once

#include "engine/load/checkpoint.h"
#include "engine/load/inventory.h"

namespace lacuna {

/// Chooses among the config that the user names, config.json beside the file, and the index.
ModelSpec repair_spec(const Source& source, const Inventory& inventory, const LoadOptions& options);

/// Warns if a tool has pruned what must not be pruned.
void warn_of_pruned_norms(const ModelSpec& model, const Inventory& inventory, const Warn& warn);

/// The config of a version-1 index. Throws if its keys cannot describe this model.
Json write_version_1_config(const ModelSpec& model);

}  // namespace lacuna
