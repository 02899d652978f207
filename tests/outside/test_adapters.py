"""LoRA adapters against PEFT."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from gguf_models import VOCABULARY, write_gguf
from harness import distance, edit_json, lacuna, logits, refusal
from peft import LoraConfig, get_peft_model
from tiny_models import TOKENS, logits_by, tiny_config, tiny_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ATTENTION = ["q_proj", "v_proj"]
CASES = {
    "plain": ("llama2", {"target_modules": ATTENTION}),
    "rank 1": ("llama2", {"target_modules": ATTENTION, "r": 1, "lora_alpha": 2}),
    "rsLoRA": ("qwen3", {"target_modules": "all-linear", "use_rslora": True}),
    "patterns": (
        "llama2",
        {
            "target_modules": [*ATTENTION, "down_proj"],
            "rank_pattern": {"v_proj": 2, "^model.layers.1.mlp.down_proj": 7},
            "alpha_pattern": {"layers.0.self_attn.(q|v)_proj": 1, "down_proj": 20},
        },
    ),
    "some layers": ("llama2", {"target_modules": ATTENTION, "layers_to_transform": [1]}),
    "saved modules": (
        "llama2",
        {"target_modules": ATTENTION, "modules_to_save": ["embed_tokens", "lm_head", "norm"]},
    ),
    "saved head of a tied model": (
        "smollm2",
        {"target_modules": ATTENTION, "modules_to_save": ["lm_head"]},
    ),
    "saved embedding that stays tied": (
        "smollm2",
        {
            "target_modules": ATTENTION,
            "modules_to_save": ["embed_tokens"],
            "ensure_weight_tying": True,
        },
    ),
    "embedding and head": ("llama2", {"target_modules": ["embed_tokens", "lm_head"]}),
    "tied embedding": ("smollm2", {"target_modules": ["embed_tokens"]}),
    "scaled embedding": ("gemma3", {"target_modules": ["embed_tokens", "o_proj"]}),
    "fused projections": ("phi3", {"target_modules": "all-linear"}),
    "delta net": ("qwen3.5", {"target_modules": "all-linear"}),
    "convolutions": ("lfm2", {"target_modules": "all-linear"}),
    "gated heads": ("lfm3", {"target_modules": "all-linear"}),
    "layer embeddings": ("gemma4", {"target_modules": "all-linear"}),
}


def save_adapter(base, tokens=None, **settings):
    """Writes base/ and adapter/, and returns the model with both."""
    base.save_pretrained("base")
    base.name_or_path = base.config.name_or_path = "base"
    base.resize_token_embeddings(tokens)
    model = get_peft_model(base, LoraConfig(**{"r": 4, "lora_alpha": 6} | settings)).eval()
    for weights in model.parameters():
        if weights.requires_grad:
            weights.data += 0.1 * torch.randn_like(weights)
    model.save_pretrained("adapter")
    return model


@pytest.mark.parametrize("case", CASES)
def test_an_adapter_gives_what_peft_gives(case):
    family, settings = CASES[case]
    want = logits_by(save_adapter(tiny_model(tiny_config(family), spread=0.15), **settings))
    assert distance(logits("base", tokens=TOKENS), want) > 0.02
    got = logits("base", "--adapter", "adapter", tokens=TOKENS)
    assert distance(got, want) < 0.003
    lacuna("convert", "adapter", "-o", "merged.tbm")
    shutil.copytree("adapter", "both")
    shutil.copytree("base", "both", dirs_exist_ok=True)
    for model in ("adapter", "both", "merged.tbm"):
        assert np.array_equal(logits(model, tokens=TOKENS), got)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama2", {"target_modules": ATTENTION, "modules_to_save": ["embed_tokens", "lm_head"]}),
        ("smollm2", {"target_modules": ATTENTION, "modules_to_save": ["embed_tokens", "lm_head"]}),
        ("smollm2", {"target_modules": ["lm_head"]}),
        ("smollm2", {"target_modules": ["embed_tokens"]}),
    ],
)
def test_an_adapter_that_adds_tokens(family, settings):
    model = save_adapter(tiny_model(tiny_config(family), spread=0.15), tokens=53, **settings)
    got = logits("adapter", tokens=[52, *TOKENS])
    assert distance(got, logits_by(model, [52, *TOKENS])) < 0.003


def test_an_adapter_that_lacks_the_head_for_its_new_tokens_is_refused():
    save_adapter(tiny_model(tiny_config("llama2")), tokens=53, target_modules=["embed_tokens"])
    assert "53 tokens" in refusal("run", "adapter", "-p", "a")


def test_converting_an_adapter_harms_no_base_and_merges_it_once():
    save_adapter(tiny_model(tiny_config("llama2")), target_modules=ATTENTION)
    lacuna("convert", "base", "-o", "base.tbm")
    edit_json(Path("adapter/adapter_config.json"), base_model_name_or_path="base.tbm")
    want = logits("adapter")
    assert "same file" in refusal("convert", "adapter", "-o", "base.tbm")
    assert "same file" in refusal("logits", "adapter", "--tokens", 1, "-o", "base.tbm")
    lacuna("convert", "adapter", "-o", "adapter/model.tbm")
    assert np.array_equal(logits("adapter"), want)
    assert np.array_equal(logits("adapter/model.tbm"), want)


def test_an_adapter_that_is_trained_again_outranks_its_conversion():
    save_adapter(tiny_model(tiny_config("llama2"), spread=0.15))
    lacuna("convert", "adapter", "-o", "old.tbm")
    want = logits_by(save_adapter(tiny_model(tiny_config("llama2"), spread=0.15), lora_alpha=99))
    Path("old.tbm").rename("adapter/model.tbm")
    assert distance(logits("adapter", tokens=TOKENS), want) < 0.003
    assert distance(logits("adapter/model.tbm", tokens=TOKENS), want) > 0.03


def test_an_adapter_on_a_gguf_file_and_on_a_quantized_model():
    base = tiny_model(tiny_config("llama2", vocab_size=VOCABULARY), spread=0.15)
    write_gguf(base, "base.gguf")
    want = logits_by(save_adapter(base, target_modules="all-linear"))
    assert distance(logits("base.gguf", "--adapter", "adapter", tokens=TOKENS), want) < 0.003
    lacuna("convert", "base", "-o", "int8.tbm", "--dtype", "int8")
    assert distance(logits("int8.tbm", "--adapter", "adapter", tokens=TOKENS), want) < 0.06


@pytest.mark.parametrize(
    "other",
    [
        {"hidden_size": 48},
        {"num_key_value_heads": 2},
        {"num_hidden_layers": 1},
        {"num_hidden_layers": 3},
        {"model_type": "phi3"},
    ],
)
def test_an_adapter_for_another_model_is_refused(other):
    save_adapter(tiny_model(tiny_config("llama2")), target_modules=ATTENTION)
    tiny_model(tiny_config("llama2", **other)).save_pretrained("other")
    assert "for another model" in refusal("run", "other", "--adapter", "adapter", "-p", "a")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("use_dora", True),
        ("lora_bias", True),
        ("bias", "all"),
        ("init_lora_weights", "pissa"),
        ("trainable_token_indices", [1, 2]),
        ("layer_replication", [[0, 2], [1, 2]]),
    ],
)
def test_other_variants_are_refused_by_name(key, value):
    save_adapter(tiny_model(tiny_config("llama-biases")), target_modules=ATTENTION, **{key: value})
    assert key in refusal("run", "base", "--adapter", "adapter", "-p", "a")
