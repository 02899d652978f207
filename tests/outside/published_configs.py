"""The config.json of a published model of each family, with its very keys and small sizes.

Windows and original contexts are so short that 300 tokens outgrow them, and token ids fit the
vocabulary. Keys that only repeat transformers' defaults for generation are left out.
"""

from gguf_models import VOCABULARY

SLIDING, FULL, LINEAR, CONV = "sliding_attention", "full_attention", "linear_attention", "conv"
WIDTHS = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": VOCABULARY}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}
SIZES = WIDTHS | HEADS | {"num_hidden_layers": 2, "max_position_embeddings": 512}
TRAINING = {"attention_dropout": 0.0, "initializer_range": 0.02, "use_cache": True}
IDS = {"bos_token_id": 1, "eos_token_id": 2}
USUAL = SIZES | TRAINING | IDS | {"hidden_act": "silu", "torch_dtype": "bfloat16"}
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}


def named(architecture, model_type):
    return {"architectures": [architecture], "model_type": model_type}


def without(config, *keys):
    return {key: value for key, value in config.items() if key not in keys}


SMOLLM2 = (
    named("LlamaForCausalLM", "llama")
    | USUAL
    | {
        "attention_bias": False,
        "is_llama_config": True,
        "mlp_bias": False,
        "pad_token_id": 2,
        "pretraining_tp": 1,
        "rms_norm_eps": 1e-05,
        "rope_interleaved": False,
        "rope_scaling": None,
        "rope_theta": 100000,
        "tie_word_embeddings": True,
        "transformers.js_config": {"kv_cache_dtype": {"q4f16": "float16", "fp16": "float16"}},
    }
)
SMOLVLM = named("Idefics3ForConditionalGeneration", "idefics3") | {
    "image_token_id": 319,
    "scale_factor": 4,
    "text_config": SMOLLM2
    | {
        "architectures": ["VLlama3ForCausalLM"],
        "head_dim": 16,
        "perceiver_config": {"model_type": "vllama3", "resampler_depth": 6},
        "pixel_shuffle_factor": 4,
        "qk_layer_norms": False,
        "tie_word_embeddings": False,
        "use_resampler": False,
    },
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
    "vision_config": TOWER
    | {"model_type": "idefics3", "num_attention_heads": 2, "image_size": 64, "patch_size": 16},
}
MISTRAL = (
    named("MistralForCausalLM", "mistral")
    | USUAL
    | {
        "rms_norm_eps": 1e-05,
        "rope_theta": 1000000.0,
        "sliding_window": None,
        "tie_word_embeddings": False,
    }
)
MINISTRAL3 = named("Mistral3ForConditionalGeneration", "mistral3") | {
    "dtype": "bfloat16",
    "image_token_index": 319,
    "multimodal_projector_bias": False,
    "projector_hidden_act": "gelu",
    "spatial_merge_size": 2,
    "text_config": SIZES
    | TRAINING
    | {
        "head_dim": 32,
        "hidden_act": "silu",
        "max_position_embeddings": 1024,
        "model_type": "ministral3",
        "rms_norm_eps": 1e-05,
        "rope_parameters": {
            "beta_fast": 32.0,
            "beta_slow": 1.0,
            "factor": 16.0,
            "llama_4_scaling_beta": 0.1,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
            "original_max_position_embeddings": 64,
            "rope_theta": 1000000.0,
            "rope_type": "yarn",
            "type": "yarn",
        },
        "sliding_window": None,
    },
    "tie_word_embeddings": False,
    "vision_config": TOWER
    | {"model_type": "pixtral", "num_attention_heads": 2, "image_size": 28, "patch_size": 14},
    "vision_feature_layer": -1,
}
QWEN = USUAL | {
    "max_window_layers": 2,
    "rms_norm_eps": 1e-06,
    "rope_theta": 1000000.0,
    "tie_word_embeddings": False,
    "use_sliding_window": False,
}
QWEN2_5 = named("Qwen2ForCausalLM", "qwen2") | QWEN | {"sliding_window": 24}
QWEN3 = (
    named("Qwen3ForCausalLM", "qwen3")
    | QWEN
    | {"attention_bias": False, "head_dim": 32, "rope_scaling": None, "sliding_window": None}
)
QWEN3_5 = named("Qwen3_5ForConditionalGeneration", "qwen3_5") | {
    "image_token_id": 318,
    "language_model_only": False,
    "text_config": SIZES
    | TRAINING
    | IDS
    | {
        "attention_bias": False,
        "attn_output_gate": True,
        "dtype": "bfloat16",
        "full_attention_interval": 4,
        "head_dim": 32,
        "hidden_act": "silu",
        "layer_types": [LINEAR] * 3 + [FULL],
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": 16,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 6,
        "linear_value_head_dim": 16,
        "mamba_ssm_dtype": "float32",
        "mlp_only_layers": [],
        "model_type": "qwen3_5_text",
        "mtp_num_hidden_layers": 1,
        "mtp_use_dedicated_embeddings": False,
        "num_hidden_layers": 4,
        "output_gate_type": "swish",
        "pad_token_id": None,
        "partial_rotary_factor": 0.25,
        "rms_norm_eps": 1e-06,
        "rope_parameters": {
            "mrope_interleaved": True,
            "mrope_section": [2, 1, 1],
            "partial_rotary_factor": 0.25,
            "rope_theta": 10000000,
            "rope_type": "default",
        },
        "tie_word_embeddings": False,
    },
    "tie_word_embeddings": False,
    "video_token_id": 319,
    "vision_config": without(TOWER, "num_hidden_layers")
    | {"model_type": "qwen3_5", "depth": 1, "num_heads": 2, "out_hidden_size": 64},
}
SMOLLM3 = (
    named("SmolLM3ForCausalLM", "smollm3")
    | USUAL
    | {
        "attention_bias": False,
        "layer_types": [FULL] * 4,
        "max_window_layers": 3,
        "mlp_bias": False,
        "no_rope_layer_interval": 4,
        "no_rope_layers": [1, 1, 1, 0],
        "num_hidden_layers": 4,
        "pad_token_id": 0,
        "pretraining_tp": 2,
        "rms_norm_eps": 1e-06,
        "rope_scaling": None,
        "rope_theta": 5000000.0,
        "sliding_window": None,
        "tie_word_embeddings": True,
        "use_sliding_window": False,
    }
)
# It leaves nearly everything to the defaults, even the size of the vocabulary.
GEMMA3 = named("Gemma3ForConditionalGeneration", "gemma3") | {
    "boi_token_index": 317,
    "eoi_token_index": 318,
    "eos_token_id": [1, 106],
    "image_token_index": 319,
    "initializer_range": 0.02,
    "mm_tokens_per_image": 4,
    "text_config": WIDTHS
    | {
        "model_type": "gemma3_text",
        "num_hidden_layers": 6,
        "rope_scaling": {"factor": 8.0, "rope_type": "linear"},
        "sliding_window": 24,
    },
    "torch_dtype": "bfloat16",
    "vision_config": TOWER
    | {"model_type": "siglip_vision_model", "num_attention_heads": 2, "image_size": 32},
}
GEMMA4_TEXT = (
    SIZES
    | TRAINING
    | {
        "attention_bias": False,
        "bos_token_id": 2,
        "dtype": "bfloat16",
        "enable_moe_block": False,
        "eos_token_id": 1,
        "expert_intermediate_size": None,
        "final_logit_softcapping": 30.0,
        "global_head_dim": 32,
        "head_dim": 16,
        "hidden_activation": "gelu_pytorch_tanh",
        "layer_types": [SLIDING, FULL] * 2,
        "num_experts": None,
        "num_hidden_layers": 4,
        "pad_token_id": 0,
        "rms_norm_eps": 1e-06,
        "rope_parameters": {
            FULL: {"partial_rotary_factor": 0.25, "rope_theta": 1e6, "rope_type": "proportional"},
            SLIDING: {"rope_theta": 10000.0, "rope_type": "default"},
        },
        "sliding_window": 24,
        "tie_word_embeddings": True,
        "top_k_experts": None,
        "vocab_size_per_layer_input": VOCABULARY,
    }
)
GEMMA4_WHOLE = {"dtype": "bfloat16", "eos_token_id": [1, 106], "tie_word_embeddings": True}
GEMMA4 = (
    named("Gemma4ForConditionalGeneration", "gemma4")
    | GEMMA4_WHOLE
    | {
        "text_config": GEMMA4_TEXT
        | {
            "attention_k_eq_v": False,
            "hidden_size_per_layer_input": 32,
            "model_type": "gemma4_text",
            "num_global_key_value_heads": None,
            "num_key_value_heads": 1,
            "num_kv_shared_layers": 2,
            "use_bidirectional_attention": None,
            "use_double_wide_mlp": True,
        },
        "vision_config": TOWER | {"model_type": "gemma4_vision", "position_embedding_size": 16},
    }
)
GEMMA4_UNIFIED = (
    named("Gemma4UnifiedForConditionalGeneration", "gemma4_unified")
    | GEMMA4_WHOLE
    | {
        "audio_config": {"model_type": "gemma4_unified_audio", "audio_embed_dim": 16},
        "text_config": GEMMA4_TEXT
        | {
            "attention_k_eq_v": True,
            "hidden_size_per_layer_input": 0,
            "model_type": "gemma4_unified_text",
            "num_global_key_value_heads": 1,
            "num_kv_shared_layers": 0,
            "use_bidirectional_attention": "vision",
            "use_double_wide_mlp": False,
        },
        "vision_config": {
            "mm_embed_dim": 16,
            "mm_posemb_size": 16,
            "model_type": "gemma4_unified_vision",
            "output_proj_dims": 16,
            "patch_size": 2,
        },
    }
)
LFM2 = (
    named("Lfm2ForCausalLM", "lfm2")
    | without(USUAL, "attention_dropout", "hidden_act", "intermediate_size")
    | {
        "block_auto_adjust_ff_dim": True,
        "block_dim": 64,
        "block_ff_dim": 128,
        "block_ffn_dim_multiplier": 1.0,
        "block_mlp_init_scale": 1.0,
        "block_multiple_of": 32,
        "block_norm_eps": 1e-05,
        "block_out_init_scale": 1.0,
        "block_use_swiglu": True,
        "block_use_xavier_init": True,
        "conv_L_cache": 3,
        "conv_bias": False,
        "conv_dim": 64,
        "conv_dim_out": 64,
        "conv_use_xavier_init": True,
        "full_attn_idxs": [2],
        "norm_eps": 1e-05,
        "num_heads": 4,
        "num_hidden_layers": 4,
        "pad_token_id": 0,
        "rope_theta": 1000000.0,
        "use_pos_enc": True,
    }
)
LFM3 = (
    named("Lfm3ForCausalLM", "lfm3")
    | SIZES
    | IDS
    | {
        "conv_L_cache": 7,
        "conv_bias": False,
        "dtype": "bfloat16",
        "head_dim": 32,
        "layer_types": [CONV, CONV, FULL, CONV, SLIDING],
        "norm_eps": 1e-05,
        "num_hidden_layers": 5,
        "pad_token_id": 0,
        "rope_parameters": {
            FULL: {"partial_rotary_factor": 0.5, "rope_theta": 1000000.0, "rope_type": "default"},
            SLIDING: {"rope_theta": 10000, "rope_type": "default"},
        },
        "sliding_window": 24,
        "tie_word_embeddings": True,
        "use_cache": True,
        "use_sandwich_norm": True,
    }
)
PHI4_MINI = (
    named("Phi3ForCausalLM", "phi3")
    | USUAL
    | {
        "attention_bias": False,
        "auto_map": {"AutoConfig": "configuration_phi3.Phi3Config"},
        "embd_pdrop": 0.0,
        "full_attn_mod": 1,
        "interpolate_factor": 1,
        "lm_head_bias": False,
        "max_position_embeddings": 2048,
        "mlp_bias": False,
        "original_max_position_embeddings": 512,
        "pad_token_id": 2,
        "partial_rotary_factor": 0.75,
        "resid_pdrop": 0.0,
        "rms_norm_eps": 1e-05,
        "rope_scaling": {
            "long_factor": [1, 1.9, 3.8, 7.5, 14.6, 32.1],
            "short_factor": [1.0] * 6,
            "type": "longrope",
        },
        "rope_theta": 10000.0,
        "sliding_window": 4096,
        "tie_word_embeddings": True,
    }
)
GRANITE3 = (
    named("GraniteForCausalLM", "granite")
    | USUAL
    | {
        "attention_bias": False,
        "attention_multiplier": 0.0625,
        "embedding_multiplier": 12.0,
        "logits_scaling": 8.0,
        "mlp_bias": False,
        "pad_token_id": 0,
        "residual_multiplier": 0.22,
        "rms_norm_eps": 1e-05,
        "rope_scaling": None,
        "rope_theta": 10000000.0,
        "tie_word_embeddings": True,
    }
)
GRANITE4 = (
    without(GRANITE3, "mlp_bias")
    | named("GraniteMoeHybridForCausalLM", "granitemoehybrid")
    | {
        "init_method": "mup",
        "layer_types": ["attention"] * 2,
        "mamba_chunk_size": 256,
        "mamba_conv_bias": True,
        "mamba_d_conv": 4,
        "mamba_d_head": 16,
        "mamba_d_state": 256,
        "mamba_expand": 2,
        "mamba_n_groups": 1,
        "mamba_n_heads": 8,
        "mamba_proj_bias": False,
        "normalization_function": "rmsnorm",
        "num_experts_per_tok": 0,
        "num_local_experts": 0,
        "output_router_logits": False,
        "position_embedding_type": "rope",
        "router_aux_loss_coef": 0.01,
        "shared_intermediate_size": 96,
    }
)
