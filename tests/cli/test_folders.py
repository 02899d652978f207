"""Hugging Face folders as people save them."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from harness import (
    FAMILIES,
    Tbm,
    distance,
    edit_json,
    lacuna,
    logits,
    read_safetensors,
    refusal,
    saved_and_converted,
    tokens_of,
    write_safetensors,
)
from parrot import IDS, MARKERS, added_token, make_parrot, write_json

WEIGHTS = "model.safetensors"
EMBEDDING = "model.embed_tokens.weight"


@pytest.fixture
def tied():
    return Path(shutil.copytree(FAMILIES / "smollm2", "tied"))


def assert_is(family, folder):
    tokens = json.loads((FAMILIES / family / "tokens.json").read_text())
    want = np.load(FAMILIES / family / "logits.npy")
    for model in saved_and_converted(folder):
        assert distance(logits(model, tokens=tokens)[-len(want) :], want) < 0.003


def rename_tensors(folder, rename):
    tensors = read_safetensors(folder / WEIGHTS)
    write_safetensors(folder / WEIGHTS, {rename(name): one for name, one in tensors.items()})


def drop_keys(path, *keys):
    write_json(path, {k: v for k, v in json.loads(path.read_text()).items() if k not in keys})


@pytest.mark.parametrize("keeps_shards", [False, True])
def test_the_single_file_outranks_an_old_index(folder, keeps_shards):
    old = {k: (*v[:2], bytes(len(v[2]))) for k, v in read_safetensors(folder / WEIGHTS).items()}
    index = {"weight_map": dict.fromkeys(old, "old.safetensors")}
    write_json(folder / "model.safetensors.index.json", index)
    if keeps_shards:
        write_safetensors(folder / "old.safetensors", old)
    assert_is("llama2", folder)
    assert ("single file counts" in lacuna("inspect", folder).stderr) == keeps_shards


def test_a_tied_model_with_only_its_head(tied):
    rename_tensors(tied, lambda name: name.replace(EMBEDDING, "lm_head.weight"))
    assert_is("smollm2", tied)
    edit_json(tied / "config.json", tie_word_embeddings=False)
    assert EMBEDDING in refusal("verify", tied)


def test_names_without_their_prefix(tied):
    rename_tensors(tied, lambda name: name.removeprefix("model."))
    assert_is("smollm2", tied)


def test_the_names_of_a_compiled_model(tied):
    rename_tensors(tied, lambda name: "_orig_mod." + name)
    assert_is("smollm2", tied)


@pytest.mark.parametrize("name", ["v_head.summary.weight", "score.weight"])
def test_another_head_is_left_out(folder, name):
    extra = {name: ("F32", [1, 32], bytes(128))}
    write_safetensors(folder / WEIGHTS, read_safetensors(folder / WEIGHTS) | extra)
    assert_is("llama2", folder)
    assert name in lacuna("inspect", folder).stderr


def test_an_adapter_is_never_ignored(folder):
    (folder / "adapter_model.safetensors").touch()
    assert "is not applied" in lacuna("inspect", folder).stderr
    write_json(folder / "adapter_config.json", {"peft_type": "LORA"})
    assert "adapter_model" in refusal("logits", folder, "--tokens", 1, "-o", "out.npy")
    assert "adapter_model" in refusal("convert", folder, "-o", "out.tbm")


def test_the_family_comes_from_architectures_or_nowhere():
    folder = Path(shutil.copytree(FAMILIES / "qwen2", "qwen"))
    drop_keys(folder / "config.json", "model_type", "architectures")
    assert "model_type" in refusal("verify", folder)
    edit_json(folder / "config.json", architectures=["GemmaForCausalLM"])
    assert "Gemma" in refusal("verify", folder)
    edit_json(folder / "config.json", architectures=["Qwen2ForCausalLM"])
    assert_is("qwen2", folder)


@pytest.mark.parametrize(
    ("family", "context"), [("llama2", 2048), ("mistral", 131072), ("qwen3", 32768)]
)
def test_a_missing_context_is_the_familys(family, context):
    folder = Path(shutil.copytree(FAMILIES / family, "model"))
    drop_keys(folder / "config.json", "max_position_embeddings")
    config = json.loads(lacuna("inspect", folder, "--json").stdout)["config"]
    assert config["max_position_embeddings"] == context


def test_missing_kv_heads_are_the_familys(folder):
    edit_json(folder / "config.json", model_type="mistral", num_attention_heads=16)
    drop_keys(folder / "config.json", "num_key_value_heads")
    tensors = read_safetensors(folder / WEIGHTS)
    for name, (dtype, _, data) in tensors.items():
        if "k_proj" in name or "v_proj" in name:
            tensors[name] = (dtype, [16, 32], data[: len(data) // 2])
    write_safetensors(folder / WEIGHTS, tensors)
    config = json.loads(lacuna("inspect", folder, "--json").stdout)["config"]
    assert config["num_key_value_heads"] == 8


def test_infinity_and_nan_matter_only_where_they_are_used(folder):
    edit_json(folder / "config.json", limit=float("inf"), loss=[float("nan"), float("-inf")])
    assert_is("llama2", folder)
    edit_json(folder / "config.json", rope_theta=float("inf"))
    assert "rope_theta" in refusal("verify", folder)


def test_overlapping_tensors(folder):
    data = (folder / WEIGHTS).read_bytes()
    end = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:end])
    header["lm_head.weight"]["data_offsets"] = header[EMBEDDING]["data_offsets"]
    text = json.dumps(header).encode()
    (folder / WEIGHTS).write_bytes(struct.pack("<Q", len(text)) + text + data[end:])
    assert "overlap" in refusal("verify", folder)


def test_a_message_names_the_key_that_the_file_has(folder):
    lacuna("convert", folder, "-o", "one.tbm", "--format-version", 1)
    tbm = Tbm("one.tbm")
    tbm.index["config"] = {"hidden_size": 32, "intermediate_size": 40, "num_heads": [4]}
    assert "config.num_heads" in refusal("verify", tbm.save("bad.tbm"))


@pytest.mark.parametrize("place", ["added_tokens_decoder", "added_tokens.json"])
def test_tokens_that_only_the_config_adds(place):
    folder = make_parrot()
    edit_json(folder / "tokenizer.json", added_tokens=[])
    if place == "added_tokens.json":
        write_json(folder / place, {marker: IDS[marker] for marker in MARKERS})
    else:
        decoder = {IDS[marker]: added_token(marker) for marker in MARKERS}
        edit_json(folder / "tokenizer_config.json", added_tokens_decoder=decoder)
    for model in saved_and_converted(folder):
        assert tokens_of(model, "<pad>a<|im_end|>") == [IDS["<pad>"], IDS["a"], IDS["<|im_end|>"]]
        assert lacuna("run", model, "Well?").stdout == "OK\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_vocabulary_and_merges(folder, line_end):
    write_json(folder / "vocab.json", {"h": 0, "i": 1, "Ġ": 2, "hi": 3, "Ġhi": 4})
    (folder / "merges.txt").write_bytes(
        "#version: 0.2\nh i\nĠ hi\n".replace("\n", line_end).encode()
    )
    assert "tokenizer_class" in refusal("tokenize", folder, "-p", "hi")
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "GPT2Tokenizer"})
    for model in saved_and_converted(folder):
        assert tokens_of(model, "hi hih<|endoftext|>") == [3, 4, 0, 5]


def test_merges_that_are_missing_or_cut_short(folder):
    write_json(folder / "vocab.json", {"h" * (count + 1): count for count in range(1100)})
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "GPT2Tokenizer"})
    assert "no merges.txt" in refusal("tokenize", folder, "-p", "h")
    (folder / "merges.txt").write_text("h h\n")
    assert "cut short" in refusal("tokenize", folder, "-p", "h")


def test_keys_that_only_look_like_tokens():
    folder = make_parrot()
    edit_json(folder / "tokenizer_config.json", pad_token=0, use_auth_token="hf_secret")
    for model in saved_and_converted(folder):
        assert lacuna("run", model, "Well?").stdout == "OK\n"
    assert b"hf_secret" not in Path(model).read_bytes()


def test_a_broken_link_is_named(folder):
    (folder / "generation_config.json").unlink(missing_ok=True)
    (folder / "generation_config.json").symlink_to("../../blobs/gone")
    assert "generation_config.json is a link" in lacuna("inspect", folder).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_files_as_windows_saves_them(encoding):
    folder = make_parrot(stop_strings=["K"])
    for path in folder.iterdir():
        if path.name != WEIGHTS:
            path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    for model in saved_and_converted(folder):
        result = lacuna("run", model, "Well?")
        assert result.stdout == "O\n"
        assert "warning" not in result.stderr
        assert f"read {len('user' + 'Well?' + 'assistant') + 6} at" in result.stderr
