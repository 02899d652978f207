#include "engine/model/outlier_channels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/weights/codec.h"

namespace lacuna {
namespace {

/// Exact, so that it cannot matter whether the compiler fuses it with a sum.
double squared(float number) { return double{number} * number; }

/// The mean square of a key's channel, if the channels of the normed residual were independent.
float mean_square(const AttentionSpec& spec, const LayerWeights& layer, size_t channel,
                  std::vector<float>& weights) {
  const Projection& key = spec.is_fused ? layer.input : layer.key;
  const size_t row = (spec.is_fused ? spec.query_size() : 0) + channel;
  weights.resize(key.weights.cols);
  decode(key.weights, row, 0, weights.size(), weights.data());
  double sum = key.bias.empty() ? 0 : squared(key.bias[row]);
  for (size_t col = 0; col < weights.size(); ++col) {
    sum += squared(weights[col] * layer.mixer_norm[col]);
  }
  if (spec.has_qk_norm) sum *= squared(layer.key_norm[channel % spec.head_dim]);
  return std::isnan(sum) ? 0 : static_cast<float>(std::min(sum, 1e30));
}

/// Two channels that rotary embedding mixes, or two neighbours among those that it leaves.
std::array<size_t, 2> channels_of(const AttentionSpec& spec, size_t pair) {
  const size_t turning = spec.rope.paired_channels(spec.head_dim) / 2;
  if (pair < turning) return {pair, pair + turning};
  return {2 * pair, 2 * pair + 1};
}

std::vector<uint16_t> outlier_channels_of(const AttentionSpec& spec, const LayerWeights& layer) {
  std::vector<uint16_t> channels;
  std::vector<float> weights;
  std::vector<float> of_pair(spec.head_dim / 2);
  std::vector<uint16_t> pairs(of_pair.size());
  for (size_t first = 0; first < spec.kv_size(); first += spec.head_dim) {
    for (size_t pair = 0; pair < pairs.size(); ++pair) {
      const auto [one, other] = channels_of(spec, pair);
      of_pair[pair] = mean_square(spec, layer, first + one, weights) +
                      mean_square(spec, layer, first + other, weights);
    }
    std::iota(pairs.begin(), pairs.end(), 0);
    std::ranges::stable_sort(pairs, std::greater(), [&](uint16_t pair) { return of_pair[pair]; });
    for (size_t i = 0; i < outlier_room({CacheType::int8, spec.head_dim}) / 2; ++i) {
      for (const size_t channel : channels_of(spec, pairs[i])) {
        channels.push_back(static_cast<uint16_t>(channel));
      }
    }
  }
  return channels;
}

}  // namespace

OutlierChannels find_outlier_channels(const ModelSpec& spec, const Weights& weights) {
  OutlierChannels layers(spec.layers.size());
  for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (!spec.layers[layer].stores_kv()) continue;
    layers[layer] = outlier_channels_of(spec.layers[layer].attention, weights.layers[layer]);
  }
  return layers;
}

}  // namespace lacuna
