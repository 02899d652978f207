#include <cmath>
#include <numeric>

#include "engine/compress/round_rows.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"
#include "formats/weights/hadamard.h"
#include "formats/weights/half.h"
#include "formats/weights/packed_tensor.h"
#include "formats/weights/pattern.h"
#include "formats/weights/tiled.h"
#include "tests/kernels/tier_test.h"

namespace lacuna {
namespace {

std::vector<Encoding> tiled_encodings() {
  std::vector<Encoding> encodings;
  encodings.reserve(kTileFormats.size());
  for (const TileFormat& format : kTileFormats) {
    encodings.push_back(tiled::encoding_of(format));
  }
  return encodings;
}

/// `cols`, or the next width that tiles of this encoding can have.
size_t fitting_width(Encoding encoding, size_t cols) {
  return round_up(cols, std::max({size_t{1}, tiled::format_of(encoding).scales.span_cols,
                                  encoding.group_size}));
}

bool has_spans(Encoding encoding) {
  return encoding.layout == Layout::tiled && !has_row_scales(tiled::format_of(encoding));
}

/// For an encoding that has spans. `fill(row, span)` gives each of them.
template <class Fill>
PackedTensor pack_spans(Encoding encoding, size_t rows, size_t cols, const Fill& fill) {
  PackedTensor packed(encoding, rows, cols);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t index = 0; index < cols / tiled::format_of(encoding).scales.span_cols; ++index) {
      tiled::RowSpan span{};
      fill(row, span);
      packed.tile_row(row).write_span(index, span);
    }
  }
  return packed;
}

/// Four rows: the lowest and the highest level, each under the highest and the lowest sub-scale.
PackedTensor extreme_rows(Encoding encoding, size_t cols) {
  if (has_spans(encoding)) {
    const TileFormat& format = tiled::format_of(encoding);
    const unsigned lowest = format.levels.coding == Coding::signed_byte ? 0x80 : 0;
    return pack_spans(encoding, 4, cols, [&](size_t row, tiled::RowSpan& span) {
      span.scale = span.minimum_scale = float_to_fp16(1);
      const uint8_t sub_scale = format.scales.sub_scale_bits == 4 ? 15 : row < 2 ? 0x7F : 0x80;
      std::ranges::fill(span.sub_scales, sub_scale);
      std::ranges::fill(span.minimum_sub_scales, sub_scale);
      std::ranges::fill(span.codes, static_cast<uint8_t>(row % 2 == 0 ? lowest : ~lowest));
    });
  }
  const Grid grid(encoding, cols);
  PackedTensor packed(encoding, 4, cols);
  for (size_t row = 0; row < 4; ++row) {
    const int8_t sub_scale = row < 2 ? 127 : -128;
    std::vector<float> weights(
        cols, (row % 2 == 0 ? grid.lowest : grid.highest) * static_cast<float>(sub_scale));
    if (encoding.pattern.m != 0) keep_largest(weights, encoding.pattern);
    packed.write_scaled(row, weights.data(), grid,
                        {1, std::vector(cols / grid.block_cols, sub_scale)});
  }
  return packed;
}

/// `fill(block)` gives each block of each tile. The factors are powers of two, of both signs.
template <class Fill>
PackedTensor pack_rotated(Dtype dtype, size_t rows, size_t cols, const Fill& fill) {
  PackedTensor packed({dtype, Layout::rotated}, rows, cols);
  const rotated::Writer writer = packed.rotated_writer();
  std::vector<float> numbers(std::max(cols, rows + tiled::kTileRows));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = i % 3 == 0 ? -2 : i % 7 == 0 ? 0.5F : 1;
  writer.write_factors(numbers);
  for (size_t row = 0; row < rows; row += tiled::kTileRows) {
    writer.write_scales(row, &numbers[row]);
    for (size_t index = 0; index < rotated::padded_cols(cols) / tiled::kBlockCols; ++index) {
      rotated::Block block;
      fill(block);
      writer.write_block(row, index, block);
    }
  }
  return packed;
}

void fill_with_top_level(rotated::Block& block) {
  block.choices.fill(0);
  for (auto& column : block.levels) column.fill(127);
}

