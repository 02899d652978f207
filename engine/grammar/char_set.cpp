#include "engine/grammar/char_set.h"

#include <utf8proc.h>

#include <algorithm>

namespace lacuna {
namespace {

struct CategoryRun {
  CharSet::Range range;
  std::string_view category;
};

const std::vector<CategoryRun>& category_runs() {
  static const std::vector<CategoryRun> runs = [] {
    std::vector<CategoryRun> found;
    for (char32_t code = 0; code <= kLastCharacter; ++code) {
      const char* category = utf8proc_category_string(static_cast<utf8proc_int32_t>(code));
      if (found.empty() || found.back().category.data() != category) {
        found.push_back({{code, code}, category});
      }
      found.back().range.last = code;
    }
    return found;
  }();
  return runs;
}

constexpr std::pair<std::string_view, std::string_view> kCategoryNames[] = {
    {"Letter", "L"},
    {"Uppercase_Letter", "Lu"},
    {"Lowercase_Letter", "Ll"},
    {"Mark", "M"},
    {"Number", "N"},
    {"Decimal_Number", "Nd"},
    {"digit", "Nd"},
    {"Punctuation", "P"},
    {"Symbol", "S"},
    {"Separator", "Z"},
};

}  // namespace

CharSet::CharSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::first);
  for (const Range& range : ranges) {
    if (ranges_.empty() || range.first > ranges_.back().last + 1) ranges_.push_back(range);
    ranges_.back().last = std::max(ranges_.back().last, range.last);
  }
}

CharSet CharSet::of(std::string_view ascii) {
  std::vector<Range> ranges;
  for (const char letter : ascii) {
    const char32_t code = static_cast<unsigned char>(letter);
    ranges.push_back({code, code});
  }
  return CharSet(std::move(ranges));
}

std::optional<CharSet> CharSet::of_category(std::string_view name) {
  for (const auto& [long_name, short_name] : kCategoryNames) {
    if (name == long_name) name = short_name;
  }
  std::vector<Range> ranges;
  for (const auto& [range, category] : category_runs()) {
    if (category.starts_with(name)) ranges.push_back(range);
  }
  if (name.empty() || ranges.empty()) return std::nullopt;
  return CharSet(std::move(ranges));
}

const CharSet::Range* CharSet::first_that_reaches(char32_t code) const {
  const auto found = std::ranges::lower_bound(ranges_, code, {}, &Range::last);
  return found == ranges_.end() ? nullptr : &*found;
}

bool CharSet::has_any(char32_t first, char32_t last) const {
  const Range* range = first_that_reaches(first);
  return range != nullptr && range->first <= last;
}

bool CharSet::has_all(char32_t first, char32_t last) const {
  const Range* range = first_that_reaches(last);
  return range != nullptr && range->first <= first;
}

CharSet CharSet::operator~() const {
  CharSet gaps;
  char32_t at = 0;
  for (const auto& [first, last] : ranges_) {
    if (at < first) gaps.ranges_.push_back({at, first - 1});
    at = last + 1;
  }
  if (at <= kLastCharacter) gaps.ranges_.push_back({at, kLastCharacter});
  return gaps;
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> ranges = ranges_;
  ranges.insert(ranges.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(ranges));
}

}  // namespace lacuna
