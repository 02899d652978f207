#include "engine/model/decoder.h"

namespace lacuna {

Decoder::Decoder(const ModelSpec& spec, FindTensor find) {
  PartBuilder builder(spec.names, spec.hidden_size, spec.norm_offset, std::move(find));
  builder.begin_part(std::nullopt, spec.final_norm_epsilon);
  const auto of_tokens = [&](const TensorName& name, Role role) -> Projection {
    const Tensor tensor = builder.matrix(name, role, spec.vocabulary, spec.hidden_size);
    return {.weights = tensor, .name = builder.needs().tensors.back().name};
  };
  head = of_tokens(DecoderSpec::kEmbedding, Role::embedding);
  embedding = head.weights;
  if (spec.layer_embedding_size() != 0) per_layer_table = {spec, builder};
  for (const LayerSpec& layer : spec.layers) layers.emplace_back(layer, layers.size(), builder);
  builder.begin_part(std::nullopt, spec.final_norm_epsilon);
  final_norm = builder.norm(DecoderSpec::kFinalNorm, spec.hidden_size);
  builder.begin_input(spec.hidden_size);
  if (!spec.ties_embeddings) head = of_tokens(DecoderSpec::kHead, Role::head);
  needs = std::move(builder.needs());
  needs.cache.vocabulary = spec.vocabulary;
}

uint64_t Decoder::active_bytes() const {
  uint64_t bytes = per_layer_table.active_bytes() + head.bytes();
  for (const Layer& layer : layers) bytes += layer.active_bytes();
  return bytes;
}

std::vector<TensorSpec> tensor_specs(const ModelSpec& spec) {
  std::vector<TensorSpec> specs = Decoder(spec).needs.tensors;
  std::erase_if(specs, [](const TensorSpec& one) { return one.role == Role::unused; });
  return specs;
}

std::set<std::string> unused_tensor_names(const ModelSpec& spec) {
  std::set<std::string> names;
  for (const Decoder outline(spec); const TensorSpec& one : outline.needs.tensors) {
    if (one.role == Role::unused) names.insert(one.name);
  }
  return names;
}

}  // namespace lacuna
