#include "tools/keep_alive.h"

#include <algorithm>

#include "formats/base/error.h"

namespace lacuna {

std::optional<std::chrono::duration<double>> parse_duration(std::string_view text) {
  using Unit = std::pair<std::string_view, double>;
  constexpr Unit kUnits[] = {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3},
                             {"s", 1},     {"m", 60},    {"h", 3600}};
  constexpr std::string_view kNumerals = "0123456789.";
  const bool is_negative = text.starts_with('-');
  if (is_negative || text.starts_with('+')) text.remove_prefix(1);
  if (text.empty()) return std::nullopt;
  double seconds = 0;
  while (!text.empty() && text != "0") {
    const size_t unit_start = std::min(text.find_first_not_of(kNumerals), text.size());
    const size_t end = std::min(text.find_first_of(kNumerals, unit_start), text.size());
    const std::optional<double> count = number_of(text.substr(0, unit_start));
    const Unit* unit =
        std::ranges::find(kUnits, text.substr(unit_start, end - unit_start), &Unit::first);
    if (!count || unit == std::end(kUnits)) return std::nullopt;
    seconds += *count * unit->second;
    text.remove_prefix(end);
  }
  return std::chrono::duration<double>(is_negative ? -seconds : seconds);
}

std::optional<std::chrono::duration<double>> read_keep_alive(const JsonField& field) {
  if (!field.present()) return std::nullopt;
  if (!field.is<std::string>()) return std::chrono::duration<double>(field.number());
  const auto duration = parse_duration(field.string());
  if (!duration) field.reject("a number of seconds, or a duration with its unit, such as \"5m\"");
  return duration;
}

}  // namespace lacuna
