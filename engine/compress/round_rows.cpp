#include "engine/compress/round_rows.h"

#include <cmath>

#include "engine/compress/scale_search.h"
#include "formats/base/error.h"

namespace lacuna {
namespace {

void expect_representable(Dtype dtype, size_t row, std::span<const float> weights) {
  // From these on, a value rounds to infinity.
  const float limit = dtype == Dtype::fp16   ? 65520.0F
                      : dtype == Dtype::bf16 ? 0x1.FFp127F
                                             : INFINITY;
  for (const float weight : weights) {
    if (std::abs(weight) < limit) continue;
    if (!std::isfinite(weight)) {
      fail(ErrorKind::numeric, "row ", row, " has a NaN or an infinity; the model is damaged");
    }
    fail(ErrorKind::numeric, "the weight ", weight, " in row ", row, " overflows ",
         info(dtype).name, "; use `dtype` ", dtype == Dtype::fp16 ? "bf16" : "fp32");
  }
}

}  // namespace

void round_rows(PackedTensor& packed, const RowSource& source, ThreadPool& pool,
                std::span<const float> importance) {
  const Tensor& view = packed.view();
  const Dtype dtype = view.encoding.dtype;
  const auto round_range = [&](size_t begin, size_t end, const auto& write) {
    std::vector<float> weights(view.cols);
    for (size_t row = begin; row < end; ++row) {
      source(row, weights);
      expect_representable(dtype, row, weights);
      write(row, weights);
    }
  };
  pool.for_ranges(view.rows, PackedTensor::kRowsPerWriter, [&](size_t begin, size_t end, size_t) {
    if (!info(dtype).is_integer) {
      return round_range(begin, end, [&](size_t row, std::span<const float> weights) {
        packed.write_values(row, weights.data());
      });
    }
    const Grid grid(view.encoding, view.cols);
    round_range(begin, end, [&](size_t row, std::span<const float> weights) {
      packed.write_scaled(row, weights.data(), grid, search_scales(grid, weights, importance));
    });
  });
}

}  // namespace lacuna
