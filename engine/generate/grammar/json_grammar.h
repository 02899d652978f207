#pragma once

#include <map>

#include "engine/generate/grammar/schema.h"
#include "engine/text/notation.h"

namespace lacuna {

/// How often a recursive schema may contain itself, or a value of no stated shape another such.
constexpr uint32_t kMaxRecursion = 7;

/// The JSON texts that fit a schema. Properties come in the schema's order. White space, digits
/// and recursion are bounded. Throws if no value fits.
Expr compile_json(const SchemaDocument& schema, Grammar& grammar);

struct ArgumentsGrammar {
  Expr text;
  /// Where strings have no quotes: for each argument, the texts that stand for other values.
  std::map<std::string, Expr, std::less<>> non_strings = {};
  Expr unnamed_non_strings = Expr::nothing;
};

/// The same for the arguments of a tool call. `raw_quote` is the notation's, as the model has it.
ArgumentsGrammar compile_arguments(const SchemaDocument& schema, const Notation& notation,
                                   Expr raw_quote, Grammar& grammar);

}  // namespace lacuna
