"""Tiny models in the form of published ones: their config, their tensors' names, their GGUF keys.

The keys are written out as llama.cpp lists them when it loads the usual file. An int is a uint32
there, a float is a float32, and a list of ints is one of int32.
"""

import copy
import functools
import json
from dataclasses import dataclass, field
from pathlib import Path

import published_configs as configs
import torch
from gguf_models import VOCABULARY, Conversion, add_byte_vocabulary
from safetensors.torch import save_file
from tiny_models import logits_by, tiny_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

EPSILON = "attention.layer_norm_rms_epsilon"
KV_HEADS = "attention.head_count_kv"
WINDOW = "attention.sliding_window"
PATTERN = "attention.sliding_window_pattern"


def keys(layers, theta, epsilon, head_dim=None):
    found = {
        "block_count": layers,
        "context_length": 512,
        "embedding_length": 64,
        "feed_forward_length": 96,
        "attention.head_count": 4,
        KV_HEADS: 2,
        "rope.freq_base": theta,
        EPSILON: epsilon,
    }
    lengths = {"attention.key_length": head_dim, "attention.value_length": head_dim}
    return found | (lengths if head_dim else {})


LLAMA_KEYS = {"vocab_size": VOCABULARY, "rope.dimension_count": 16}
MISTRAL3_KEYS = keys(2, 1e6, 1e-5, 32) | {
    "context_length": 1024,
    "rope.dimension_count": 32,
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 16.0,
    "rope.scaling.original_context_length": 64,
}
GEMMA4_KEYS = keys(4, 1e6, 1e-6, 32) | {
    "rope.freq_base_swa": 1e4,
    "final_logit_softcapping": 30.0,
    WINDOW: 24,
    PATTERN: [True, False] * 2,
    "attention.key_length_swa": 16,
    "attention.value_length_swa": 16,
    "rope.dimension_count": 32,
    "rope.dimension_count_swa": 16,
}
GRANITE_KEYS = (keys(2, 1e7, 1e-5) | LLAMA_KEYS) | {
    "attention.scale": 0.0625,
    "embedding_scale": 12.0,
    "residual_scale": 0.22,
    "logit_scale": 8.0,
}
# transformers' names of the modules, and those in the makers' files.
OLDER_TOWERS = {
    "model.language_model.": "language_model.model.",
    "lm_head.": "language_model.lm_head.",
    "model.vision_tower.": "vision_tower.",
    "model.multi_modal_projector.": "multi_modal_projector.",
}


@dataclass
class Form:
    config: dict
    gguf_keys: dict
    renames: dict = field(default_factory=dict)
    unused: dict = field(default_factory=dict)  # The shapes of tensors that transformers skips.
    meaning: dict = field(default_factory=dict)  # What transformers needs to read it as meant.


