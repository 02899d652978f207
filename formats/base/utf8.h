#pragma once

#include <string>
#include <string_view>

namespace lacuna {

constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Utf8Character {
  enum class State { valid, invalid, truncated };
  char32_t code;  ///< U+FFFD unless valid.
  size_t size;    ///< For bad bytes, the "maximal subpart" that Unicode replaces as one.
  State state;
};

/// The first character of `text`, which must not be empty.
Utf8Character first_character(std::string_view text);

/// The last character of valid, non-empty `text`.
Utf8Character last_character(std::string_view text);

constexpr bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

void append_utf8(std::string& text, char32_t code);

/// The length of the longest prefix that is valid UTF-8.
size_t valid_utf8_prefix(std::string_view text);

/// `text` with U+FFFD in place of each invalid sequence.
std::string repair_utf8(std::string_view text);

/// Unicode's White_Space property.
bool is_white_space(char32_t code);

}  // namespace lacuna
