// From UTF-8 to paths. On Windows, a path's own constructor may take a string for another encoding,
// so it is safe only for ASCII. The way back is `path.string()`.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace lacuna {

inline std::filesystem::path to_path(std::string_view text) {
  return std::u8string_view(reinterpret_cast<const char8_t*>(text.data()), text.size());
}

inline std::optional<std::filesystem::path> to_optional_path(
    const std::optional<std::string>& text) {
  return text ? std::optional(to_path(*text)) : std::nullopt;
}

}  // namespace lacuna
