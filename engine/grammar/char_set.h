#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace lacuna {

constexpr char32_t kLastCharacter = 0x10FFFF;

/// A set of Unicode's code points.
class CharSet {
 public:
  struct Range {
    char32_t first;
    char32_t last;
  };

  CharSet() = default;
  explicit CharSet(std::vector<Range> ranges);
  CharSet(char32_t first, char32_t last) : ranges_{{first, last}} {}
  static CharSet of(std::string_view ascii);
  static CharSet all() { return {0, kLastCharacter}; }
  /// A general category, such as L, Lu or Letter.
  static std::optional<CharSet> of_category(std::string_view name);

  /// In order, and with gaps between them.
  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }
  [[nodiscard]] bool has_any(char32_t first, char32_t last) const;
  [[nodiscard]] bool has_all(char32_t first, char32_t last) const;

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }

 private:
  [[nodiscard]] const Range* first_that_reaches(char32_t code) const;

  std::vector<Range> ranges_;
};

}  // namespace lacuna
