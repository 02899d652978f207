#include "engine/model/weights.h"

#include <charconv>

#include "formats/base/error.h"
#include "formats/weights/codec.h"

namespace lacuna {
namespace {

using Of = LayerWeights;
using Projections = std::vector<ProjectionSpec>;

Projections attention_projections(const AttentionSpec& spec, const TensorNames& names,
                                  size_t hidden) {
  Projections list;
  const auto add = [&](const char* name, Projection Of::*member, size_t rows) {
    list.push_back({name, member, Stage::mixer, rows, hidden, spec.has_qkv_bias});
  };
  if (spec.is_fused) {
    add(names.query_key_value, &Of::input, spec.query_size() + 2 * spec.kv_size());
  } else {
    add(names.query, &Of::query,
        spec.query_size() * (spec.gate == AttentionGate::by_channel ? 2 : 1));
    if (!spec.kv_source) add(names.key, &Of::key, spec.kv_size());
    if (!spec.kv_source && !spec.values_are_keys) add(names.value, &Of::value, spec.kv_size());
  }
  if (spec.gate == AttentionGate::by_head) {
    list.push_back({names.attention_gate, &Of::mixer_gate, Stage::mixer, spec.heads, hidden});
  }
  list.push_back({names.attention_output, &Of::output, Stage::output, hidden, spec.query_size(),
                  spec.has_output_bias});
  return list;
}

Projections mixer_projections(const LayerSpec& layer, const TensorNames& names, size_t hidden) {
  const auto [channels, taps, has_bias] = layer.convolution;
  const DeltaNetSpec& delta = layer.delta_net;
  switch (layer.mixer) {
    case Mixer::attention:
      break;
    case Mixer::short_convolution:
      return {{names.convolution_input, &Of::input, Stage::mixer, 3 * channels, hidden, has_bias},
              {names.convolution_output, &Of::output, Stage::output, hidden, channels, has_bias}};
    case Mixer::delta_net:
      return {{names.delta_input, &Of::input, Stage::mixer, channels, hidden},
              {names.delta_gate, &Of::mixer_gate, Stage::mixer, delta.value_size(), hidden},
              {names.delta_rate, &Of::rate, Stage::mixer, delta.value_heads, hidden},
              {names.delta_decay, &Of::decay, Stage::mixer, delta.value_heads, hidden},
              {names.delta_output, &Of::output, Stage::output, hidden, delta.value_size()}};
  }
  return attention_projections(layer.attention, names, hidden);
}

/// The one list of a model's tensors. It gives each with its place in `Weights`.
class TensorWalk {
 public:
  using VisitLarge = std::function<void(const TensorSpec& spec, Tensor& view)>;
  using VisitSmall = std::function<void(const TensorSpec& spec, std::vector<float>& numbers)>;

  TensorWalk(const ModelSpec& spec, VisitLarge large, VisitSmall small)
      : spec_(spec), large_(std::move(large)), small_(std::move(small)) {}

  void visit_model(Weights& weights) {
    large(names_.embedding, Role::embedding, spec_.vocabulary, hidden_, weights.embedding);
    if (const size_t width = spec_.layer_embedding_size(); width != 0) {
      large(names_.layer_embedding, Role::layer_embedding, spec_.layer_embedding_rows, width,
            weights.layer_embedding);
      large(names_.layer_embedding_projection, Role::projection, width, hidden_,
            weights.layer_embedding_projection.weights);
      norm(names_.layer_embedding_norm, spec_.layers[0].per_layer_width,
           weights.layer_embedding_norm);
    }
    weights.layers.resize(spec_.layers.size());
    for (size_t index = 0; index < spec_.layers.size(); ++index) {
      prefix_ = layer_tensor_name(index, "", names_);
      projections_ = projections_of(spec_, index);
      visit_mixer(spec_.layers[index], weights.layers[index]);
      visit_feed_forward(spec_.layers[index], weights.layers[index]);
    }
    prefix_.clear();
    norm(names_.final_norm, hidden_, weights.final_norm);
    if (spec_.ties_embeddings) {
      weights.head.weights = weights.embedding;
    } else {
      large(names_.head, Role::head, spec_.vocabulary, hidden_, weights.head.weights);
    }
  }

 private:
  void visit_mixer(const LayerSpec& layer, LayerWeights& weights) {
    norm(names_.mixer_norm, hidden_, weights.mixer_norm);
    projections(Stage::mixer, weights);
    if (const AttentionSpec& attention = layer.attention; attention.has_qk_norm) {
      norm(names_.query_norm, attention.head_dim, weights.query_norm);
      if (layer.stores_kv()) norm(names_.key_norm, attention.head_dim, weights.key_norm);
    }
    if (const auto [channels, taps, has_bias] = layer.convolution; taps != 0) {
      const char* name =
          layer.mixer == Mixer::delta_net ? names_.delta_filter : names_.convolution_filter;
      small_({concat(prefix_, name, ".weight"), Role::parameter, channels, taps}, weights.filter);
      if (has_bias) parameter(name, ".bias", channels, weights.filter_bias);
    }
    if (layer.mixer == Mixer::delta_net) {
      parameter(names_.log_decay, "", layer.delta_net.value_heads, weights.log_decay);
      parameter(names_.decay_bias, "", layer.delta_net.value_heads, weights.decay_bias);
      parameter(names_.delta_norm, ".weight", layer.delta_net.value_dim, weights.delta_norm);
    }
    projections(Stage::output, weights);
    if (layer.has_output_norms) norm(names_.mixer_output_norm, hidden_, weights.mixer_output_norm);
  }

