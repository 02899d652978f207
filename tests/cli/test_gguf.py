"""GGUF files as models, and their repacked copies in the cache."""

import os
import resource
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gguf_files import F32, KEYS, Q4_0, TEXT_KEYS, gguf_model, random_tensors
from harness import Tbm, character_tokenizer, lacuna, logits, refusal, shared, write_safetensors
from mock_hub import NAME, needs_hub
from serving import Server, needs_server
from vocabularies import saved

UP = "blk.0.ffn_up.weight"


@pytest.fixture
def model():
    return saved("model.gguf", gguf_model())


def copies():
    return sorted(Path("cache").rglob("*.tbm"))


def answer(model, *options):
    return lacuna("run", model, "-p", "ab", "-n", 8, "--temperature", 0, *options).stdout


def test_the_stories_model_writes_its_published_text():
    options = ("-p", "Once upon a time", "-n", 160, "--temperature", 0, "--context", 256)
    want = shared("stories260K/greedy-160.txt").read_text()
    assert lacuna("run", shared("gguf/stories260K.gguf"), *options).stdout.strip() == want.strip()


def test_it_is_repacked_once_and_again_when_it_changes(model):
    assert "Repacking" in lacuna("run", model, "-p", "ab", "-n", 1).stderr
    before = logits(model)
    Path("link").symlink_to(model)
    assert "Repacking" not in lacuna("run", "link", "-p", "ab", "-n", 1).stderr
    times = os.stat(model)
    saved(model, gguf_model(tensors=random_tensors(seed=1)))
    os.utime(model, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert not np.array_equal(logits(model), before)
    assert len(copies()) == 1


def test_a_file_that_is_moved_leaves_no_copy_behind(model):
    answer(model)
    answer(Path(model).rename("moved.gguf"))
    assert len(copies()) == 1


def test_verify_notices_an_unfinished_download():
    tensors = random_tensors() | {"token_embd.weight": ([32, 9000], F32, bytes(9000 * 128))}
    assert "zeros" in lacuna("verify", saved("hole.gguf", gguf_model(tensors=tensors))).stderr


def test_a_conversion_that_is_named_like_gguf_still_runs(model):
    assert "writes no GGUF" in lacuna("convert", model, "-o", "out.gguf").stderr
    assert answer("out.gguf") == answer(model)


def test_a_conversion_is_the_same_model_with_its_text(model):
    lacuna("convert", model, "-o", "model.tbm")
    assert not copies()
    assert np.array_equal(logits("model.tbm"), logits(model))
    assert answer("model.tbm", "--chat") == answer(model, "--chat")
    assert "q4_0" in lacuna("inspect", "model.tbm").stdout
    assert "q4_0" in lacuna("inspect", model).stdout
    for checked in (model, "model.tbm"):
        lacuna("verify", checked)


def test_commands_that_start_together_agree(model):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(answer, [model] * 4))) == 1
    assert [path.suffix for path in copies()[0].parent.iterdir()] == [".tbm"]


def test_a_damaged_copy_is_made_again(model):
    want = logits(model)
    whole = copies()[0].read_bytes()
    copies()[0].write_bytes(whole[:-100])
    assert np.array_equal(logits(model), want)
    copies()[0].write_bytes(whole[:4200] + bytes([whole[4200] ^ 1]) + whole[4201:])
    assert "damaged" in lacuna("verify", model).stderr
    assert np.array_equal(logits(model), want)


def test_without_room_in_the_cache_it_is_repacked_in_memory(model):
    words = ("run", model, "-p", "ab", "-n", 8, "--temperature", 0)
    result = lacuna(*words, limits={resource.RLIMIT_FSIZE: 1000})
    assert result.stderr.count("in memory") == 1
    assert not [path for path in Path("cache").rglob("*") if path.is_file()]
    assert result.stdout == answer(model)


def test_list_and_rm_know_the_copy_and_leave_the_file(model):
    answer(model)
    assert str(Path(model).resolve()) in lacuna("list").stdout
    lacuna("rm", model)
    assert Path(model).exists()
    assert not copies()


