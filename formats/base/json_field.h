#pragma once

#include <functional>
#include <optional>

#include "formats/base/json.h"

namespace lacuna {

/// A checked view of a place in a JSON document, which knows its path for error messages.
/// A member that is missing or null is absent; reading it without a fallback is an error.
class JsonField {
 public:
  explicit JsonField(const Json& root, std::string path = "") : JsonField(&root, std::move(path)) {}
  explicit JsonField(Json&& root, std::string path = "") = delete;

  [[nodiscard]] bool present() const { return value_ != nullptr && !value_->is_null(); }
  /// True for a member that is written out, even as null.
  [[nodiscard]] bool stated() const { return value_ != nullptr; }
  template <class T>
  [[nodiscard]] bool is() const {
    return present() && value_->get<T>() != nullptr;
  }
  /// For a field that is stated.
  [[nodiscard]] const Json& value() const { return *value_; }
  [[nodiscard]] const std::string& path() const { return path_; }

  JsonField operator[](std::string_view key) const;
  /// This field if it is present, else `other` if that is.
  [[nodiscard]] JsonField or_else(const JsonField& other) const;

  /// A whole number, however it is spelled: 10000, 10000.0 or 1e4.
  [[nodiscard]] uint64_t integer(uint64_t lowest, uint64_t highest) const;
  [[nodiscard]] size_t count(size_t lowest, size_t highest) const {
    return static_cast<size_t>(integer(lowest, highest));
  }
  /// A finite one.
  [[nodiscard]] double number() const;
  [[nodiscard]] double number(double lowest, double highest) const;
  [[nodiscard]] bool boolean(bool fallback) const;
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] std::string string(std::string_view fallback) const;
  [[nodiscard]] const Json::Array& array() const;
  [[nodiscard]] const Json::Object& object() const;

  /// The items of an array; none if the field is absent.
  [[nodiscard]] std::vector<JsonField> items(size_t max_items = size_t{1} << 20) const;
  /// The same, but a value that is no array stands for a list of itself.
  [[nodiscard]] std::vector<JsonField> one_or_more(size_t max_items) const;

  /// Throws "`path`: expected `expected`, found ...".
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  JsonField(const Json* value, std::string path) : value_(value), path_(std::move(path)) {}

  template <class T>
  const T& require(std::string_view expected) const;

  const Json* value_;
  std::string path_;
};

/// Calls `use` if the file exists. Its errors get the file's name.
void with_json_file(const std::filesystem::path& path,
                    const std::function<void(const JsonField&)>& use);

}  // namespace lacuna