FORMS = {
    "SmolLM2-135M": Form(configs.SMOLLM2, keys(2, 1e5, 1e-5) | LLAMA_KEYS),
    "SmolVLM-256M": Form(configs.SMOLVLM, keys(2, 1e5, 1e-5, 16) | LLAMA_KEYS),
    "Mistral-7B-v0.3": Form(configs.MISTRAL, keys(2, 1e6, 1e-5) | LLAMA_KEYS),
    "Ministral-3": Form(
        configs.MINISTRAL3,
        MISTRAL3_KEYS
        | {
            "rope.scaling.yarn_beta_fast": 32.0,
            "rope.scaling.yarn_beta_slow": 1.0,
            "rope.scaling.yarn_log_multiplier": 1.0,
            "attention.temperature_scale": 0.1,
        },
        renames=OLDER_TOWERS,
    ),
    "Qwen2.5": Form(configs.QWEN2_5, keys(2, 1e6, 1e-6)),
    "Qwen3": Form(configs.QWEN3, keys(2, 1e6, 1e-6, 32)),
    "Qwen3.5": Form(
        configs.QWEN3_5,
        keys(5, 1e7, 1e-6, 32)
        | {
            "rope.dimension_sections": [2, 1, 1, 0],
            "ssm.conv_kernel": 4,
            "ssm.state_size": 16,
            "ssm.group_count": 2,
            "ssm.time_step_rank": 6,
            "ssm.inner_size": 96,
            "attention.recurrent_layers": [True, True, True, False, False],
            "full_attention_interval": 4,
            "rope.dimension_count": 8,
            "nextn_predict_layers": 1,
        },
        unused={"mtp.fc.weight": (64, 128), "mtp.layers.0.input_layernorm.weight": (64,)},
    ),
    "SmolLM3": Form(configs.SMOLLM3, keys(4, 5e6, 1e-6) | LLAMA_KEYS),
    "gemma-3-4b": Form(
        configs.GEMMA3,
        keys(6, 1e6, 1e-6, 256)
        | {
            "context_length": 131072,
            "attention.head_count": 8,
            KV_HEADS: 4,
            WINDOW: 24,
            "rope.scaling.type": "linear",
            "rope.scaling.factor": 8.0,
        },
        renames=OLDER_TOWERS,
    ),
    "gemma-4-E2B": Form(
        configs.GEMMA4,
        GEMMA4_KEYS
        | {
            "feed_forward_length": [96, 96, 192, 192],
            KV_HEADS: 1,
            "attention.shared_kv_layers": 2,
            "embedding_length_per_layer_input": 32,
        },
        unused={
            f"model.language_model.layers.2.self_attn.{module}.weight": shape
            for module, shape in {"k_proj": (16, 64), "v_proj": (16, 64), "k_norm": (16,)}.items()
        },
    ),
    "gemma-4-12B": Form(
        configs.GEMMA4_UNIFIED,
        GEMMA4_KEYS
        | {
            KV_HEADS: [2, 1] * 2,
            "attention.shared_kv_layers": 0,
            "embedding_length_per_layer_input": 0,
        },
        renames={
            "embed_vision.p": "vision_embedder.p",
            "embed_vision.multimodal_embedder": "embed_vision",
        },
    ),
    "granite-3.3": Form(configs.GRANITE3, GRANITE_KEYS),
    "granite-4.0-350m": Form(
        configs.GRANITE4,
        GRANITE_KEYS
        | {
            KV_HEADS: [2, 2],
            "expert_count": 0,
            "expert_used_count": 0,
            "expert_shared_feed_forward_length": 96,
            "ssm.conv_kernel": 4,
            "ssm.state_size": 256,
            "ssm.group_count": 1,
            "ssm.inner_size": 128,
            "ssm.time_step_rank": 8,
            "rope.scaling.finetuned": True,
        },
    ),
    "LFM2": Form(
        configs.LFM2,
        keys(4, 1e6, 1e-5)
        | {KV_HEADS: [0, 0, 2, 0], "vocab_size": VOCABULARY, "shortconv.l_cache": 3},
    ),
    "LFM3-1.7B": Form(
        configs.LFM3,
        keys(5, 1e6, 1e-5, 32)
        | {
            KV_HEADS: [0, 0, 2, 0, 2],
            "rope.freq_base_swa": 1e4,
            "rope.dimension_count": 32,
            PATTERN: [False] * 4 + [True],
            WINDOW: 24,
            "shortconv.l_cache": 7,
        },
        renames={".self_attn.g_proj.": ".self_attn.gate_proj."},
        # transformers would drop the fraction. Its default for the family is what is meant.
        meaning={"rope_parameters": None},
    ),
    "Phi-4-mini": Form(
        configs.PHI4_MINI,
        keys(2, 1e4, 1e-5)
        | {
            "context_length": 2048,
            "rope.scaling.attn_factor": (1 + 2 / 9) ** 0.5,  # ln(2048 / 512) / ln(512)
            "rope.scaling.original_context_length": 512,
            "rope.dimension_count": 12,
            WINDOW: 4096,
        },
    ),
}


class Published:
    def __init__(self, form, spread=0.1):
        self.form = form
        has_towers = "text_config" in form.config
        kind = AutoModelForImageTextToText if has_towers else AutoModelForCausalLM
        settings = configs.without(copy.deepcopy(form.config | form.meaning), "auto_map")
        self.model = tiny_model(AutoConfig.for_model(**settings), spread, kind=kind)
        self.logits = logits_by(self.model)

    def save(self, renames=None):
        tensors = self.model.state_dict()
        if self.model.lm_head.weight is self.model.get_input_embeddings().weight:
            del tensors["lm_head.weight"]
        tensors |= {name: torch.ones(shape) for name, shape in self.form.unused.items()}
        for old, new in (renames or self.form.renames).items():
            tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
        folder = Path("model")
        folder.mkdir()
        narrow = {name: tensor.bfloat16().contiguous() for name, tensor in tensors.items()}
        save_file(narrow, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(self.form.config))
        return folder

    def conversion(self):
        conversion = Conversion(self.model)
        conversion.keys = dict(self.form.gguf_keys)
        if "nextn_predict_layers" in conversion.keys:
            conversion.extra_tensors["blk.4.nextn.eh_proj.weight"] = torch.ones(64, 128).numpy()
        return conversion

    def save_gguf(self, add_vocabulary=add_byte_vocabulary, keys=None):
        conversion = self.conversion()
        conversion.keys |= keys or {}
        return conversion.write("model.gguf", add_vocabulary)


@functools.cache
def published(name):
    return Published(FORMS[name])
