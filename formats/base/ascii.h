// For names and protocol words, where the host's locale must have no say.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace lacuna {

constexpr std::string_view kAsciiSpaces = " \t\r\n";

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

constexpr std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kAsciiSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kAsciiSpaces) + 1);
}

/// Takes the start of `text` off it, up to and with the first `separator`.
constexpr std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

}  // namespace lacuna
