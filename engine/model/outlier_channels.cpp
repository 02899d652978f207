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
float mean_square(const Attention& attention, const RmsNorm& norm, size_t channel,
                  std::vector<float>& weights) {
  const Projection& key = attention.key();
  weights.resize(key.weights.cols);
  decode(key.weights, key.first_row + channel, 0, weights.size(), weights.data());
  double sum = key.bias.empty() ? 0 : squared(key.bias[channel]);
  for (size_t col = 0; col < weights.size(); ++col)
    sum += squared(weights[col] * norm.weights[col]);
  if (const RmsNorm& own = attention.key_norm()) sum *= squared(own.weights[channel % own.size]);
  return std::isnan(sum) ? 0 : static_cast<float>(std::min(sum, 1e30));
}

/// Two channels that rotary embedding mixes, or two neighbours among those that it leaves.
std::array<size_t, 2> channels_of(const AttentionSpec& spec, size_t pair) {
  const size_t turning = spec.rope.paired_channels(spec.head_dim) / 2;
  if (pair < turning) return {pair, pair + turning};
  return {2 * pair, 2 * pair + 1};
}

std::vector<uint16_t> outlier_channels_of(const Attention& attention, const RmsNorm& norm) {
  const AttentionSpec& spec = attention.spec();
  std::vector<uint16_t> channels;
  std::vector<float> weights;
  std::vector<float> of_pair(spec.head_dim / 2);
  std::vector<uint16_t> pairs(of_pair.size());
  for (size_t first = 0; first < spec.kv_size(); first += spec.head_dim) {
    for (size_t pair = 0; pair < pairs.size(); ++pair) {
      const auto [one, other] = channels_of(spec, pair);
      of_pair[pair] = mean_square(attention, norm, first + one, weights) +
                      mean_square(attention, norm, first + other, weights);
    }
    std::iota(pairs.begin(), pairs.end(), 0);
    std::ranges::stable_sort(pairs, std::greater(), [&](uint16_t pair) { return of_pair[pair]; });
    for (size_t i = 0; i < outlier_room({KvType::int8, spec.head_dim}) / 2; ++i) {
      for (const size_t channel : channels_of(spec, pairs[i])) {
        channels.push_back(static_cast<uint16_t>(channel));
      }
    }
  }
  return channels;
}

}  // namespace

OutlierChannels find_outlier_channels(const Decoder& decoder) {
  OutlierChannels channels;
  for (const Layer& layer : decoder.layers) {
    const auto* attention = dynamic_cast<const Attention*>(layer.mixer().part.get());
    if (attention == nullptr || attention->spec().kv_source) continue;
    channels.push_back(outlier_channels_of(*attention, layer.mixer().norm));
  }
  return channels;
}

}  // namespace lacuna
