#pragma once

#include "engine/chat/notation.h"
#include "engine/grammar/schema.h"

namespace lacuna {

/// How often a recursive schema may contain itself, or a value of no stated shape another such.
constexpr uint32_t kMaxRecursion = 7;

/// How many of the texts that fit a schema are allowed. White space, digits and recursion are
/// always bounded.
enum class Leeway {
  /// What the schema's author meant: no unlisted property beside listed ones, and without a `type`,
  /// only the types that the keywords are about. Required properties come in the schema's order.
  answer,
  arguments,  ///< The same in any order, and with longer numbers.
  all,        ///< And whatever else a validator accepts.
  values      ///< The keys of `arguments`, each with any value at all.
};

/// The JSON texts that fit a schema. Throws if no value fits.
Expr compile_json(const SchemaDocument& schema, Grammar& grammar, Leeway leeway = Leeway::answer);

/// The same for the arguments of a tool call. `raw_quote` is the notation's, as the model has it.
Expr compile_arguments(const SchemaDocument& schema, const Notation& notation, Expr raw_quote,
                       Grammar& grammar, Leeway leeway);

/// The white space between two parts of a value or of a call, which may be none.
Expr compile_gap(Grammar& grammar);

}  // namespace lacuna
