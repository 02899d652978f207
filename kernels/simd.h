// The files of this folder are compiled once for each tier, with its flags, in the namespace
// LACUNA_TIER. They must use no inline function that other files share, the standard library's
// included: the linker keeps one copy, and it may be the one with AVX-512 in it.
#pragma once

#include <hwy/base.h>

// Highway 1.0.3 ignores HWY_DISABLE_ATTR, and would switch on the crypto extension.
#undef HWY_PUSH_ATTRIBUTES
#undef HWY_POP_ATTRIBUTES
#define HWY_PUSH_ATTRIBUTES(targets)
#define HWY_POP_ATTRIBUTES

// A sanitizer turns on Highway's assertions, and its library, which reports them, is not linked.
#undef HWY_ABORT
#define HWY_ABORT(...) __builtin_trap()

#include <hwy/highway.h>

#include "kernels/kernels.h"

// HWY_FLATTEN does not reach every nested lambda, and a call would put the weights in memory.
#define LACUNA_INLINE_LAMBDA __attribute__((always_inline))

namespace lacuna::LACUNA_TIER {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using FloatVector = hn::Vec<Floats>;
constexpr size_t kLanes = hn::MaxLanes(Floats());
static_assert(kLanes >= 4, "the tier's flags do not select a vector target of Highway");

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr size_t kRegisters = 32;
#else
constexpr size_t kRegisters = 16;
#endif

constexpr size_t kCacheLine = 64;
/// Adding this rounds a float to a whole number, and leaves that in the low bits.
constexpr float kRounder = 0x1.8p23F;

constexpr size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
constexpr size_t larger(size_t a, size_t b) { return a < b ? b : a; }

/// Calls `body<0>()` to `body<kCount - 1>()`, so that arrays of vectors stay in registers.
template <size_t kCount, size_t kIndex = 0, class Body>
HWY_INLINE void unroll(const Body& body) {
  if constexpr (kIndex < kCount) {
    body.template operator()<kIndex>();
    unroll<kCount, kIndex + 1>(body);
  }
}

/// Calls `body<outer, inner>()` for each pair.
template <size_t kOuter, size_t kInner, class Body>
HWY_INLINE void unroll_both(const Body& body) {
  unroll<kOuter * kInner>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
    body.template operator()<kIndex / kInner, kIndex % kInner>();
  });
}

/// Calls `body<count>()`, for a count from 1 to kMost.
template <size_t kMost, class Body>
HWY_INLINE void with_constant(size_t count, const Body& body) {
  if constexpr (kMost > 0) {
    if (count == kMost) return body.template operator()<kMost>();
    with_constant<kMost - 1>(count, body);
  }
}

template <class T>
HWY_INLINE T load_scalar(const void* source) {
  T value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

/// Loads through bytes, since files put numbers at any offset.
template <class D>
HWY_INLINE hn::Vec<D> load_bytes(D d, const void* source) {
  const hn::Repartition<uint8_t, D> bytes;
  return hn::BitCast(d, hn::LoadU(bytes, static_cast<const uint8_t*>(source)));
}

/// Highway 1.0.3's Iota is a scalar loop.
template <class D>
HWY_INLINE hn::Vec<D> lane_numbers(D d) {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return hn::LoadU(d, kNumbers);
}

/// The first `count` lanes; the others are zero, and their memory is not touched.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const float* source, size_t count) {
  if (count >= hn::MaxLanes(d)) return hn::LoadU(d, source);
  float lanes[hn::MaxLanes(d)] = {};
  __builtin_memcpy(lanes, source, count * sizeof(float));
  return hn::LoadU(d, lanes);
}

template <class D>
HWY_INLINE void store_first(hn::Vec<D> vector, D d, float* target, size_t count) {
  if (count >= hn::MaxLanes(d)) return hn::StoreU(vector, d, target);
  float lanes[hn::MaxLanes(d)];
  hn::StoreU(vector, d, lanes);
  __builtin_memcpy(target, lanes, count * sizeof(float));
}

/// Calls `body(offset, lanes)` over `size` numbers. The calls for whole vectors get a constant.
template <class Body>
HWY_INLINE void for_each_vector(size_t size, const Body& body) {
  size_t offset = 0;
  for (; offset + kLanes <= size; offset += kLanes) body(offset, kLanes);
  if (offset < size) body(offset, size - offset);
}

/// The same, by `body<count>(offset, lanes)` for four whole vectors at once as long as there are
/// so many. That is for operations that wait for each other.
template <class Body>
HWY_INLINE void for_each_four_vectors(size_t size, const Body& body) {
  const size_t whole = size / (4 * kLanes) * (4 * kLanes);
  for (size_t at = 0; at < whole; at += 4 * kLanes) body.template operator()<4>(at, kLanes);
  for_each_vector(size - whole, [&](size_t at, size_t lanes) LACUNA_INLINE_LAMBDA {
    body.template operator()<1>(whole + at, lanes);
  });
}

/// Makes the compiler take a vector as it is, in a register. Else it regroups sums until they
/// spill.
template <class Vector>
HWY_INLINE void pin(Vector& vector) {
#if HWY_ARCH_X86
  __asm__ volatile("" : "+v"(vector.raw));
#else
  __asm__ volatile("" : "+w"(vector.raw));
#endif
}

size_t quantized_bytes(size_t cols, InputForm form);
size_t rotated_input_bytes(size_t cols);
void quantize(const InputRow& input, uint8_t* quantized);
void rotate_input(const InputRow& input, uint8_t* quantized);
void multiply_rotated(const Product& product, size_t first_row, size_t end_row);
void multiply_tiles(const Product& product, size_t first_row, size_t end_row);
void make_sketch(const sketch::Making& work, size_t first_row, size_t end_row);
void bound_rows(const sketch::Product& product, size_t first_row, size_t end_row);
uint64_t repeat_dots(size_t rounds);
void store_integers(const SegmentShape& shape, uint8_t* segment, size_t position, const float* key,
                    const float* value);
void round_query(const SegmentShape& shape, Query& query);
void unrotate_result(const SegmentShape& shape, const Query& query, float* output);
extern const AttentionKernels kIntegerAttention;

}  // namespace lacuna::LACUNA_TIER

// A tier that differs from another only in its dot product takes these from that one.
namespace lacuna::LACUNA_FLOAT_TIER {

void multiply_rows(const Product& product, size_t first_row, size_t end_row);
void add_outer_products(const OuterProducts& work);
void store_floats(const SegmentShape& shape, uint8_t* segment, size_t position, const float* key,
                  const float* value);
extern const AttentionKernels kFloatAttention;
void convolve(Filter filter, float* x, size_t size);
void delta_rule(float* state, size_t key_dim, size_t value_dim, const DeltaStep* steps,
                size_t count);
void rms_norm(const float* x, const float* weights, float epsilon, size_t size, float* out);
void rotate(float* x, const float* cosines, const float* sines, size_t half);
void activate(Activation activation, float* gate, const float* up, size_t size);
void soft_cap(float* x, float cap, size_t size);
void add(float* sum, const float* addend, size_t size);
void scale(float* x, float factor, size_t size);
bool are_finite(const float* numbers, size_t size);
void group_maxima(const float* x, size_t size, float* maxima);
double sum_exponentials(const float* x, size_t size, float top, float factor);
uint32_t read_memory(const uint8_t* bytes, size_t size, size_t streams, Fetching fetching);

}  // namespace lacuna::LACUNA_FLOAT_TIER
