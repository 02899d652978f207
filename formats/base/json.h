#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace lacuna {

/// A JSON value. Objects keep their order. Use JsonField to read one that came from a file.
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;
  /// A number as it was written. A whole one beyond 64 bits, such as an id, is always kept so.
  struct Numeral {
    std::string digits;
  };

  static constexpr size_t kMaxDepth = 64;
  static constexpr size_t kMaxValues = 4'000'000;

  // NOLINTBEGIN(google-explicit-constructor): values are written as literals
  Json() = default;
  Json(bool value) : value_(value) {}
  template <std::integral Integer>
  Json(Integer value) : value_(static_cast<int64_t>(value)) {
    if (std::is_unsigned_v<Integer> && std::get<int64_t>(value_) < 0) {
      value_ = static_cast<uint64_t>(value);
    }
  }
  Json(double value) : value_(value) {}
  Json(const char* value) : value_(std::string(value)) {}
  Json(std::string value) : value_(std::move(value)) {}
  Json(Numeral value) : value_(std::move(value)) {}
  Json(Array value) : value_(std::move(value)) {}
  Json(Object value) : value_(std::move(value)) {}
  // NOLINTEND(google-explicit-constructor)

  // Out of line, so that every user does not compile the recursive variant again.
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  template <class Range>
  static Json array_of(const Range& items) {
    return Array(std::begin(items), std::end(items));
  }

  /// Accepts a byte-order mark, and NaN and Infinity as Python writes them.
  static Json parse(std::string_view text, size_t max_values = kMaxValues);
  /// Every fraction becomes a Numeral, so that 3.10 does not turn into 3.1.
  static Json parse_verbatim(std::string_view text);
  static Json parse_file(const std::filesystem::path& path);

  /// Doubles read back exactly. JSON has no infinity or NaN, so those become null.
  [[nodiscard]] std::string dump() const;
  [[nodiscard]] std::string dump_indented() const;

  [[nodiscard]] bool is_null() const { return value_.index() == 0; }

  /// The value if it is a T (bool, int64_t, double, std::string, Array, Object), else null.
  /// Only a whole number that is too large for int64_t is a uint64_t.
  template <class T>
  [[nodiscard]] const T* get() const {
    return std::get_if<T>(&value_);
  }

  /// A member, or null. Of equal keys the last counts, as in Python.
  [[nodiscard]] const Json* find(std::string_view key) const;

  /// Adds a member, or replaces it where it stands. A value that is no object becomes one.
  void set(std::string_view key, Json value);

 private:
  using Variant = std::variant<std::monostate, bool, int64_t, uint64_t, double, Numeral,
                               std::string, Array, Object>;

  Variant value_;
};

}  // namespace lacuna
