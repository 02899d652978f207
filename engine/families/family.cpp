#include "engine/families/family.h"

#include <algorithm>

#include "engine/families/family_list.h"  // Written by meson.build.
#include "formats/base/ascii.h"

namespace lacuna {

#define LACUNA_DECLARE_FAMILY(name) Family name##_family();
LACUNA_FAMILIES(LACUNA_DECLARE_FAMILY)

std::span<const Family> all_families() {
#define LACUNA_FAMILY_ROW(name) name##_family(),
  static const Family families[] = {LACUNA_FAMILIES(LACUNA_FAMILY_ROW)};
  return families;
}

namespace {

/// As a class of transformers would spell it, but for the case.
std::string without_underscores(std::string name) {
  std::erase(name, '_');
  return name;
}

const ModelType& find_model_type(std::string_view name) {
  const std::string wanted = without_underscores(lower_case(name));
  std::string names;
  for (const Family& family : all_families()) {
    for (const ModelType& type : family.model_types) {
      // The text model of a family with a vision tower has a type of its own.
      for (const char* ending : {"", "_text"}) {
        if (wanted == without_underscores(concat(type.name, ending))) return type;
      }
      names += concat(names.empty() ? "" : ", ", type.name);
    }
  }
  fail(ErrorKind::unsupported, "unknown architecture ", quote(name), "; Lacuna runs ", names);
}

std::string family_name(const JsonField& config, std::string_view fallback) {
  if (config["model_type"].present()) return config["model_type"].string();
  if (const auto classes = config["architectures"].one_or_more(16); !classes.empty()) {
    const std::string& name = classes.front().string();  // LlamaForCausalLM, Qwen2Model
    return name.substr(0, std::min(name.find("For"), name.rfind("Model")));
  }
  if (!fallback.empty()) return std::string(fallback);
  fail(ErrorKind::malformed,
       "there is neither a model_type nor architectures, so the family is unknown; for a LLaMA, "
       "add \"model_type\": \"llama\"");
}

/// Lets through what compressed-tensors writes for a model that is pruned, but not quantized.
void refuse_quantization(const JsonField& json) {
  if (!json.present()) return;
  std::string format = json["quant_method"].string("unnamed");
  if (format == "compressed-tensors") {
    const JsonField groups = json["config_groups"];
    if ((groups.present() && !groups.object().empty()) || json["kv_cache_scheme"].present()) {
      format += ", " + json["format"].string("quantized");
    } else {
      const std::string sparsity = json["sparsity_config"]["format"].string("dense");
      if (sparsity == "sparse-24-bitmask" || sparsity == "dense") return;
      format += ", " + sparsity;
    }
  }
  fail(ErrorKind::unsupported, json.path(), ": the format ", quote(format),
       " is not supported; use the model's unquantized checkpoint");
}

/// transformers ignores another family's keys. But a model that has these most likely runs with
/// code of its own, and only borrows the name.
void refuse_unread_mathematics(const ConfigReader& config, const ModelSpec& spec) {
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping", "clip_qkv",
                          "num_local_experts", "num_experts", "dual_chunk_attention_config"}) {
    if (config.unread(key).present()) refuse(config.unread(key));
  }
  for (const auto& [key, usual] : {std::pair("rope_interleaved", false), {"is_causal", true}}) {
    if (config.unread(key).boolean(usual) != usual) refuse(config.unread(key));
  }
  for (const JsonField& type : per_layer(config.unread("layer_types"), spec)) {
    if (type.string() != "full_attention") refuse(type);
  }
}

}  // namespace

const GgufArchitecture* find_gguf_architecture(std::string_view name) {
  for (const Family& family : all_families()) {
    const auto found = std::ranges::find(family.architectures, name, &GgufArchitecture::name);
    if (found != family.architectures.end()) return &*found;
  }
  return nullptr;
}

void expect_known_family(std::string_view name) { find_model_type(name); }

ModelSpec read_spec(const JsonField& whole, TensorHints hints) {
  const bool has_towers = whole["text_config"].present();
  const JsonField config = has_towers ? whole["text_config"] : whole;
  const ModelType& type =
      find_model_type(family_name(config["model_type"].present() ? config : whole, hints.family));
  refuse_quantization(whole["quantization_config"].or_else(whole["compression_config"]));
  ConfigReader reader(config, hints, has_towers);
  reader.settle("model_type", type.name);
  ModelSpec spec = type.read(reader);
  refuse_unread_mathematics(reader, spec);
  if (has_towers && whole["tie_word_embeddings"].boolean(true)) {
    spec.ties_embeddings = !hints.has_head;
  }
  spec.family = type.name;
  spec.config = reader.settled();
  return spec;
}

Json write_config(const ModelSpec& spec) {
  Json config = spec.config;
  // A conversion ties a head that only repeats the embedding.
  config.set("tie_word_embeddings", spec.ties_embeddings && !spec.lacks_head);
  if (spec.lacks_head) config.set(kLacksHeadKey, true);
  return config;
}

}  // namespace lacuna
