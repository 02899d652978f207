#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "engine/tokenizer/marked_text.h"
#include "formats/base/error.h"

namespace lacuna::jinja {

/// The limit on the output, and on any one value.
constexpr size_t kMaxBytes = size_t{32} << 20;

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  fail(ErrorKind::malformed, parts...);
}

/// A value as Python has them. All are immutable, so none can contain itself.
class Value {
 public:
  struct Undefined {};
  struct None {};
  /// The interpreter keeps what a namespace holds.
  struct Namespace {
    size_t index;
  };
  struct Function {
    std::string name;
  };
  /// One beyond int64_t prints as it was written, and computes as a float.
  struct BigInteger {
    std::string digits;
  };
  using List = std::vector<Value>;
  using Dict = std::vector<std::pair<Value, Value>>;
  /// Variables, or named arguments.
  using Names = std::vector<std::pair<std::string, Value>>;

  // NOLINTBEGIN(google-explicit-constructor): values are written as literals
  Value() = default;
  Value(None none) : data_(none) {}
  Value(bool value) : data_(value) {}
  Value(int64_t value) : data_(value) {}
  Value(double value) : data_(value) {}
  Value(Namespace value) : data_(value) {}
  Value(Function value);
  Value(BigInteger value);
  Value(MarkedText text);
  Value(List items);
  Value(Dict members);
  // NOLINTEND(google-explicit-constructor)
  Value(const char*) = delete;
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value of(std::string text) { return MarkedText(std::move(text)); }
  static Value of(size_t count) { return static_cast<int64_t>(count); }
  static Value mapping_of(const Names& members);

  /// The value if it is a T, else null.
  template <class T>
  [[nodiscard]] const T* get() const {
    if constexpr (std::is_trivially_copyable_v<T>) {
      return std::get_if<T>(&data_);
    } else {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&data_);
      return shared == nullptr ? nullptr : shared->get();
    }
  }
  template <class T>
  [[nodiscard]] bool is() const {
    return get<T>() != nullptr;
  }

  [[nodiscard]] bool is_true() const;
  [[nodiscard]] bool is_integer() const { return is<int64_t>() || is<bool>(); }
  [[nodiscard]] bool is_number() const { return is_integer() || is<double>() || is<BigInteger>(); }
  [[nodiscard]] const char* type_name() const;
  /// About the bytes that printing it takes.
  [[nodiscard]] size_t weight() const { return weight_; }

  // These throw for another type.
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] const MarkedText& text() const;
  /// What a loop visits: items, keys or characters.
  [[nodiscard]] List items() const;

 private:
  void contain(const Value& item);

  std::variant<Undefined, None, bool, int64_t, double, Namespace, std::shared_ptr<const Function>,
               std::shared_ptr<const MarkedText>, std::shared_ptr<const List>,
               std::shared_ptr<const Dict>, std::shared_ptr<const BigInteger>>
      data_;
  size_t weight_ = 8;
  size_t depth_ = 0;
};

bool are_equal(const Value& left, const Value& right);

const Value* find(const Value::Names& members, std::string_view key);
const Value* find(const Value::Dict& members, const Value& key);
void assign(Value::Names& members, std::string_view key, Value value);
void assign(Value::Dict& members, const Value& key, Value value);

/// Throws if a text or a container would be over kMaxBytes.
void check_size(uint64_t bytes);

}  // namespace lacuna::jinja
