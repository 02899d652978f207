"""Each family in the form in which it is published, and in those that other tools save."""

import copy
import dataclasses
import json
import math
import re
from pathlib import Path

import gguf
import numpy as np
import published_configs as configs
import pytest
from gguf_models import PIECES, VOCABULARY, Conversion
from harness import (
    distance,
    edit_json,
    logits,
    read_safetensors,
    refusal,
    saved_and_converted,
    shared,
    tokens_of,
    write_safetensors,
)
from published_models import FORMS, MISTRAL3_KEYS, WINDOW, Published, published
from tiny_models import TOKENS
from tokenizers.pre_tokenizers import ByteLevel

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
YARN_KEYS = {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 4.0,
    "rope.scaling.original_context_length": 128,
}
CANCELLING = 1 / (1 + 0.1 * math.log(4))


def error_of(path, model):
    return distance(logits(path, tokens=TOKENS), model.logits)


def variant(name, **changes):
    """The model that transformers makes once these keys of its text config are changed."""
    config = copy.deepcopy(FORMS[name].config)
    config.get("text_config", config).update(changes)
    return Published(dataclasses.replace(FORMS[name], config=config))


def refusal_of(path):
    return refusal("logits", path, "--tokens", 3, "-o", "out.npy")


def test_every_family_has_a_published_form():
    Path("config.json").write_text('{"model_type": "unheard of"}')
    write_safetensors(Path("model.safetensors"), {})
    listed = refusal_of(".").split("Lacuna runs ")[1]
    texts = [form.config.get("text_config", form.config) for form in FORMS.values()]
    covered = {text["model_type"].removesuffix("_text") for text in texts}
    assert covered == set(re.findall(r"\w+", listed))


@pytest.mark.parametrize("name", FORMS)
def test_the_published_folder(name):
    model = published(name)
    for saved in saved_and_converted(model.save()):
        assert error_of(saved, model) < 0.003


@pytest.mark.parametrize("name", FORMS)
def test_the_usual_gguf_file(name):
    model = published(name)
    for saved in saved_and_converted(model.save_gguf()):
        assert error_of(saved, model) < 0.003


def test_the_makers_gguf_file_of_ministral_3():
    pieces = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", *sorted(ByteLevel.alphabet()), "Ġa"]
    pieces += [f"<SPECIAL_{i}>" for i in range(len(pieces), VOCABULARY)]

    def add_vocabulary(writer):
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("tekken")
        writer.add_token_merges(["Ġ a"])
        writer.add_bos_token_id(1)
        writer.add_eos_token_id(2)
        writer.add_token_list(pieces)
        writer.add_token_scores([0] * VOCABULARY)  # Whole numbers, so int32.
        writer.add_token_types([3 if len(piece) > 2 else 1 for piece in pieces])
        writer.add_add_bos_token(True)

    model = published("Ministral-3")
    for saved in saved_and_converted(model.save_gguf(add_vocabulary)):
        assert error_of(saved, model) < 0.003
        assert tokens_of(saved, "[INST]b a") == [*map(pieces.index, ["<s>", "[INST]", "b", "Ġa"])]


def test_a_gguf_file_of_a_gemma_3_fine_tune():
    """Its markers have the type NORMAL."""
    pieces = [*PIECES, "<start_of_turn>", "<end_of_turn>"]
    pieces += [f"<unused{i}>" for i in range(len(pieces), VOCABULARY)]

    def add_vocabulary(writer):
        writer.add_tokenizer_model("llama")
        writer.add_tokenizer_pre("default")
        writer.add_token_list(pieces)
        writer.add_token_scores([-1000.0] * VOCABULARY)
        writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (VOCABULARY - len(PIECES)))
        writer.add_add_space_prefix(False)
        writer.add_chat_template(
            "{% for m in messages %}<start_of_turn>{{ m.content }}<end_of_turn>{% endfor %}"
        )

    model = published("gemma-3-4b")
    want = [*map(pieces.index, ["<s>", "<start_of_turn>", "<0x61>", "<end_of_turn>"])]
    for saved in saved_and_converted(model.save_gguf(add_vocabulary, {"rope.freq_base_swa": 1e4})):
        assert error_of(saved, model) < 0.003
        assert tokens_of(saved, "<start_of_turn>a<end_of_turn>") == want


def test_qwen3_5_as_an_early_transformers_5_saved_it():
    model = published("Qwen3.5")
    renames = {"language_model.": "language_model." * 3, ".visual.": ".language_model.visual."}
    assert error_of(model.save(renames), model) < 0.003


