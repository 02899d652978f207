#pragma once

// The filters, tests, methods and functions that templates can call. Any other is refused by name.

#include <optional>

#include "engine/chat/jinja/value.h"

namespace lacuna::jinja {

struct Arguments {
  Value::List positional = {};
  Value::Names named = {};

  /// Undefined if it was given neither way.
  [[nodiscard]] Value get(size_t index, std::string_view name = {}) const {
    if (index < positional.size()) return positional[index];
    const Value* value = find(named, name);
    return value == nullptr ? Value() : *value;
  }
};

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
/// The filters that go through a sequence item by item. Nothing for another name.
std::optional<Value> apply_sequence_filter(std::string_view name, const Value& subject,
                                           const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);
Value call_method(std::string_view name, const Value& subject, const Arguments& arguments);

bool is_global_function(std::string_view name);
/// All of them but `namespace`, which is the interpreter's.
Value call_function(std::string_view name, const Arguments& arguments);

[[noreturn]] inline void refuse(std::string_view kind, std::string_view name) {
  fail(ErrorKind::unsupported, "the ", kind, ' ', quote(name), " is not implemented");
}

/// Refuses a named argument that would otherwise be ignored.
void allow_only(const Arguments& arguments, std::initializer_list<std::string_view> names);

}  // namespace lacuna::jinja
