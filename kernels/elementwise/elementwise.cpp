#include "kernels/elementwise/exp.h"
#include "kernels/prefetch.h"

namespace lacuna::LACUNA_TIER {
namespace {

/// Replaces each x by 1 + e^-x, which is 1 / sigmoid(x).
template <size_t kCount>
HWY_INLINE void to_sigmoid_divisors(FloatVector (&x)[kCount]) {
  const Floats d;
  unroll<kCount>([&]<size_t kIndex>() { x[kIndex] = hn::Min(hn::Neg(x[kIndex]), hn::Set(d, 80)); });
  fading_exp(x);
  unroll<kCount>([&]<size_t kIndex>() { x[kIndex] = hn::Add(hn::Set(d, 1), x[kIndex]); });
}

template <size_t kCount>
HWY_INLINE void activate_each(Activation activation, FloatVector (&x)[kCount]) {
  const Floats d;
  if (activation == Activation::identity) return;
  FloatVector divisors[kCount];
  unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
    const FloatVector own = divisors[kIndex] = x[kIndex];
    if (activation == Activation::sigmoid) x[kIndex] = hn::Set(d, 1);
    if (activation != Activation::gelu_tanh) return;
    // 1 + tanh(y) is twice the sigmoid of 2 y, so GELU is SiLU with a cubic inside.
    divisors[kIndex] = hn::Mul(
        own, hn::MulAdd(hn::Mul(own, own), hn::Set(d, 0.0713548163F), hn::Set(d, 1.59576912F)));
  });
  to_sigmoid_divisors(divisors);
  unroll<kCount>([&]<size_t kIndex>() { x[kIndex] = hn::Div(x[kIndex], divisors[kIndex]); });
}

HWY_INLINE FloatVector times(FloatVector x, const float* factors, size_t offset, size_t lanes) {
  return factors == nullptr ? x : hn::Mul(x, load_first(Floats(), factors + offset, lanes));
}

}  // namespace

HWY_FLATTEN void rms_norm(const float* x, const float* weights, float epsilon, size_t size,
                          float* out) {
  const Floats d;
  // Several sums take turns, so that none waits for its last term.
  FloatVector sums[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  const size_t whole = size / (4 * kLanes) * (4 * kLanes);
  for (size_t i = 0; i < whole; i += 4 * kLanes) {
    unroll<4>([&]<size_t kSum>() LACUNA_INLINE_LAMBDA {
      const FloatVector value = hn::LoadU(d, x + i + kSum * kLanes);
      sums[kSum] = hn::MulAdd(value, value, sums[kSum]);
    });
  }
  FloatVector squares = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for_each_vector(size - whole, [&](size_t i, size_t lanes) {
    const FloatVector value = load_first(d, x + whole + i, lanes);
    squares = hn::MulAdd(value, value, squares);
  });
  const float mean = hn::GetLane(hn::SumOfLanes(d, squares)) / static_cast<float>(size);
  const FloatVector scale = hn::Set(d, 1 / __builtin_sqrtf(mean + epsilon));
  for_each_vector(size, [&](size_t i, size_t lanes) {
    const FloatVector unit = hn::Mul(load_first(d, x + i, lanes), scale);
    store_first(times(unit, weights, i, lanes), d, out + i, lanes);
  });
}

HWY_FLATTEN void rotate(float* x, const float* cosines, const float* sines, size_t half) {
  const Floats d;
  for_each_vector(half, [&](size_t i, size_t lanes) {
    const FloatVector low = load_first(d, x + i, lanes);
    const FloatVector high = load_first(d, x + half + i, lanes);
    const FloatVector cosine = load_first(d, cosines + i, lanes);
    const FloatVector sine = load_first(d, sines + i, lanes);
    store_first(hn::NegMulAdd(high, sine, hn::Mul(low, cosine)), d, x + i, lanes);
    store_first(hn::MulAdd(low, sine, hn::Mul(high, cosine)), d, x + half + i, lanes);
  });
}

HWY_FLATTEN void activate(Activation activation, float* gate, const float* up, size_t size) {
  const Floats d;
  for_each_four_vectors(size, [&]<size_t kCount>(size_t first, size_t lanes) {
    FloatVector x[kCount];
    unroll<kCount>(
        [&]<size_t kIndex>() { x[kIndex] = load_first(d, gate + first + kIndex * kLanes, lanes); });
    activate_each(activation, x);
    unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA {
      const size_t at = first + kIndex * kLanes;
      store_first(times(x[kIndex], up, at, lanes), d, gate + at, lanes);
    });
  });
}

HWY_FLATTEN void soft_cap(float* x, float cap, size_t size) {
  const Floats d;
  for_each_vector(size, [&](size_t i, size_t lanes) {
    const FloatVector value = load_first(d, x + i, lanes);
    FloatVector divisor[] = {hn::Mul(value, hn::Set(d, 2 / cap))};
    to_sigmoid_divisors(divisor);
    const FloatVector raised = hn::Div(hn::Set(d, 2 * cap), divisor[0]);
    const FloatVector poison = hn::Sub(value, value);
    store_first(hn::Add(hn::Sub(raised, hn::Set(d, cap)), poison), d, x + i, lanes);
  });
}

HWY_FLATTEN void add(float* sum, const float* addend, size_t size) {
  const Floats d;
  for_each_vector(size, [&](size_t i, size_t lanes) {
    const FloatVector total =
        hn::Add(load_first(d, sum + i, lanes), load_first(d, addend + i, lanes));
    store_first(total, d, sum + i, lanes);
  });
}

HWY_FLATTEN void scale(float* x, float factor, size_t size) {
  const Floats d;
  for_each_vector(size, [&](size_t i, size_t lanes) {
    store_first(hn::Mul(load_first(d, x + i, lanes), hn::Set(d, factor)), d, x + i, lanes);
  });
}

HWY_FLATTEN bool are_finite(const float* numbers, size_t size) {
  const Floats d;
  FloatVector poison = hn::Zero(d);
  for_each_vector(size, [&](size_t i, size_t lanes) {
    const FloatVector x = load_first(d, numbers + i, lanes);
    poison = hn::Or(poison, hn::Sub(x, x));
  });
  return hn::AllTrue(d, hn::Eq(poison, hn::Zero(d)));
}

HWY_FLATTEN uint32_t read_memory(const uint8_t* bytes, size_t size, size_t streams,
                                 Fetching fetching) {
  const hn::ScalableTag<uint32_t> d;
  constexpr size_t kVectorBytes = kLanes * sizeof(uint32_t);
  const size_t length = size / streams;
  const Prefetcher prefetcher(fetching);
  auto result = hn::Zero(d);
  for (size_t offset = 0; offset < length; offset += kCacheLine) {
    for (const uint8_t* line = bytes + offset; line < bytes + size; line += length) {
      if (streams == 1) {
        prefetcher.pass<kCacheLine>(line);
      } else {
        prefetch(line, 4096 / streams);
      }
      unroll<kCacheLine / kVectorBytes>([&]<size_t kVector>() {
        result = hn::Xor(result, load_bytes(d, line + kVector * kVectorBytes));
      });
    }
  }
  uint32_t lanes[kLanes];
  hn::StoreU(result, d, lanes);
  uint32_t word = 0;
  for (const uint32_t lane : lanes) word ^= lane;
  return word;
}

}  // namespace lacuna::LACUNA_TIER
