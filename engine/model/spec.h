// What a model computes, as data. A family's reader fills this in, and nothing after it asks which
// family that was.
#pragma once

#include <algorithm>

#include "engine/layers/layer.h"
#include "formats/base/json.h"

namespace lacuna {

// Llama 3.1 405B has 126 layers, 53,248 channels and 128,256 tokens.
constexpr size_t kMaxLayers = 1024;
constexpr size_t kMaxWidth = size_t{1} << 20;
constexpr size_t kMaxVocabulary = size_t{1} << 22;
constexpr size_t kMaxContext = size_t{1} << 24;

/// The mathematics. Each spec within it lists all its `fields`, which make the fingerprint of a
/// saved session. A new field goes last, with the default that keeps earlier models as they were.
struct DecoderSpec {
  static constexpr TensorName kEmbedding{"model.embed_tokens", "token_embd"};
  static constexpr TensorName kFinalNorm{"model.norm", "output_norm"};
  static constexpr TensorName kHead{"lm_head", "output"};

  size_t hidden_size = 0;
  size_t vocabulary = 0;
  std::vector<LayerSpec> layers = {};
  float final_norm_epsilon = 0;
  float embedding_scale = 1;
  float logit_scale = 1;
  float logit_cap = 0;              ///< Unless it is 0, logit = cap x tanh(logit / cap).
  float norm_offset = 0;            ///< A norm's weight is its stored one + this.
  size_t layer_embedding_rows = 0;  ///< vocab_size_per_layer_input

  [[nodiscard]] auto fields() const {
    return std::tie(hidden_size, vocabulary, layers, final_norm_epsilon, embedding_scale,
                    logit_scale, logit_cap, norm_offset, layer_embedding_rows);
  }

  /// The width of a token's embeddings for all the layers. Theirs are all equal.
  [[nodiscard]] size_t layer_embedding_size() const {
    return layers.size() * layers.front().per_layer_embedding.width;
  }
  /// Whether `holds` for the attention of any layer.
  template <class Holds>
  [[nodiscard]] bool any_attention(const Holds& holds) const {
    return std::ranges::any_of(layers, [&](const LayerSpec& layer) {
      return layer.find_attention() != nullptr && holds(*layer.find_attention());
    });
  }
};

/// With what only says how the model is stored and described.
struct ModelSpec : DecoderSpec {
  const char* family = "";  ///< transformers' model_type, for people.
  size_t trained_context = 0;
  bool ties_embeddings = false;
  bool lacks_head = false;  ///< It only embeds texts. It counts as tied, so no tensor is missing.
  TensorNames names = {};
  Json config = {};  ///< The keys that gave all this, with every default filled in.
};

}  // namespace lacuna
