"""The files that Ollama's own converter writes, against transformers and PEFT."""

import copy
import dataclasses
import json
from pathlib import Path

import gguf
import numpy as np
import published_configs as configs
import pytest
from harness import Tbm, distance, edit_json, lacuna, logits, refusal, tokens_of
from published_models import FORMS, OLDER_TOWERS, Form, Published
from real_ollama import Ollama, needs_ollama
from small_tokenizers import SAMPLE, SIZE, as_gemma_3, on_bytes, on_pieces
from test_adapters import save_adapter
from test_assembled_tokenizers import WORDS
from tiny_models import TOKENS, logits_by

pytestmark = [needs_ollama, pytest.mark.filterwarnings("ignore::UserWarning")]

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3_MARKERS = ("<|begin_of_text|>", "<|end_of_text|>", "<|eot_id|>")
LLAMA3 = on_bytes(LLAMA3_WORDS, *LLAMA3_MARKERS, adds_bos=True, whole_words=True)
TEKKEN = on_bytes(WORDS["tekken"], "<s>", "</s>", "[INST]", adds_bos=True, whole_words=True)
QWEN_MARKERS = ("<|endoftext|>", "<|im_end|>")
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
GEMMA3_1B = (
    configs.named("Gemma3ForCausalLM", "gemma3_text")
    | configs.SIZES
    | {
        "final_logit_softcapping": None,
        "head_dim": 16,
        "num_hidden_layers": 6,
        "query_pre_attn_scalar": 16,
        "rms_norm_eps": 1e-06,
        "rope_local_base_freq": 10000,
        "rope_theta": 1000000,
        "sliding_window": 24,
        "sliding_window_pattern": 6,
    }
)
SIGLIP_AS_PUBLISHED = OLDER_TOWERS | {"vision_tower.": "vision_tower.vision_model."}
GEMMA4_MARKERS = ("<bos>", "<eos>", "<|turn>", "<turn|>")


def changed(form, **changes):
    form = FORMS.get(form) if isinstance(form, str) else form
    config = copy.deepcopy(form.config)
    text = config.get("text_config", config)
    text |= {key: SIZE for key in text if key.startswith("vocab_size")} | changes
    return dataclasses.replace(form, config=config)


def large_gemma_3(layers, heads, divisor):
    """Ollama knows these by their layers alone."""
    sizes = {"num_attention_heads": heads, "num_key_value_heads": heads // 2, "head_dim": 4}
    return changed("gemma-3-4b", num_hidden_layers=layers, query_pre_attn_scalar=divisor, **sizes)


MODELS = {
    "gemma-3-1b": (changed(Form(GEMMA3_1B, {})), as_gemma_3),
    "gemma-3-1b-without-tokenizer.model": (
        changed(Form(GEMMA3_1B, {})),
        on_pieces("<bos>", "<eos>"),
    ),
    "gemma-3-4b": (large_gemma_3(34, 8, 4), as_gemma_3),
    "gemma-3-27b": (
        dataclasses.replace(large_gemma_3(62, 32, 64 // 32), renames=SIGLIP_AS_PUBLISHED),
        as_gemma_3,
    ),
    "gemma-4-E2B": (changed("gemma-4-E2B"), on_pieces(*GEMMA4_MARKERS)),
    "gemma-4-31B": (
        changed(
            dataclasses.replace(FORMS["gemma-4-E2B"], unused={}),
            **configs.without(configs.GEMMA4_UNIFIED["text_config"], "model_type", "vocab_size"),
        ),
        on_pieces(*GEMMA4_MARKERS),
    ),
    "Qwen3.5": (changed("Qwen3.5"), on_bytes(WORDS["qwen35"], *QWEN_MARKERS, composes=True)),
    "Qwen2.5": (
        changed("Qwen2.5"),
        on_bytes(LLAMA3_WORDS.replace("{1,3}", ""), *QWEN_MARKERS, composes=True),
    ),
    "Ministral-3": (changed("Ministral-3"), TEKKEN),
    "Mistral-Small-3.1": (
        changed("Ministral-3", model_type="mistral", rope_parameters=None, rope_theta=1e9),
        TEKKEN,
    ),
    "LFM2": (
        changed("LFM2"),
        on_bytes(LLAMA3_WORDS, "<|startoftext|>", "<|im_end|>", adds_bos=True, whole_words=True),
    ),
    "Llama-3.2": (changed("SmolLM2-135M", rope_scaling=LLAMA3_ROPE), LLAMA3),
    "Llama-with-wide-heads": (
        changed("SmolLM2-135M", head_dim=32),
        on_pieces("<s>", "</s>", adds_space=True),
    ),
    "SmolLM2": (
        changed("SmolLM2-135M"),
        on_bytes(None, "<|im_start|>", "<|im_end|>", "<repo_name>"),
    ),
    "Phi-4-mini": (changed("Phi-4-mini"), on_bytes(WORDS["gpt-4o"], "<|endoftext|>", "<|end|>")),
    "Phi-4": (
        changed("Phi-4-mini", rope_scaling=None, partial_rotary_factor=1.0, sliding_window=None),
        on_bytes(LLAMA3_WORDS, *QWEN_MARKERS, whole_words=True),
    ),
}
LISTED_STOP = 301


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with Ollama(tmp_path_factory.mktemp("ollama")) as running:
        yield running


def save(form, save_tokenizer, spread=0.1):
    """Writes model/, and returns the model and what encodes a text."""
    model = Published(form, spread)
    folder = model.save()
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [1, LISTED_STOP]}))
    return model, save_tokenizer(folder)


