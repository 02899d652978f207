#include "engine/compress/quick/band.h"

#include "formats/weights/codec.h"

namespace lacuna {

void read_band(const Tensor& tensor, size_t first_row, Band& band) {
  // Whole transforms of a rotated source, and few enough for the second-level cache.
  constexpr size_t kRun = 512;
  std::ranges::fill(band, Lanes::Zero());
  std::array<float, kRun> weights{};
  for (size_t first = 0; first < tensor.cols; first += kRun) {
    const size_t count = std::min(kRun, tensor.cols - first);
    for (size_t lane = 0; lane < kBandRows && first_row + lane < tensor.rows; ++lane) {
      decode(tensor, first_row + lane, first, count, weights.data());
      for (size_t i = 0; i < count; ++i) band[first + i][static_cast<Index>(lane)] = weights[i];
    }
  }
}

}  // namespace lacuna
