#pragma once

#include <vector>

#include "engine/families/family.h"
#include "formats/base/json_field.h"

namespace lacuna {

// Llama 3.1 405B has 126 layers, 53,248 channels and 128,256 tokens.
constexpr size_t kMaxLayers = 1024;
constexpr size_t kMaxWidth = size_t{1} << 20;
constexpr size_t kMaxHeadDim = 1024;
constexpr size_t kMaxVocabulary = size_t{1} << 22;
constexpr size_t kMaxContext = size_t{1} << 24;

struct RopeSettings {
  enum class Scaling { none, linear, llama3 };
  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  size_t original_context = 0;
};

struct LayerSettings {
  bool rotates = true;
  size_t window = 0;  ///< The positions that a token sees, its own included. 0 is all.
};

struct ModelConfig {
  const Family* family = kFamilies.data();
  size_t hidden_size = 0;
  size_t feed_forward_size = 0;
  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_dim = 0;  ///< 0 until the tensors settle it, if the config does not say.
  size_t vocabulary = 0;
  size_t trained_context = 0;
  float norm_epsilon = 0;
  bool ties_embeddings = false;
  bool has_attention_bias = false;  ///< On q, k, v and o.
  bool has_feed_forward_bias = false;
  RopeSettings rope;
  std::vector<LayerSettings> layers;

  [[nodiscard]] size_t query_size() const { return heads * head_dim; }
  [[nodiscard]] size_t kv_size() const { return kv_heads * head_dim; }
};

/// Throws for a name that is not in kFamilies.
const Family& find_family(std::string_view name);

/// Reads the keys of transformers' config.json. Refuses a setting that changes the mathematics
/// and is not implemented.
ModelConfig read_config(const JsonField& json);

/// What `read_config` reads back as `config`.
Json write_config(const ModelConfig& config);

}  // namespace lacuna
