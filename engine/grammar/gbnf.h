#pragma once

#include "engine/grammar/grammar.h"

namespace lacuna {

constexpr size_t kMaxGbnfBytes = size_t{256} << 10;

/// The rule `root` of a grammar in llama.cpp's notation.
Expr compile_gbnf(std::string_view text, Grammar& grammar);

}  // namespace lacuna
