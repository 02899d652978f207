#pragma once

#include <cstdint>
#include <span>

#include "formats/base/error.h"

namespace lacuna {

using Token = int32_t;
using Tokens = std::span<const Token>;

constexpr Token kNoToken = -1;

template <class Count>
[[noreturn]] void refuse_long_prompt(const Count& tokens, size_t context) {
  fail(ErrorKind::context_full, "the prompt has ", tokens, " tokens, but the context holds ",
       context, "; shorten it, or raise `context` if the memory allows");
}

}  // namespace lacuna
