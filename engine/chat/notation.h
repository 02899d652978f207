#pragma once

#include <string_view>

namespace lacuna {

/// How a model writes the arguments of a tool call: as a JSON object, or as a list of bare names
/// and values with this punctuation.
struct Notation {
  std::string_view open = {};
  std::string_view before_key = {};
  std::string_view after_key = {};  ///< Empty for JSON.
  std::string_view after_value = {};
  std::string_view separator = {};
  std::string_view close = {};
  /// Stands at both ends of a string, which then has no escapes. Inner objects are then written
  /// like the arguments.
  std::string_view raw_quote = {};
  bool is_python = false;         ///< True, False, None and 'text' are values too.
  bool has_bare_strings = false;  ///< An argument that is a string has no quotes.

  [[nodiscard]] bool is_json() const { return after_key.empty(); }
};

inline constexpr Notation kJsonNotation;

}  // namespace lacuna
