#pragma once

#include <optional>
#include <string>

namespace lacuna {

/// For the options of the C API.
inline const char* or_null(const std::optional<std::string>& text) {
  return text ? text->c_str() : nullptr;
}

}  // namespace lacuna