/// The input that the weights' rotation turns into `levels`. Their rows must be whole spans.
std::vector<float> unrotated(std::vector<float> levels, const Tensor& weights) {
  for (size_t first = 0, width = 0; first < levels.size(); first += width) {
    width = rotated::transform_cols(first % weights.cols, weights.cols);
    hadamard(std::span(levels).subspan(first, width));
    for (size_t i = first; i < first + width; ++i) {
      const float factor = bf16_to_float(load<uint16_t>(weights.values + i % weights.cols * 2));
      levels[i] /= factor * static_cast<float>(width);
    }
  }
  return levels;
}

/// The signs are all alike, then differ between the two pairs of each step, and then between
/// blocks.
std::vector<float> extreme_input(size_t cols) {
  std::vector<float> input;
  for (const auto& step : {std::array<float, 4>{-127, -127, -127, -127},
                           {127, 127, 127, 127},
                           {127, 127, -127, -127},
                           {-127, -127, 127, 127}}) {
    for (size_t col = 0; col < cols; ++col) input.push_back(step[col % 4]);
  }
  for (size_t col = 0; col < cols; ++col) input.push_back(col / 32 % 2 == 0 ? 127 : -127);
  return input;
}

std::vector<Encoding> row_encodings() {
  std::vector<Encoding> encodings;
  for (const WeightType& type : kWeightTypes) {
    for (const Layout layout : {Layout::flat, Layout::compact}) {
      for (const Pattern pattern :
           std::vector<Pattern>{{}, {2, 4}, {1, 2}, {3, 8}, {8, 16}, {9, 32}, {2, 5}, {7, 12}}) {
        encodings.push_back({type.dtype, layout, pattern});
        if (!type.is_integer) continue;
        for (const size_t group : {6U, 32U})
          encodings.push_back({type.dtype, layout, pattern, group});
      }
    }
  }
  return encodings;
}

class Products : public TierTest {
 protected:
  /// Every buffer ends at a guard page. Whole tensors prefer additions, and grains do not.
  static std::vector<float> multiply(const Kernels& tier, const Tensor& weights,
                                     std::span<const float> input, size_t rows_at_once = 1 << 20) {
    const size_t tokens = input.size() / weights.cols;
    const GuardedBytes numbers(
        {reinterpret_cast<const uint8_t*>(input.data()), input.size_bytes()});
    const GuardedBytes output(tokens * weights.rows * sizeof(float));
    const std::optional<InputForm> form = input_form(weights.encoding);
    const GuardedBytes quantized(tokens *
                                 tier.quantized_bytes(weights.cols, form.value_or(InputForm{})));
    const GuardedBytes scratch(input_scratch_size(weights.cols) * sizeof(float));
    for (size_t token = 0; form && token < tokens; ++token) {
      tier.quantize(
          {&weights, numbers.floats() + token * weights.cols, token, tokens, scratch.floats()},
          quantized.data());
    }
    for (size_t row = 0; row < weights.rows; row += rows_at_once) {
      (form ? tier.multiply_tiles : tier.multiply_rows)(
          {&weights, numbers.floats(), quantized.data(), tokens, output.floats(), weights.rows,
           row % 64 == 0 ? Fetching::interleaved : Fetching::in_order, 0,
           rows_at_once != kRowGrain},
          row, std::min(row + rows_at_once, weights.rows));
    }
    return {output.floats(), output.floats() + tokens * weights.rows};
  }

  static void expect_right(const Tensor& weights, std::span<const float> input, double tolerance) {
    SCOPED_TRACE(encoding_name(weights.encoding) + " group " +
                 std::to_string(weights.encoding.group_size) + " width " +
                 std::to_string(weights.cols));
    const std::vector<float> batch = multiply(kernels(), weights, input);
    EXPECT_LT(relative_error(batch, multiply(reference(), weights, input)), tolerance);
    EXPECT_EQ(batch, multiply(kernels(), weights, input, kRowGrain));
    const std::vector<float> last = multiply(kernels(), weights, input.last(weights.cols));
    EXPECT_TRUE(std::ranges::equal(last, std::span(batch).last(weights.rows)));
  }

