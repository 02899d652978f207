"""GGUF files against llama.cpp, whose programs are in LACUNA_TEST_LLAMA, and the gguf package."""

import os
import random
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf_models import VOCABULARY, write_gguf
from harness import Tbm, distance, lacuna, logits, refusal
from tiny_models import logits_by, tiny_config, tiny_model

PROGRAMS = os.environ.get("LACUNA_TEST_LLAMA")
pytestmark = pytest.mark.skipif(not PROGRAMS, reason="needs llama.cpp: set LACUNA_TEST_LLAMA")

# Wide enough for the blocks of every type, and within what llama.cpp takes for granted.
WIDE = {"vocab_size": VOCABULARY, "hidden_size": 256, "intermediate_size": 256, "head_dim": 64}
LONG_ROPE = {
    "type": "longrope",
    "short_factor": [1 + i / 16 for i in range(24)],
    "long_factor": [1.0 + i for i in range(24)],
}
PHI4_MINI = {"num_attention_heads": 4, "rope_scaling": LONG_ROPE, "sliding_window": None}
CHANGES = {
    "gemma3": {"num_hidden_layers": 6, "sliding_window_pattern": 6, "query_pre_attn_scalar": 64},
    "gemma4": {
        "global_head_dim": 128,
        "hidden_size_per_layer_input": 32,
        "vocab_size_per_layer_input": VOCABULARY,
    },
    "granite": {},
    "granite4": {"shared_intermediate_size": 512},
    "lfm2": {"block_ff_dim": 256, "block_auto_adjust_ff_dim": False, "conv_bias": False},
    "llama-biases": {},
    "llama2-linear": {},
    "llama3.2": {},
    "ministral3": {},
    "phi4-mini": PHI4_MINI,
    "phi4-mini-long": PHI4_MINI,
    "qwen2.5": {},
    "qwen3-yarn": {},
    "qwen3.5": {
        "num_hidden_layers": 4,
        "layer_types": ["linear_attention", "full_attention"] * 2,
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 32,
        "rope_parameters": {"rope_theta": 1e7, "mrope_section": [3, 3, 2]},
    },
    "smollm3": {"num_hidden_layers": 4, "no_rope_layers": [1, 1, 1, 0]},
}
TYPES = "F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS".split()
TEXT = "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz0123456789", k=296))


def llama(program, *words):
    command = [Path(PROGRAMS) / f"llama-{program}", *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert result.returncode == 0, result.stderr[-2000:]


def llama_results(path):
    """The tokens of the text, and their logits."""
    options = ("-c", 512, "-t", 2, "-fa", "off", "-ctk", "f32", "-ctv", "f32")
    llama("results", "-m", path, "-p", TEXT, "-o", "results.gguf", *options)
    results = {tensor.name: tensor.data for tensor in gguf.GGUFReader("results.gguf").tensors}
    return results["tokens"].tolist(), results["logits"].reshape(-1, VOCABULARY)


def make_file(family):
    model = tiny_model(tiny_config(family, **WIDE | CHANGES[family]), spread=0.06)
    write_gguf(model, "f32.gguf")
    return model


@pytest.mark.parametrize("family", CHANGES)
def test_each_architecture_gives_what_llama_cpp_and_transformers_give(family):
    model = make_file(family)
    tokens, theirs = llama_results("f32.gguf")
    assert len(tokens) == 300
    lacuna("convert", "f32.gguf", "-o", "converted.tbm")
    ours = logits("f32.gguf", "--context", 512, tokens=tokens)
    assert distance(ours, theirs) < 0.003
    assert distance(ours, logits_by(model, tokens)) < 0.003
    assert np.array_equal(ours, logits("converted.tbm", "--context", 512, "--step", tokens=tokens))


@pytest.mark.parametrize("family", ["gemma3", "gemma4", "lfm2", "phi4-mini", "qwen3.5"])
def test_a_mixture_of_types_gives_what_llama_cpp_gives(family):
    make_file(family)
    llama("quantize", "f32.gguf", "mixed.gguf", "Q4_K_M")
    tokens, theirs = llama_results("mixed.gguf")
    # Both round their inputs to 8 bits, each in its own way.
    assert distance(logits("mixed.gguf", "--context", 512, tokens=tokens), theirs) < 0.06


@pytest.mark.parametrize("kind", TYPES)
def test_each_type_keeps_its_weights(kind):
    make_file("qwen2.5")
    llama("quantize", "--pure", "f32.gguf", "model.gguf", kind)
    lacuna("convert", "model.gguf", "-o", "kept.tbm")
    lacuna("convert", "kept.tbm", "-o", "decoded.tbm", "--dtype", "fp32")
    decoded = Tbm("decoded.tbm")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, 2)
    theirs = {tensor.name: tensor for tensor in gguf.GGUFReader("model.gguf").tensors}
    assert theirs["blk.0.ffn_up.weight"].tensor_type.name == kind
    assert len(decoded.index["tensors"]) == len(theirs)
    for entry in decoded.index["tensors"]:
        tensor = theirs[names.get_name(entry["name"], try_suffixes=(".weight", ".bias"))]
        want = gguf.dequantize(tensor.data, tensor.tensor_type).ravel()
        got = np.frombuffer(decoded.blob(entry), np.float32, len(want), offset=4096)
        np.testing.assert_allclose(got, want, rtol=0, atol=np.abs(want).max() * 2**-23)
    tokens, theirs = llama_results("model.gguf")
    ours = logits("model.gguf", tokens=tokens)
    assert np.array_equal(ours, logits("kept.tbm", tokens=tokens))
    assert distance(ours, theirs) < 0.06


def test_another_type_is_refused_by_name():
    make_file("qwen2.5")
    llama("quantize", "--pure", "f32.gguf", "model.gguf", "TQ2_0")
    assert "TQ2_0" in refusal("run", "model.gguf", "-p", "a")


@pytest.mark.parametrize("options", [(), ("--no-tensor-first-split",)])
def test_the_parts_that_llama_cpp_splits_a_file_into(options):
    make_file("llama3.2")
    llama("quantize", "f32.gguf", "whole.gguf", "Q4_K_M")
    llama("gguf-split", "--split-max-tensors", 8, *options, "whole.gguf", "part")
    parts = sorted(Path().glob("part-*.gguf"))
    assert len(parts) > 2
    for part in parts[:2]:
        assert np.array_equal(logits(part), logits("whole.gguf"))
    parts[1].unlink()
    assert parts[1].name in refusal("run", parts[0], "-p", "a")
