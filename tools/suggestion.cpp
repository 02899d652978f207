#include "tools/suggestion.h"

#include <algorithm>

#include "formats/base/ascii.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

constexpr size_t kMostTypos = 4;

/// The fewest letters to add, drop, replace, or swap with a neighbour, whatever their case.
size_t count_typos(std::string_view word, std::string_view name) {
  if (std::max(word.size(), name.size()) > std::min(word.size(), name.size()) + kMostTypos) {
    return SIZE_MAX;
  }
  const std::string a = lower_case(word);
  const std::string b = lower_case(name);
  std::vector<size_t> table((a.size() + 1) * (b.size() + 1));
  const auto typos = [&](size_t i, size_t j) -> size_t& { return table[i * (b.size() + 1) + j]; };
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      typos(i, j) = i == 0 || j == 0
                        ? i + j
                        : std::min({typos(i - 1, j) + 1, typos(i, j - 1) + 1,
                                    typos(i - 1, j - 1) + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        typos(i, j) = std::min(typos(i, j), typos(i - 2, j - 2) + 1);
      }
    }
  }
  return table.back();
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('/') + 1); }

}  // namespace

std::string did_you_mean(std::string_view word, const std::vector<std::string>& names) {
  constexpr size_t kShortestStart = 5;
  // A typo in the last part costs more than any in the rest, such as a missing owner.
  const size_t allowed = std::clamp<size_t>(last_part(word).size() / 3, 1, kMostTypos);
  std::pair fewest(allowed + 1, size_t{0});
  const std::string* best = nullptr;
  for (const std::string& name : names) {
    const bool is_shortened =
        last_part(word).size() >= kShortestStart && last_part(name).starts_with(last_part(word));
    const size_t in_last_part = is_shortened ? 1 : count_typos(last_part(word), last_part(name));
    if (name == word || in_last_part > allowed) continue;
    const std::pair typos(in_last_part, count_typos(word, name));
    if (typos >= fewest) continue;
    fewest = typos;
    best = &name;
  }
  return best == nullptr ? "" : concat("; did you mean ", quote(*best, 512), '?');
}

}  // namespace lacuna
