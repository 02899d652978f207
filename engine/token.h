#pragma once

#include <cstdint>
#include <span>

namespace lacuna {

using Token = int32_t;
using Tokens = std::span<const Token>;

constexpr Token kNoToken = -1;

}  // namespace lacuna