@needs_hub
def test_a_file_of_the_hub(hub, model):
    Path("repository").mkdir()
    saved("repository/tiny.gguf", gguf_model())
    hub.publish(Path("repository"))
    assert answer(f"{NAME}/tiny.gguf") == answer(model)
    lacuna("rm", NAME)
    assert len(copies()) == 1


@needs_server
def test_chat_and_serve(model):
    want = answer(model, "--chat")
    assert want.strip() in lacuna("chat", model, "-n", 8, "--temperature", 0, stdin="ab\n").stdout
    request = {"messages": [{"role": "user", "content": "ab"}], "max_tokens": 8, "temperature": 0}
    with Server(model) as server:
        reply = server.ask("/v1/chat/completions", request)[1]
    assert reply["choices"][0]["message"]["content"].strip() == want.strip()


def test_logits_need_no_tokenizer(model):
    for keys in (KEYS, KEYS | TEXT_KEYS | {"tokenizer.ggml.model": "rwkv"}):
        bare = saved("bare.gguf", gguf_model(keys))
        assert np.array_equal(logits(bare), logits(model))
        assert "tokenizer" in refusal("run", bare, "-p", "a")
    assert answer(bare, "--tokenizer", model) == answer(model)


def test_a_tokenizer_beside_it_never_stands_in_for_its_own():
    Path("tokenizer.json").write_text(character_tokenizer(50))
    model = saved("model.gguf", gguf_model(KEYS | TEXT_KEYS | {"tokenizer.ggml.model": "rwkv"}))
    assert "rwkv" in refusal("run", model, "-p", "A")


def test_an_adapter_changes_only_what_it_names():
    tensors = random_tensors() | {"output.weight": random_tensors(seed=1)["token_embd.weight"]}
    keys = KEYS | TEXT_KEYS | {"general.sampling.temp": 0.5}
    model = saved("model.gguf", gguf_model(keys, tensors))
    lacuna("convert", model, "-o", "floats.tbm", "--dtype", "fp32")
    floats = Tbm("floats.tbm")
    entry = floats.entry("model.embed_tokens.weight")
    embedding = ("F32", entry["shape"], bytes(floats.blob(entry)[4096:]))
    adapter = Path("adapter")
    adapter.mkdir()
    (adapter / "adapter_config.json").write_text("{}")
    (adapter / "generation_config.json").write_text('{"max_new_tokens": 2}')
    name = "base_model.model.model.embed_tokens.base_layer.weight"
    write_safetensors(adapter / "adapter_model.safetensors", {name: embedding})
    lacuna("convert", model, "--adapter", adapter, "-o", "merged.tbm")
    assert np.array_equal(logits("merged.tbm"), logits(model))
    assert Tbm("merged.tbm").index["text"]["generation_config"] == {"max_new_tokens": 2}
    assert "already has" in lacuna("verify", "merged.tbm", "--adapter", adapter).stderr


def test_it_can_be_pruned_and_rounded_anew(model):
    lacuna("convert", model, "-o", "sparse.tbm", "--sparsity", "2:4", "--dtype", "int8")
    entry = Tbm("sparse.tbm").entry("model.layers.0.mlp.up_proj.weight")
    assert (entry["dtype"], entry["nm_n"], entry["nm_m"]) == ("int8", 2, 4)


def with_tensor(name, tensor):
    tensors = random_tensors() | {name: tensor}
    return gguf_model(tensors={name: one for name, one in tensors.items() if one})


def with_number(offset, layout, number):
    data = bytearray(gguf_model())
    struct.pack_into(layout, data, offset, number)
    return data


