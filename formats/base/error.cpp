#include "formats/base/error.h"

#include <array>
#include <charconv>
#include <cmath>
#include <sstream>
#include <system_error>

#include "formats/base/utf8.h"

namespace lacuna {
namespace {

template <class Float>
std::string shortest_text(Float value) {
  std::array<char, 32> digits{};
  const auto result = std::to_chars(digits.data(), digits.data() + digits.size(), value);
  return {digits.data(), result.ptr};
}

}  // namespace

std::string number_text(double value) { return shortest_text(value); }
std::string number_text(float value) { return shortest_text(value); }

std::optional<double> number_of(std::string_view text) {
  // A stream, because strtod follows the host's locale and libc++ lacks from_chars for doubles.
  std::istringstream stream{std::string(text)};
  stream.imbue(std::locale::classic());
  double number = 0;
  const bool is_whole = stream >> std::noskipws >> number && stream.eof();
  return is_whole && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

std::string size_text(double bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return concat(std::round(bytes * 10) / 10, ' ', kUnits[unit]);
}

std::string quote(std::string_view text, size_t longest) {
  std::string shown = repair_utf8(text.substr(0, longest));
  for (char& byte : shown) {
    if (static_cast<unsigned char>(byte) < 0x20 || byte == 0x7F) byte = '?';
  }
  return concat('"', shown, text.size() > longest ? "...\"" : "\"");
}

std::string system_message(int code) { return std::generic_category().message(code); }

Error::Error(ErrorKind kind, const std::string& message, std::string_view field)
    : std::runtime_error(message),
      kind_(kind),
      field_(std::make_shared<const std::string>(field)) {}

std::string join_parts(std::initializer_list<MessagePart> parts) {
  std::string text;
  const auto append = [&text]<class Part>(Part part) {
    if constexpr (std::is_floating_point_v<Part>) {
      text += number_text(part);
    } else if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  for (const MessagePart& part : parts) std::visit(append, part);
  return text;
}

}  // namespace lacuna
