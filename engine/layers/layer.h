#pragma once

#include <variant>

#include "engine/layers/attention.h"
#include "engine/layers/delta_net.h"
#include "engine/layers/mlp.h"
#include "engine/layers/per_layer_embedding.h"
#include "engine/layers/short_convolution.h"

namespace lacuna {

// The kinds of parts. Saved sessions know one by its index, so a new one goes last.

/// The part through which a token learns of the earlier ones.
using MixerSpec = std::variant<AttentionSpec, ShortConvolutionSpec, DeltaNetSpec>;
/// It is given only rows that are wanted.
using FeedForwardSpec = std::variant<MlpSpec>;

struct LayerSpec {
  static constexpr TensorName kMixerNorm{"input_layernorm", "attn_norm"};
  static constexpr TensorName kMixerOutputNorm{"", "post_attention_norm"};
  static constexpr TensorName kFeedForwardNorm{"post_attention_layernorm", "ffn_norm"};
  static constexpr TensorName kFeedForwardOutputNorm{"", "post_ffw_norm"};

  MixerSpec mixer = {};
  FeedForwardSpec feed_forward = {};
  float norm_epsilon = 0;
  bool has_output_norms = false;  ///< On what each part adds to the residual.
  float residual_scale = 1;       ///< On the same: residual_multiplier.
  PerLayerEmbeddingSpec per_layer_embedding = {};
  bool has_output_scale = false;  ///< A learned one, on the whole residual.

  bool operator==(const LayerSpec&) const = default;
  [[nodiscard]] auto fields() const {
    return std::tie(mixer, feed_forward, norm_epsilon, has_output_norms, residual_scale,
                    per_layer_embedding, has_output_scale);
  }

  // These two are for a family's reader, which knows what its layers have.
  AttentionSpec& attention() { return std::get<AttentionSpec>(mixer); }
  MlpSpec& mlp() { return std::get<MlpSpec>(feed_forward); }
  /// Null for another mixer.
  [[nodiscard]] const AttentionSpec* find_attention() const {
    return std::get_if<AttentionSpec>(&mixer);
  }
};

/// residual += scale x output_norm(part(norm(residual))), where either norm may be absent.
struct ResidualBlock {
  RmsNorm norm = {};
  std::shared_ptr<const Part> part = nullptr;
  RmsNorm output_norm = {};
  float scale = 1;

  /// Does nothing without a part.
  void run(LayerContext& context, Batch batch) const;
  [[nodiscard]] uint64_t active_bytes() const { return part ? part->active_bytes() : 0; }
};

/// One layer with its weights, for inference and for calibration.
class Layer {
 public:
  Layer(const LayerSpec& spec, size_t index, PartBuilder& builder);

  // Its steps, in their order.
  void run_mixer(LayerContext& context, Batch batch) const;
  void run_feed_forward(LayerContext& context, Batch batch) const;
  /// What few models have after those.
  void finish(LayerContext& context, Batch batch) const;

  [[nodiscard]] const ResidualBlock& mixer() const { return mixer_; }
  [[nodiscard]] const ResidualBlock& feed_forward() const { return feed_forward_; }
  [[nodiscard]] uint64_t active_bytes() const {
    return mixer_.active_bytes() + feed_forward_.active_bytes() +
           per_layer_embedding_.active_bytes();
  }

 private:
  ResidualBlock mixer_, feed_forward_, per_layer_embedding_;
  std::vector<float> output_scale_;
};

}  // namespace lacuna
