"""LoRA adapters in the form of llama.cpp's converter, against PEFT and llama.cpp."""

import gguf
import numpy as np
import pytest
from gguf_models import ARCHITECTURES, STEPS, VOCABULARY, Conversion, write_gguf
from harness import distance, lacuna, logits, refusal
from safetensors.numpy import load_file, save_file
from test_adapters import save_adapter
from test_llama_cpp import PROGRAMS, llama
from tiny_models import TOKENS, logits_by, tiny_config, tiny_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ALL = {"target_modules": "all-linear"}
CASES = {
    "paired rows": ("llama2", ALL),
    "a window": ("mistral", ALL),
    "rank 1": ("llama2", ALL | {"r": 1, "lora_alpha": 2}),
    "embedding and head": ("llama2", {"target_modules": ["embed_tokens", "lm_head"]}),
    "tied embedding": ("smollm2", {"target_modules": ["embed_tokens"]}),
    "saved norms": ("gemma3", ALL | {"modules_to_save": ["input_layernorm"]}),
    "fused projections": ("phi3", ALL),
    "convolutions": ("lfm2", ALL),
}


# Within what a GGUF file can state.
CHANGES = {
    "gemma3": {"query_pre_attn_scalar": 16, "sliding_window_pattern": 6, "num_hidden_layers": 6},
    "lfm2": {"block_ff_dim": 48, "block_auto_adjust_ff_dim": False},
}


def write_adapter(config, kind="F32", keys=None, leave_out=None):
    """Converts adapter/, as a file without an extension."""
    architecture = ARCHITECTURES.get(config.model_type, config.model_type)
    code = {name: code for code, name in gguf.MODEL_ARCH_NAMES.items()}[architecture]
    names = gguf.get_tensor_name_map(code, config.num_hidden_layers)
    writer = gguf.GGUFWriter("lora", architecture)
    usual = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": 6.0}
    for key, value in (usual | (keys or {})).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for saved, tensor in load_file("adapter/adapter_model.safetensors").items():
        module, _, factor = saved.removeprefix("base_model.model.").partition(".lora_")
        if "base_layer" in module:
            continue
        name = names.get_name(module.removesuffix(".weight")) + ".weight"
        if not factor:
            tensor = tensor + (Conversion.fold_ones_into_norms in STEPS[architecture])
        elif factor == "embedding_A":
            tensor = tensor.T
        elif "B" in factor and module.endswith(("q_proj", "k_proj")) and architecture == "llama":
            halves = tensor.reshape(-1, 2, config.head_dim // 2, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        name += factor and (".lora_a" if "A" in factor else ".lora_b")
        stored_as = gguf.GGMLQuantizationType[kind if tensor.shape[-1] % 32 == 0 else "F32"]
        if name != leave_out:
            stored = gguf.quantize(np.ascontiguousarray(tensor), stored_as)
            writer.add_tensor(name, stored, raw_dtype=stored_as)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return "lora"


def save_both(family, settings=ALL):
    """Writes base/, base.gguf and adapter/, and returns the config and PEFT's logits."""
    changes = CHANGES.get(family, {})
    base = tiny_model(tiny_config(family, vocab_size=VOCABULARY, **changes), spread=0.15)
    conversion = Conversion(base)
    if family in ("mistral", "phi3"):
        conversion.keys["attention.sliding_window"] = base.config.sliding_window or 0
    conversion.write("base.gguf")
    return base.config, logits_by(save_adapter(base, **settings))


def error_of(base, adapter, want):
    error = distance(logits(base, "--adapter", adapter, tokens=TOKENS), want)
    print(f"distance {error:.5f}")
    return error


@pytest.mark.parametrize("case", CASES)
def test_a_gguf_adapter_gives_what_peft_gives(case):
    family, settings = CASES[case]
    config, want = save_both(family, settings)
    adapter = write_adapter(config, keys={"adapter.lora.alpha": settings.get("lora_alpha", 6.0)})
    assert distance(logits("base", tokens=TOKENS), want) > 0.02
    for base in ("base.gguf", "base"):
        assert error_of(base, adapter, want) < 0.003


def test_a_quantized_adapter_is_merged_by_convert():
    config, want = save_both("llama2", ALL | {"r": 32})
    lacuna("convert", "base.gguf", "--adapter", write_adapter(config, "Q8_0"), "-o", "merged.tbm")
    assert distance(logits("merged.tbm", tokens=TOKENS), want) < 0.06


@pytest.mark.skipif(not PROGRAMS, reason="needs llama.cpp: set LACUNA_TEST_LLAMA")
def test_llama_cpp_reads_the_adapter_alike():
    config, want = save_both("llama2")
    llama("export-lora", "-m", "base.gguf", "--lora", write_adapter(config), "-o", "merged.gguf")
    assert distance(logits("merged.gguf", tokens=TOKENS), want) < 0.003


def test_the_heads_of_a_delta_net_must_be_in_the_order_of_gguf():
    config, want = save_both("qwen3.5", {"target_modules": ["in_proj_b"]})
    assert config.linear_num_value_heads > config.linear_num_key_heads > 1
    tensors = load_file("adapter/adapter_model.safetensors")
    for name, rows in tensors.items():
        if "lora_B" in name:
            groups = rows.reshape(config.linear_num_key_heads, -1, rows.shape[1])
            tensors[name] = groups.swapaxes(0, 1).reshape(rows.shape)
    save_file(tensors, "adapter/adapter_model.safetensors")
    adapter = write_adapter(config)
    assert error_of("base.gguf", adapter, want) < 0.003
    assert "reordered" in refusal("run", "base", "--adapter", adapter, "-p", "a")


@pytest.mark.parametrize(
    "other", [{"hidden_size": 48}, {"num_hidden_layers": 1}, {"model_type": "qwen2"}]
)
def test_a_gguf_adapter_for_another_model_is_refused(other):
    adapter = write_adapter(save_both("llama2")[0])
    write_gguf(tiny_model(tiny_config("llama2", vocab_size=VOCABULARY, **other)), "other.gguf")
    assert "for another model" in refusal("run", "other.gguf", "--adapter", adapter, "-p", "a")


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"keys": {"adapter.type": "control_vector"}}, "control_vector"),
        ({"keys": {"adapter.alora.invocation_tokens": [1, 2]}}, "alora"),
        ({"keys": {"general.type": "model"}}, "no adapter"),
        ({"leave_out": "blk.1.attn_v.weight.lora_a"}, "only one"),
    ],
)
def test_a_bad_gguf_adapter_is_refused_with_its_cause(how, cause):
    adapter = write_adapter(save_both("llama2")[0], **how)
    assert cause in refusal("run", "base.gguf", "--adapter", adapter, "-p", "a")


def test_an_adapter_is_no_model():
    assert "--adapter" in refusal("run", write_adapter(save_both("llama2")[0]), "-p", "a")
