#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace lacuna {

static_assert(std::endian::native == std::endian::little, "weights are used in place");

using Bytes = std::span<const uint8_t>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

/// Real files put values at odd offsets, so no typed pointer ever points into one.
template <class T>
T load(const uint8_t* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
void store(uint8_t* target, T value) {
  std::memcpy(target, &value, sizeof value);
}

/// Whether [offset, offset + size) lies within `total` bytes. Cannot overflow.
constexpr bool fits(uint64_t offset, uint64_t size, uint64_t total) {
  return offset <= total && size <= total - offset;
}

/// For a range that `fits` has accepted.
inline Bytes slice(Bytes bytes, uint64_t offset, uint64_t size) {
  return bytes.subspan(static_cast<size_t>(offset), static_cast<size_t>(size));
}

}  // namespace lacuna