FIRST_ARRAY = gguf_model().index(b"tokenizer.ggml.tokens") + len("tokenizer.ggml.tokens") + 8


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: with_number(4, "<I", 1), "version 1"),
        (lambda: with_number(4, ">I", 3), "big-endian"),
        (lambda: with_number(8, "<Q", 1 << 60), f"{1 << 60} tensors"),
        (lambda: with_number(16, "<Q", 1 << 60), f"{1 << 60} metadata keys"),
        (lambda: with_number(24, "<Q", (1 << 64) - 1), "truncated or damaged"),
        (lambda: with_number(FIRST_ARRAY, "<Q", 1 << 40), f"{1 << 40} items"),
        (lambda: gguf_model(offsets={UP: 0}), "overlap"),
        (lambda: gguf_model(offsets={UP: 8}), "misaligned"),
        (lambda: gguf_model(offsets={UP: (1 << 64) - 32}), "out of range"),
        (lambda: with_tensor(UP, ([1 << 32, 1 << 32], F32, b"")), "dimension"),
        (lambda: with_tensor(UP, ([48, 32], Q4_0, bytes(864))), "no whole blocks"),
        (lambda: with_tensor(UP, ([32, 16], Q4_0, bytes(288))), UP),
        (lambda: with_tensor(UP, None), UP),
        (lambda: with_tensor(UP, ([256, 4], 16, bytes(264))), "IQ2_XXS"),
        (lambda: with_tensor(UP, ([32, 32], 999, b"")), "999"),
        (lambda: with_tensor("blk.0.ffn_gate_inp.weight", ([32], F32, bytes(128))), "ffn_gate_inp"),
        (lambda: gguf_model(KEYS | {"general.architecture": "mamba"}), "mamba"),
        (lambda: gguf_model(KEYS | {"general.architecture": "clip"}), "vision tower"),
        (lambda: gguf_model(KEYS | {"llama.rope.global.freq_base": 1e6}), "rope.global.freq_base"),
        (lambda: gguf_model(KEYS | {"llama.expert_count": 8}), "expert_count"),
        (lambda: gguf_model(KEYS | {"llama.block_count": 1 << 30}), "block_count"),
        (lambda: gguf_model(KEYS | {"general.alignment": 24}), "general.alignment"),
        (lambda: gguf_model(KEYS | {"split.count": 2}), "split"),
        (lambda: b"<!DOCTYPE html><html>", "page"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(make, cause):
    bad = saved("bad.gguf", make())
    for words in (("run", bad, "-p", "a"), ("convert", bad, "-o", "out.tbm")):
        message = refusal(*words, limits={resource.RLIMIT_AS: 1 << 30})
        assert cause in message
        assert bad in message
    assert not list(Path().rglob("*.tbm"))


def test_a_file_that_is_cut_anywhere_is_refused():
    whole = gguf_model()
    for size in range(5, len(whole), 509):
        assert "truncated" in refusal("run", saved("cut.gguf", whole[:size]), "-p", "a")


def test_split_files(model):
    tensors = list(random_tensors().items())
    names = [f"model-0000{part}-of-00002.gguf" for part in (1, 2)]
    for part, name in enumerate(names):
        keys = {"split.no": part, "split.count": 2, "split.tensors.count": len(tensors)}
        keys |= KEYS | TEXT_KEYS if part == 0 else {}
        saved(name, gguf_model(keys, dict(tensors[part::2])))
    assert answer(names[1]) == answer(model)
    Path(names[1]).unlink()
    assert f"{names[1]} is missing" in refusal("run", names[0], "-p", "a")


def test_a_copy_that_was_written_to_is_checked(model):
    expected = logits(model)
    (copy,) = copies()
    with copy.open("r+b") as file:
        entry = Tbm(copy).entry("model.layers.0.mlp.up_proj.weight")
        file.seek(entry["offset"] + len(Tbm(copy).blob(entry)) - 200)
        file.write(b"\x11" * 100)
    assert np.array_equal(logits(model), expected)
    copy.touch()
    assert "Repacking" not in lacuna("run", model, "-p", "ab", "-n", 1).stderr


def test_rm_takes_a_name_as_list_prints_it():
    answer(saved("modèle 模型.gguf", gguf_model()))
    name = lacuna("list").stdout.splitlines()[1].split("repacked ")[0].strip()
    assert name.endswith("modèle 模型.gguf")
    lacuna("rm", name)
    assert copies() == []


def test_a_folder_stands_for_its_one_language_model(model):
    expected = answer(model)
    Path("folder").mkdir()
    saved("folder/a-vision.gguf", gguf_model({"general.architecture": "clip"}, {}))
    assert "a-vision" not in refusal("run", "folder", "-p", "ab")
    saved("folder/b.gguf", gguf_model())
    assert answer("folder") == expected
    saved("folder/c.gguf", gguf_model())
    assert "such as folder/b.gguf" in refusal("run", "folder", "-p", "ab")
