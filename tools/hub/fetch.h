#pragma once

#include "tools/hub/settings.h"

namespace lacuna {

/// Makes the repository's download folder hold one commit, each file as the hub's hash says. Sound
/// files that are there already stay, and a finished download changes only when all has arrived.
/// The caller holds the folder's lock.
void fetch_model(const std::string& repository, const HubSettings& settings, bool needs_tokenizer);

std::string hub_url(const std::string& repository, std::string_view revision, std::string_view file,
                    const HubSettings& settings);

}  // namespace lacuna
