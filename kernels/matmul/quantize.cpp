#include "kernels/matmul/levels.h"
#include "kernels/matmul/quantized_input.h"
#include "kernels/x86/winograd.h"

namespace lacuna::LACUNA_TIER {
namespace {

using tiled::kBlockCols;

/// A block's scale, and for each half of it, lanes that add up to the sum of its levels.
struct Rounded {
  float scale;
  WordVector halves[2];
};

/// Of `count` numbers. `poison` stays zero unless one is infinite or NaN.
HWY_INLINE float largest_size(const float* numbers, size_t count, FloatVector& poison) {
  const Floats d;
  FloatVector top = hn::Zero(d);
  for (const float* end = numbers + count; numbers != end; numbers += kBlockCols) {
    unroll<kBlockCols / kLanes>([&]<size_t kVector>() {
      const FloatVector x = hn::LoadU(d, numbers + kVector * kLanes);
      top = hn::Max(top, hn::Abs(x));
      poison = hn::Or(poison, hn::Sub(x, x));
    });
  }
  return hn::GetLane(hn::MaxOfLanes(d, top));
}

HWY_INLINE Rounded round_block(const float* numbers, float largest, float top_level,
                               int8_t* levels) {
  Rounded rounded{largest * (1 / top_level), {}};
  round_levels(numbers, hn::Set(Floats(), largest > 1e-30F ? top_level / largest : 0), levels,
               rounded.halves);
  return rounded;
}

HWY_INLINE LevelSum sum_levels(WordVector levels) {
  return add_lanes<kInputLayout.weight_offset, kInputLayout.sums_in_pairs>(levels);
}

HWY_INLINE void store_head(const Rounded& block, const uint8_t* levels, InputForm form,
                           uint8_t* target) {
  const auto store = [target](const auto& head) { __builtin_memcpy(target, &head, sizeof head); };
  const auto scaled = [&](LevelSum sum) { return block.scale * static_cast<float>(sum.sum); };
  if (form == InputForm::halved) {
    const LevelSum first = sum_levels(block.halves[0]);
    const LevelSum second = sum_levels(block.halves[1]);
    return store(HalvedHead{
        block.scale, {first.offset_share, second.offset_share}, {scaled(first), scaled(second)}});
  }
  const LevelSum all = sum_levels(hn::Add(block.halves[0], block.halves[1]));
  if (form != InputForm::narrow) return store(BlockHead{block.scale, {all.offset_share}});
  store(NarrowHead{block.scale, {all.offset_share}, {scaled(all)}, winograd_share(levels)});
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
  if (is_rotated(form)) return rotated_input_bytes(cols);
  return divide_up(cols, kBlockCols) * (level_bytes(form) + head_bytes(form));
}

HWY_FLATTEN void quantize(const InputRow& input, uint8_t* quantized) {
  if (input.weights->encoding.layout == Layout::rotated) return rotate_input(input, quantized);
  const size_t cols = input.weights->cols;
  const InputForm form = tiled::format_of(input.weights->encoding).input;
  const TileGroup group(input.token, input.tokens, cols, form);
  const auto top_level = static_cast<float>(largest_input_level(form));
  const size_t scale_blocks = blocks_of_scale(form);
  float largest = 0;
  FloatVector poison = hn::Zero(Floats());
  for (size_t block = 0; block < group.blocks; ++block) {
    const float* numbers = input.numbers + block * kBlockCols;
    float padded[kBlockCols];
    if (const size_t left = cols - block * kBlockCols; left < kBlockCols) {
      // A loop would become a masked load, which faults at a page's end under QEMU 7.2.
      __builtin_memset(padded, 0, sizeof padded);
      __builtin_memcpy(padded, numbers, left * sizeof(float));
      numbers = padded;
    }
    if (block % scale_blocks == 0)
      largest = largest_size(numbers, scale_blocks * kBlockCols, poison);
    const size_t slot = block * group.tokens + input.token - group.first;
    uint8_t* target = quantized + group.levels_offset + slot * level_bytes(form);
    int8_t levels[kBlockCols];
    Rounded rounded = round_block(numbers, largest, top_level,
                                  has_negations(form) ? levels : reinterpret_cast<int8_t*>(target));
    if (has_negations(form)) store_with_negations(levels, target);
    if (is_gathered(form) && kInputLayout.gathering == Gathering::from_zero) {
      for (size_t col = 0; col < kBlockCols; ++col) target[col] ^= 0x80;
    }
    // Levels cannot be NaN, so the last scale carries it to the output.
    if (block + scale_blocks == group.blocks)
      rounded.scale += hn::GetLane(hn::SumOfLanes(Floats(), poison));
    store_head(rounded, target, form, quantized + group.heads_offset + slot * head_bytes(form));
  }
}

}  // namespace lacuna::LACUNA_TIER
