// The hashes that the hub states.
#pragma once

#include <filesystem>
#include <string>

namespace lacuna {

/// Large files have their SHA-256, and small ones the SHA-1 of their git blob.
inline bool is_hub_hash(std::string_view text) {
  return (text.size() == 64 || text.size() == 40) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Reads the whole file.
bool differs_from_hash(const std::filesystem::path& file, std::string_view hash);

/// 64 hexadecimal digits that stand for a text: its SHA-256, unless the hub is left out of the
/// build.
std::string content_id(std::string_view text);

}  // namespace lacuna
