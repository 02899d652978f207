"""Writes a SmolLM2 folder as GGUF in fp16, since ik_llama.cpp's own converter fails on it."""

import json
from pathlib import Path

import gguf
import numpy as np
from models import Shape, finish_gguf, start_gguf
from numpy.typing import NDArray
from safetensors import deserialize

Weights = dict[str, NDArray[np.floating]]


def read_weights(folder: Path, head_dim: int) -> Weights:
    weights: Weights = {}
    for name, stored in deserialize((folder / "model.safetensors").read_bytes()):
        if stored["dtype"] != "BF16":
            raise SystemExit(f"{name} is {stored['dtype']}, and this script reads only BF16")
        bits = np.frombuffer(stored["data"], "<u2").astype("<u4") << 16
        tensor = bits.view("<f4").reshape(stored["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # GGUF's rotary embedding pairs neighbours.
            halves = tensor.reshape(-1, 2, head_dim // 2, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        weights[name] = tensor if tensor.ndim == 1 else tensor.astype(np.float16)
    return weights


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    controls = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in controls else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)


def write_real_gguf(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    if config["model_type"] != "llama":
        raise SystemExit(f"{folder} is a {config['model_type']}; this script writes only llama")
    keys = (
        "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads "
        "vocab_size tie_word_embeddings"
    )
    shape = Shape(*(config[key] for key in keys.split()))
    writer = start_gguf(shape, path, config["rms_norm_eps"], config["max_position_embeddings"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    add_tokenizer(writer, folder)
    finish_gguf(writer, shape, read_weights(folder, shape.hidden // shape.heads))