  /// Random values, also under cleared mask bits.
  GuardedBytes random_rows(Encoding encoding, size_t rows, size_t cols) {
    const Sections sizes = section_sizes(encoding, rows, cols);
    GuardedBytes bytes(static_cast<size_t>(sizes.total()));
    std::generate_n(bytes.data(), sizes.total(), [&] { return static_cast<uint8_t>(random_()); });
    const bool is_integer = info(encoding.dtype).is_integer;
    const auto count = static_cast<size_t>(
        is_integer ? sizes.scales / 4 : sizes.values * 8 / info(encoding.dtype).bits);
    const std::vector<float> numbers = random_floats(count, random_);
    for (size_t i = 0; i < count; ++i) {
      encode_float(is_integer ? Dtype::fp32 : encoding.dtype, numbers[i],
                   bytes.data() + (is_integer ? sizes.values : 0), i);
    }
    if (encoding.layout == Layout::compact) {
      const PackedTensor masks =
          random_packed({Dtype::fp32, Layout::compact, encoding.pattern}, rows, cols);
      std::copy_n(masks.view().masks, sizes.masks, bytes.data() + sizes.values + sizes.scales);
    }
    return bytes;
  }

  /// Any codes and sub-scales, under scales of both signs, some of them subnormal. As a quantizer's
  /// do, the minimums roughly center the weights.
  void randomize(const TileFormat& format, tiled::RowSpan& span) {
    const auto random_bits = [&](unsigned bits) {
      return static_cast<uint8_t>(random_() % (1U << bits));
    };
    const float scale = random_floats(1, random_)[0] * 0x1p-12F;
    span.scale = float_to_fp16(scale);
    span.minimum_scale = float_to_fp16(-scale * static_cast<float>(largest_level(format)) / 2);
    for (size_t group = 0; group < std::size(span.sub_scales); ++group) {
      span.sub_scales[group] = random_bits(format.scales.sub_scale_bits);
      span.minimum_sub_scales[group] = span.sub_scales[group] ^ random_bits(2);
    }
    std::generate_n(span.codes, format.scales.span_cols, [&] { return random_bits(format.bits); });
  }

  PackedTensor random_packed(Encoding encoding, size_t rows, size_t cols) {
    if (has_spans(encoding)) {
      return pack_spans(encoding, rows, cols, [&](size_t /*row*/, tiled::RowSpan& span) {
        randomize(tiled::format_of(encoding), span);
      });
    }
    PackedTensor packed(encoding, rows, cols);
    round_rows(
        packed,
        [&](size_t /*row*/, std::span<float> weights) {
          std::ranges::copy(random_floats(cols, random_), weights.begin());
          if (encoding.pattern.m != 0) keep_largest(weights, encoding.pattern);
        },
        one_thread_);
    return packed;
  }

  PackedTensor random_rotated(const rotated::Format& format, size_t rows, size_t cols) {
    return pack_rotated(format.dtype, rows, cols, [&](rotated::Block& block) {
      std::ranges::generate(block.choices, [&] { return static_cast<uint8_t>(random_() % 16); });
      for (auto& column : block.levels) {
        std::ranges::generate(column,
                              [&] { return static_cast<int8_t>(random_()) >> (8 - format.bits); });
      }
    });
  }

  /// Whole numbers with the largest level in each block, which the activations hold exactly.
  std::vector<float> exact_input(size_t tokens, const Tensor& weights) {
    const bool is_for_narrow = is_narrow(input_form(weights.encoding).value_or(InputForm{}));
    const int top = is_for_narrow ? kernels().largest_narrow_level : kLargestInputLevel;
    std::uniform_int_distribution<int> levels(-top, top);
    std::vector<float> input(tokens * weights.cols);
    for (size_t i = 0; i < input.size(); ++i) {
      input[i] = static_cast<float>(i % weights.cols % 32 == 0 ? top : levels(random_));
    }
    return input;
  }

  ThreadPool one_thread_{1};
};

class AnyProducts : public Products {};

TEST_P(Products, FlatAndCompactRowsMatchTheReference) {
  for (const Encoding encoding : row_encodings()) {
    for (const size_t cols : {6U, 80U, 172U, 1120U}) {
      if (!can_encode(encoding, cols)) continue;
      const size_t rows = cols > 1000 ? 9 : 39;
      const GuardedBytes bytes = random_rows(encoding, rows, cols);
      expect_right(view_tensor(encoding, rows, cols, bytes.data()),
                   random_floats(7 * cols, random_), 1e-5);
    }
  }
}

TEST_P(Products, TilesMatchTheReference) {
  for (const Encoding encoding : tiled_encodings()) {
    for (const auto& [least_cols, tokens] :
         {std::pair(4U, 2U), {80U, 131U}, {172U, 65U}, {576U, 3U}, {960U, 8U}, {96U, 9U}}) {
      const size_t cols = fitting_width(encoding, least_cols);
      const GuardedBytes bytes(random_packed(encoding, 71, cols).bytes());
      const Tensor weights = view_tensor(encoding, 71, cols, bytes.data());
      expect_right(weights, exact_input(tokens, weights), 1e-5);
      expect_right(weights, random_floats(size_t{2} * cols, random_), 0.02);
    }
  }
}

