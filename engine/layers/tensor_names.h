#pragma once

namespace lacuna {

/// What a checkpoint calls each part of a model. The defaults are transformers' usual names.
/// A module's tensors add ".weight" or ".bias" to its name.
struct TensorNames {
  const char* embedding = "model.embed_tokens";
  const char* final_norm = "model.norm";
  const char* head = "lm_head";
  const char* layer_embedding = "model.embed_tokens_per_layer";
  const char* layer_embedding_projection = "model.per_layer_model_projection";
  const char* layer_embedding_norm = "model.per_layer_projection_norm";

  /// The names below follow this, a layer's number and a dot.
  const char* layers = "model.layers.";
  const char* mixer_norm = "input_layernorm";
  const char* mixer_output_norm = "";
  const char* feed_forward_norm = "post_attention_layernorm";
  const char* feed_forward_output_norm = "";

  const char* query = "self_attn.q_proj";
  const char* key = "self_attn.k_proj";
  const char* value = "self_attn.v_proj";
  const char* query_key_value = "self_attn.qkv_proj";
  const char* query_norm = "self_attn.q_norm";
  const char* key_norm = "self_attn.k_norm";
  const char* attention_gate = "self_attn.g_proj";
  const char* attention_output = "self_attn.o_proj";

  const char* convolution_input = "conv.in_proj";
  const char* convolution_filter = "conv.conv";
  const char* convolution_output = "conv.out_proj";

  const char* delta_input = "linear_attn.in_proj_qkv";
  const char* delta_gate = "linear_attn.in_proj_z";
  const char* delta_rate = "linear_attn.in_proj_b";
  const char* delta_decay = "linear_attn.in_proj_a";
  const char* delta_filter = "linear_attn.conv1d";
  const char* delta_norm = "linear_attn.norm";
  const char* delta_output = "linear_attn.out_proj";

  const char* gate = "mlp.gate_proj";
  const char* up = "mlp.up_proj";
  const char* gate_up = "mlp.gate_up_proj";
  const char* down = "mlp.down_proj";

  const char* per_layer_gate = "per_layer_input_gate";
  const char* per_layer_output = "per_layer_projection";
  const char* per_layer_norm = "post_per_layer_input_norm";

  // These are tensors, not modules.
  const char* log_decay = "linear_attn.A_log";
  const char* decay_bias = "linear_attn.dt_bias";
  const char* output_scale = "layer_scalar";
};

}  // namespace lacuna