def test_granite_4_may_have_no_positions():
    model = variant("granite-4.0-350m", position_embedding_type="nope")
    assert distance(model.logits, published("granite-4.0-350m").logits) > 0.003
    for saved in saved_and_converted(model.save()):
        assert error_of(saved, model) < 0.001


def test_a_text_config_may_leave_out_a_size_that_is_the_default():
    model = variant("SmolVLM-256M", num_attention_heads=32)
    folder = model.save()
    text = configs.without(model.form.config["text_config"], "num_attention_heads")
    edit_json(folder / "config.json", text_config=text)
    for saved in saved_and_converted(folder):
        assert error_of(saved, model) < 0.003


def test_gemma4_unified_as_a_text_model_that_only_names_its_class():
    model = published("gemma-4-12B")
    folder = model.save({"model.language_model.": "model."})
    tensors = read_safetensors(folder / "model.safetensors")
    towers = [name for name in tensors if "vision" in name or "audio" in name]
    write_safetensors(folder / "model.safetensors", configs.without(tensors, *towers))
    text = configs.without(model.form.config["text_config"], "model_type")
    text["architectures"] = ["Gemma4UnifiedForCausalLM"]
    (folder / "config.json").write_text(json.dumps(text))
    assert error_of(folder, model) < 0.003


@pytest.mark.parametrize("name", ["Ministral-3", "Qwen2.5", "Qwen3.5", "gemma-4-12B", "LFM3-1.7B"])
def test_projections_that_the_converter_stacks(name):
    model = published(name)
    stacked = model.conversion().write("stacked.gguf", stacks=Conversion.STACKS)
    names = {tensor.name.split(".")[-2] for tensor in gguf.GGUFReader(stacked).tensors}
    assert names >= ({*Conversion.STACKS} if name == "Qwen3.5" else {"attn_qkv"})
    assert error_of(stacked, model) < 0.003


@pytest.mark.parametrize("kind", ["BF16", "Q8_0", "Q4_1"])
@pytest.mark.parametrize("name", ["Ministral-3", "Qwen3.5"])
def test_stacking_changes_no_weight_of_any_type(name, kind):
    conversion = published(name).conversion()
    stacked = conversion.write("stacked.gguf", kind=kind, stacks=Conversion.STACKS)
    assert np.array_equal(logits(stacked), logits(conversion.write("apart.gguf", kind=kind)))


def test_a_stack_of_the_wrong_height_is_refused_by_name():
    stacks = {"attn_qkv_gate": ["attn_qkv", "ssm_beta"]}
    stacked = published("Qwen3.5").conversion().write("model.gguf", stacks=stacks)
    assert "blk.0.attn_qkv_gate.weight" in refusal_of(stacked)


def test_the_ministral_that_ollama_wrote():
    folder = shared("reported/ollama-ministral")
    got = logits(folder / "model.gguf", tokens=json.loads((folder / "tokens.json").read_text()))
    assert distance(got, np.load(folder / "want-logits.npy")) < 0.003


@pytest.mark.parametrize("mscale", [1.0, 3.0])
def test_ollamas_spelling_of_yarn(mscale):
    yarn = {"beta_fast": 4.0, "beta_slow": 2.0, "mscale": mscale, "mscale_all_dim": 1.0}
    usual = configs.MINISTRAL3["text_config"]["rope_parameters"]
    model = variant("Ministral-3", rope_parameters=usual | yarn)
    conversion = model.conversion()
    conversion.keys = MISTRAL3_KEYS | {f"rope.scaling.{key}": yarn[key] for key in yarn}
    conversion.keys["rope.scaling_beta"] = 0.1
    assert error_of(conversion.write("model.gguf"), model) < 0.003


