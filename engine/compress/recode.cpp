#include "engine/compress/recode.h"

#include "engine/compress/round_rows.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

/// Version-1 integers keep their levels and their scales, and lose only their zeros.
PackedTensor repack_integers(const Tensor& tensor, ThreadPool& pool) {
  constexpr float kOne = 1;
  Tensor levels = tensor;
  levels.encoding.group_size = 0;
  levels.scales = reinterpret_cast<const uint8_t*>(&kOne);
  const Pattern pattern = find_occupancy(levels, pool).sparsest(tensor.cols);
  const size_t group_size = tensor.encoding.group_size;
  if (pattern.m == 0 || group_size % pattern.m != 0) return PackedTensor::copy_of(tensor);

  PackedTensor packed(
      {tensor.encoding.dtype, Layout::compact, pattern, group_size / pattern.m * pattern.n},
      tensor.rows, tensor.cols);
  packed.copy_scales(tensor);
  std::vector<float> values(tensor.cols);
  for (size_t row = 0; row < tensor.rows; ++row) {
    decode(levels, row, 0, tensor.cols, values.data());
    packed.write_values(row, values.data());
  }
  return packed;
}

/// A version-1 file keeps the pattern that it states, even if its weights obey a sparser one.
bool keeps_stated_pattern(const Tensor& tensor, const Recoding& recoding, ThreadPool& pool) {
  const Pattern stated = tensor.encoding.pattern;
  if (recoding.format_version != 1 || stated.m < 4 || stated.m > kMaxGroupWidth) return false;
  return std::has_single_bit(stated.m) && find_occupancy(tensor, pool).obeys(stated);
}

}  // namespace

Occupancy find_occupancy(const Tensor& tensor, ThreadPool& pool) {
  std::vector<Occupancy> found(pool.size());
  pool.for_ranges(tensor.rows, 16, [&](size_t begin, size_t end, size_t thread) {
    std::vector<float> weights(tensor.cols);
    for (size_t row = begin; row < end && found[thread].sparsest(kMaxGroupWidth).m != 0; ++row) {
      decode(tensor, row, 0, tensor.cols, weights.data());
      found[thread].include(weights);
    }
  });
  for (const Occupancy& part : found) found[0].include(part);
  return found[0];
}

PackedTensor recode(const Tensor& tensor, const Recoding& recoding, ThreadPool& pool) {
  const auto& [dtype, prune_to, format_version, importance] = recoding;
  if (dtype == tensor.encoding.dtype && prune_to.m == 0) {
    if (dtype == Dtype::fp64) return PackedTensor::copy_of(tensor);
    if (info(dtype).is_integer && lowest_version(tensor.encoding) <= format_version) {
      return tensor.encoding.layout == Layout::flat ? repack_integers(tensor, pool)
                                                    : PackedTensor::copy_of(tensor);
    }
  }
  Encoding encoding{dtype};
  if (prune_to.m != 0 || keeps_stated_pattern(tensor, recoding, pool)) {
    const Pattern pattern = prune_to.m != 0 ? prune_to : tensor.encoding.pattern;
    encoding = choose_encoding(dtype, pattern, tensor.cols, format_version);
  } else if (tensor.rows > 1) {
    encoding = choose_encoding(dtype, find_occupancy(tensor, pool), tensor.cols, format_version);
  }
  PackedTensor packed(encoding, tensor.rows, tensor.cols);
  round_rows(
      packed,
      [&](size_t row, std::span<float> weights) {
        decode(tensor, row, 0, tensor.cols, weights.data());
        if (recoding.prune_to.m != 0) keep_largest(weights, recoding.prune_to);
      },
      pool, importance);
  return packed;
}

}  // namespace lacuna
