#pragma once

#include "engine/grammar/shape.h"

namespace lacuna {

/// The most on each side of the point: enough for an int64_t and for a double. A bound with more
/// digits raises them.
struct Digits {
  uint32_t whole = 19;
  uint32_t fraction = 17;
};

/// The numbers that fit a shape's types, bounds and divisors, with a bounded number of digits.
Expr compile_numbers(const SchemaShape& shape, Grammar& grammar, Digits digits = {});

/// Whether a number that the schema lists fits the same rules.
bool number_fits(const Json& number, const SchemaShape& shape, Grammar& grammar);

/// Without an exponent, and without a point if it is whole.
std::string plain_numeral(const Json& number);

}  // namespace lacuna
