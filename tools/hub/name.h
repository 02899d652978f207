// owner/name, and owner/name:TYPE.
#pragma once

#include <string>

namespace lacuna {

constexpr std::string_view kUsualType = "int8";
constexpr std::string_view kExactType = "exact";      ///< The download itself.
constexpr std::string_view kPartialType = "partial";  ///< The same, while it is unfinished.

struct HubName {
  std::string repository;  ///< owner/name
  std::string type;        ///< Empty if none was given.
};

/// Safe both in a URL and as the name of a file.
bool is_plain_name(std::string_view name);

/// Whether the text has the form, whatever the type.
bool is_hub_name(std::string_view text);
HubName parse_hub_name(std::string_view text);

}  // namespace lacuna
