#include "formats/weights/codec.h"

#include <algorithm>
#include <bit>

#include "formats/base/bytes.h"
#include "formats/base/error.h"
#include "formats/base/rounding.h"
#include "formats/weights/encoding.h"
#include "formats/weights/half.h"
#include "formats/weights/rotated_tiles.h"
#include "formats/weights/tile_rows.h"

namespace lacuna {
namespace {

template <Dtype kDtype>
void widen_values(const Tensor& tensor, size_t first, size_t count, float* out) {
  const uint8_t* values = tensor.values;
  for (size_t i = 0; i < count; ++i) out[i] = decode_float<kDtype>(values, first + i);
}

/// Two's complement, with the first of a byte in its low bits.
int integer_at(const uint8_t* values, uint64_t bits, size_t index) {
  const int sign = 1 << (bits - 1);
  const int code = (values[index * bits / 8] >> (index * bits % 8)) & (2 * sign - 1);
  return (code ^ sign) - sign;
}

void scale_integers(const Tensor& tensor, size_t first, size_t count, float* out) {
  const size_t group_size = tensor.encoding.group_size;
  const unsigned bits = info(tensor.encoding.dtype).bits;
  for (size_t i = 0; i < count;) {
    const size_t group = group_size == 0 ? 0 : (first + i) / group_size;
    const size_t end = group_size == 0 ? count : std::min(count, (group + 1) * group_size - first);
    const auto scale = load<float>(tensor.scales + group * sizeof(float));
    for (; i < end; ++i)
      out[i] = static_cast<float>(integer_at(tensor.values, bits, first + i)) * scale;
  }
}

void decode_flat(const Tensor& tensor, size_t first, size_t count, float* out) {
  decode_stored(tensor, first, count, out);
  if (tensor.masks == nullptr) return;
  const uint32_t m = tensor.encoding.pattern.m;
  for (size_t i = 0, group = first / m, bit = first % m; i < count; ++group, bit = 0) {
    const uint32_t mask = flat_mask(tensor, group);
    for (; bit < m && i < count; ++bit, ++i) out[i] = ((mask >> bit) & 1) != 0 ? out[i] : 0.0F;
  }
}

void decode_compact(const Tensor& tensor, size_t row, size_t first_col, size_t count, float* out) {
  const auto [n, m] = tensor.encoding.pattern;
  std::fill_n(out, count, 0.0F);
  std::array<float, kMaxGroupWidth> kept{};
  for (size_t group = first_col / m; group * m < first_col + count; ++group) {
    decode_stored(tensor, (row * (tensor.cols / m) + group) * n, n, kept.data());
    uint32_t mask = compact_mask(tensor, row, group);
    // A damaged mask may have any number of bits.
    for (size_t slot = 0; slot < n && mask != 0; ++slot, mask &= mask - 1) {
      const size_t col = group * m + static_cast<size_t>(std::countr_zero(mask));
      if (col >= first_col && col < first_col + count) out[col - first_col] = kept[slot];
    }
  }
}

void decode_tiled(const Tensor& tensor, size_t row, size_t first_col, size_t count, float* out) {
  const tiled::RowReader reader(tensor, row);
  for (size_t col = first_col; col < first_col + count;) {
    const auto weights = reader.read_block(col / tiled::kBlockCols);
    const size_t end = std::min(first_col + count, round_up(col + 1, tiled::kBlockCols));
    std::copy_n(&weights[col % tiled::kBlockCols], end - col, out + (col - first_col));
    col = end;
  }
}

}  // namespace

void decode(const Tensor& tensor, size_t row, size_t first_col, size_t count, float* out) {
  switch (tensor.encoding.layout) {
    case Layout::flat:
      return decode_flat(tensor, row * tensor.cols + first_col, count, out);
    case Layout::compact:
      return decode_compact(tensor, row, first_col, count, out);
    case Layout::tiled:
      return decode_tiled(tensor, row, first_col, count, out);
    case Layout::rotated:
      return rotated::decode(tensor, row, first_col, count, out);
  }
}

void decode_stored(const Tensor& tensor, size_t first, size_t count, float* out) {
  switch (tensor.encoding.dtype) {
    case Dtype::fp32:
      return widen_values<Dtype::fp32>(tensor, first, count, out);
    case Dtype::fp64:
      return widen_values<Dtype::fp64>(tensor, first, count, out);
    case Dtype::fp16:
      return widen_values<Dtype::fp16>(tensor, first, count, out);
    case Dtype::bf16:
      return widen_values<Dtype::bf16>(tensor, first, count, out);
    default:
      return scale_integers(tensor, first, count, out);
  }
}

uint32_t flat_mask(const Tensor& tensor, size_t group) {
  const uint32_t m = tensor.encoding.pattern.m;
  const uint8_t* word = tensor.masks + group * mask_word_bytes(m);
  return m <= 8 ? *word : m <= 16 ? load<uint16_t>(word) : load<uint32_t>(word);
}

uint32_t compact_mask(const Tensor& tensor, size_t row, size_t group) {
  const uint32_t m = tensor.encoding.pattern.m;
  const uint8_t* bits = tensor.masks + row * divide_up(tensor.cols, 8) + group * m / 8;
  if (m > 8) return m == 16 ? load<uint16_t>(bits) : load<uint32_t>(bits);
  return (*bits >> (group * m % 8)) & ((1U << m) - 1);
}

void check_compact_masks(const Tensor& tensor) {
  const auto [n, m] = tensor.encoding.pattern;
  for (size_t row = 0; row < tensor.rows; ++row) {
    for (size_t group = 0; group < tensor.cols / m; ++group) {
      if (static_cast<uint32_t>(std::popcount(compact_mask(tensor, row, group))) == n) continue;
      fail(ErrorKind::malformed, "a mask in row ", row, " does not have ", n, " bits");
    }
  }
}

void encode_float(Dtype dtype, float value, uint8_t* values, size_t index) {
  uint8_t* target = values + index * (info(dtype).bits / 8);
  if (dtype == Dtype::fp32) store(target, value);
  if (dtype == Dtype::fp16) store(target, float_to_fp16(value));
  if (dtype == Dtype::bf16) store(target, float_to_bf16(value));
  if (dtype == Dtype::fp64) store(target, static_cast<double>(value));
}

void encode_integer(Dtype dtype, int level, uint8_t* values, size_t index) {
  const uint64_t bits = info(dtype).bits;
  values[index * bits / 8] |=
      static_cast<uint8_t>((level & ((1 << bits) - 1)) << (index * bits % 8));
}

}  // namespace lacuna
