// Which files of a repository make a model. The caller holds the lock of the download's folder.
#pragma once

#include "tools/hub/name.h"
#include "tools/hub/settings.h"

namespace lacuna {

/// Makes the repository's download folder hold one commit, each file as the hub's hash says. Sound
/// files that are there already stay, and a finished download changes only when all has arrived.
void fetch_model(const std::string& repository, const HubSettings& settings, bool needs_tokenizer);

/// The same for the name's GGUF file, with all its parts.
void fetch_gguf(const HubName& name, const HubSettings& settings);

}  // namespace lacuna
