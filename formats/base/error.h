#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

namespace lacuna {

enum class ErrorKind {
  invalid_argument,
  io,
  malformed,
  unsupported,
  context_full,
  memory,
  no_room,  ///< It would fit, but for others who share the memory.
  numeric
};

/// The one exception that Lacuna throws. The C API turns it into a status and a message.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, std::string_view field = "");
  [[nodiscard]] ErrorKind kind() const { return kind_; }
  /// The path of the JSON field that is at fault, such as "tools[0].function". It may be empty.
  [[nodiscard]] const std::string& field() const { return *field_; }

 private:
  ErrorKind kind_;
  std::shared_ptr<const std::string> field_;  ///< Shared, since a copy must not throw.
};

/// The shortest text that reads back as `value`, whatever the host's locale.
std::string number_text(double value);
std::string number_text(float value);

/// The way back. Nothing unless all of the text is a finite number.
std::optional<double> number_of(std::string_view text);

/// A size for people: "1.5 GiB".
std::string size_text(double bytes);

/// Text from a file, made safe for a message: quoted, short, without control characters.
std::string quote(std::string_view text, size_t longest = 120);

/// The message for an `errno` value.
std::string system_message(int code);

using MessagePart = std::variant<std::string_view, char, int64_t, uint64_t, float, double>;

template <class Part>
MessagePart message_part(const Part& part) {
  if constexpr (std::is_floating_point_v<Part> || std::is_same_v<Part, char>) {
    return part;
  } else if constexpr (std::is_signed_v<Part>) {
    return int64_t{part};
  } else if constexpr (std::is_unsigned_v<Part>) {
    return uint64_t{part};
  } else {
    return std::string_view(part);
  }
}

/// Not a template: a copy for each list of types would be a tenth of the program.
std::string join_parts(std::initializer_list<MessagePart> parts);

template <class... Parts>
std::string concat(const Parts&... parts) {
  return join_parts({message_part(parts)...});
}

template <class... Parts>
[[noreturn, gnu::cold]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, concat(parts...));
}

/// For a fault in the JSON field at `path`. The message starts with that path.
template <class... Parts>
[[noreturn, gnu::cold]] void fail_at(std::string_view path, ErrorKind kind, const Parts&... parts) {
  throw Error(kind, concat(path, path.empty() ? "" : ": ", parts...), path);
}

/// Runs `action`; an Error that leaves it gets "`subject`: " in front.
template <class Action>
decltype(auto) about(std::string_view subject, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.kind(), concat(subject, ": ", error.what()), error.field());
  }
}

/// Runs `action`; an Error that names no field is put down to the one at `path`.
template <class Action>
decltype(auto) about_field(std::string_view path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (!error.field().empty()) throw;
    fail_at(path, error.kind(), error.what());
  }
}

/// Runs `action`, and then `on_lack` within the handler if either kind of allocation fails.
template <class Action, class OnLack>
void unless_out_of_memory(const Action& action, const OnLack& on_lack) try {
  action();
} catch (const std::bad_alloc&) {
  on_lack();
} catch (const Error& error) {
  if (error.kind() != ErrorKind::memory) throw;
  on_lack();
}

}  // namespace lacuna
