// Products with flat and compact weights, in floats.
//
// Lanes run along a row. A row is cut into chunks; each chunk is summed lane by lane, then across
// the lanes, and added to the output. A few tokens read the weights straight from the file; a
// batch first decodes a panel. Both keep that order, and so give the same bits.
#include "formats/weights/codec.h"
#include "kernels/matmul/lane_sums.h"
#include "kernels/unpack/row_readers.h"

namespace lacuna::LACUNA_TIER {
namespace {

constexpr size_t kChunkCols = 1024;
constexpr size_t kStepCols = kLanes == 4 ? 16 : 32;
/// The rows that a few tokens read side by side.
constexpr size_t kRowsAtOnce = 4;
/// A batch keeps the sums of so many rows and tokens in the registers. The rows stay in the
/// first-level cache, and the tokens come from the second, so those are fewer.
constexpr size_t kPatchRows = kRegisters == 32 ? 6 : 4;
constexpr size_t kTokensAtOnce = kRegisters == 32 ? 4 : 3;

/// Up to so many tokens, memory is the bound, if the weights are quick to read.
constexpr size_t kFewRowTokens = kRegisters == 32 ? 6 : 4;

struct Panel {
  /// The gaps keep the rows from competing for the same places in the cache.
  alignas(kCacheLine) float rows[kPatchRows][kChunkCols + 2 * kCacheLine / sizeof(float)];
};

/// Some rows and columns of the weights.
struct Patch {
  size_t row;
  size_t rows;
  size_t col;
  size_t cols;
};

/// What depends on the encoding. Null where only the scalar codec can read it.
struct RowCode {
  void (*fill)(const Tensor& weights, Patch patch, Panel& panel) = nullptr;
  /// For each number of tokens, from 1 on.
  void (*multiply_few[kFewRowTokens])(const Product& product, size_t row, size_t stride) = {};
  size_t bits = 0;       ///< Of a value.
  size_t safe_rows = 0;  ///< Later rows would be read past their end.
};

/// A vector of AVX-512 is two of most readers'.
template <class Reader, class D = Floats>
HWY_INLINE FloatVector read_vector(const Reader& reader, size_t start, size_t offset = 0) {
  if constexpr (hn::MaxLanes(D()) == kRowLanes) {
    return reader.read(start, offset);
  } else if constexpr (Reader::kReadsAnyWidth) {
    return reader.template read_wide<D>(start, offset);
  } else {
    return hn::Combine(D(), reader.read(start, offset + kRowLanes), reader.read(start, offset));
  }
}

HWY_INLINE void add_chunk(float sum, size_t col, float& output) {
  output = col == 0 ? sum : output + sum;
}

template <class Reader>
HWY_FLATTEN void fill(const Tensor& weights, Patch patch, Panel& panel) {
  const Reader reader(weights);
  for (size_t row = 0; row < patch.rows; ++row) {
    const size_t first = (patch.row + row) * weights.cols + patch.col;
    for (size_t col = 0; col < patch.cols; col += kLanes) {
      hn::Store(read_vector(reader, first + col), Floats(), panel.rows[row] + col);
    }
  }
}

/// Calls `body(0)` to `body(kCount - 1)`. Where that takes long, a loop is as fast, and smaller.
template <size_t kCount, bool kIsUnrolled, class Body>
HWY_INLINE void repeat(const Body& body) {
  if constexpr (kIsUnrolled) {
    unroll<kCount>([&]<size_t kIndex>() LACUNA_INLINE_LAMBDA { body(kIndex); });
  } else {
    for (size_t index = 0; index < kCount; ++index) body(index);
  }
}

/// The sums of all tokens must fit in the registers.
constexpr size_t rows_at_once(size_t tokens) {
  return tokens * kRowsAtOnce <= kRegisters * 3 / 4 - 3 ? kRowsAtOnce : kRowsAtOnce / 2;
}

/// Some tokens by the rows `row + i * stride`, each a whole number of steps long. Rows that lie
/// far apart make long streams, which the memory serves best.
template <class Reader, size_t kTokens>
HWY_FLATTEN void multiply_few_rows(const Product& product, size_t row, size_t stride) {
  constexpr size_t kRows = rows_at_once(kTokens);
  // Of a row at a time. The registers hold only one vector of each of several tokens.
  constexpr size_t kVectors = kTokens == 1 ? kStepCols / kLanes : 1;
  // Fewer streams must each have more on its way.
  constexpr size_t kFurther =
      (kRowsAtOnce / kRows - 1) * 8 * kRowPrefetchBytes / Reader::kBitsPerColumn;
  const float* const input = product.input;
  const Floats d;
  const Reader reader(*product.weights);
  const size_t cols = product.weights->cols;
  for (size_t chunk = 0; chunk < cols; chunk += kChunkCols) {
    FloatVector sums[kRows * kTokens];
    unroll<kRows * kTokens>([&]<size_t kSum>() { sums[kSum] = hn::Zero(d); });
    const size_t end = smaller(chunk + kChunkCols, cols);
    for (size_t col = chunk; col < end; col += kStepCols) {
      const auto add = [&](size_t which, size_t first) LACUNA_INLINE_LAMBDA {
        // A reader for each row lets all the rows share the arithmetic on `col`.
        const size_t start = (row + which * stride) * cols;
        const Reader own = Reader::kIsQuick ? reader.from(start) : reader;
        const size_t index = Reader::kIsQuick ? col : start + col;
        if (first == 0) own.fetch_ahead(index + kFurther);
        if (first == 0 && kStepCols * Reader::kBitsPerColumn > 8 * kCacheLine)
          own.fetch_ahead(index + kFurther + 16);
        unroll<kVectors>([&]<size_t kVector>() LACUNA_INLINE_LAMBDA {
          const size_t offset = first + kVector * kLanes;
          FloatVector weights = read_vector(own, index, offset);
          if constexpr (kTokens > 1) pin(weights);
          unroll<kTokens>([&]<size_t kToken>() LACUNA_INLINE_LAMBDA {
            FloatVector& sum = sums[which * kTokens + kToken];
            sum = hn::MulAdd(weights, hn::LoadU(d, input + kToken * cols + col + offset), sum);
            if constexpr (kTokens > 1) pin(sum);
          });
        });
      };
      unroll<kStepCols / kLanes / kVectors>([&]<size_t kPart>() LACUNA_INLINE_LAMBDA {
        repeat<kRows, Reader::kIsQuick>([&](size_t which)
                                            LACUNA_INLINE_LAMBDA { add(which, kPart * kLanes); });
      });
    }
    float totals[round_up(kRows * kTokens, kLanes)];
    sum_lanes(sums, totals);
    for (size_t sum = 0; sum < kRows * kTokens; ++sum) {
      add_chunk(totals[sum], chunk,
                *output_of(product, sum % kTokens, row + sum / kTokens * stride));
    }
  }
}

/// Fetches the values of the next patch, a line of each row at a time, as the arithmetic goes on.
struct RowsAhead {
  /// `due` counts in such parts of a byte.
  static constexpr size_t kParts = 64;

