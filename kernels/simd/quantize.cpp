#include "kernels/simd/quantized_input.h"

namespace lacuna::LACUNA_TIER {
namespace {

using tiled::kBlockCols;

/// `poison` stays zero unless a number is infinite or NaN.
HWY_INLINE BlockHead quantize_block(const float* numbers, int8_t* levels, FloatVector& poison) {
  const Floats d;
  const hn::RebindToSigned<Floats> words;
  const hn::Rebind<int8_t, Floats> bytes;
  constexpr size_t kVectors = kBlockCols / kLanes;
  FloatVector top = hn::Zero(d);
  unroll<kVectors>([&]<size_t kVector>() {
    const FloatVector x = hn::LoadU(d, numbers + kVector * kLanes);
    top = hn::Max(top, hn::Abs(x));
    poison = hn::Or(poison, hn::Sub(x, x));
  });
  const float largest = hn::GetLane(hn::MaxOfLanes(d, top));
  const FloatVector inverse = hn::Set(d, largest > 1e-30F ? 127 / largest : 0);
  auto sum = hn::Zero(words);
  unroll<kVectors>([&]<size_t kVector>() {
    // Adding 1.5 * 2^23 rounds to the nearest integer, and leaves it in the low bits.
    const FloatVector rounder = hn::Set(d, 0x1.8p23F);
    const FloatVector shifted =
        hn::MulAdd(hn::LoadU(d, numbers + kVector * kLanes), inverse, rounder);
    const auto level = hn::Sub(hn::BitCast(words, shifted), hn::BitCast(words, rounder));
    hn::StoreU(hn::DemoteTo(bytes, level), bytes, levels + kVector * kLanes);
    sum = hn::Add(sum, level);
  });
  const auto total = static_cast<uint32_t>(hn::GetLane(hn::SumOfLanes(words, sum)));
  const uint32_t share = total * (0U - kInputLayout.weight_offset);
  return {largest * (1.0F / 127),
          static_cast<int32_t>(kInputLayout.sums_in_pairs ? share & 0xFFFF : share)};
}

HWY_INLINE void store_with_negations(const int8_t* levels, uint8_t* target) {
  const hn::Full128<int8_t> bytes;
  const hn::Full128<uint64_t> octets;
  const hn::Full128<uint8_t> out;
  unroll<2>([&]<size_t kHalf>() {
    const auto sixteen = hn::LoadU(bytes, levels + 16 * kHalf);
    const auto plain = hn::BitCast(octets, sixteen);
    const auto negated = hn::BitCast(octets, hn::Neg(sixteen));
    uint8_t* tables = target + 32 * kHalf;
    hn::StoreU(hn::BitCast(out, hn::InterleaveLower(octets, plain, negated)), out, tables);
    hn::StoreU(hn::BitCast(out, hn::InterleaveUpper(octets, plain, negated)), out, tables + 16);
  });
}

}  // namespace

size_t quantized_bytes(size_t cols, InputForm form) {
  return divide_up(cols, kBlockCols) * (level_bytes(form) + sizeof(BlockHead));
}

HWY_FLATTEN void quantize(const float* row, size_t cols, size_t token, size_t tokens,
                          InputForm form, uint8_t* quantized) {
  const TokenRun run(token, tokens, cols, form);
  FloatVector poison = hn::Zero(Floats());
  for (size_t block = 0; block < run.blocks; ++block) {
    const float* numbers = row + block * kBlockCols;
    float padded[kBlockCols];
    if (const size_t left = cols - block * kBlockCols; left < kBlockCols) {
      // A loop would become a masked load, which faults at a page's end under QEMU 7.2.
      __builtin_memset(padded, 0, sizeof padded);
      __builtin_memcpy(padded, numbers, left * sizeof(float));
      numbers = padded;
    }
    const size_t slot = block * run.tokens + token - run.first;
    uint8_t* target = quantized + run.levels_offset + slot * level_bytes(form);
    BlockHead head{};
    if (has_negations(form)) {
      int8_t levels[kBlockCols];
      head = quantize_block(numbers, levels, poison);
      store_with_negations(levels, target);
    } else {
      head = quantize_block(numbers, reinterpret_cast<int8_t*>(target), poison);
    }
    // Levels cannot be NaN, so the last scale carries it to the output.
    if (block + 1 == run.blocks) head.scale += hn::GetLane(hn::SumOfLanes(Floats(), poison));
    __builtin_memcpy(quantized + run.heads_offset + slot * sizeof head, &head, sizeof head);
  }
}

}  // namespace lacuna::LACUNA_TIER
