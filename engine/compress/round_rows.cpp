#include "engine/compress/round_rows.h"

#include <cmath>
#include <optional>

#include "engine/compress/scale_search.h"
#include "formats/base/error.h"

namespace lacuna {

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

void round_rows(PackedTensor& packed, const RowSource& source, ThreadPool& pool,
                std::span<const float> importance) {
  const Tensor& view = packed.view();
  const Dtype dtype = view.encoding.dtype;
  std::optional<Grid> grid;
  if (info(dtype).is_integer) grid.emplace(view.encoding, view.cols);
  pool.for_ranges(view.rows, PackedTensor::kRowsPerWriter, [&](size_t begin, size_t end, size_t) {
    std::vector<float> weights(view.cols);
    for (size_t row = begin; row < end; ++row) {
      source(row, weights);
      expect_representable(dtype, row, weights);
      if (grid) {
        packed.write_scaled(row, weights.data(), *grid, search_scales(*grid, weights, importance));
      } else {
        packed.write_values(row, weights.data());
      }
    }
  });
}

}  // namespace lacuna
