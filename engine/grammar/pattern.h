#pragma once

#include "engine/grammar/speller.h"

namespace lacuna {

/// Validators differ: JavaScript's \d is 0 to 9, and Python's has all of Unicode's digits. In its
/// narrow sense a pattern has the texts that all of them accept, and in its wide sense, any.
enum class Sense { narrow, wide };

/// The texts in which a JSON schema's pattern is found. The syntax is JavaScript's, without
/// backreferences, lookbehind and word boundaries.
Expr compile_pattern(std::string_view pattern, Speller& speller, Sense sense = Sense::narrow);

}  // namespace lacuna
