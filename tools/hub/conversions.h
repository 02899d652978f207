#pragma once

#include "tools/hub/hub.h"
#include "tools/hub/name.h"

namespace lacuna {

/// The file of the name's type, which is made unless the cache has it undamaged. For the type
/// "exact", the download's folder. For the name of a GGUF file, that file.
std::filesystem::path find_hub_model(const HubName& name, const HubSettings& settings,
                                     const HubNeeds& needs);

struct ModelFiles {
  std::filesystem::path path;
  std::optional<std::filesystem::path> adapter = std::nullopt;
};

/// For a folder with only an adapter: its base, which may be a download, and itself. Else the path.
ModelFiles with_adapters_base(const std::filesystem::path& path, const HubNeeds& needs,
                              const Reporter& reporter);

}  // namespace lacuna
