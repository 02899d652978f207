// What a model computes, as data. A family's reader fills this in, and nothing after it asks which
// family that was.
#pragma once

#include <vector>

#include "formats/base/json.h"

namespace lacuna {

// Llama 3.1 405B has 126 layers, 53,248 channels and 128,256 tokens.
constexpr size_t kMaxLayers = 1024;
constexpr size_t kMaxWidth = size_t{1} << 20;
constexpr size_t kMaxHeadDim = 1024;
constexpr size_t kMaxVocabulary = size_t{1} << 22;
constexpr size_t kMaxContext = size_t{1} << 24;

struct RopeSpec {
  enum class Scaling { none, linear, llama3 };
  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  size_t original_context = 0;
  bool operator==(const RopeSpec&) const = default;
};

struct AttentionSpec {
  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_dim = 0;
  size_t window = 0;  ///< The positions that a token sees, its own included. 0 is all.
  RopeSpec rope = {};
  bool rotates = true;
  bool has_qkv_bias = false;
  bool has_output_bias = false;
  bool has_qk_norm = false;
  float query_scale = 1;  ///< A score is this times query . key / sqrt(head_dim).
  bool operator==(const AttentionSpec&) const = default;

  [[nodiscard]] size_t query_size() const { return heads * head_dim; }
  [[nodiscard]] size_t kv_size() const { return kv_heads * head_dim; }
  /// The earliest position that the token at `position` attends to.
  [[nodiscard]] size_t first_seen(size_t position) const {
    return window == 0 || position < window ? 0 : position + 1 - window;
  }
};

/// down(silu(gate(x)) * up(x))
struct FeedForwardSpec {
  size_t width = 0;
  bool has_bias = false;
  bool operator==(const FeedForwardSpec&) const = default;
};

struct LayerSpec {
  AttentionSpec attention;
  FeedForwardSpec feed_forward;
  float norm_epsilon = 0;
  float residual_scale = 1;  ///< On what each half of the layer adds to the residual.
  bool operator==(const LayerSpec&) const = default;
};

struct ModelSpec {
  const char* family = "";  ///< transformers' model_type, for people.
  size_t hidden_size = 0;
  size_t vocabulary = 0;
  size_t trained_context = 0;
  float final_norm_epsilon = 0;
  bool ties_embeddings = false;
  float embedding_scale = 1;
  float logit_scale = 1;
  std::vector<LayerSpec> layers = {};
  Json config = {};  ///< The keys that gave all this, with every default filled in.
};

}  // namespace lacuna
