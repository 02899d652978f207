#include "engine/model/head_sketch.h"

#include <cmath>
#include <numeric>
#include <random>

#include "formats/base/os.h"
#include "formats/weights/codec.h"
#include "formats/weights/hadamard.h"
#include "formats/weights/half.h"

namespace lacuna {
namespace {

/// So that no column counts for nothing, in parts of their mean.
std::vector<float> with_floor(std::span<const float> energy) {
  const float mean = std::reduce(energy.begin(), energy.end()) / static_cast<float>(energy.size());
  std::vector<float> relative(energy.size(), 1);
  for (size_t col = 0; std::isnormal(mean) && col < energy.size(); ++col) {
    relative[col] = energy[col] / mean + 0.1F;
  }
  return relative;
}

}  // namespace

uint64_t HeadSketch::bytes_for(const Tensor& head) {
  return uint64_t{divide_up(head.rows, tiled::kTileRows)} * sketch::tile_bytes(head.cols);
}

HeadSketch::HeadSketch(const Tensor& head, std::span<const float> input_energy, Backend& backend)
    : head_(head),
      backend_(backend),
      mean_row_(head.cols),
      basis_{sketch::kInputEncoding, 0, head.cols, head.values},
      tiles_(Pages::allocate(bytes_for(head), "the output head's sketch")),
      scratch_(input_scratch_size(head.cols)) {
  os::prefer_huge_pages(tiles_.data(), tiles_.size());
  const std::vector<float> column_energy = survey_columns();
  if (head.encoding.layout != Layout::rotated) choose_factors(input_energy, column_energy);

  std::vector<float> column_scales(rotated::padded_cols(head.cols));
  std::vector<float> rotated_mean(column_scales.size());
  rotated::for_each_transform(head.cols, [&](size_t first, size_t width) {
    for (size_t col = first; col < std::min(first + width, head.cols); ++col) {
      // A column without a factor has no weights.
      column_scales[col] = factor(col) == 0 ? 0 : 1 / (factor(col) * static_cast<float>(width));
      rotated_mean[col] = mean_row_[col] * column_scales[col];
    }
    hadamard(std::span(rotated_mean).subspan(first, width));
  });
  const size_t room = sketch::scratch_size(head.cols);
  const Pages scratch = Pages::allocate(uint64_t{backend.pool.size()} * room * sizeof(float),
                                        "the output head's sketch");
  backend.pool.for_ranges(head.rows, kBatchRowGrain, [&](size_t begin, size_t end, size_t thread) {
    backend.kernels.make_sketch({&head, column_scales.data(), rotated_mean.data(), tiles_.data(),
                                 scratch.as<float>() + thread * room},
                                begin, end);
  });
}

/// Finds the mean row, and returns each column's variance. Some rows are enough, since any row
/// would serve as the mean.
std::vector<float> HeadSketch::survey_columns() {
  const size_t count = std::min<size_t>(head_.rows, 256);
  std::vector<float> row(head_.cols);
  std::vector<float> variances(head_.cols);
  for (size_t index = 0; index < count; ++index) {
    decode(head_, index * (head_.rows / count), 0, head_.cols, row.data());
    // Welford's method.
    for (size_t col = 0; col < head_.cols; ++col) {
      const float distance = row[col] - mean_row_[col];
      mean_row_[col] += distance / static_cast<float>(index + 1);
      variances[col] += distance * (row[col] - mean_row_[col]) / static_cast<float>(count);
    }
  }
  return variances;
}

/// The error is least if a column's weights and inputs are equally large.
void HeadSketch::choose_factors(std::span<const float> input_energy,
                                std::span<const float> column_energy) {
  const std::vector<float> inputs = with_floor(input_energy);
  const std::vector<float> columns = with_floor(column_energy);
  factors_.resize(rotated::padded_cols(head_.cols));
  std::mt19937 random(1);  // NOLINT(cert-msc*): any signs serve
  rotated::for_each_transform(head_.cols, [&](size_t first, size_t width) {
    for (size_t col = first; col < std::min(first + width, head_.cols); ++col) {
      const float size =
          std::sqrt(std::sqrt(columns[col] / inputs[col]) / static_cast<float>(width));
      factors_[col] = float_to_bf16(random() % 2 == 0 ? size : -size);
    }
  });
  basis_.values = reinterpret_cast<const uint8_t*>(factors_.data());
}

float HeadSketch::factor(size_t col) const {
  return bf16_to_float(load<uint16_t>(basis_.values + col * sizeof(uint16_t)));
}

void HeadSketch::bound(const float* inputs, size_t count, float* bounds) {
  const Kernels& kernels = backend_.kernels;
  const size_t cols = head_.cols;
  const size_t bytes =
      kernels.quantized_bytes(cols, rotated::input_form(info(basis_.encoding.dtype).bits));
  quantized_.resize(count * bytes);
  std::vector<sketch::Bounding> tokens;
  for (size_t index = 0; index < count; ++index) {
    const float* input = inputs + index * cols;
    kernels.quantize({&basis_, input, 0, 1, scratch_.data()}, &quantized_[index * bytes]);
    float squared_norm = 0;
    rotated::for_each_transform(cols, [&](size_t first, size_t width) {
      for (size_t col = first; col < std::min(first + width, cols); ++col) {
        const float scaled = input[col] * factor(col);
        squared_norm += scaled * scaled * static_cast<float>(width);
      }
    });
    tokens.push_back({&quantized_[index * bytes],
                      std::inner_product(input, input + cols, mean_row_.begin(), 0.0F),
                      kMargin * std::sqrt(squared_norm), bounds + index * head_.rows});
  }
  const sketch::Product product{tiles_.data(), cols, tokens.data(), count, backend_.fetching};
  backend_.pool.for_ranges(head_.rows, kBatchRowGrain, [&](size_t begin, size_t end, size_t) {
    kernels.bound_rows(product, begin, end);
  });
}

}  // namespace lacuna
