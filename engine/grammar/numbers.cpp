#include "engine/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "formats/base/ascii.h"

namespace lacuna {
namespace {

long double precise_value(const Json& number) {
  if (const auto* integer = number.get<int64_t>()) return static_cast<long double>(*integer);
  if (const auto* large = number.get<uint64_t>()) return static_cast<long double>(*large);
  return JsonField(number).number();
}

/// Compares the digits of a numeral that has no sign with those of a bound.
class MagnitudeCompiler {
 public:
  explicit MagnitudeCompiler(Grammar& grammar)
      : grammar_(grammar), digit_(grammar.range('0', '9')) {}

  Expr whole_numbers(uint32_t digits) {
    const Expr others = grammar_.repeat(digit_, 0, digits - 1);
    return grammar_.choice(
        {grammar_.literal("0"), grammar_.sequence(grammar_.range('1', '9'), others)});
  }

  Expr fraction(uint32_t digits) {
    return grammar_.sequence(grammar_.literal("."), grammar_.repeat(digit_, 1, digits));
  }

  /// Two digits cannot overflow a double.
  Expr exponent(bool may_be_positive) {
    const Expr minus = grammar_.literal("-");
    const Expr any_sign = grammar_.choice({minus, grammar_.literal("+"), Expr::empty});
    return grammar_.sequence({grammar_.choice({grammar_.literal("e"), grammar_.literal("E")}),
                              may_be_positive ? any_sign : minus, grammar_.repeat(digit_, 1, 2)});
  }

  /// It has more whole digits, or else the first digit that differs is greater.
  Expr above(std::string_view bound, bool or_equal) {
    const auto whole = static_cast<uint32_t>(std::min(bound.find('.'), bound.size()));
    Expr rest = or_equal ? Expr::anything : grammar_.containing(grammar_.range('1', '9'));
    for (auto i = static_cast<uint32_t>(bound.size()); i-- > 0;) {
      rest = grammar_.sequence(grammar_.literal(bound.substr(i, 1)), rest);
      if (bound[i] == '.') continue;
      const uint32_t owed = i < whole ? whole - i - 1 : 0;
      const Expr greater =
          grammar_.sequence({grammar_.range(static_cast<Symbol>(bound[i]) + 1, '9'),
                             grammar_.repeat(digit_, owed, owed), Expr::anything});
      rest = grammar_.choice({rest, greater});
    }
    const Expr longer = grammar_.starting_with(grammar_.repeat(digit_, whole + 1, whole + 1));
    return grammar_.choice({longer, rest});
  }

  /// A state for each remainder.
  Expr multiples_of(uint32_t divisor) {
    std::vector<Expr> states;
    while (states.size() < divisor) states.push_back(grammar_.rule(states.empty()));
    for (uint32_t remainder = 0; remainder < divisor; ++remainder) {
      std::vector<Expr> steps;
      for (Symbol digit = 0; digit < 10; ++digit) {
        steps.push_back(grammar_.sequence(grammar_.range('0' + digit, '0' + digit),
                                          states[(remainder * 10 + digit) % divisor]));
      }
      grammar_.define(states[remainder], grammar_.choice(steps));
    }
    return states[0];
  }

