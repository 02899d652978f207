#include "engine/load/fingerprint.h"

#include "formats/base/error.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

Bytes bytes_of_row(const Tensor& tensor, size_t row, std::vector<float>& weights) {
  weights.resize(tensor.cols);
  decode(tensor, row, 0, tensor.cols, weights.data());
  return {reinterpret_cast<const uint8_t*>(weights.data()), weights.size() * sizeof(float)};
}

/// A conversion may change the other layouts and keep their weights, so those are decoded.
uint64_t checksum_of_weights(const Tensor& tensor) {
  if (input_form(tensor.encoding)) {
    return checksum_of({tensor.values, static_cast<size_t>(stored_bytes(tensor))});
  }
  std::vector<float> weights;
  std::vector<uint64_t> rows(tensor.rows);
  for (size_t row = 0; row < tensor.rows; ++row) {
    const Bytes bytes = bytes_of_row(tensor, row, weights);
    for (float& weight : weights) weight += 0.0F;  // Pruning leaves -0, and packing +0.
    rows[row] = checksum_of(bytes);
  }
  return checksum_of({reinterpret_cast<const uint8_t*>(rows.data()), rows.size() * sizeof rows[0]});
}

/// Few models have these settings.
std::string rare_facts_of(const LayerSpec& layer) {
  const RopeSpec& rope = layer.attention.rope;
  std::string facts = concat(layer.attention.query_growth, rope.blends_whole_pairs ? 'w' : '-',
                             rope.fraction, ' ', rope.amplitude, ' ', layer.delta_net.key_heads,
                             layer.delta_net.cycles_key_heads ? 'c' : '-',
                             static_cast<int>(layer.feed_forward.activation));
  for (const float factor : rope.short_factors) facts += concat(' ', factor);
  for (const float factor : rope.long_factors) facts += concat(' ', factor);
  return facts;
}

/// Those that the shapes of the tensors do not tell. A rare setting counts only where it is used,
/// so that a new one leaves the saved sessions of other models valid.
std::string facts_of(const LayerSpec& layer) {
  const AttentionSpec& attention = layer.attention;
  const RopeSpec& rope = attention.rope;
  const std::string rare = rare_facts_of(layer);
  return concat(attention.heads, ' ', attention.kv_heads, ' ', attention.window, ' ',
                attention.rotates ? 'r' : '-', attention.query_scale, ' ', rope.theta, ' ',
                static_cast<int>(rope.scaling), ' ', rope.factor, ' ', rope.low_frequency_factor,
                ' ', rope.high_frequency_factor, ' ', rope.original_context, ' ',
                layer.norm_epsilon, ' ', layer.residual_scale, '\n',
                rare == rare_facts_of({}) ? "" : rare + '\n');
}

}  // namespace

uint64_t whole_fingerprint(const Checkpoint& checkpoint) {
  std::string facts = concat(checkpoint.spec.embedding_scale, '\n');
  if (checkpoint.spec.norm_offset != 0) facts += concat(checkpoint.spec.norm_offset, '\n');
  for (const LayerSpec& layer : checkpoint.spec.layers) facts += facts_of(layer);
  uint64_t embedding = 0;
  for (const auto& [spec, tensor, make] : checkpoint.tensors) {
    const uint64_t checksum = checksum_of_weights(tensor);
    if (spec.role == Role::embedding) embedding = checksum;
    // A conversion drops a head that only repeats the embedding.
    if (spec.role != Role::head || checksum != embedding) facts += concat(checksum, ' ');
  }
  return checksum_of(as_bytes(facts));
}

uint64_t sampled_fingerprint(const Checkpoint& checkpoint) {
  const LayerSpec& layer = checkpoint.spec.layers.front();
  const AttentionSpec& first = layer.attention;
  std::string facts = concat(first.heads, ' ', first.kv_heads, ' ', first.rope.theta, ' ',
                             first.rope.factor, ' ', layer.norm_epsilon);
  std::vector<float> weights;
  for (const auto& [spec, tensor, make] : checkpoint.tensors) {
    facts +=
        concat(' ', tensor.rows, ' ', checksum_of(bytes_of_row(tensor, tensor.rows / 2, weights)));
  }
  return checksum_of(as_bytes(facts));
}

}  // namespace lacuna
