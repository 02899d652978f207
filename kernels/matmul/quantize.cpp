#include "kernels/matmul/levels.h"
#include "kernels/matmul/quantized_input.h"
#include "kernels/matmul/winograd.h"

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

HWY_INLINE LevelSum sum_levels(WordVector levels) {
  return add_lanes<kInputLayout.weight_offset, kInputLayout.sums_in_pairs>(levels);
}

HWY_INLINE void store_head(const Rounded& block, const uint8_t* levels, InputForm form,
                           uint8_t* head) {
  const auto store = [head](const auto& fields) { __builtin_memcpy(head, &fields, sizeof fields); };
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

[[maybe_unused]] HWY_INLINE void store_with_negations(const int8_t* levels, uint8_t* target) {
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

/// The scales are found in a pass of their own. Else each block would be one long chain of
/// operations that wait for each other.
template <InputForm kForm>
HWY_NOINLINE HWY_FLATTEN void quantize_blocks(const InputRow& input, uint8_t* quantized) {
  constexpr size_t kScaleBlocks = blocks_of_scale(kForm);
  constexpr auto kTopLevel = static_cast<float>(largest_input_level(kForm));
  const size_t cols = input.weights->cols;
  const auto group = TileGroup::around(input.token, input.tokens, divide_up(cols, kBlockCols));
  // A loop would become a masked load, which faults at a page's end under QEMU 7.2.
  float last[kBlockCols] = {};
  const size_t whole = cols / kBlockCols;
  __builtin_memcpy(last, input.numbers + whole * kBlockCols, cols % kBlockCols * sizeof(float));
  const auto numbers_of = [&, first = input.numbers](size_t block) {
    return block < whole ? first + block * kBlockCols : last;
  };

  float* const inverses = input.scratch;
  float* const scales = inverses + group.blocks;
  FloatVector poison = hn::Zero(Floats());
  for (size_t block = 0; block < group.blocks; block += kScaleBlocks) {
    const float largest = largest_size(numbers_of(block), kScaleBlocks * kBlockCols, poison);
    inverses[block] = largest > 1e-30F ? kTopLevel / largest : 0;
    scales[block] = largest * (1 / kTopLevel);
  }
  // Levels cannot be NaN, so the first scale carries it to the output.
  scales[0] += hn::GetLane(hn::SumOfLanes(Floats(), poison));

  uint8_t* target =
      quantized + group.levels_offset(kForm) + (input.token - group.first) * level_bytes(kForm);
  uint8_t* head =
      quantized + group.heads_offset(kForm) + (input.token - group.first) * head_bytes(kForm);
  for (size_t block = 0; block < group.blocks; ++block) {
    const size_t first = block / kScaleBlocks * kScaleBlocks;
    int8_t levels[kBlockCols];
    Rounded rounded{scales[first], {}};
    round_levels(numbers_of(block), hn::Set(Floats(), inverses[first]),
                 has_negations(kForm) ? levels : reinterpret_cast<int8_t*>(target), rounded.halves);
    if constexpr (has_negations(kForm)) store_with_negations(levels, target);
    if constexpr (is_gathered(kForm) && kInputLayout.gathering == Gathering::from_zero) {
      const hn::Full128<uint8_t> bytes;
      unroll<2>([&]<size_t kHalf>() LACUNA_INLINE_LAMBDA {
        uint8_t* half = target + 16 * kHalf;
        hn::StoreU(hn::Xor(hn::LoadU(bytes, half), hn::Set(bytes, 0x80)), bytes, half);
      });
    }
    store_head(rounded, target, kForm, head);
    target += group.tokens * level_bytes(kForm);
    head += group.tokens * head_bytes(kForm);
  }
}

}  // namespace

size_t quantized_bytes(size_t cols, InputForm form) {
  if (is_rotated(form)) return rotated_input_bytes(cols);
  return divide_up(cols, kBlockCols) * (level_bytes(form) + head_bytes(form));
}

void quantize(const InputRow& input, uint8_t* quantized) {
  if (input.weights->encoding.layout == Layout::rotated) return rotate_input(input, quantized);
  const InputForm form = tiled::format_of(input.weights->encoding).input;
  unroll<std::size(kInputForms)>([&]<size_t kIndex>() {
    constexpr InputForm kForm = kInputForms[kIndex];
    if constexpr (!is_rotated(kForm)) {
      if (form == kForm) quantize_blocks<kForm>(input, quantized);
    }
  });
}

}  // namespace lacuna::LACUNA_TIER
