#include "engine/load/ready_tensor.h"

#include <algorithm>

#include "formats/base/os.h"
#include "formats/base/rounding.h"
#include "formats/weights/encoding.h"

namespace lacuna {

void make_bands(const Tensor& shape, const BandMaker& make, ThreadPool& pool,
                const std::function<void(Bytes)>& take) {
  constexpr size_t kBandWeights = size_t{1} << 18;
  const size_t band_rows =
      round_up(divide_up(kBandWeights, shape.cols), PackedTensor::kRowsPerWriter);
  std::vector<std::optional<PackedTensor>> bands(4 * pool.size());
  for (size_t row = 0; row < shape.rows; row += bands.size() * band_rows) {
    const size_t count = std::min(bands.size(), divide_up(shape.rows - row, band_rows));
    pool.for_each(count, [&](size_t band) {
      const size_t first = row + band * band_rows;
      bands[band] = make(first, std::min(band_rows, shape.rows - first));
    });
    for (const auto& band : std::span(bands).first(count)) take(band->bytes());
  }
}

ReadyTensor::ReadyTensor(const Tensor& tensor, const BandMaker& make, ThreadPool& pool)
    : view_(tensor) {
  if (!make) return;
  pages_ = Pages::allocate(stored_bytes(tensor), "the weights");
  os::prefer_huge_pages(pages_.data(), pages_.size());
  uint8_t* end = pages_.data();
  make_bands(tensor, make, pool, [&end](Bytes band) { end = std::ranges::copy(band, end).out; });
  view_ = view_tensor(tensor.encoding, tensor.rows, tensor.cols, pages_.data());
}

}  // namespace lacuna