TEST_P(Products, ExtremeLevelsNeitherSaturateNorWrap) {
  for (const Encoding encoding : tiled_encodings()) {
    const size_t cols = fitting_width(encoding, 64);
    std::vector<float> input = extreme_input(cols);
    expect_right(extreme_rows(encoding, cols).view(), input, 1e-6);
    // More tokens than any tier counts as a few.
    std::ranges::copy(std::vector(input), std::back_inserter(input));
    expect_right(extreme_rows(encoding, cols).view(), input, 1e-6);
  }
}

TEST_P(Products, RotatedTilesMatchTheReference) {
  for (const rotated::Format& format : rotated::kFormats) {
    for (const auto& [cols, tokens] :
         {std::pair(4U, 2U), {64U, 131U}, {172U, 6U}, {576U, 7U}, {960U, 5U}, {2176U, 12U}}) {
      const GuardedBytes bytes(random_rotated(format, 71, cols).bytes());
      const Tensor weights = view_tensor({format.dtype, Layout::rotated}, 71, cols, bytes.data());
      expect_right(weights, random_floats(size_t{tokens} * cols, random_), 0.02);
      if (cols % rotated::kSpanCols != 0) continue;
      expect_right(weights, unrotated(exact_input(tokens, weights), weights), 1e-5);
    }
  }
}

TEST_P(Products, ABatchOfAnySizeGivesTheBitsOfItsSingleTokens) {
  constexpr size_t kCols = 768;
  std::vector<PackedTensor> tensors;
  for (const Encoding encoding : tiled_encodings()) {
    tensors.push_back(random_packed(encoding, 20, kCols));
  }
  for (const rotated::Format& format : rotated::kFormats) {
    tensors.push_back(random_rotated(format, 20, kCols));
  }
  tensors.push_back(random_packed({Dtype::bf16}, 20, kCols));
  tensors.push_back(random_packed({Dtype::bf16, Layout::compact, {2, 4}}, 20, kCols));
  const std::vector<float> input = random_floats(14 * kCols, random_);
  for (const PackedTensor& packed : tensors) {
    std::vector<float> singles;
    for (size_t end = kCols; end <= input.size(); end += kCols) {
      const std::span batch(input.data(), end);
      std::ranges::copy(multiply(kernels(), packed.view(), batch.last(kCols)),
                        std::back_inserter(singles));
      ASSERT_EQ(multiply(kernels(), packed.view(), batch), singles) << end / kCols;
    }
  }
}

TEST_P(Products, ExtremeRotatedLevelsNeitherSaturateNorWrap) {
  constexpr size_t kCols = 1024;
  for (const rotated::Format& format : rotated::kFormats) {
    const int lowest = -(1 << (format.bits - 1));
    for (const int level : {lowest, -lowest - 1}) {
      const PackedTensor packed = pack_rotated(format.dtype, 16, kCols, [&](rotated::Block& block) {
        std::iota(block.choices.begin(), block.choices.end(), 0);
        for (auto& column : block.levels) column.fill(level);
      });
      std::vector<float> input = unrotated(extreme_input(kCols), packed.view());
      expect_right(packed.view(), std::span(input).first(4 * kCols), 1e-6);
      // More tokens than any tier counts as a few.
      std::ranges::copy(std::vector(input), std::back_inserter(input));
      expect_right(packed.view(), input, 1e-6);
    }
  }
}

TEST_P(Products, TheWidestRotatedRowFitsItsSum) {
  const PackedTensor packed = pack_rotated(Dtype::int8, 1, rotated::kMaxCols, fill_with_top_level);
  const std::vector<float> levels(9 * rotated::kMaxCols, 127);
  expect_right(packed.view(), unrotated(levels, packed.view()), 1e-6);
}

TEST_P(Products, OnePairAroundTheEdgeOfSaturationIsExactAnywhere) {
  constexpr size_t kCols = 128;
  const PackedTensor packed = pack_rotated(Dtype::int8, 16, kCols, fill_with_top_level);
  for (const float second : {1.0F, 2.0F, -1.0F, -2.0F}) {
    std::vector<float> levels(kCols / 2 * kCols);
    for (size_t token = 0; token < kCols / 2; ++token) {
      levels[token * kCols + 2 * token] = std::copysign(127.0F, second);
      levels[token * kCols + 2 * token + 1] = second;
    }
    expect_right(packed.view(), unrotated(levels, packed.view()), 1e-6);
  }
}

