// Products with flat and compact weights, in floats.
//
// Lanes run along a row. A row is cut into chunks; each chunk is summed lane by lane, then across
// the lanes, and added to the output. One token reads the weights straight from the file; a batch
// first decodes a panel. Both keep that order, and so give the same bits.
#include "formats/weights/codec.h"
#include "kernels/simd/row_readers.h"

namespace lacuna::LACUNA_TIER {
namespace {

constexpr size_t kChunkCols = 1024;
constexpr size_t kStepCols = kLanes == 4 ? 16 : 32;
constexpr size_t kRowsAtOnce = 4;
constexpr size_t kTokensAtOnce = kRegisters == 32 ? 6 : 3;

/// 16 KiB: half of a first-level cache.
struct Panel {
  alignas(kCacheLine) float rows[kRowsAtOnce][kChunkCols];
};

/// Some rows and columns of the weights.
struct Patch {
  size_t row;
  size_t rows;
  size_t col;
  size_t cols;
};

/// The two things that depend on the encoding. Null where only the scalar codec can read it.
struct RowCode {
  void (*fill)(const Tensor& weights, Patch patch, Panel& panel) = nullptr;
  void (*multiply_one)(const Product& product, size_t row, size_t stride) = nullptr;
  size_t safe_rows = 0;  ///< Later rows would be read past their end.
};

/// A vector of AVX-512 is two of a reader's.
template <class Reader, class D = Floats>
HWY_INLINE FloatVector read_vector(const Reader& reader, size_t start, size_t offset = 0) {
  if constexpr (hn::MaxLanes(D()) == kRowLanes) {
    return reader.read(start, offset);
  } else {
    return hn::Combine(D(), reader.read(start, offset + kRowLanes), reader.read(start, offset));
  }
}

HWY_INLINE void add_chunk(FloatVector lanes, size_t col, float& output) {
  const float sum = hn::GetLane(hn::SumOfLanes(Floats(), lanes));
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

/// One token by the rows `row + i * stride`, each a whole number of steps long. Rows that lie
/// far apart make long streams, which the memory serves best.
template <class Reader>
HWY_FLATTEN void multiply_one(const Product& product, size_t row, size_t stride) {
  const Floats d;
  const Reader reader(*product.weights);
  const size_t cols = product.weights->cols;
  for (size_t chunk = 0; chunk < cols; chunk += kChunkCols) {
    FloatVector sums[kRowsAtOnce];
    unroll<kRowsAtOnce>([&]<size_t kRow>() { sums[kRow] = hn::Zero(d); });
    const size_t end = smaller(chunk + kChunkCols, cols);
    for (size_t col = chunk; col < end; col += kStepCols) {
      unroll<kRowsAtOnce>([&]<size_t kRow>() {
        const size_t index = (row + kRow * stride) * cols + col;
        reader.fetch_ahead(index);
        if (kStepCols * Reader::kBitsPerColumn > 8 * kCacheLine) reader.fetch_ahead(index + 16);
        unroll<kStepCols / kLanes>([&]<size_t kVector>() {
          const FloatVector input = hn::LoadU(d, product.input + col + kVector * kLanes);
          sums[kRow] = hn::MulAdd(read_vector(reader, index, kVector * kLanes), input, sums[kRow]);
        });
      });
    }
    unroll<kRowsAtOnce>(
        [&]<size_t kRow>() { add_chunk(sums[kRow], chunk, product.output[row + kRow * stride]); });
  }
}

template <size_t kTokens>
HWY_FLATTEN void multiply_panel(const Product& product, Patch patch, const Panel& panel,
                                size_t token) {
  const Floats d;
  const size_t stride = product.weights->cols;
  const float* input = product.input + token * stride + patch.col;
  FloatVector sums[kTokens][kRowsAtOnce];
  unroll<kTokens * kRowsAtOnce>(
      [&]<size_t kSum>() { sums[kSum / kRowsAtOnce][kSum % kRowsAtOnce] = hn::Zero(d); });
  const auto step = [&](size_t col, size_t lanes) {
    FloatVector inputs[kTokens];
    unroll<kTokens>([&]<size_t kToken>() {
      inputs[kToken] = load_first(d, input + kToken * stride + col, lanes);
    });
    unroll<kRowsAtOnce>([&]<size_t kRow>() {
      const FloatVector weights = hn::Load(d, panel.rows[kRow] + col);
      unroll<kTokens>([&]<size_t kToken>() {
        sums[kToken][kRow] = hn::MulAdd(weights, inputs[kToken], sums[kToken][kRow]);
      });
    });
  };
  size_t col = 0;
  for (; col + kLanes <= patch.cols; col += kLanes) step(col, kLanes);
  if (col < patch.cols) step(col, patch.cols - col);

  unroll<kTokens>([&]<size_t kToken>() {
    float* output = product.output + (token + kToken) * product.output_stride + patch.row;
    unroll<kRowsAtOnce>([&]<size_t kRow>() {
      if (kRow < patch.rows) add_chunk(sums[kToken][kRow], patch.col, output[kRow]);
    });
  });
}

/// Decodes a patch, with zeros up to the size that `multiply_panel` reads.
void fill_panel(const Tensor& weights, const RowCode& code, Patch patch, Panel& panel) {
  const bool is_safe = patch.row + patch.rows <= code.safe_rows;
  const size_t whole = is_safe ? patch.cols / kLanes * kLanes : 0;
  if (whole != 0) code.fill(weights, {patch.row, patch.rows, patch.col, whole}, panel);
  for (size_t row = 0; row < kRowsAtOnce; ++row) {
    const size_t filled = row < patch.rows ? patch.cols : 0;
    if (whole < filled) {
      decode(weights, patch.row + row, patch.col + whole, filled - whole, panel.rows[row] + whole);
    }
    for (size_t col = filled; col < round_up(patch.cols, kLanes); ++col) panel.rows[row][col] = 0;
  }
}

template <class Reader>
RowCode code_of(size_t safe_rows) {
  return {fill<Reader>, multiply_one<Reader>, safe_rows};
}

template <Dtype kDtype>
RowCode choose_code(const Tensor& weights) {
  const uint32_t n = weights.encoding.pattern.n;
  const uint32_t m = weights.encoding.pattern.m;
  if (!RowScaleReader::can_read(weights)) return {};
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
  unroll<sizeof kRowDtypes / sizeof kRowDtypes[0]>([&]<size_t kIndex>() {
    constexpr Dtype kDtype = kRowDtypes[kIndex];
    if (weights.encoding.dtype == kDtype) code = choose_code<kDtype>(weights);
  });

  if (product.tokens == 1 && weights.cols % kStepCols == 0 && first_row < code.safe_rows) {
    const size_t stride = (smaller(end_row, code.safe_rows) - first_row) / kRowsAtOnce;
    for (size_t row = 0; row < stride; ++row) code.multiply_one(product, first_row + row, stride);
    first_row += stride * kRowsAtOnce;
  }

  Panel panel;
  for (size_t col = 0; col < weights.cols; col += kChunkCols) {
    for (size_t row = first_row; row < end_row; row += kRowsAtOnce) {
      const Patch patch{row, smaller(kRowsAtOnce, end_row - row), col,
                        smaller(kChunkCols, weights.cols - col)};
      fill_panel(weights, code, patch, panel);
      for (size_t token = 0; token < product.tokens; token += kTokensAtOnce) {
        with_constant<kTokensAtOnce>(
            smaller(kTokensAtOnce, product.tokens - token),
            [&]<size_t kTokens>() { multiply_panel<kTokens>(product, patch, panel, token); });
      }
    }
  }
}

}  // namespace lacuna::LACUNA_TIER
