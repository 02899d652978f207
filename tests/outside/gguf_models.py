"""Writes a model of transformers as GGUF, in the form that llama.cpp expects of each architecture.

llama.cpp's programs come without their converter. That they give transformers' logits for these
files shows that the form is right.
"""

import gguf
import numpy as np
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

ARCHITECTURES = {
    "gemma3_text": "gemma3",
    "gemma4_text": "gemma4",
    "gemma4_unified_text": "gemma4",
    "granitemoehybrid": "granite",
    "ministral3": "mistral3",
    "mistral": "llama",
    "qwen3_5_text": "qwen35",
}
PIECES = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
VOCABULARY = 320
NO_TURN = 1e30
KINDS = {int: gguf.GGUFValueType.UINT32}
# The gguf package does not know LFM3 yet.
LFM3_NAMES = {
    "self_attn.g_proj": "attn_gate",
    "post_operator_norm": "post_attention_norm",
    "post_ffn_norm": "post_ffw_norm",
}


def add_byte_vocabulary(writer):
    fillers = VOCABULARY - len(PIECES)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(PIECES + [f"filler{i}" for i in range(fillers)])
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * fillers)
    writer.add_token_scores([0.0] * VOCABULARY)


def stack(tensors, whole, parts):
    """In each layer that has all the parts."""
    for first in [name for name in tensors if f".{parts[0]}." in name]:
        names = [first.replace(parts[0], part) for part in parts]
        if all(name in tensors for name in names):
            stacked = np.concatenate([tensors.pop(name) for name in names])
            tensors[first.replace(parts[0], whole)] = stacked


