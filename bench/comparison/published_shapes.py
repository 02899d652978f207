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
    layer_embedding: int = 0


def attention(model: Model, query_parts: int = 1) -> Sizes:
    queries, keys = model.heads * model.head_dim, model.kv_heads * model.head_dim
    sizes: Sizes = {
        "attn_q.weight": (query_parts * queries, model.hidden),
        "attn_k.weight": (keys, model.hidden),
        "attn_v.weight": (keys, model.hidden),
        "attn_output.weight": (model.hidden, queries),
    }
    if model.architecture in ("gemma3", "gemma4", "lfm2", "qwen3", "qwen35"):
        sizes |= {f"attn_{part}_norm.weight": (model.head_dim,) for part in "qk"}
    return sizes


def norms(model: Model, *names: str) -> Sizes:
    return {f"{name}_norm.weight": (model.hidden,) for name in names}


def feed_forward(model: Model, widening: int = 1) -> Sizes:
    width = widening * model.feed_forward
    return {
        "ffn_gate.weight": (width, model.hidden),
        "ffn_up.weight": (width, model.hidden),
        "ffn_down.weight": (model.hidden, width),
    }


def llama_layers(model: Model, _writer: gguf.GGUFWriter) -> list[Sizes]:
    return [attention(model) | feed_forward(model) | norms(model, "ffn")] * model.layers


def granite_layers(model: Model, writer: gguf.GGUFWriter) -> list[Sizes]:
    writer.add_logit_scale(4)
    writer.add_residual_scale(0.263)
    writer.add_embedding_scale(12)
    writer.add_attention_scale(1 / model.head_dim)
    return llama_layers(model, writer)


def qwen2_layers(model: Model, writer: gguf.GGUFWriter) -> list[Sizes]:
    sizes = attention(model)
    biases: Sizes = {f"attn_{part}.bias": sizes[f"attn_{part}.weight"][:1] for part in "qkv"}
    return [layer | biases for layer in llama_layers(model, writer)]


def phi3_layers(model: Model, writer: gguf.GGUFWriter) -> list[Sizes]:
    writer.add_rope_dimension_count(model.head_dim * 3 // 4)
    fused: Sizes = {
        "attn_qkv.weight": ((model.heads + 2 * model.kv_heads) * model.head_dim, model.hidden),
        "attn_output.weight": (model.hidden, model.heads * model.head_dim),
        "ffn_up.weight": (2 * model.feed_forward, model.hidden),
        "ffn_down.weight": (model.hidden, model.feed_forward),
    }
    return [fused | norms(model, "ffn")] * model.layers


def gemma3_layers(model: Model, writer: gguf.GGUFWriter) -> list[Sizes]:
    writer.add_sliding_window(512)
    outputs = norms(model, "post_attention", "post_ffw")
    return [layer | outputs for layer in llama_layers(model, writer)]


def gemma4_layers(model: Model, writer: gguf.GGUFWriter) -> list[Sizes]:
    """The last four sevenths share the caches of earlier layers, and are twice as wide."""
    interval = 5
    storing = -(-3 * model.layers // (7 * interval)) * interval
    # The last layer never slides, however many there are.
    slides = [count % interval != 0 for count in range(1, model.layers)] + [False]
    widenings = [1 if layer < storing else 2 for layer in range(model.layers)]
    writer.add_sliding_window(512)
    writer.add_array("gemma4.attention.sliding_window_pattern", slides)
    writer.add_array("gemma4.feed_forward_length", [model.feed_forward * n for n in widenings])
    for key, count in {
        "attention.key_length_swa": model.head_dim // 2,
        "attention.value_length_swa": model.head_dim // 2,
        "attention.shared_kv_layers": max(model.layers - storing, 0),
        "embedding_length_per_layer_input": model.layer_embedding,
    }.items():
        writer.add_uint32(f"gemma4.{key}", count)
    common = norms(model, "ffn", "post_attention", "post_ffw", "post") | {
        "inp_gate.weight": (model.layer_embedding, model.hidden),
        "proj.weight": (model.hidden, model.layer_embedding),
        "layer_output_scale.weight": (1,),
    }
    return [
        attention(replace(model, head_dim=model.head_dim // 2) if is_window else model)
        | feed_forward(model, widening)
        | common
        for is_window, widening in zip(slides, widenings, strict=True)
    ]


def lfm2_layers(model: Model, writer: gguf.GGUFWriter) -> list[Sizes]:
    attends = [layer in (2, 5, 8, 10, 12, 14) for layer in range(model.layers)]
    writer.add_head_count_kv([model.kv_heads if one else 0 for one in attends])
    writer.add_shortconv_l_cache(3)
    convolution: Sizes = {
        "shortconv.in_proj.weight": (3 * model.hidden, model.hidden),
        "shortconv.conv.weight": (model.hidden, 3),
        "shortconv.out_proj.weight": (model.hidden, model.hidden),
    }
    common = feed_forward(model) | norms(model, "ffn")
    return [(attention(model) if one else convolution) | common for one in attends]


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
        | feed_forward(model)
        | norms(model, "post_attention")
        for layer in range(model.layers)
    ]


LAYERS: dict[str, Callable[[Model, gguf.GGUFWriter], list[Sizes]]] = {
    "gemma3": gemma3_layers,
    "gemma4": gemma4_layers,
    "granite": granite_layers,
    "lfm2": lfm2_layers,
    "phi3": phi3_layers,
    "qwen2": qwen2_layers,
    "qwen35": qwen35_layers,
}
MODELS = {
    "Gemma-3-1B": Model("gemma3", 26, 1152, 6912, 4, 1, 256, 262144),
    "Gemma-4-E2B": Model("gemma4", 35, 1536, 6144, 8, 1, 512, 262144, layer_embedding=256),
    "Granite-350M": Model("granite", 28, 1024, 2048, 16, 4, 64, 100352),
    "LFM2-1.2B": Model("lfm2", 16, 2048, 8192, 32, 8, 64, 65536),
    "Ministral-3-3B": Model("mistral3", 26, 3072, 9216, 32, 8, 128, 131072),
    "Phi-4-mini": Model("phi3", 32, 3072, 8192, 24, 8, 128, 200064),
    "Qwen2.5-0.5B": Model("qwen2", 24, 896, 4864, 14, 2, 64, 151936),
    "Qwen3-0.6B": Model("qwen3", 28, 1024, 3072, 16, 8, 128, 151936),
    "Qwen3.5-0.8B": Model("qwen35", 24, 1024, 3584, 8, 2, 256, 248320),
    "SmolLM2-135M": Model("llama", 30, 576, 1536, 9, 3, 64, 49152),
    "SmolLM2-1.7B": Model("llama", 24, 2048, 8192, 32, 32, 64, 49152),
    "SmolLM3-3B": Model("smollm3", 36, 2048, 11008, 16, 4, 128, 128256),
}


def add_keys(model: Model, writer: gguf.GGUFWriter) -> None:
    writer.add_context_length(8192)
    writer.add_block_count(model.layers)
    writer.add_embedding_length(model.hidden)
    if model.architecture != "gemma4":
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
    if width := model.layers * model.layer_embedding:
        sizes["per_layer_token_embd.weight"] = (model.vocabulary, width)
        sizes["per_layer_model_proj.weight"] = (width, model.hidden)
        sizes["per_layer_proj_norm.weight"] = (model.layer_embedding,)
    for index, layer in enumerate(LAYERS.get(model.architecture, llama_layers)(model, writer)):
        layer_sizes = layer | norms(model, "attn")
        sizes |= {f"blk.{index}.{part}": size for part, size in layer_sizes.items()}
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