 private:
  Grammar& grammar_;
  Expr digit_;
};

struct Limit {
  std::string numeral;
  bool is_exclusive;
};

/// A reader rounds a fraction to a double, which could land on a bound that excludes it. So for
/// fractions, such a bound moves to the next double within.
Limit limit_of(const NumberBound& bound, bool is_for_fractions) {
  const double value = JsonField(*bound.value).number();
  const double inner = std::nextafter(value, bound.is_upper ? -HUGE_VAL : HUGE_VAL);
  const bool may_be_rounded_to = bound.is_exclusive || precise_value(*bound.value) != value;
  if (is_for_fractions && may_be_rounded_to && value != 0 && std::isfinite(inner)) {
    return {plain_numeral(inner), false};
  }
  return {plain_numeral(*bound.value), bound.is_exclusive};
}

/// The numerals of one sign, without it.
Expr compile_magnitudes(const SchemaShape& shape, bool is_negative, bool has_fractions,
                        Digits digits_allowed, Grammar& grammar) {
  MagnitudeCompiler compiler(grammar);
  Expr allowed = is_negative ? compiler.above("0", false) : Expr::anything;
  auto [whole_digits, fraction_digits] = digits_allowed;
  bool has_floor = false;
  bool has_ceiling = false;
  for (const Schema* part : shape.parts) {
    if (part->multiple_of != 0) {
      if (has_fractions) return Expr::nothing;
      allowed = grammar.both(allowed, compiler.multiples_of(part->multiple_of));
    }
    for (const NumberBound& bound : part->bounds) {
      const auto [numeral, is_exclusive] = limit_of(bound, has_fractions);
      const bool is_ceiling = bound.is_upper != is_negative;
      const bool has_minus = numeral.starts_with('-');
      if (numeral != "0" && has_minus != is_negative) {
        if (is_ceiling) return Expr::nothing;
        continue;
      }
      const std::string_view digits = std::string_view(numeral).substr(has_minus ? 1 : 0);
      const Expr beyond = compiler.above(digits, is_ceiling == is_exclusive);
      allowed = is_ceiling ? grammar.except(allowed, beyond) : grammar.both(allowed, beyond);
      has_ceiling |= is_ceiling;
      has_floor |= !is_ceiling && numeral != "0";
      std::string_view fraction = digits;
      const size_t whole = take_until(fraction, '.').size();
      whole_digits = std::max(whole_digits, static_cast<uint32_t>(whole + 1));
      fraction_digits = std::max(fraction_digits, static_cast<uint32_t>(fraction.size() + 1));
    }
  }
  const Expr whole = compiler.whole_numbers(whole_digits);
  if (!has_fractions) return grammar.pruned(grammar.both(whole, allowed));
  const Expr fraction = compiler.fraction(fraction_digits);
  // An exponent is allowed where it cannot take a number out of its range.
  const Expr exponent = has_floor ? Expr::nothing : compiler.exponent(!has_ceiling);
  const auto within = [&](Expr numerals) {
    return grammar.pruned(grammar.both(numerals, allowed));
  };
  return grammar.choice(
      {grammar.sequence(within(grammar.sequence(whole, fraction)), grammar.optional(exponent)),
       grammar.sequence(within(whole), exponent)});
}

}  // namespace

Expr compile_numbers(const SchemaShape& shape, Grammar& grammar, Digits digits) {
  std::vector<Expr> options;
  for (const JsonType type : {kIntegerType, kFractionType}) {
    if ((shape.types & type) == 0) continue;
    for (const bool is_negative : {false, true}) {
      const Expr magnitudes =
          compile_magnitudes(shape, is_negative, type == kFractionType, digits, grammar);
      options.push_back(grammar.sequence(grammar.literal(is_negative ? "-" : ""), magnitudes));
    }
  }
  return grammar.choice(options);
}

bool number_fits(const Json& number, const SchemaShape& shape, Grammar& grammar) {
  grammar.spend(shape.parts.size());
  const long double value = precise_value(number);
  const auto is_within = [value](const NumberBound& bound) {
    const long double limit = precise_value(*bound.value);
    return value == limit ? !bound.is_exclusive : (value < limit) == bound.is_upper;
  };
  return (shape.types & (value == std::floor(value) ? kIntegerType : kFractionType)) != 0 &&
         std::ranges::all_of(shape.parts, [&](const Schema* part) {
           return std::ranges::all_of(part->bounds, is_within) &&
                  (part->multiple_of == 0 || std::fmod(value, part->multiple_of) == 0);
         });
}

std::string plain_numeral(const Json& number) {
  const auto* value = number.get<double>();
  if (value == nullptr) return number.dump();
  if (*value == 0) return "0";
  std::array<char, 400> digits{};
  const auto written =
      std::to_chars(digits.data(), digits.data() + digits.size(), *value, std::chars_format::fixed);
  return {digits.data(), written.ptr};
}

}  // namespace lacuna