  void visit_feed_forward(const LayerSpec& layer, LayerWeights& weights) {
    norm(names_.feed_forward_norm, hidden_, weights.feed_forward_norm);
    projections(Stage::gate_up, weights);
    projections(Stage::down, weights);
    if (layer.has_output_norms) {
      norm(names_.feed_forward_output_norm, hidden_, weights.feed_forward_output_norm);
    }
    projections(Stage::per_layer_gate, weights);
    projections(Stage::per_layer_output, weights);
    if (layer.per_layer_width != 0) norm(names_.per_layer_norm, hidden_, weights.per_layer_norm);
    if (layer.has_output_scale) parameter(names_.output_scale, "", 1, weights.output_scale);
  }

  void projections(Stage wanted, LayerWeights& weights) {
    for (const auto& [stem, member, stage, rows, cols, has_bias] : projections_) {
      if (stage != wanted) continue;
      large_({stem + ".weight", Role::projection, rows, cols}, (weights.*member).weights);
      if (has_bias) small_({stem + ".bias", Role::parameter, 1, rows}, (weights.*member).bias);
    }
  }

  void large(const char* name, Role role, size_t rows, size_t cols, Tensor& view) {
    large_({concat(name, ".weight"), role, rows, cols}, view);
  }
  void norm(const char* name, size_t size, std::vector<float>& numbers) {
    small_({concat(prefix_, name, ".weight"), Role::norm, 1, size}, numbers);
  }
  void parameter(const char* name, const char* ending, size_t size, std::vector<float>& numbers) {
    small_({concat(prefix_, name, ending), Role::parameter, 1, size}, numbers);
  }

  const ModelSpec& spec_;
  const TensorNames& names_ = spec_.names;
  size_t hidden_ = spec_.hidden_size;
  VisitLarge large_;
  VisitSmall small_;
  // Of the layer at hand.
  std::string prefix_;
  Projections projections_;
};

/// Column by column, as the kernels want a filter.
std::vector<float> decode_transposed(const Tensor& tensor) {
  std::vector<float> numbers(tensor.rows * tensor.cols);
  std::vector<float> weights(tensor.cols);
  for (size_t row = 0; row < tensor.rows; ++row) {
    decode(tensor, row, 0, tensor.cols, weights.data());
    for (size_t col = 0; col < tensor.cols; ++col) numbers[col * tensor.rows + row] = weights[col];
  }
  return numbers;
}

}  // namespace

std::string layer_tensor_name(size_t layer, std::string_view rest, const TensorNames& names) {
  return concat(names.layers, layer, '.', rest);
}

std::optional<size_t> layer_of(std::string_view name, const TensorNames& names) {
  if (!name.starts_with(names.layers)) return std::nullopt;
  name.remove_prefix(std::string_view(names.layers).size());
  size_t layer = 0;
  if (std::from_chars(name.data(), name.data() + name.size(), layer).ec != std::errc())
    return std::nullopt;
  return layer;
}

Projections projections_of(const ModelSpec& spec, size_t layer) {
  const TensorNames& names = spec.names;
  const size_t hidden = spec.hidden_size;
  Projections list = mixer_projections(spec.layers[layer], names, hidden);
  const auto [inner, has_bias, activation, is_fused] = spec.layers[layer].feed_forward;
  if (is_fused) {
    list.push_back({names.gate_up, &Of::up, Stage::gate_up, 2 * inner, hidden, has_bias});
  } else {
    list.push_back({names.gate, &Of::gate, Stage::gate_up, inner, hidden, has_bias});
    list.push_back({names.up, &Of::up, Stage::gate_up, inner, hidden, has_bias});
  }
  list.push_back({names.down, &Of::down, Stage::down, hidden, inner, has_bias});
  if (const size_t width = spec.layers[layer].per_layer_width; width != 0) {
    list.push_back(
        {names.per_layer_gate, &Of::per_layer_gate, Stage::per_layer_gate, width, hidden});
    list.push_back(
        {names.per_layer_output, &Of::per_layer_output, Stage::per_layer_output, hidden, width});
  }
  for (ProjectionSpec& one : list) one.stem = layer_tensor_name(layer, one.stem, names);
  return list;
}

std::vector<TensorSpec> tensor_specs(const ModelSpec& spec) {
  std::vector<TensorSpec> specs;
  const auto list = [&specs](const TensorSpec& one, auto& /*target*/) { specs.push_back(one); };
  Weights unused;
  TensorWalk(spec, list, list).visit_model(unused);
  return specs;
}

std::set<std::string> unused_tensor_names(const ModelSpec& spec) {
  std::set<std::string> names;
  for (size_t layer = 0; layer < spec.layers.size(); ++layer) {
    if (!spec.layers[layer].attention.kv_source) continue;
    for (const char* module : {spec.names.key, spec.names.value, spec.names.key_norm}) {
      for (const char* ending : {".weight", ".bias"}) {
        names.insert(layer_tensor_name(layer, module, spec.names) + ending);
      }
    }
  }
  return names;
}

Weights bind_weights(const ModelSpec& spec, const std::function<Tensor(const TensorSpec&)>& find) {
  const auto view = [&](const TensorSpec& wanted, Tensor& target) { target = find(wanted); };
  const auto copy = [&](const TensorSpec& wanted, std::vector<float>& target) {
    target = decode_transposed(find(wanted));
    if (wanted.role != Role::norm || spec.norm_offset == 0) return;
    for (float& weight : target) weight += spec.norm_offset;
  };
  Weights weights;
  TensorWalk(spec, view, copy).visit_model(weights);
  return weights;
}

}  // namespace lacuna
