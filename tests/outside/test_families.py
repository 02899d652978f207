"""What the fixtures of each family leave out: its defaults, towers, and settings of YaRN."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from harness import FAMILIES, distance, edit_json, lacuna, logits, saved_and_converted
from tiny_models import SHAPE, TOKENS, logits_by, tiny_config, tiny_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

SIZES = SHAPE | {"num_hidden_layers": 6, "max_position_embeddings": 4096}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
TOWERS = {
    "gemma3": ("gemma3", VISION | {"num_attention_heads": 2, "image_size": 32, "patch_size": 2}),
    "gemma4": ("gemma4", VISION | {"position_embedding_size": 16}),
    "ministral3": ("mistral3", VISION | {"num_attention_heads": 2, "image_size": 28}),
    "qwen3.5": ("qwen3_5", VISION | {"depth": 1, "num_heads": 2, "out_hidden_size": 32}),
}


@pytest.mark.parametrize(
    "kind",
    [
        "gemma3_text",
        "gemma4_text",
        "gemma4_unified_text",
        "lfm2",
        "lfm3",
        "ministral3",
        "phi3",
        "qwen3_5_text",
    ],
)
def test_the_default_config_whether_it_is_spelled_out_or_not(kind):
    sizes = SIZES | ({"vocab_size_per_layer_input": 48} if kind == "gemma4_text" else {})
    model = tiny_model(AutoConfig.for_model(kind, **sizes), spread=0.05)
    model.save_pretrained("model")
    want = logits_by(model)
    for saved in saved_and_converted("model"):
        assert distance(logits(saved, tokens=TOKENS), want) < 0.003
    Path("model/config.json").write_text(json.dumps(sizes | {"model_type": kind}))
    assert distance(logits("model", tokens=TOKENS), want) < 0.003


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("lfm2", {"tie_embedding": True, "tie_word_embeddings": False}),
        ("lfm3", {"rms_norm_eps": 0.1}),
        ("lfm3", {"rope_theta": 50.0}),
        ("gemma4-values-are-keys", {"rope_theta": 50.0}),
    ],
)
def test_keys_that_outrank_others(family, changes):
    folder = Path(shutil.copytree(FAMILIES / family, "model"))
    edit_json(folder / "config.json", **changes)
    want = logits_by(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32))
    for saved in saved_and_converted(folder):
        assert distance(logits(saved, tokens=TOKENS), want) < 0.003


@pytest.mark.parametrize("family", TOWERS)
def test_a_model_with_a_vision_tower_gives_its_text_model_and_says_so(family):
    kind, vision = TOWERS[family]
    text = tiny_config(family, pad_token_id=0)
    tying = {"tie_word_embeddings": text.tie_word_embeddings}
    config = AutoConfig.for_model(kind, text_config=text, vision_config=dict(vision), **tying)
    model = tiny_model(config, spread=0.15, kind=AutoModelForImageTextToText)
    model.save_pretrained("model")
    assert "only the text model" in lacuna("convert", "model", "-o", "text.tbm").stderr
    for saved in ("model", "text.tbm"):
        assert distance(logits(saved, tokens=TOKENS), logits_by(model)) < 0.003


@pytest.mark.parametrize(
    "changes",
    [
        {"attention_factor": 0.8},
        {"beta_fast": 4, "beta_slow": 2, "truncate": False},
        {"mscale": 2.0, "mscale_all_dim": 0.5},
    ],
)
@pytest.mark.parametrize("family", ["llama2", "mistral", "qwen3.5"])
def test_yarn_in_any_family(family, changes):
    yarn = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64}
    rope = tiny_config(family).rope_parameters | yarn | changes
    model = tiny_model(tiny_config(family, rope_parameters=rope), spread=0.2)
    model.save_pretrained("model")
    assert distance(logits("model", tokens=TOKENS), logits_by(model)) < 0.003
