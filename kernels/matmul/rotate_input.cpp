// Takes one token's activations into the basis of rotated weights, and rounds them.
#include "kernels/elementwise/hadamard.h"
#include "kernels/matmul/byte_notes.h"
#include "kernels/matmul/levels.h"
#include "kernels/matmul/token_group.h"
#include "kernels/matmul/winograd.h"
#include "kernels/unpack/weave.h"

namespace lacuna::LACUNA_TIER {
namespace {

using rotated::kSpanCols;

/// The factors, and the stages of the transform that stay within a span.
HWY_INLINE void start_span(const float* numbers, const uint8_t* factors, float* out) {
  const Floats d;
  FloatVector vectors[kSpanCols / kLanes];
  unroll<kSpanCols / kLanes>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
    vectors[kVector] = transform_lanes(hn::Mul(hn::LoadU(d, numbers + kVector * kLanes),
                                               widen<Dtype::bf16>(d, factors, kVector * kLanes)));
  });
  transform_across(vectors);
  unroll<kSpanCols / kLanes>(
      [&]<size_t kVector>() { hn::StoreU(vectors[kVector], d, out + kVector * kLanes); });
}

/// The other stages. `top` follows the largest size, and `poison` stays zero unless a number is
/// infinite or NaN.
template <size_t kSpans>
HWY_INLINE void join_spans(float* numbers, FloatVector& top, FloatVector& poison) {
  const Floats d;
  for (size_t col = 0; col < kSpanCols; col += kLanes) {
    FloatVector vectors[kSpans];
    unroll<kSpans>(
        [&]<size_t kSpan>() { vectors[kSpan] = hn::LoadU(d, numbers + kSpan * kSpanCols + col); });
    transform_across(vectors);
    unroll<kSpans>([&]<size_t kSpan>() {
      top = hn::Max(top, hn::Abs(vectors[kSpan]));
      hn::StoreU(vectors[kSpan], d, numbers + kSpan * kSpanCols + col);
    });
    // Every number has a part in each result.
    poison = hn::Or(poison, hn::Sub(vectors[0], vectors[0]));
  }
}

/// Returns the largest size, or NaN.
HWY_INLINE float rotate_row(const Tensor& weights, const float* row, float* out) {
  const Floats d;
  const size_t cols = weights.cols;
  for (size_t col = 0; col < cols; col += kSpanCols) {
    const float* numbers = row + col;
    if (cols - col < kSpanCols) {
      __builtin_memset(out + col, 0, kSpanCols * sizeof(float));
      __builtin_memcpy(out + col, numbers, (cols - col) * sizeof(float));
      numbers = out + col;
    }
    start_span(numbers, weights.values + col * sizeof(uint16_t), out + col);
  }
  FloatVector top = hn::Zero(d);
  FloatVector poison = hn::Zero(d);
  for (size_t col = 0, width = 0; col < cols; col += width) {
    width = rotated::transform_cols(col, cols);
    unroll<__builtin_ctz(rotated::kWidestTransform / kSpanCols) + 1>([&]<size_t kStages>() {
      if (width == kSpanCols << kStages) join_spans<1 << kStages>(out + col, top, poison);
    });
  }
  return hn::GetLane(hn::MaxOfLanes(d, top)) + hn::GetLane(hn::SumOfLanes(d, poison));
}

HWY_INLINE void write_note(uint8_t* block, size_t index, const auto& note) {
  __builtin_memcpy(block + tiled::kBlockCols + index * sizeof(int32_t), &note, sizeof note);
}

HWY_INLINE void write_share(uint8_t* block, size_t index, WordVector levels) {
  write_note(block, index, add_lanes<kShareOffset, kSumsInPairs>(levels).offset_share);
}

HWY_INLINE void write_byte_notes(uint8_t* block) {
  const ByteNotes notes = byte_notes(block);
  write_note(block, kRiskySteps, notes.risky_steps);
  write_note(block, kNormLimits, notes.norm_limits);
  write_note(block, kHalfShares, notes.half_shares);
  write_note(block, kByteShares, notes.byte_shares);
}

/// Whether a batch's blocks get all their notes in a pass of their own.
constexpr bool has_late_notes(InputForm form) {
  return is_narrow(form) ? kHasWinograd : kSumsInPairs;
}

/// Writes a span's levels and shares. The result's lanes add up to the sum of the levels.
HWY_INLINE WordVector round_span(float* numbers, FloatVector inverse, InputForm form, bool is_batch,
                                 uint8_t* const (&blocks)[2]) {
  const bool is_woven = kSumsInPairs && is_batch && is_narrow(form);
  // A panel of bytes has taken in the sub-scales, so its offset waits for the end of the row.
  const bool needs_shares = !is_batch || (RowDot<4>::kPanelBits != 8 && !has_late_notes(form));
  if (is_woven) weave_span(numbers);
  WordVector levels = hn::Zero(Words());
  for (uint8_t* block : blocks) {
    WordVector halves[2];
    round_levels(numbers, inverse, reinterpret_cast<int8_t*>(block), halves);
    numbers += tiled::kBlockCols;
    const WordVector both = hn::Add(halves[0], halves[1]);
    levels = hn::Add(levels, both);
    if (needs_shares) write_share(block, kBlockShare, both);
    if (!needs_shares || !kSumsInPairs) continue;
    write_share(block, kHalfShares, halves[0]);
    write_share(block, kHalfShares + 1, halves[1]);
  }
  if (is_woven) write_share(blocks[0], kSpanShare, levels);
  return levels;
}

}  // namespace

size_t rotated_input_bytes(size_t cols) { return rotated_token_bytes(cols); }

HWY_FLATTEN void rotate_input(const InputRow& input, uint8_t* quantized) {
  const Floats d;
  const size_t cols = input.weights->cols;
  const float largest = rotate_row(*input.weights, input.numbers, input.scratch);
  const InputForm form = rotated::input_form(info(input.weights->encoding.dtype).bits);
  const auto top_level = static_cast<float>(largest_input_level(form));
  const FloatVector inverse = hn::Set(d, largest > 1e-30F ? top_level / largest : 0);
  const auto group = TokenGroup::around(input.token, input.tokens, cols);
  const bool is_batch = input.tokens > kFewTokens;
  const size_t spans = divide_up(cols, kSpanCols);
  WordVector all_levels = hn::Zero(Words());
  for (size_t span = 0; span < spans; ++span) {
    uint8_t* const blocks[] = {quantized + group.block_offset(2 * span, input.token),
                               quantized + group.block_offset(2 * span + 1, input.token)};
    all_levels = hn::Add(
        all_levels, round_span(input.scratch + span * kSpanCols, inverse, form, is_batch, blocks));
  }
  // In a pass of their own, since a block's notes would wait long for its levels.
  for (size_t index = 0; is_batch && has_late_notes(form) && index < 2 * spans; ++index) {
    uint8_t* block = quantized + group.block_offset(index, input.token);
    if (is_narrow(form)) {
      write_note(block, kBlockShare, winograd_share(block));
    } else {
      write_byte_notes(block);
    }
  }
  const TokenHead head{largest * (1 / top_level), add_lanes<0, false>(all_levels).sum};
  __builtin_memcpy(quantized + group.head_offset(input.token), &head, sizeof head);
}

}  // namespace lacuna::LACUNA_TIER
