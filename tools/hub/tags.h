// From a name such as owner/name:Q4_K_M to the GGUF file that it stands for.
#pragma once

#include <optional>

#include "tools/hub/name.h"
#include "tools/hub/settings.h"

namespace lacuna {

/// Among the files in Lacuna's cache.
std::optional<HubName> find_cached_tag(const HubName& name, const HubSettings& settings);

/// Among those in the caches, or else on the hub. Throws if there is none.
HubName resolve_tag(const HubName& name, const HubSettings& settings);

}  // namespace lacuna
