#include "engine/load/gguf_archive.h"

#include <algorithm>
#include <cmath>

#include "engine/load/gguf_config.h"
#include "engine/load/inventory.h"
#include "formats/weights/codec.h"
#include "formats/weights/encoding.h"

namespace lacuna {
namespace {

constexpr TensorNames kGgufNames{.embedding = "token_embd",
                                 .final_norm = "output_norm",
                                 .head = "output",
                                 .layer_embedding = "per_layer_token_embd",
                                 .layer_embedding_projection = "per_layer_model_proj",
                                 .layer_embedding_norm = "per_layer_proj_norm",
                                 .layers = "blk.",
                                 .mixer_norm = "attn_norm",
                                 .mixer_output_norm = "post_attention_norm",
                                 .feed_forward_norm = "ffn_norm",
                                 .feed_forward_output_norm = "post_ffw_norm",
                                 .query = "attn_q",
                                 .key = "attn_k",
                                 .value = "attn_v",
                                 .query_key_value = "attn_qkv",
                                 .query_norm = "attn_q_norm",
                                 .key_norm = "attn_k_norm",
                                 .attention_gate = "attn_gate",
                                 .attention_output = "attn_output",
                                 .convolution_input = "shortconv.in_proj",
                                 .convolution_filter = "shortconv.conv",
                                 .convolution_output = "shortconv.out_proj",
                                 .delta_input = "attn_qkv",
                                 .delta_gate = "attn_gate",
                                 .delta_rate = "ssm_beta",
                                 .delta_decay = "ssm_alpha",
                                 .delta_filter = "ssm_conv1d",
                                 .delta_norm = "ssm_norm",
                                 .delta_output = "ssm_out",
                                 .gate = "ffn_gate",
                                 .up = "ffn_up",
                                 .gate_up = "ffn_up",
                                 .down = "ffn_down",
                                 .per_layer_gate = "inp_gate",
                                 .per_layer_output = "proj",
                                 .per_layer_norm = "post_norm",
                                 .log_decay = "ssm_a",
                                 .decay_bias = "ssm_dt.bias",
                                 .output_scale = "layer_output_scale.weight"};

/// Two norms have another name in some architectures.
TensorNames gguf_names(const ModelSpec& spec, const Inventory& inventory) {
  TensorNames names = kGgufNames;
  if (inventory.find("token_embd_norm.weight") != nullptr) names.final_norm = "token_embd_norm";
  if (!spec.layers[0].has_output_norms &&
      inventory.find("blk.0.post_attention_norm.weight") != nullptr) {
    names.feed_forward_norm = "post_attention_norm";
  }
  return names;
}

/// Where the converter has put a row of heads that have `head_dim` each. With 0, it moved none.
size_t paired_row(size_t row, size_t head_dim) {
  if (head_dim == 0) return row;
  const size_t channel = row % head_dim;
  return row - channel + 2 * (channel % (head_dim / 2)) + channel / (head_dim / 2);
}

BandMaker repacker(const GgufTensor& source, size_t paired_head_dim) {
  return [source, paired_head_dim](size_t first_row, size_t rows) {
    PackedTensor band(source.type->encoding, rows, source.cols);
    for (size_t row = 0; row < rows; ++row) {
      repack_row(*source.type, source.row(paired_row(first_row + row, paired_head_dim)), band, row);
    }
    return band;
  };
}

/// Makes a vector whose numbers are `change(all the stored ones, index)`.
void change_vector(StoredTensor& stored,
                   std::function<float(std::span<const float>, size_t)> change) {
  const size_t size = stored.tensor.cols;
  stored.make = [size, make = stored.make, change = std::move(change)](size_t, size_t) {
    std::vector<float> before(size);
    decode(make(0, 1).view(), 0, 0, size, before.data());
    std::vector<float> after(size);
    for (size_t i = 0; i < size; ++i) after[i] = change(before, i);
    PackedTensor vector({Dtype::fp32}, 1, size);
    vector.write_values(0, after.data());
    return vector;
  };
  stored.tensor.encoding = {Dtype::fp32};
}

/// `wanted` has the tensor's name in the file.
StoredTensor restore(const GgufTensor& source, const TensorSpec& wanted, const ModelSpec& spec,
                     bool has_paired_rows) {
  const std::string& name = wanted.name;
  const bool is_paired = has_paired_rows && (name.find(".attn_q.") != std::string::npos ||
                                             name.find(".attn_k.") != std::string::npos);
  const size_t head_dim = is_paired ? spec.layers[0].attention.head_dim : 0;
  const Encoding encoding = source.type->encoding;
  StoredTensor stored{.name = name,
                      .tensor = {encoding, source.rows, source.cols},
                      .payload = {source.bytes},
                      .make = repacker(source, source.rows == 1 ? 0 : head_dim)};
  if (is_paired && source.rows == 1) {
    change_vector(stored, [head_dim](auto all, size_t i) { return all[paired_row(i, head_dim)]; });
  } else if (wanted.role == Role::norm && spec.norm_offset != 0) {
    change_vector(stored,
                  [offset = spec.norm_offset](auto all, size_t i) { return all[i] - offset; });
  } else if (name.ends_with(kGgufNames.log_decay)) {
    change_vector(stored, [](auto all, size_t i) { return std::log(std::max(-all[i], 1e-37F)); });
  } else if (!is_paired && encoding.layout == Layout::flat) {
    stored.tensor.values = source.bytes.data();
    stored.make = nullptr;
  }
  return stored;
}

/// Projections of one input, which the converter may stack into one tensor.
struct Stack {
  const char* name;
  std::vector<std::pair<const char*, size_t>> parts;  ///< Their names and their rows.
};

std::vector<Stack> stacks_of(const LayerSpec& layer) {
  const TensorNames& names = kGgufNames;
  if (layer.mixer == Mixer::delta_net) {
    const DeltaNetSpec& delta = layer.delta_net;
    return {
        {"attn_qkv_gate",
         {{names.delta_input, layer.convolution.channels}, {names.delta_gate, delta.value_size()}}},
        {"ssm_beta_alpha",
         {{names.delta_rate, delta.value_heads}, {names.delta_decay, delta.value_heads}}}};
  }
  const AttentionSpec& attention = layer.attention;
  if (layer.mixer != Mixer::attention || attention.is_fused) return {};
  const size_t gates = attention.gate == AttentionGate::by_channel ? attention.query_size() : 0;
  return {{names.query_key_value,
           {{names.query, attention.query_size() + gates},
            {names.key, attention.kv_size()},
            {names.value, attention.kv_size()}}}};
}

/// Each part is whole rows, so it has whole blocks of any type. A bias has a number for each row.
void unstack(const GgufTensor& whole, const Stack& stack, size_t layer,
             std::vector<GgufTensor>& tensors) {
  const bool is_bias = whole.name.ends_with(".bias");
  size_t rows = 0;
  for (const auto& part : stack.parts) rows += part.second;
  if (is_bias ? whole.rows != 1 || whole.cols != rows || whole.type->block_weights != 1
              : whole.rows != rows) {
    fail(ErrorKind::malformed, "tensor ", quote(whole.name), " has the wrong shape: expected ",
         rows, is_bias ? " floats" : " rows", ", found ", whole.rows, "x", whole.cols);
  }
  const size_t row_bytes = whole.bytes.size() / rows;
  Bytes rest = whole.bytes;
  for (const auto& [name, count] : stack.parts) {
    tensors.push_back({layer_tensor_name(layer, name, kGgufNames) + (is_bias ? ".bias" : ".weight"),
                       whole.type, is_bias ? 1 : count, is_bias ? count : whole.cols,
                       rest.first(count * row_bytes)});
    rest = rest.subspan(count * row_bytes);
  }
}

std::vector<GgufTensor> unstacked(const std::vector<GgufTensor>& stored, const ModelSpec& spec) {
  std::vector<GgufTensor> tensors;
  for (const GgufTensor& tensor : stored) {
    const size_t layer = layer_of(tensor.name, kGgufNames).value_or(kMaxLayers);
    const auto stacks =
        layer < spec.layers.size() ? stacks_of(spec.layers[layer]) : std::vector<Stack>();
    const auto stack = std::ranges::find_if(stacks, [&](const Stack& one) {
      const std::string stem = layer_tensor_name(layer, one.name, kGgufNames);
      return tensor.name == stem + ".weight" || tensor.name == stem + ".bias";
    });
    if (stack == stacks.end()) {
      tensors.push_back(tensor);
    } else {
      unstack(tensor, *stack, layer, tensors);
    }
  }
  return tensors;
}

/// The tensors that must be the model's, as the file has them. They have no weights yet.
Archive outline(const GgufFile& file, size_t layers, size_t blocks) {
  Archive archive{Container::gguf};
  for (const GgufTensor& tensor : file.tensors) {
    if (tensor.name == kRopeFactors || tensor.name == kShortRopeFactors ||
        tensor.name == kLongRopeFactors) {
      continue;
    }
    if (const auto layer = layer_of(tensor.name, kGgufNames); layer >= layers && layer < blocks)
      continue;
    archive.tensors.push_back(
        {tensor.name, {tensor.type->encoding, tensor.rows, tensor.cols}, {tensor.bytes}});
  }
  return archive;
}

}  // namespace

Archive read_gguf_archive(const std::filesystem::path& path) {
  GgufFile file = read_gguf_file(path);
  return about(path.string(), [&] { return archive_of_gguf(std::move(file)); });
}

Archive archive_of_gguf(GgufFile file) {
  const GgufConfig config = read_gguf_config(file);
  const ModelSpec spec = read_spec(JsonField(config.json));
  file.tensors = unstacked(file.tensors, spec);
  const Archive stored = outline(file, spec.layers.size(), config.blocks);
  const Inventory inventory(stored);
  ModelSpec as_stored = spec;
  as_stored.names = gguf_names(spec, inventory);
  inventory.expect_fit(as_stored);

  std::map<std::string_view, const GgufTensor*> sources;
  for (const GgufTensor& tensor : file.tensors) sources[tensor.name] = &tensor;
  const std::vector<TensorSpec> theirs = tensor_specs(as_stored);
  const std::vector<TensorSpec> ours = tensor_specs(spec);
  Archive archive{Container::gguf};
  for (size_t i = 0; i < ours.size(); ++i) {
    archive.tensors.push_back(
        restore(*sources.at(theirs[i].name), theirs[i], spec, config.has_paired_rows));
    archive.tensors.back().name = ours[i].name;
  }
  archive.index = Json::Object{{"architecture", spec.family}, {"config", write_config(spec)}};
  archive.index.set("gguf", std::move(file.metadata));
  archive.files = std::move(file.files);
  return archive;
}

}  // namespace lacuna
