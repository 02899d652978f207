// What a model computes, as data. A family's reader fills this in, and nothing after it asks which
// family that was.
#pragma once

#include <optional>
#include <vector>

#include "engine/layers/tensor_names.h"
#include "formats/base/json.h"
#include "kernels/kernels.h"

namespace lacuna {

// Llama 3.1 405B has 126 layers, 53,248 channels and 128,256 tokens.
constexpr size_t kMaxLayers = 1024;
constexpr size_t kMaxWidth = size_t{1} << 20;
constexpr size_t kMaxHeadDim = 1024;
constexpr size_t kMaxTaps = 64;
constexpr size_t kMaxVocabulary = size_t{1} << 22;
constexpr size_t kMaxContext = size_t{1} << 24;

struct RopeSpec {
  enum class Scaling { none, linear, llama3, yarn, longrope, proportional };
  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  /// Llama 3 and YaRN stretch a frequency that turns less often than this in the original context,
  /// keep one that turns more often than the next, and blend those between.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  size_t original_context = 0;
  bool blends_whole_pairs = true;  ///< YaRN's blend starts and ends at a pair of channels.
  /// Of a head, the channels that turn. Proportional scaling spreads its frequencies over the whole
  /// head instead, and leaves out the slow ones.
  double fraction = 1;
  float amplitude = 1;  ///< On the channels that turn.
  /// LongRoPE divides each frequency by one of these: the long ones beyond the original context.
  std::vector<float> short_factors = {};
  std::vector<float> long_factors = {};
  bool operator==(const RopeSpec&) const = default;

  /// The first so many channels of a head are paired, the first half with the second.
  [[nodiscard]] size_t paired_channels(size_t head_dim) const {
    if (scaling == Scaling::proportional) return head_dim;
    return static_cast<size_t>(fraction * static_cast<double>(head_dim) + 1e-9);
  }
  [[nodiscard]] bool takes_long_factors(size_t context) const {
    return context > original_context && long_factors != short_factors;
  }
};

/// What scales the heads' output, through a sigmoid.
enum class AttentionGate {
  none,
  by_head,     ///< A projection of its own.
  by_channel,  ///< Each head of the query projection is followed by its gate.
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
  bool has_value_norm = false;   ///< It has no weights.
  bool is_fused = false;         ///< One projection gives the queries, keys and values.
  bool values_are_keys = false;  ///< As they are before their norm and their rotation.
  std::optional<size_t> kv_source = std::nullopt;  ///< An earlier layer, whose cache this reads.
  AttentionGate gate = AttentionGate::none;
  float query_scale = 1;  ///< A score is this times query . key / sqrt(head_dim).
  /// And times 1 + this x ln(1 + the whole original contexts before the token).
  float query_growth = 0;
  bool operator==(const AttentionSpec&) const = default;

  [[nodiscard]] size_t query_size() const { return heads * head_dim; }
  [[nodiscard]] size_t kv_size() const { return kv_heads * head_dim; }
  /// The earliest position that the token at `position` attends to.
  [[nodiscard]] size_t first_seen(size_t position) const {
    return window == 0 || position < window ? 0 : position + 1 - window;
  }
};

/// A causal filter over the last few tokens, for each channel by itself.
struct ConvolutionSpec {
  size_t channels = 0;
  size_t taps = 0;
  bool has_bias = false;  ///< Its layer's projections then have one too.
  bool operator==(const ConvolutionSpec&) const = default;

  [[nodiscard]] size_t history_size() const { return taps == 0 ? 0 : channels * (taps - 1); }
};

/// Each value head has a matrix from keys to values, which every token decays and corrects.
struct DeltaNetSpec {
  size_t key_heads = 0;
  size_t value_heads = 0;
  size_t key_dim = 0;
  size_t value_dim = 0;
  bool cycles_key_heads = false;  ///< As in GGUF. Else neighbouring value heads share a key head.
  bool operator==(const DeltaNetSpec&) const = default;

  [[nodiscard]] size_t key_size() const { return key_heads * key_dim; }
  [[nodiscard]] size_t value_size() const { return value_heads * value_dim; }
  [[nodiscard]] size_t matrix_size() const { return delta_state_size(key_dim, value_dim); }
  [[nodiscard]] size_t key_head_of(size_t value_head) const {
    return cycles_key_heads ? value_head % key_heads : value_head / (value_heads / key_heads);
  }
};

/// The part of a layer through which a token learns of the earlier ones.
enum class Mixer {
  attention,
  short_convolution,  ///< A convolution between two gates.
  delta_net,          ///< A convolution, then the gated delta rule.
};

/// down(activation(gate(x)) * up(x))
struct FeedForwardSpec {
  size_t width = 0;
  bool has_bias = false;
  Activation activation = Activation::silu;
  bool is_fused = false;  ///< One projection is the gate, and then `up`.
  bool operator==(const FeedForwardSpec&) const = default;
};

struct LayerSpec {
  Mixer mixer = Mixer::attention;
  // What the mixer does not have is all zeros.
  AttentionSpec attention = {};
  ConvolutionSpec convolution = {};
  DeltaNetSpec delta_net = {};
  FeedForwardSpec feed_forward = {};
  float norm_epsilon = 0;
  bool has_output_norms = false;  ///< On what each half of the layer adds to the residual.
  float residual_scale = 1;       ///< On the same.
  size_t per_layer_width = 0;     ///< Of the token's own embedding for this layer, if it has one.
  bool has_output_scale = false;  ///< A learned one, on the whole residual.
  bool operator==(const LayerSpec&) const = default;

  [[nodiscard]] bool stores_kv() const { return mixer == Mixer::attention && !attention.kv_source; }
  /// The floats that it carries from one token to the next: its history, then its matrices.
  [[nodiscard]] uint64_t state_size() const {
    return convolution.history_size() + uint64_t{delta_net.value_heads} * delta_net.matrix_size();
  }
};

struct ModelSpec {
  const char* family = "";  ///< transformers' model_type, for people.
  size_t hidden_size = 0;
  size_t vocabulary = 0;
  size_t trained_context = 0;
  float final_norm_epsilon = 0;
  bool ties_embeddings = false;
  bool lacks_head = false;  ///< It only embeds texts. It counts as tied, so no tensor is missing.
  float embedding_scale = 1;
  float logit_scale = 1;
  float logit_cap = 0;    ///< Unless it is 0, a logit becomes cap x tanh(logit / cap).
  float norm_offset = 0;  ///< A norm's stored weights lack this.
  size_t layer_embedding_rows =
      0;  ///< At least the vocabulary, if layers have embeddings of their own.
  std::vector<LayerSpec> layers = {};
  TensorNames names = {};
  Json config = {};  ///< The keys that gave all this, with every default filled in.

  /// The width of a token's embeddings for all the layers. Theirs are all equal.
  [[nodiscard]] size_t layer_embedding_size() const {
    return layers.size() * layers.front().per_layer_width;
  }
};

}  // namespace lacuna
