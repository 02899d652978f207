#include "engine/load/gguf_config.h"

#include <algorithm>

namespace lacuna {
namespace {

/// A key that starts so changes the mathematics, and must be among the known ones.
constexpr std::string_view kMathematics[] = {
    "activation.",  "attention.",        "attn_",       "embedding_scale",
    "expert_count", "hyper_connection.", "logit_scale", "loop.",
    "ple.",         "residual_scale",    "rope",        "shortconv.",
    "ssm.",         "swiglu_",           "swin_norm",   "use_parallel_residual"};

struct KnownKey {
  std::string_view name;
  std::optional<double> only_value = std::nullopt;
};

/// Those that any architecture may have.
constexpr KnownKey kKnownKeys[] = {
    {"attention.causal"},
    {"attention.head_count"},
    {kKvHeads},
    {"attention.key_length"},
    {"attention.key_length_swa"},
    {"attention.layer_norm_rms_epsilon"},
    {kWindow},
    {"attention.value_length"},
    {"rope.dimension_count"},
    {"rope.dimension_count_swa"},
    {"rope.freq_base"},
    {"rope.freq_base_swa"},
    {"rope.scale_linear"},
    {"rope.scaling.alpha", 0},
    {kAmplitude},
    {"rope.scaling.factor"},
    {"rope.scaling.original_context_length"},
    {"rope.scaling.type"},
    {"rope.scaling.yarn_attn_factor"},
    {"rope.scaling.yarn_beta_fast"},
    {"rope.scaling.yarn_beta_slow"},
    {"rope.scaling.yarn_ext_factor", 1},
    {"rope.scaling.yarn_log_multiplier"},
    {"rope.scaling.yarn_truncate"},
    // Ollama's.
    {"rope.scaling.beta_fast"},
    {"rope.scaling.beta_slow"},
    {"rope.scaling.extrapolation_factor", 1},
    {"rope.scaling.mscale"},
    {"rope.scaling.mscale_all_dim"},
    // These repeat what another key or the tensors say.
    {"attention.head_dim"},
    {"attention.layer_norm_epsilon"},
    {"attention.recurrent_layers"},
    {"attention.value_length_swa"},
    // These share the channels among an image's axes, which in a text all have one position.
    {"rope.dimension_sections"},
    {"rope.mrope_interleaved"},
    {"rope.mrope_section"},
    {"rope.section_order"},
    // This only tells of the training.
    {"rope.scaling.finetuned"},
};

bool is_known(std::string_view key, const JsonField& field, const GgufArchitecture& architecture) {
  if (std::ranges::count(architecture.own_keys, key) != 0) return true;
  const auto* known = std::ranges::find(kKnownKeys, key, &KnownKey::name);
  return known != std::end(kKnownKeys) &&
         (!known->only_value || field.number() == *known->only_value);
}

/// llama.cpp's way to say that a model lacks something.
bool is_off(const JsonField& field) {
  if (field.is<bool>()) return !field.boolean(false);
  return (field.is<int64_t>() || field.is<double>()) && field.number() == 0;
}

void refuse_unknown_mathematics(const GgufFile& file, const GgufArchitecture& architecture) {
  const JsonField metadata(file.metadata);
  const std::string prefix = concat(architecture.name, '.');
  for (const auto& [name, value] : metadata.object()) {
    const JsonField field(value, name);
    // The weights of such a file are for inputs that are rotated first.
    if (name.starts_with("prism.hadamard.")) refuse_unknown(field);
    if (!name.starts_with(prefix) || !field.present()) continue;
    const std::string_view key = std::string_view(name).substr(prefix.size());
    const auto starts_key = [key](std::string_view start) { return key.starts_with(start); };
    if (std::ranges::none_of(kMathematics, starts_key) || is_known(key, field, architecture)) {
      continue;
    }
    if (key.starts_with("rope") || !is_off(field)) refuse_unknown(field);
  }
}

const GgufArchitecture& find_architecture(const JsonField& metadata) {
  const std::string& name = metadata["general.architecture"].string();
  if (name == "clip" || metadata["general.type"].string("model") == "mmproj") {
    fail(ErrorKind::unsupported, "it holds a vision tower (the architecture ", quote(name),
         "); name the GGUF file of the language model");
  }
  if (metadata["general.type"].string("model") == "adapter") {
    fail(ErrorKind::unsupported,
         "it holds an adapter; open its base model, and pass this file as `adapter_path`");
  }
  if (const GgufArchitecture* known = find_gguf_architecture(name)) return *known;
  std::string names;
  for (const Family& family : all_families()) {
    for (const GgufArchitecture& known : family.architectures) {
      names += concat(names.empty() ? "" : ", ", known.name);
    }
  }
  fail(ErrorKind::unsupported, "unknown architecture ", quote(name), "; in GGUF files Lacuna runs ",
       names);
}

}  // namespace

GgufConfig read_gguf_config(GgufFile& file) {
  const GgufArchitecture& architecture = find_architecture(JsonField(file.metadata));
  if (is_made_by_ollama(JsonField(file.metadata))) {
    OllamaFile amended(file, architecture.name);
    amend_common_keys(amended);
    if (architecture.amend != nullptr) architecture.amend(amended);
  }
  GgufKeys gguf(file, architecture.name);
  refuse_unknown_mathematics(file, architecture);
  gguf.config.set("model_type", architecture.model_type);
  translate_common_keys(gguf);
  architecture.translate(gguf);
  return {std::move(gguf.config), gguf.count("block_count"), architecture.has_paired_rows,
          std::move(gguf.renamed)};
}

}  // namespace lacuna
