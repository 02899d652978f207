#include "tools/server/reply.h"

#include <array>
#include <cstdio>
#include <random>

#include "formats/base/error.h"

namespace lacuna {

void Reply::emit_event(std::string_view data, std::string_view name) {
  if (!name.empty()) emit(concat("event: ", name, '\n'));
  emit(concat("data: ", data, "\n\n"));
}

void BlocksReply::add(const Delta& delta) {
  if (delta.end) {
    result_ = delta.end;
    if (!blocks_.empty()) on_close(blocks_.back());
    return;
  }
  if (delta.text.empty()) return;
  const bool is_call = delta.kind == LACUNA_PIECE_CALL;
  const lacuna_piece_kind kind =
      delta.kind == LACUNA_PIECE_ARGUMENTS ? LACUNA_PIECE_CALL : delta.kind;
  if (is_call || blocks_.empty() || blocks_.back().kind != kind) {
    if (!blocks_.empty()) on_close(blocks_.back());
    on_open(blocks_.emplace_back(Block{kind, is_call ? delta.text : "", "", new_id()}));
  }
  if (is_call) return;
  blocks_.back().text += delta.text;
  on_more(blocks_.back(), delta.text);
}

std::string new_id(std::string_view prefix) {
  constexpr std::string_view kLetters =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::random_device random;
  uint64_t number = uint64_t{random()} << 32 | random();
  std::string id(prefix);
  for (int letter = 0; letter < 9; ++letter, number /= kLetters.size()) {
    id += kLetters[static_cast<size_t>(number % kLetters.size())];
  }
  return id;
}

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

std::string continued(const Json& object, std::string_view key) {
  std::string text = object.dump();
  text.pop_back();
  return concat(text, ",\"", key, "\":");
}

std::optional<Json> parse_arguments(const std::string& text) try {
  return Json::parse_verbatim(text);
} catch (const Error& error) {
  if (error.kind() == ErrorKind::memory) throw;
  return std::nullopt;
}

}  // namespace lacuna
