// Asks the memory for what will soon be read.
#pragma once

#include "kernels/simd.h"

namespace lacuna::LACUNA_TIER {

/// The address may lie past the data, so it is formed as an integer.
HWY_INLINE void prefetch(const void* base, size_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
}

/// The pages, or the parts of a range, that Fetching::interleaved takes a line from in turn.
constexpr size_t kStreams = 8;

/// For each line of a page, how far ahead the line lies that is fetched while it is read. The list
/// goes on into the next page.
struct Distances {
  static constexpr size_t kPage = 4096;
  static constexpr size_t kPageLines = kPage / kCacheLine;

  /// The nth stream is n pages further on, and so has got n eighths less far into its page. Every
  /// line has its turn, and each page is fetched in order.
  explicit constexpr Distances(size_t streams) {
    for (size_t index = 0; index < 2 * kPageLines; ++index) {
      const size_t line = index % kPageLines;
      const size_t stream = line % streams;
      const size_t fetched = (streams - 1 - stream) * (kPageLines / streams) + line / streams;
      bytes[index] = static_cast<uint16_t>((1 + stream) * kPage + (fetched - line) * kCacheLine);
    }
  }

  uint16_t bytes[2 * kPageLines] = {};
};

/// Runs ahead of a reader that goes through the weights in order.
class Prefetcher {
 public:
  explicit Prefetcher(Fetching fetching) {
    static constexpr Distances kInOrder(1);
    static constexpr Distances kInterleaved(kStreams);
    distances_ = (fetching == Fetching::interleaved ? kInterleaved : kInOrder).bytes;
  }

  /// For the `kBytes` that are read now. It does not use `unroll`, because GCC 12 may drop the call
  /// of a lambda that only prefetches.
  template <size_t kBytes, size_t kLine = 0>
  HWY_INLINE void pass(const uint8_t* weights) const {
    static_assert(kBytes <= Distances::kPage);
    if constexpr (kLine * kCacheLine < kBytes) {
      const size_t first = reinterpret_cast<uintptr_t>(weights) % Distances::kPage / kCacheLine;
      // The small cores of boards have no instructions to spare for the table.
      const size_t distance = HWY_ARCH_X86 ? distances_[first + kLine] : Distances::kPage;
      prefetch(weights, kLine * kCacheLine + distance);
      pass<kBytes, kLine + 1>(weights);
    }
  }

 private:
  const uint16_t* distances_;
};

/// Fetches a range of bytes a little at a time, while the arithmetic on others goes on.
class Lookahead {
 public:
  Lookahead() = default;
  /// The range lies at `offset` from `base`. It is done within so many `turns`.
  Lookahead(const uint8_t* base, size_t offset, size_t bytes, size_t turns, Fetching fetching)
      : base_(base),
        at_(offset),
        size_(round_up(bytes, kStreams * kCacheLine)),
        end_(offset + size_),
        step_(fetching == Fetching::interleaved ? size_ / kStreams : kCacheLine),
        lines_(divide_up(size_ / kCacheLine, turns)),
        turns_(lines_ == 0 ? 0 : divide_up(size_ / kCacheLine, lines_)) {}

  HWY_INLINE void advance() {
    if (turns_ == 0) return;
    --turns_;
    size_t count = lines_;
    do {
      prefetch(base_, at_);
      at_ += step_;
      at_ -= at_ < end_ ? 0 : size_ - kCacheLine;
    } while (--count != 0);
  }

  void finish() {
    while (turns_ != 0) advance();
  }

 private:
  const uint8_t* base_ = nullptr;
  size_t at_ = 0;
  size_t size_ = 0;
  size_t end_ = 0;
  size_t step_ = 0;
  size_t lines_ = 0;  ///< Of each turn.
  size_t turns_ = 0;  ///< Those that are left.
};

}  // namespace lacuna::LACUNA_TIER
