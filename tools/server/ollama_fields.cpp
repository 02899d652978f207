#include "tools/server/ollama_fields.h"

#include <array>
#include <cstdio>

#include "tools/server/routes.h"

namespace lacuna::ollama {

std::string time_text(std::chrono::system_clock::time_point time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(std::chrono::floor<std::chrono::microseconds>(time - day));
  std::array<char, 96> text{};
  std::ignore = std::snprintf(
      text.data(), text.size(), "%04d-%02u-%02uT%02d:%02d:%02d.%06dZ", int{date.year()},
      unsigned{date.month()}, unsigned{date.day()}, static_cast<int>(clock.hours().count()),
      static_cast<int>(clock.minutes().count()), static_cast<int>(clock.seconds().count()),
      static_cast<int>(clock.subseconds().count()));
  return text.data();
}

std::string read_model_name(const JsonField& json) {
  for (const char* key : {"model", "name"}) {
    if (std::string name = json[key].string(""); !name.empty()) return name;
  }
  throw ApiError(400, "`model` is required", "model");
}

std::string describe_error(const ApiError& error) {
  return Json(Json::Object{{"error", error.message()}}).dump();
}

}  // namespace lacuna::ollama
