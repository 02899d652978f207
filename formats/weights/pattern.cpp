#include "formats/weights/pattern.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "formats/base/error.h"
#include "formats/weights/encoding.h"

namespace lacuna {

Pattern parse_pattern(std::string_view text) {
  Pattern pattern;
  const char* end = text.data() + text.size();
  const char* colon = std::from_chars(text.data(), end, pattern.n).ptr;
  if (colon == end || *colon != ':' || std::from_chars(colon + 1, end, pattern.m).ptr != end ||
      pattern.n == 0 || pattern.n >= pattern.m || pattern.m > kMaxGroupWidth) {
    fail(ErrorKind::invalid_argument, "expected N:M with 0 < N < M <= ", kMaxGroupWidth,
         ", such as 2:4; found ", quote(text));
  }
  return pattern;
}

Occupancy::Occupancy(Pattern pattern) {
  for (size_t i = 0; i < kWidths.size(); ++i) {
    // The two kinds of group line up again after m of these.
    for (uint32_t first = 0; first < pattern.m * kWidths[i]; first += kWidths[i]) {
      uint32_t count = 0;
      for (uint32_t col = first; col < first + kWidths[i];) {
        const uint32_t end = std::min(first + kWidths[i], (col / pattern.m + 1) * pattern.m);
        count += std::min(end - col, pattern.n);
        col = end;
      }
      most_[i] = std::max(most_[i], count);
    }
  }
}

void Occupancy::include(std::span<const float> row) {
  if (most_ == kWidths) return;
  for (size_t first = 0; first < row.size(); first += kMaxGroupWidth) {
    uint64_t nonzero = 0;
    for (size_t bit = 0; bit < kMaxGroupWidth && first + bit < row.size(); ++bit) {
      nonzero |= static_cast<uint64_t>(row[first + bit] != 0) << bit;
    }
    for (size_t i = 0; i < kWidths.size(); ++i) {
      for (uint64_t rest = nonzero; rest != 0; rest >>= kWidths[i]) {
        const int count = std::popcount(rest & ((uint64_t{1} << kWidths[i]) - 1));
        most_[i] = std::max(most_[i], static_cast<uint32_t>(count));
      }
    }
  }
}

void Occupancy::include(const Occupancy& other) {
  for (size_t i = 0; i < most_.size(); ++i) most_[i] = std::max(most_[i], other.most_[i]);
}

bool Occupancy::obeys(Pattern pattern) const {
  return most_[static_cast<size_t>(std::countr_zero(pattern.m / kWidths[0]))] <= pattern.n;
}

Pattern Occupancy::sparsest(size_t cols) const {
  Pattern best;
  for (size_t i = 0; i < kWidths.size(); ++i) {
    const Pattern pattern{std::max(most_[i], 1U), kWidths[i]};
    if (cols % pattern.m != 0 || 4 * pattern.n > 3 * pattern.m) continue;
    if (best.m == 0 || pattern.n * best.m < best.n * pattern.m) best = pattern;
  }
  return best;
}

void keep_largest(std::span<float> row, Pattern pattern) {
  std::array<float, kMaxGroupWidth> sizes{};
  for (size_t first = 0; first < row.size(); first += pattern.m) {
    const size_t count = std::min<size_t>(pattern.m, row.size() - first);
    for (size_t i = 0; i < count; ++i) sizes[i] = std::abs(row[first + i]);
    for (size_t i = 0; i < count; ++i) {
      uint32_t rank = 0;
      for (size_t other = 0; other < i; ++other) rank += sizes[other] >= sizes[i] ? 1U : 0U;
      for (size_t other = i + 1; other < count; ++other) rank += sizes[other] > sizes[i] ? 1U : 0U;
      row[first + i] = rank < pattern.n ? row[first + i] : 0.0F;
    }
  }
}

uint32_t kept_mask(const float* group, Pattern pattern) {
  uint32_t mask = 0;
  for (uint32_t bit = 0; bit < pattern.m; ++bit) {
    mask |= static_cast<uint32_t>(group[bit] != 0) << bit;
  }
  while (static_cast<uint32_t>(std::popcount(mask)) < pattern.n) mask |= mask + 1;
  return mask;
}

}  // namespace lacuna