class Conversion:
    # The first two since November 2026, and the last with --fuse-qkv.
    STACKS = {
        "attn_qkv_gate": ["attn_qkv", "attn_gate"],
        "ssm_beta_alpha": ["ssm_beta", "ssm_alpha"],
        "attn_qkv": ["attn_q", "attn_k", "attn_v"],
    }

    def __init__(self, model):
        self.config = config = model.config.get_text_config()
        self.architecture = ARCHITECTURES.get(config.model_type, config.model_type)
        tensors = model.get_decoder().state_dict(prefix="model.")
        if model.lm_head.weight is not model.get_input_embeddings().weight:
            tensors |= model.lm_head.state_dict(prefix="lm_head.")
        self.tensors = {name: tensor.numpy() for name, tensor in tensors.items()}
        self.extra_tensors = {}
        # Gemma 4's config refuses to give what differs by layer.
        self.stated = stated = config.to_dict()
        self.head_dim = stated.get("head_dim") or config.hidden_size // config.num_attention_heads
        self.rope = config.rope_parameters.get("full_attention", config.rope_parameters)
        self.keys = {
            "block_count": config.num_hidden_layers,
            "context_length": config.max_position_embeddings,
            "embedding_length": config.hidden_size,
            "feed_forward_length": config.intermediate_size,
            "attention.head_count": config.num_attention_heads,
            "attention.head_count_kv": stated["num_key_value_heads"],
            "attention.key_length": self.head_dim,
            "attention.value_length": self.head_dim,
            "attention.layer_norm_rms_epsilon": stated.get("rms_norm_eps") or config.norm_eps,
        }
        self.add_rope()
        for step in STEPS[self.architecture]:
            step(self)

    def change(self, endings, how):
        for name, tensor in self.tensors.items():
            if name.endswith(endings):
                self.tensors[name] = how(tensor)

    def add_rope(self):
        rope, kind = self.rope, self.rope["rope_type"]
        channels = int(self.head_dim * rope.get("partial_rotary_factor", 1))
        self.keys |= {"rope.freq_base": float(rope["rope_theta"]), "rope.dimension_count": channels}
        if kind in ("linear", "yarn"):
            self.keys |= {"rope.scaling.type": kind, "rope.scaling.factor": rope["factor"]}
        if kind in ("yarn", "longrope"):
            original = rope["original_max_position_embeddings"]
            self.keys["rope.scaling.original_context_length"] = original
        if kind == "llama3":
            plain = rope["rope_theta"] ** -(np.arange(0, channels, 2) / channels)
            scaled = ROPE_INIT_FUNCTIONS[kind](self.config)[0].numpy()
            self.extra_tensors["rope_freqs.weight"] = plain / scaled
        if kind == "proportional":
            wide = max(
                len(self.tensors[name]) for name in self.tensors if "q_" in name and "norm" in name
            )
            turning = np.arange(wide // 2) < rope["partial_rotary_factor"] * wide // 2
            self.extra_tensors["rope_freqs.weight"] = np.where(turning, 1, NO_TURN)
        if kind == "longrope":
            self.keys["rope.scaling.attn_factor"] = ROPE_INIT_FUNCTIONS[kind](self.config)[1]
            for length in ("short", "long"):
                self.extra_tensors[f"rope_factors_{length}.weight"] = rope[f"{length}_factor"]

    def pair_rows(self):
        def paired(rows):
            halves = rows.reshape(-1, 2, self.head_dim // 2, *rows.shape[1:])
            return halves.swapaxes(1, 2).reshape(rows.shape)

        self.change(("q_proj.weight", "k_proj.weight", "q_proj.bias", "k_proj.bias"), paired)

    def fold_ones_into_norms(self):
        for name, tensor in self.tensors.items():
            if name.endswith("norm.weight") and "linear_attn" not in name:
                self.tensors[name] = tensor + 1

    def add_growing_queries(self):
        self.keys["attention.temperature_scale"] = self.rope["llama_4_scaling_beta"]
        self.keys["rope.scaling.yarn_log_multiplier"] = self.rope["mscale_all_dim"]

    def add_no_window(self):
        self.keys["attention.sliding_window"] = 0

    def add_windows(self):
        self.keys["attention.sliding_window"] = self.config.sliding_window
        local = self.config.rope_parameters["sliding_attention"]
        self.keys["rope.freq_base_swa"] = float(local["rope_theta"])

    def add_gemma4(self):
        config = self.config
        layers = range(config.num_hidden_layers)
        gates = [self.tensors[f"model.layers.{i}.mlp.gate_proj.weight"] for i in layers]
        wide = len(self.tensors[f"model.layers.{layers[-1]}.self_attn.q_norm.weight"])
        self.keys |= {
            "feed_forward_length": [len(gate) for gate in gates],
            "attention.sliding_window_pattern": [t != "full_attention" for t in config.layer_types],
            "attention.shared_kv_layers": config.num_kv_shared_layers,
            "embedding_length_per_layer_input": self.stated.get("hidden_size_per_layer_input", 0),
            "final_logit_softcapping": config.final_logit_softcapping,
        }
        for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
            self.keys |= {key: wide, f"{key}_swa": self.head_dim}
        self.rename("layer_scalar", "layer_scalar.weight")

    def add_granite(self):
        config = self.config
        self.keys |= {
            "attention.scale": float(config.attention_multiplier),
            "embedding_scale": float(config.embedding_multiplier),
            "residual_scale": float(config.residual_multiplier),
            "logit_scale": float(config.logits_scaling),
        }
        for name in [name for name in self.tensors if "shared_mlp.input_linear" in name]:
            halves = np.split(self.tensors.pop(name), 2)
            for module, half in zip(("mlp.gate_proj", "mlp.up_proj"), halves, strict=True):
                self.tensors[name.replace("shared_mlp.input_linear", module)] = half
            self.keys["feed_forward_length"] = len(half)
        self.rename("shared_mlp.output_linear", "mlp.down_proj")

    def add_convolutions(self):
        heads = self.config.num_key_value_heads
        kv_heads = [0 if kind == "conv" else heads for kind in self.config.layer_types]
        self.keys |= {
            "attention.head_count_kv": kv_heads,
            "shortconv.l_cache": self.config.conv_L_cache,
        }
        self.change(("conv.conv.weight",), np.squeeze)
        self.extra_tensors["token_embd_norm.weight"] = self.tensors.pop(
            "model.embedding_norm.weight"
        )

    def add_lfm3(self):
        self.keys |= {
            "attention.sliding_window_pattern": [
                t == "sliding_attention" for t in self.config.layer_types
            ],
            "rope.dimension_count": self.head_dim,
        }
        self.extra_tensors["output_norm.weight"] = self.extra_tensors.pop("token_embd_norm.weight")
        for layer in range(self.config.num_hidden_layers):
            for old, new in LFM3_NAMES.items():
                self.rename(f"model.layers.{layer}.{old}", f"blk.{layer}.{new}")

    def add_delta_net(self):
        config = self.config
        key_heads, heads = config.linear_num_key_heads, config.linear_num_value_heads
        self.keys |= {
            "rope.dimension_sections": [*self.rope["mrope_section"], 0],
            "full_attention_interval": config.layer_types.index("full_attention") + 1,
            "ssm.conv_kernel": config.linear_conv_kernel_dim,
            "ssm.state_size": config.linear_key_head_dim,
            "ssm.group_count": key_heads,
            "ssm.time_step_rank": heads,
            "ssm.inner_size": heads * config.linear_value_head_dim,
        }

        def cycled(rows):
            groups = rows.reshape(key_heads, heads // key_heads, -1)
            return groups.swapaxes(0, 1).reshape(rows.shape)

        values = 2 * key_heads * config.linear_key_head_dim
        self.change(("conv1d.weight",), np.squeeze)
        self.change(("A_log",), lambda logarithms: -np.exp(logarithms))
        self.change(
            ("in_proj_qkv.weight", "conv1d.weight"),
            lambda rows: np.concatenate([rows[:values], cycled(rows[values:])]),
        )
        by_head = ("in_proj_z.weight", "in_proj_a.weight", "in_proj_b.weight", "A_log", "dt_bias")
        self.change(by_head, cycled)
        self.change(("linear_attn.out_proj.weight",), lambda matrix: cycled(matrix.T).T)
        self.rename("dt_bias", "dt_proj.bias")

    def rename(self, old, new):
        self.tensors = {name.replace(old, new): tensor for name, tensor in self.tensors.items()}

    def write(self, path, add_vocabulary=add_byte_vocabulary, kind="F32", stacks=None):
        writer = gguf.GGUFWriter(path, self.architecture)
        for key, value in self.keys.items():
            stored_as = KINDS.get(type(value)) or gguf.GGUFValueType.get_type(value)
            writer.add_key_value(f"{self.architecture}.{key}", value, stored_as)
        add_vocabulary(writer)
        known = {name: code for code, name in gguf.MODEL_ARCH_NAMES.items()}
        known.setdefault("lfm3", known["lfm2"])
        names = gguf.get_tensor_name_map(known[self.architecture], self.config.num_hidden_layers)
        tensors = {
            names.get_name(name, try_suffixes=(".weight", ".bias")) or name: tensor
            for name, tensor in self.tensors.items()
        }
        for whole, parts in (stacks or {}).items():
            stack(tensors, whole, parts)
        for name, tensor in (tensors | self.extra_tensors).items():
            floats = np.ascontiguousarray(tensor, np.float32)
            is_matrix = floats.ndim == 2 and floats.shape[1] % 32 == 0
            code = gguf.GGMLQuantizationType[kind if is_matrix else "F32"]
            writer.add_tensor(name, gguf.quantize(floats, code), raw_dtype=code)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


STEPS = {
    "gemma3": [Conversion.fold_ones_into_norms, Conversion.add_windows],
    "gemma4": [Conversion.add_windows, Conversion.add_gemma4],
    "granite": [Conversion.pair_rows, Conversion.add_granite],
    "lfm2": [Conversion.add_convolutions],
    "lfm3": [Conversion.add_convolutions, Conversion.add_windows, Conversion.add_lfm3],
    "llama": [Conversion.pair_rows],
    "mistral3": [Conversion.pair_rows, Conversion.add_growing_queries],
    "phi3": [Conversion.add_no_window],
    "qwen2": [],
    "qwen3": [],
    "qwen35": [Conversion.fold_ones_into_norms, Conversion.add_delta_net],
    "smollm3": [Conversion.pair_rows],
}


def write_gguf(model, path, add_vocabulary=add_byte_vocabulary):
    Conversion(model).write(path, add_vocabulary)
