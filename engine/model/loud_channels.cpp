#include "engine/model/loud_channels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/weights/codec.h"

namespace lacuna {
namespace {

/// Exact, so that it cannot matter whether the compiler fuses it with a sum.
double squared(float number) { return double{number} * number; }

/// The mean square of a key's channel, if the channels of the normed residual were independent.
float loudness(const LayerWeights& layer, size_t row, std::vector<float>& weights) {
  weights.resize(layer.key.weights.cols);
  decode(layer.key.weights, row, 0, weights.size(), weights.data());
  double sum = layer.key.bias.empty() ? 0 : squared(layer.key.bias[row]);
  for (size_t col = 0; col < weights.size(); ++col) {
    sum += squared(weights[col] * layer.attention_norm[col]);
  }
  if (!layer.key_norm.empty()) sum *= squared(layer.key_norm[row % layer.key_norm.size()]);
  return std::isnan(sum) ? 0 : static_cast<float>(std::min(sum, 1e30));
}

std::vector<uint16_t> loud_channels_of(const AttentionSpec& spec, const LayerWeights& layer) {
  const size_t half = spec.head_dim / 2;
  std::vector<uint16_t> channels;
  std::vector<float> weights;
  std::vector<float> of_pair(half);
  std::vector<uint16_t> pairs(half);
  for (size_t first = 0; first < spec.kv_size(); first += spec.head_dim) {
    // Rotary embedding mixes channel i with channel i + half.
    for (size_t i = 0; i < half; ++i) {
      of_pair[i] = loudness(layer, first + i, weights) + loudness(layer, first + half + i, weights);
    }
    std::iota(pairs.begin(), pairs.end(), 0);
    std::ranges::stable_sort(pairs, std::greater(), [&](uint16_t pair) { return of_pair[pair]; });
    for (size_t i = 0; i < loud_room({CacheType::int8, spec.head_dim}) / 2; ++i) {
      channels.push_back(pairs[i]);
      channels.push_back(static_cast<uint16_t>(pairs[i] + half));
    }
  }
  return channels;
}

}  // namespace

LoudChannels find_loud_channels(const ModelSpec& spec, const Weights& weights) {
  LoudChannels layers;
  for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
    layers.push_back(loud_channels_of(spec.layers[layer].attention, weights.layers[layer]));
  }
  return layers;
}

}  // namespace lacuna
