#pragma once

#include <string>
#include <vector>

namespace lacuna {

/// "; did you mean X?" for the name that `word` most likely misspells or shortens, or nothing.
/// Of a name with a slash, the last part alone counts too.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& names);

}  // namespace lacuna
