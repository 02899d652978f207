"""published_shapes.py NAME OUTPUT [LAYERS]: writes random F16 weights at a published model's shape.

The result is a GGUF file, for llama-quantize.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np

Sizes = dict[str, tuple[int, ...]]


@dataclass
class Model:
    architecture: str
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int


def attention(model: Model, query_parts: int = 1) -> Sizes:
    queries, keys = model.heads * model.head_dim, model.kv_heads * model.head_dim
    sizes: Sizes = {
        "attn_q.weight": (query_parts * queries, model.hidden),
        "attn_k.weight": (keys, model.hidden),
        "attn_v.weight": (keys, model.hidden),
        "attn_output.weight": (model.hidden, queries),
    }
    if model.architecture != "llama":
        sizes |= {f"attn_{part}_norm.weight": (model.head_dim,) for part in "qk"}
    return sizes


def norms(model: Model, *names: str) -> Sizes:
    return {f"{name}_norm.weight": (model.hidden,) for name in names}


def llama_layers(model: Model, _writer: gguf.GGUFWriter) -> list[Sizes]:
    return [attention(model) | norms(model, "ffn")] * model.layers


def gemma3_layers(model: Model, writer: gguf.GGUFWriter) -> list[Sizes]:
    writer.add_sliding_window(512)
    return [attention(model) | norms(model, "ffn", "post_attention", "post_ffw")] * model.layers


def lfm2_layers(model: Model, writer: gguf.GGUFWriter) -> list[Sizes]:
    attends = [layer in (2, 5, 8, 10, 12, 14) for layer in range(model.layers)]
    writer.add_head_count_kv([model.kv_heads if one else 0 for one in attends])
    writer.add_shortconv_l_cache(3)
    convolution: Sizes = {
        "shortconv.in_proj.weight": (3 * model.hidden, model.hidden),
        "shortconv.conv.weight": (model.hidden, 3),
        "shortconv.out_proj.weight": (model.hidden, model.hidden),
    }
    return [(attention(model) if one else convolution) | norms(model, "ffn") for one in attends]


def qwen35_layers(model: Model, writer: gguf.GGUFWriter) -> list[Sizes]:
    heads, head_dim, taps, interval = 16, 128, 4, 4
    inner = heads * head_dim
    writer.add_rope_dimension_count(model.head_dim // 4)
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    writer.add_full_attention_interval(interval)
    writer.add_ssm_conv_kernel(taps)
    writer.add_ssm_state_size(head_dim)
    writer.add_ssm_group_count(heads)
    writer.add_ssm_time_step_rank(heads)
    writer.add_ssm_inner_size(inner)
    delta_net: Sizes = {
        "attn_qkv.weight": (3 * inner, model.hidden),
        "attn_gate.weight": (inner, model.hidden),
        "ssm_alpha.weight": (heads, model.hidden),
        "ssm_beta.weight": (heads, model.hidden),
        "ssm_conv1d.weight": (3 * inner, taps),
        "ssm_a": (heads,),
        "ssm_dt.bias": (heads,),
        "ssm_norm.weight": (head_dim,),
        "ssm_out.weight": (model.hidden, inner),
    }
    return [
        (delta_net if (layer + 1) % interval else attention(model, query_parts=2))
        | norms(model, "post_attention")
        for layer in range(model.layers)
    ]


LAYERS: dict[str, Callable[[Model, gguf.GGUFWriter], list[Sizes]]] = {
    "gemma3": gemma3_layers,
    "lfm2": lfm2_layers,
    "llama": llama_layers,
    "qwen3": llama_layers,
    "qwen35": qwen35_layers,
}
MODELS = {
    "Gemma-3-1B": Model("gemma3", 26, 1152, 6912, 4, 1, 256, 262144),
    "LFM2-1.2B": Model("lfm2", 16, 2048, 8192, 32, 8, 64, 65536),
    "Qwen3-0.6B": Model("qwen3", 28, 1024, 3072, 16, 8, 128, 151936),
    "Qwen3.5-0.8B": Model("qwen35", 24, 1024, 3584, 8, 2, 256, 248320),
    "SmolLM2-135M": Model("llama", 30, 576, 1536, 9, 3, 64, 49152),
    "SmolLM2-1.7B": Model("llama", 24, 2048, 8192, 32, 32, 64, 49152),
}


def add_keys(model: Model, writer: gguf.GGUFWriter) -> None:
    writer.add_context_length(8192)
    writer.add_block_count(model.layers)
    writer.add_embedding_length(model.hidden)
    writer.add_feed_forward_length(model.feed_forward)
    writer.add_head_count(model.heads)
    if model.architecture != "lfm2":
        writer.add_head_count_kv(model.kv_heads)
    writer.add_key_length(model.head_dim)
    writer.add_value_length(model.head_dim)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("llama")
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_token_list(pieces + [f"t{i}" for i in range(len(pieces), model.vocabulary)])


def write(name: str, path: Path, layers: int | None = None) -> None:
    model = replace(MODELS[name], layers=min(MODELS[name].layers, layers or sys.maxsize))
    writer = gguf.GGUFWriter(path, model.architecture)
    add_keys(model, writer)
    sizes = norms(model, "token_embd" if model.architecture == "lfm2" else "output")
    sizes["token_embd.weight"] = (model.vocabulary, model.hidden)
    common = norms(model, "attn") | {
        "ffn_gate.weight": (model.feed_forward, model.hidden),
        "ffn_up.weight": (model.feed_forward, model.hidden),
        "ffn_down.weight": (model.hidden, model.feed_forward),
    }
    for index, layer in enumerate(LAYERS[model.architecture](model, writer)):
        sizes |= {f"blk.{index}.{part}": size for part, size in (layer | common).items()}
    noise = 0.02 * np.random.default_rng(0).standard_normal(1_000_003, np.float32)
    for tensor, size in sizes.items():
        if len(size) == 1:
            writer.add_tensor(
                tensor, np.full(size, -0.1 if tensor.endswith("_a") else 1, np.float32)
            )
        else:
            kind = np.float32 if size[1] < 32 else np.float16
            writer.add_tensor(tensor, np.resize(noise.astype(kind), size))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in MODELS:
        sys.exit(f"{__doc__}\nNAME is one of {', '.join(MODELS)}.")
    write(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:4]))