def create(ollama, *options, more=""):
    ollama.create("made", f"FROM {Path('model').resolve()}\n{more}", *options)
    return ollama.blob("made")


def error_of(path, want, *options):
    error = distance(logits(path, *options, tokens=TOKENS), want)
    print(f"distance {error:.5f}")
    return error


@pytest.mark.parametrize("name", MODELS)
def test_what_ollama_creates(ollama, name):
    model, encode = save(*MODELS[name])
    blob = create(ollama)
    assert error_of(blob, model.logits) < 0.003
    assert tokens_of(blob, SAMPLE) == encode(SAMPLE)
    lacuna("convert", blob, "-o", "converted.tbm")
    assert {1, LISTED_STOP} <= {*Tbm("converted.tbm").index["text"]["stop_tokens"]}


def rewritten(blob, keys, renames=None):
    """With other keys, of which None removes one."""
    reader = gguf.GGUFReader(blob)
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter("rewritten.gguf", architecture)
    for name, field in reader.fields.items():
        is_replaced = name.removeprefix(f"{architecture}.") in keys
        if not (is_replaced or name.startswith("GGUF.") or name == "general.architecture"):
            writer.add_key_value(name, field.contents(), *field.types)
    for key, value in keys.items():
        if value is not None:
            whole = key if key.startswith("tokenizer.") else f"{architecture}.{key}"
            writer.add_key_value(whole, value, gguf.GGUFValueType.get_type(value))
    for tensor in reader.tensors:
        name = (renames or {}).get(tensor.name, tensor.name)
        writer.add_tensor(name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.path


NO_YARN = ["type", "factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim"]
# How the files of its first converter for a family differ.
EARLY_FORMS = {
    "gemma-3-1b": (
        {
            "rope.freq_base": None,
            "rope.global.freq_base": 1e6,
            "final_logit_softcapping": 30.0,
            "attention.sliding_window_pattern": None,
            "tokenizer.ggml.eos_token_ids": None,
        },
        {},
    ),
    "Ministral-3": (dict.fromkeys(f"rope.scaling.{key}" for key in NO_YARN), {}),
    "LFM2": (
        {"feed_forward_length": 128, "tokenizer.ggml.pre": "default"},
        {"token_embd_norm.weight": "output_norm.weight"},
    ),
    "Llama-3.2": ({"tokenizer.ggml.pre": None, "tokenizer.ggml.add_bos_token": None}, {}),
}


@pytest.mark.parametrize("name", EARLY_FORMS)
def test_what_an_earlier_ollama_created(ollama, name):
    model, encode = save(*MODELS[name])
    early = rewritten(create(ollama), *EARLY_FORMS[name])
    assert error_of(early, model.logits) < 0.003
    assert tokens_of(early, SAMPLE) == encode(SAMPLE)


@pytest.mark.parametrize("name", ["gemma-3-1b", "Qwen3.5"])
def test_what_ollama_quantizes(ollama, name):
    """transformers gets the weights that the gguf package reads from the file."""
    form, tokenizer = MODELS[name]
    wide = {"num_attention_heads": 8, "linear_num_value_heads": 2, "linear_value_head_dim": 128}
    heads = wide if name == "Qwen3.5" else {}
    form = changed(form, hidden_size=256, intermediate_size=256, **heads)
    model, _ = save(form, tokenizer, spread=0.06)
    tensors = gguf.GGUFReader(blob := create(ollama, "--quantize", "q4_K_M")).tensors
    assert gguf.GGMLQuantizationType.Q4_K in {tensor.tensor_type for tensor in tensors}
    rounded = {one.name: gguf.dequantize(one.data, one.tensor_type) for one in tensors}
    architecture = gguf.MODEL_ARCH.QWEN35 if heads else gguf.MODEL_ARCH.GEMMA3
    names = gguf.get_tensor_name_map(architecture, 6)
    matrices = model.model.get_decoder().state_dict(prefix="model.")
    if heads:
        matrices |= model.model.lm_head.state_dict(prefix="lm_head.")
    for own, weights in matrices.items():
        if weights.ndim == 2:
            weights.numpy()[:] = rounded[names.get_name(own, try_suffixes=(".weight",))]
    lacuna("convert", blob, "-o", "kept.tbm")
    assert np.array_equal(logits(blob), logits("kept.tbm"))
    # In floats, since the inputs of quantized weights are rounded too.
    lacuna("convert", "kept.tbm", "-o", "decoded.tbm", "--dtype", "fp32")
    assert error_of("decoded.tbm", logits_by(model.model)) < 0.003


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("SmolLM2", {"attention_bias": True}, "attn_q.bias"),
        (
            "SmolLM2",
            {"rope_theta": None, "rope_parameters": {"rope_theta": 1e5}},
            "llama.rope.freq_base",
        ),
        ("Qwen2.5", {"rope_theta": None, "rope_parameters": {"rope_theta": 1e6}}, "freq_base"),
    ],
)
def test_a_file_that_ollama_has_spoiled_is_refused(ollama, name, changes, cause):
    form, tokenizer = MODELS[name]
    save(changed(form, **changes), tokenizer)
    assert cause in refusal("run", create(ollama), "-p", "a")


def create_adapter(ollama, **config):
    """Returns the model's blob, the adapter's, and PEFT's logits."""
    model, _ = save(*MODELS["Llama-3.2"])
    want = logits_by(save_adapter(model.model, target_modules="all-linear"))
    edit_json(Path("adapter/adapter_config.json"), **config)
    # The only name under which Ollama 0.24 finds it.
    Path("adapter/adapter_model.safetensors").rename("adapter/model.safetensors")
    blob = create(ollama, more=f"ADAPTER {Path('adapter').resolve()}")
    return blob, ollama.blob("made", "adapter"), want


def test_the_adapter_that_ollama_creates(ollama):
    blob, adapter, want = create_adapter(ollama)
    assert error_of(blob, want) > 0.02
    for base in (blob, "model"):
        assert error_of(base, want, "--adapter", adapter) < 0.003


def test_an_adapter_whose_scale_ollama_has_lost_is_refused(ollama):
    blob, adapter, _ = create_adapter(ollama, lora_alpha=None, lora_parameters={"scale": 20.0})
    assert "MLX" in refusal("run", blob, "--adapter", adapter, "-p", "a")
