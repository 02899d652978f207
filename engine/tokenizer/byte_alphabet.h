#pragma once

// Byte-level vocabularies spell each byte as a printable character.

#include <array>
#include <optional>
#include <string>

#include "formats/base/utf8.h"

namespace lacuna {

inline constexpr std::array<char16_t, 256> kByteAlphabet = [] {
  std::array<char16_t, 256> alphabet{};
  char16_t next_spare = 256;
  for (char16_t byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    alphabet[byte] = is_printable ? byte : next_spare++;
  }
  return alphabet;
}();

inline std::string spell_bytes(std::string_view bytes) {
  std::string spelled;
  for (const char byte : bytes) append_utf8(spelled, kByteAlphabet[static_cast<uint8_t>(byte)]);
  return spelled;
}

/// Nothing if a character is not of the alphabet.
inline std::optional<std::string> read_spelled_bytes(std::string_view spelled) {
  static constexpr auto kBytes = [] {
    std::array<int16_t, 512> bytes{};
    bytes.fill(-1);
    for (int16_t byte = 0; byte < 256; ++byte) bytes[kByteAlphabet[byte]] = byte;
    return bytes;
  }();
  std::string bytes;
  while (!spelled.empty()) {
    const Utf8Character character = first_character(spelled);
    if (character.code >= kBytes.size() || kBytes[character.code] < 0) return std::nullopt;
    bytes += static_cast<char>(kBytes[character.code]);
    spelled.remove_prefix(character.size);
  }
  return bytes;
}

}  // namespace lacuna
