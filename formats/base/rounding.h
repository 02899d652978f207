#pragma once

#include <type_traits>

namespace lacuna {

// Static, because kernel tiers use them: a shared inline copy could be the AVX2 one.

template <class T>
static constexpr T divide_up(T value, std::type_identity_t<T> step) {
  return (value + step - 1) / step;
}

template <class T>
static constexpr T round_up(T value, std::type_identity_t<T> step) {
  return divide_up(value, step) * step;
}

}  // namespace lacuna