  HWY_INLINE void advance() {
    due += step;
    if (due < done * kParts) return;
    for (size_t row = 0; row < kPatchRows; ++row) prefetch(values, first + row * row_bytes + done);
    done += kCacheLine;
  }

  const uint8_t* values;
  size_t first;
  size_t row_bytes;
  size_t step;
  size_t due = 0;
  size_t done = 0;
};

template <size_t kTokens>
HWY_FLATTEN HWY_NOINLINE void multiply_panel(const Product& product, Patch patch,
                                             const Panel& panel, size_t token,
                                             RowsAhead& rows_ahead) {
  const Floats d;
  const size_t stride = product.weights->cols;
  const float* input = product.input + token * stride + patch.col;
  FloatVector sums[kTokens * kPatchRows];
  unroll<kTokens * kPatchRows>([&]<size_t kSum>() { sums[kSum] = hn::Zero(d); });
  const auto step = [&](const float* numbers, size_t gap, size_t col) LACUNA_INLINE_LAMBDA {
    FloatVector inputs[kTokens];
    unroll<kTokens>(
        [&]<size_t kToken>() { inputs[kToken] = hn::LoadU(d, numbers + kToken * gap); });
    unroll<kPatchRows>([&]<size_t kRow>() LACUNA_INLINE_LAMBDA {
      FloatVector weights = hn::Load(d, panel.rows[kRow] + col);
      pin(weights);
      unroll<kTokens>([&]<size_t kToken>() {
        FloatVector& sum = sums[kToken * kPatchRows + kRow];
        sum = hn::MulAdd(weights, inputs[kToken], sum);
      });
    });
  };
  const size_t whole = patch.cols / kLanes * kLanes;
  // Before the sums take the registers, which a call would spill.
  float rests[kTokens][kLanes] = {};
  for (size_t i = 0; whole < patch.cols && i < kTokens; ++i) {
    __builtin_memcpy(rests[i], input + i * stride + whole, (patch.cols - whole) * sizeof(float));
  }
  RowsAhead ahead = rows_ahead;
  for (size_t col = 0; col < whole; col += kLanes) {
    ahead.advance();
    step(input + col, stride, col);
  }
  rows_ahead = ahead;
  if (whole < patch.cols) step(rests[0], kLanes, whole);

  float totals[round_up(kTokens * kPatchRows, kLanes)];
  sum_lanes(sums, totals);
  for (size_t i = 0; i < kTokens; ++i) {
    float* output = output_of(product, token + i, patch.row);
    for (size_t row = 0; row < patch.rows; ++row) {
      add_chunk(totals[i * kPatchRows + row], patch.col, output[row]);
    }
  }
}

/// Multiplies all the tokens, and meanwhile fetches the values of the patch below.
void multiply_patch(const Product& product, size_t bits, Patch patch, const Panel& panel) {
  const Tensor& weights = *product.weights;
  const Pattern kept =
      weights.encoding.layout == Layout::compact ? weights.encoding.pattern : Pattern{1, 1};
  const auto bytes = [&](size_t cols) { return cols / kept.m * kept.n * bits / 8; };
  const size_t turns = divide_up(product.tokens, kTokensAtOnce);
  RowsAhead ahead{.values = weights.values,
                  .first = (patch.row + kPatchRows) * bytes(weights.cols) + bytes(patch.col),
                  .row_bytes = bytes(weights.cols),
                  .step = divide_up(bytes(kLanes * RowsAhead::kParts), turns)};
  for (size_t token = 0; token < product.tokens; token += kTokensAtOnce) {
    with_constant<kTokensAtOnce>(
        smaller(kTokensAtOnce, product.tokens - token),
        [&]<size_t kTokens>() { multiply_panel<kTokens>(product, patch, panel, token, ahead); });
  }
}

/// Decodes a patch, with zeros up to the size that `multiply_panel` reads.
void fill_panel(const Tensor& weights, const RowCode& code, Patch patch, Panel& panel) {
  const bool is_safe = patch.row + patch.rows <= code.safe_rows;
  const size_t whole = is_safe ? patch.cols / kLanes * kLanes : 0;
  if (whole != 0) code.fill(weights, {patch.row, patch.rows, patch.col, whole}, panel);
  for (size_t row = 0; row < kPatchRows; ++row) {
    const size_t filled = row < patch.rows ? patch.cols : 0;
    if (whole < filled) {
      decode(weights, patch.row + row, patch.col + whole, filled - whole, panel.rows[row] + whole);
    }
    for (size_t col = filled; col < round_up(patch.cols, kLanes); ++col) panel.rows[row][col] = 0;
  }
}

template <class Reader>
RowCode code_of(size_t safe_rows) {
  RowCode code{.fill = fill<Reader>, .bits = Reader::kBits, .safe_rows = safe_rows};
  unroll<Reader::kIsQuick && Reader::kReadsAnyWidth ? kFewRowTokens : 1>(
      [&]<size_t kIndex>() { code.multiply_few[kIndex] = multiply_few_rows<Reader, kIndex + 1>; });
  return code;
}

template <Dtype kDtype>
RowCode choose_code(const Tensor& weights) {
  const uint32_t n = weights.encoding.pattern.n;
  const uint32_t m = weights.encoding.pattern.m;
  if (weights.encoding.layout == Layout::compact) {
    if constexpr (kDtype != Dtype::fp64) {
      const size_t unsafe_rows = divide_up(kCompactOverread, weights.cols / m * n);
      if (weights.cols % 8 != 0 || weights.rows < unsafe_rows) return {};
      return n == 2 && m == 4 ? code_of<CompactReader<kDtype, true>>(weights.rows - unsafe_rows)
                              : code_of<CompactReader<kDtype, false>>(weights.rows - unsafe_rows);
    }
    return {};
  }
  if (weights.masks == nullptr) return code_of<FlatReader<kDtype, MaskForm::none>>(weights.rows);
  if (m == 4 && weights.cols % 4 == 0) {
    return code_of<FlatReader<kDtype, MaskForm::nibbles>>(weights.rows);
  }
  if ((m == 8 || m == 16 || m == 32) && weights.cols % 8 == 0) {
    return code_of<FlatReader<kDtype, MaskForm::bits>>(weights.rows);
  }
  return code_of<FlatReader<kDtype, MaskForm::words>>(weights.rows);
}

}  // namespace

void multiply_rows(const Product& product, size_t first_row, size_t end_row) {
  const Tensor& weights = *product.weights;
  RowCode code;
  const bool is_readable = RowScaleReader::can_read(weights);
  unroll<std::size(kWeightTypes)>([&]<size_t kIndex>() {
    constexpr Dtype kDtype = kWeightTypes[kIndex].dtype;
    if constexpr (info(kDtype).layouts.rows) {
      if (is_readable && weights.encoding.dtype == kDtype) code = choose_code<kDtype>(weights);
    }
  });

  const size_t tokens = product.tokens;
  const auto few = tokens <= kFewRowTokens ? code.multiply_few[tokens - 1] : nullptr;
  if (few != nullptr && weights.cols % kStepCols == 0 && first_row < code.safe_rows) {
    const size_t stride = (smaller(end_row, code.safe_rows) - first_row) / rows_at_once(tokens);
    for (size_t row = 0; row < stride; ++row) few(product, first_row + row, stride);
    first_row += stride * rows_at_once(tokens);
  }

  Panel panel;
  for (size_t col = 0; col < weights.cols; col += kChunkCols) {
    for (size_t row = first_row; row < end_row; row += kPatchRows) {
      const Patch patch{row, smaller(kPatchRows, end_row - row), col,
                        smaller(kChunkCols, weights.cols - col)};
      fill_panel(weights, code, patch, panel);
      multiply_patch(product, code.bits, patch, panel);
    }
  }
}

}  // namespace lacuna::LACUNA_TIER