TEST_P(Products, HalfBlocksAroundTheEdgeOf16BitsAreExact) {
  constexpr size_t kCols = 64;
  for (const int weight : {-128, -64, 33, 64, 65, 127}) {
    const PackedTensor packed = pack_rotated(Dtype::int8, 16, kCols, [&](rotated::Block& block) {
      for (auto& column : block.levels) column.fill(weight);
    });
    // A group takes the slow way if one of its tokens must, so each level has groups of its own.
    constexpr size_t kRepeats = 20;
    std::vector<float> levels;
    for (const float level : {31.0F, 32.0F, -32.0F, 33.0F, 63.0F, 64.0F, -64.0F, 65.0F, 125.0F}) {
      std::vector<float> token(kCols, level);
      std::fill(token.begin() + kCols / 2, token.end(), 0.0F);
      token.back() = 127;
      for (size_t i = 0; i < kRepeats; ++i) levels.insert(levels.end(), token.begin(), token.end());
    }
    expect_right(packed.view(), unrotated(levels, packed.view()), 1e-6);
  }
}

TEST_P(Products, ARotationSpreadsOneHugeActivation) {
  std::vector<float> input = random_floats(576, random_);
  input[100] = 2000;
  expect_right(random_rotated(rotated::kFormats[1], 64, input.size()).view(), input, 0.01);
}

TEST_P(AnyProducts, OuterProductsAreAddedToTheSums) {
  constexpr size_t kCount = 37;
  const std::vector<float> left = random_floats(kCount * kOuterSize, random_);
  const std::vector<float> right = random_floats(kCount * kOuterSize, random_);
  std::vector<float> sums = random_floats(kOuterSize * kOuterSize, random_);
  std::vector<float> expected = sums;
  for (size_t i = 0; i < sums.size(); ++i) {
    for (size_t first = 0; first < left.size(); first += kOuterSize) {
      expected[i] += left[first + i / kOuterSize] * right[first + i % kOuterSize];
    }
  }
  kernels().add_outer_products({left.data(), right.data(), kCount, sums.data()});
  EXPECT_LT(relative_error(sums, expected), 1e-6);
}

TEST_P(AnyProducts, SumsAreNeverFp16) {
  const std::vector<float> numbers(64, 200);
  PackedTensor packed({Dtype::fp16}, 1, 64);
  packed.write_values(0, numbers.data());
  EXPECT_THAT(multiply(kernels(), packed.view(), numbers), ElementsAre(2'560'000));
}

TEST_P(Products, OneHugeActivationLeavesASmallError) {
  for (const Encoding encoding : tiled_encodings()) {
    std::vector<float> input(fitting_width(encoding, 576), 1);
    input[100] = 2000;
    expect_right(random_packed(encoding, 64, input.size()).view(), input, 0.01);
  }
}

TEST_P(AnyProducts, WhatIsNotFiniteInTheInputReachesTheOutput) {
  std::vector<PackedTensor> tensors;
  for (const Encoding encoding : tiled_encodings()) {
    tensors.push_back(random_packed(encoding, 3, fitting_width(encoding, 600)));
  }
  for (const rotated::Format& format : rotated::kFormats) {
    tensors.push_back(random_rotated(format, 3, 600));
  }
  for (const PackedTensor& packed : tensors) {
    const size_t cols = packed.view().cols;
    // A NaN's payload decides what it rounds to.
    for (const float bad : {NAN, std::nanf("0x12345"), INFINITY}) {
      for (const std::vector<size_t>& places :
           {std::vector<size_t>{5}, {5, 21}, {cols / 2}, {cols - 1}}) {
        std::vector<float> input(cols, 1);
        for (const size_t col : places) input[col] = bad;
        const float output = multiply(kernels(), packed.view(), input)[0];
        EXPECT_TRUE(std::isnan(bad) ? std::isnan(output) : !std::isfinite(output));
      }
    }
  }
}

LACUNA_FOR_EACH_VECTOR_TIER(Products);
LACUNA_FOR_EACH_TIER(AnyProducts);

}  // namespace
}  // namespace lacuna
