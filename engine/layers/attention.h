// Self-attention over the KV cache.
#pragma once

#include "engine/layers/part.h"

namespace lacuna {

/// What scales the heads' output, through a sigmoid.
enum class AttentionGate {
  none,
  by_head,     ///< A projection of its own.
  by_channel,  ///< Each head of the query projection is followed by its gate.
};

struct AttentionSpec {
  static constexpr TensorName kQuery{"self_attn.q_proj", "attn_q", GgufChange::paired_rows};
  static constexpr TensorName kKey{"self_attn.k_proj", "attn_k", GgufChange::paired_rows};
  static constexpr TensorName kValue{"self_attn.v_proj", "attn_v"};
  static constexpr TensorName kQueryKeyValue{"self_attn.qkv_proj", "attn_qkv"};
  static constexpr TensorName kGate{"self_attn.g_proj", "attn_gate"};
  static constexpr TensorName kQueryNorm{"self_attn.q_norm", "attn_q_norm"};
  static constexpr TensorName kKeyNorm{"self_attn.k_norm", "attn_k_norm"};
  static constexpr TensorName kOutput{"self_attn.o_proj", "attn_output"};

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
  bool values_are_keys = false;  ///< As they are before their norm and their rotation.
  std::optional<size_t> kv_source = std::nullopt;  ///< An earlier layer, whose cache this reads.
  AttentionGate gate = AttentionGate::none;
  /// score = query_scale x (1 + query_growth x ln(1 + floor(position / original_context)))
  ///         x query . key / sqrt(head_dim)
  float query_scale = 1;
  float query_growth = 0;  ///< llama_4_scaling_beta

  bool operator==(const AttentionSpec&) const = default;
  [[nodiscard]] auto fields() const {
    return std::tie(heads, kv_heads, head_dim, window, rope, rotates, has_qkv_bias, has_output_bias,
                    has_qk_norm, has_value_norm, values_are_keys, kv_source, gate, query_scale,
                    query_growth);
  }
  [[nodiscard]] std::unique_ptr<Part> build(PartBuilder& builder) const;

  [[nodiscard]] size_t query_size() const { return heads * head_dim; }
  [[nodiscard]] size_t kv_size() const { return kv_heads * head_dim; }
};

class Attention final : public Part {
 public:
  Attention(AttentionSpec spec, PartBuilder& builder);

  void run(LayerContext& context, Batch batch, const float* input, float* output) const override;
  [[nodiscard]] uint64_t active_bytes() const override {
    return query_.bytes() + key_.bytes() + value_.bytes() + gate_.bytes() + output_.bytes();
  }

  [[nodiscard]] const AttentionSpec& spec() const { return spec_; }
  [[nodiscard]] const Projection& query() const { return query_; }
  [[nodiscard]] const Projection& key() const { return key_; }
  [[nodiscard]] const RmsNorm& query_norm() const { return query_norm_; }
  [[nodiscard]] const RmsNorm& key_norm() const { return key_norm_; }

 private:
  void take_tensors(PartBuilder& builder);
  void project(LayerContext& context, size_t rows, const float* input) const;
  void encode_positions(LayerContext& context, Batch batch) const;
  void store_kv(LayerContext& context, Batch batch) const;
  void gate_heads(LayerContext& context, Batch batch) const;

  AttentionSpec spec_;
  Projection query_, key_, value_, gate_, output_;
  RmsNorm query_norm_, key_norm_, value_norm_;
  size_t cache_layer_;
  size_t rotary_;
  Scratch queries_, keys_, values_, gates_, gated_queries_, attended_;
};

}  // namespace lacuna
