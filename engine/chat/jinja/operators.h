#pragma once

// Python's operators. Integers have 64 bits, and overflow is an error.

#include <compare>

#include "engine/chat/jinja/value.h"

namespace lacuna::jinja {

/// Of two numbers or two strings. `name` is the operation, for the error.
std::partial_ordering order(std::string_view name, const Value& left, const Value& right);

/// Arithmetic, comparisons, `~`, `in` and `not in`.
Value apply_operator(std::string_view name, const Value& left, const Value& right);

/// container[key], which is undefined if there is no such item.
Value item_of(const Value& container, const Value& key);

/// sequence[start:stop:step]. A part that is left out is none.
Value slice_of(const Value& sequence, const Value& start, const Value& stop, const Value& step);

/// Python's `str.find` from `start` on, in linear time.
size_t find_text(std::string_view text, std::string_view wanted, size_t start = 0);

}  // namespace lacuna::jinja
