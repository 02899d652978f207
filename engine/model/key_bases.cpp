#include "engine/model/key_bases.h"

#include <algorithm>
#include <cmath>

#include "formats/weights/codec.h"
#include "formats/weights/rotated_tiles.h"

namespace lacuna {
namespace {

/// Rounding adds an error of about 0.008 x the mean of |query| x |key| over the channels to a
/// score.
constexpr double kLargestRoundedProduct = 16;
/// Between two mean squares. Within it, the weights say too little of the real keys and queries.
constexpr double kUsualRatio = 32;
constexpr int kLargestShift = 8;

/// Exact, so that it cannot matter whether the compiler fuses it with a sum.
double squared(float number) { return double{number} * number; }

/// The mean square of a row, up to a factor that all the tensor's rows share.
float rough_mean_square(const Tensor& tensor, size_t row) {
  if (tensor.encoding.layout == Layout::rotated) {
    return static_cast<float>(squared(rotated::row_scale(tensor, row)));
  }
  std::array<float, 32> weights{};
  decode(tensor, row, 0, std::min(weights.size(), tensor.cols), weights.data());
  double sum = 0;
  for (const float weight : weights) sum += squared(weight);
  return static_cast<float>(sum);
}

/// Adds the mean square of each channel of a head, if that of its usual channel is 1 before the
/// bias.
void add_mean_squares(const Projection& projection, size_t first_row, const RmsNorm& norm,
                      std::span<double> sums) {
  std::vector<float> rows(sums.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const float own = rough_mean_square(projection.weights, projection.first_row + first_row + i);
    rows[i] = std::isfinite(own) ? own : 0;
  }
  std::vector<float> sorted = rows;
  const auto median = sorted.begin() + static_cast<ptrdiff_t>(sorted.size() / 2);
  std::ranges::nth_element(sorted, median);
  for (size_t i = 0; i < rows.size(); ++i) {
    double square = *median > 0 ? double{rows[i]} / *median : 1;
    if (!projection.bias.empty()) square += squared(projection.bias[first_row + i]);
    sums[i] += norm ? static_cast<float>(square * squared(norm.weights[i])) : square;
  }
}

/// Two channels that rotary embedding mixes, or a channel that it leaves, twice.
std::array<size_t, 2> mixed_with(const AttentionSpec& spec, size_t channel) {
  const size_t half = spec.rotates ? spec.rope.paired_channels(spec.head_dim) / 2 : 0;
  if (channel >= 2 * half) return {channel, channel};
  return {channel % half, channel % half + half};
}

HeadBasis basis_of(const Attention& attention, size_t kv_head) {
  const AttentionSpec& spec = attention.spec();
  const size_t dim = spec.head_dim;
  const size_t group = spec.heads / spec.kv_heads;
  const size_t query_rows = attention.query().rows / spec.heads;  // With any gates.
  std::vector<double> keys(dim);
  std::vector<double> queries(dim);
  add_mean_squares(attention.key(), kv_head * dim, attention.key_norm(), keys);
  for (size_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
    add_mean_squares(attention.query(), head * query_rows, attention.query_norm(), queries);
  }

  HeadBasis basis{std::vector<float>(2 * dim), {}};
  for (size_t channel = 0; channel < dim; ++channel) {
    const auto [one, other] = mixed_with(spec, channel);
    const double key = (keys[one] + keys[other]) / 2;
    const double query = (queries[one] + queries[other]) / static_cast<double>(2 * group);
    if (std::sqrt(key * query) * spec.query_scale > kLargestRoundedProduct) {
      basis.outliers.push_back(static_cast<uint16_t>(channel));
      continue;
    }
    // The power of two that is nearest to (query / key)^(1/4).
    const double ratio = query / key;
    const bool is_usual = !(ratio < 1 / kUsualRatio || ratio > kUsualRatio);
    const double shift = is_usual ? 0 : std::floor((std::logb(ratio) + 2) / 4);
    const auto exponent =
        static_cast<int>(std::clamp<double>(shift, -kLargestShift, kLargestShift));
    basis.factors[channel] = std::ldexp(1.0F, exponent);
    basis.factors[dim + channel] = std::ldexp(1.0F, -exponent);
  }
  return basis;
}

}  // namespace

KeyBases find_key_bases(const Decoder& decoder) {
  KeyBases bases;
  for (const Layer& layer : decoder.layers) {
    const auto* attention = dynamic_cast<const Attention*>(layer.mixer().part.get());
    if (attention == nullptr || attention->spec().kv_source) continue;
    std::vector<HeadBasis>& heads = bases.emplace_back();
    while (heads.size() < attention->spec().kv_heads) {
      heads.push_back(basis_of(*attention, heads.size()));
    }
  }
  return bases;
}

}  // namespace lacuna