@pytest.mark.parametrize(
    ("name", "changes", "keys"),
    [
        ("Mistral-7B-v0.3", {"sliding_window": 24}, {WINDOW: 24}),
        ("Ministral-3", {"sliding_window": 24}, {WINDOW: 24}),
        (
            "SmolLM3",
            {"no_rope_layers": [0, 1, 0, 1]},
            {"attention.rope_pattern": [False, True] * 2},
        ),
        (
            "Qwen3",
            {"rope_scaling": YARN | {"truncate": False}},
            YARN_KEYS | {"rope.scaling.yarn_truncate": False, "rope.scaling.yarn_ext_factor": 1.0},
        ),
        (
            "Qwen3",
            {"rope_scaling": YARN | {"attention_factor": 0.7}},
            YARN_KEYS | {"rope.scaling.yarn_attn_factor": 0.7},
        ),
        (
            "Qwen3",
            {"rope_scaling": YARN | {"attention_factor": 1.0}},
            YARN_KEYS | {"rope.scaling.yarn_attn_factor": CANCELLING},
        ),
    ],
)
def test_a_gguf_key_is_honoured(name, changes, keys):
    model = variant(name, **changes)
    assert distance(model.logits, published(name).logits) > 0.01
    assert error_of(model.save_gguf(keys=keys), model) < 0.003


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("SmolLM2-135M", {"rope.scaling.finetuned": True, "rope.scaling.type": "none"}),
        ("SmolLM2-135M", {"attention.head_dim": 16, "tensor_data_layout": "Meta AI original pth"}),
        ("SmolLM2-135M", {"expert_count": 0, "attention.clamp_kqv": 0.0, "pooling_type": 1}),
        ("Qwen2.5", {WINDOW: 512, "rope.mrope_section": [2, 3, 3]}),
        ("gemma-3-4b", {"attn_logit_softcapping": 50.0, "vision.block_count": 27}),
    ],
)
def test_a_harmless_gguf_key_changes_nothing(name, keys):
    assert error_of(published(name).save_gguf(keys=keys), published(name)) < 0.003


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("Qwen3", "rope.scaling.unheard_of", 0.0),
        ("Qwen3", "rope.freq_base_per_layer", [1e4, 1e6]),
        ("Qwen3", "rope.scaling.alpha", 1000.0),
        ("Qwen3", "rope.scaling.attn_factor", 1.2),
        ("Qwen3", "rope.scaling.yarn_ext_factor", 0.0),
        ("Qwen3", "rope.scaling_beta", 0.1),
        ("Qwen3", "attention.output_scale", 0.5),
        ("Qwen3", "attention.rope_pattern", [True, False]),
        ("Qwen3", "attn_logit_softcapping", 50.0),
        ("Qwen3", "hidden_activation", "relu"),
        ("Qwen3", WINDOW, 24),
        ("LFM3-1.7B", "rope.dimension_count", 16),
        ("granite-3.3", "rope.scaling.finetuned", False),
        ("granite-3.3", "expert_count", 8),
        ("gemma-3-4b", "rope.dimension_count_swa", 128),
        ("gemma-3-4b", "rope.local.freq_base", 1e4),
    ],
)
def test_any_other_gguf_key_is_refused_by_name(name, key, value):
    assert key in refusal_of(published(name).save_gguf(keys={key: value}))


def test_weights_that_are_rotated_for_another_engine_are_refused():
    def add_key(writer):
        writer.add_uint32("prism.hadamard.block_size", 1024)

    assert "prism.hadamard.block_size" in refusal_of(published("Qwen3.5").save_gguf(add_key))


def test_unknown_factors_of_rope_are_refused_by_name():
    conversion = published("gemma-3-4b").conversion()
    conversion.extra_tensors["rope_freqs_swa.weight"] = np.full(128, 2)
    assert "rope_freqs_swa" in refusal_of(conversion.write("model.gguf"))


def test_a_config_may_correct_the_amplitude_of_yarn():
    """As DeepSeek-R1-0528-Qwen3-8B does. transformers only knows the key for the result."""
    model = variant("Qwen3", rope_scaling=YARN | {"attention_factor": 1.0})
    folder = model.save()
    edit_json(folder / "config.json", rope_scaling=YARN | {"attn_factor": CANCELLING})
    for saved in saved_and_converted(folder):
        assert error_of(saved, model) < 0.003


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("Qwen3", {"rope_scaling": YARN | {"long_mscale": 1.2}}, "rope_scaling.long_mscale"),
        ("Qwen3", {"rope_parameters": {"alpha": 1000}}, "rope_parameters.alpha"),
        ("Qwen3", {"rope_scaling": YARN | {"extrapolation_factor": 0}}, "extrapolation_factor"),
        ("granite-4.0-350m", {"num_local_experts": 8}, "without experts"),
        ("granite-4.0-350m", {"layer_types": ["mamba", "attention"]}, "without Mamba"),
        ("granite-4.0-350m", {"layer_types": None}, "without Mamba"),
        ("Qwen3.5", {"output_gate_type": "sigmoid"}, "output_gate_type"),
        ("LFM3-1.7B", {"rope_parameters": {"full_attention": {"shift": 1}}}, "attention.shift"),
        ("LFM3-1.7B", {"rope_parameters": {"conv": {"rope_theta": 1}}}, "rope_parameters.conv"),
        ("LFM3-1.7B", {"rope_parameters": {"rope_theta": 50.0}}, "rope_parameters"),
    ],
)
def test_a_config_key_that_is_not_implemented_is_refused_by_name(name, changes, cause):
    folder = published(name).save()
    config = copy.deepcopy(FORMS[name].config)
    config.get("text_config", config).update(changes)
    (folder / "config.json").write_text(json.dumps(config))
    assert cause in refusal_of(folder)
