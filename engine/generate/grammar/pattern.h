#pragma once

#include "engine/generate/grammar/speller.h"

namespace lacuna {

/// The texts in which a JSON schema's pattern is found. The syntax is JavaScript's, without
/// backreferences, lookbehind and word boundaries.
Expr compile_pattern(std::string_view pattern, Speller& speller);

}  // namespace lacuna
