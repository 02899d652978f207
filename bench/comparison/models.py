"""The same random weights as a Hugging Face folder and as GGUF.

As a script, it writes one folder, which is named after its shape. A second argument cuts the
number of layers.
"""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file


@dataclass(frozen=True)
class Shape:
    hidden: int
    feed_forward: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int
    is_tied: bool


SHAPES = {
    "SmolLM2-135M": Shape(576, 1536, 30, 9, 3, 49152, is_tied=True),
    "SmolLM2-1.7B": Shape(2048, 8192, 24, 32, 32, 49152, is_tied=True),
    "TinyLlama-1.1B": Shape(2048, 5632, 22, 32, 4, 32000, is_tied=False),
}
# For masking-bench, which needs a large vocabulary.
OTHER_SHAPES = {"Qwen2.5-0.5B": Shape(896, 4864, 24, 14, 2, 151936, is_tied=True)}
CONTEXT = 4096
EPSILON = 1e-5


def list_tensors(shape: Shape) -> list[tuple[str, str, tuple[int, ...]]]:
    """Each tensor's name in transformers, its name in GGUF, and its shape."""
    hidden, inner = shape.hidden, shape.feed_forward
    kv = hidden // shape.heads * shape.kv_heads
    tensors: list[tuple[str, str, tuple[int, ...]]] = [
        ("model.embed_tokens", "token_embd", (shape.vocabulary, hidden)),
        ("model.norm", "output_norm", (hidden,)),
    ]
    if not shape.is_tied:
        tensors.append(("lm_head", "output", (shape.vocabulary, hidden)))
    layer: list[tuple[str, str, tuple[int, ...]]] = [
        ("input_layernorm", "attn_norm", (hidden,)),
        ("self_attn.q_proj", "attn_q", (hidden, hidden)),
        ("self_attn.k_proj", "attn_k", (kv, hidden)),
        ("self_attn.v_proj", "attn_v", (kv, hidden)),
        ("self_attn.o_proj", "attn_output", (hidden, hidden)),
        ("post_attention_layernorm", "ffn_norm", (hidden,)),
        ("mlp.gate_proj", "ffn_gate", (inner, hidden)),
        ("mlp.up_proj", "ffn_up", (inner, hidden)),
        ("mlp.down_proj", "ffn_down", (hidden, inner)),
    ]
    for i in range(shape.layers):
        tensors += [(f"model.layers.{i}.{a}", f"blk.{i}.{b}", size) for a, b, size in layer]
    return tensors


def write_folder(shape: Shape, weights: dict[str, NDArray[np.floating]], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    config = {
        "model_type": "llama",
        "hidden_size": shape.hidden,
        "intermediate_size": shape.feed_forward,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "vocab_size": shape.vocabulary,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": EPSILON,
        "tie_word_embeddings": shape.is_tied,
    }
    (folder / "config.json").write_text(json.dumps(config))


def start_gguf(
    shape: Shape, path: Path, epsilon: float = EPSILON, context: int = CONTEXT
) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(context)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_block_count(shape.layers)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(epsilon)
    writer.add_vocab_size(shape.vocabulary)
    return writer


def finish_gguf(
    writer: gguf.GGUFWriter, shape: Shape, weights: dict[str, NDArray[np.floating]]
) -> None:
    for name, gguf_name, _ in list_tensors(shape):
        writer.add_tensor(f"{gguf_name}.weight", weights[f"{name}.weight"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(shape: Shape, weights: dict[str, NDArray[np.floating]], path: Path) -> None:
    writer = start_gguf(shape, path)
    writer.add_tokenizer_model("llama")
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_token_list(pieces + [f"t{i}" for i in range(len(pieces), shape.vocabulary)])
    finish_gguf(writer, shape, weights)


def random_weights(shape: Shape) -> dict[str, NDArray[np.floating]]:
    random = np.random.default_rng(0)
    weights: dict[str, NDArray[np.floating]] = {}
    for name, _, size in list_tensors(shape):
        weights[f"{name}.weight"] = (
            np.ones(size, np.float32)
            if len(size) == 1
            else (0.02 * random.standard_normal(size, np.float32)).astype(np.float16)
        )
    return weights


def write_models(shape: Shape, folder: Path, gguf_path: Path) -> None:
    weights = random_weights(shape)
    write_folder(shape, weights, folder)
    write_gguf(shape, weights, gguf_path)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    chosen = (SHAPES | OTHER_SHAPES)[target.name]
    if len(sys.argv) > 2:
        chosen = replace(chosen, layers=int(sys.argv[2]))
    write_folder(chosen, random_weights(chosen), target)
