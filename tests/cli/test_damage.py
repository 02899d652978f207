"""Every kind of damage exits 1, in little memory, and names its cause."""

import json
import random
import resource
import shutil
import struct
from pathlib import Path

import pytest
from harness import DEMO, FAMILIES, Tbm, character_tokenizer, lacuna, refusal

NAME = "model.layers.1.mlp.up_proj.weight"
HUGE = 2**64 - 8


def refuse(model):
    cap = {resource.RLIMIT_AS: 1 << 30}
    return refusal("logits", model, "--tokens", "1", "-o", "out.npy", limits=cap)


@pytest.fixture(params=[1, 2])
def tbm(request):
    options = ("--sparsity", "2:4", "--method", "magnitude", "--format-version", request.param)
    lacuna("convert", FAMILIES / "llama2", "-o", "model.tbm", "--dtype", "fp32", *options)
    return Tbm("model.tbm")


@pytest.mark.parametrize(
    ("offset", "layout", "value", "cause"),
    [
        (0, "4s", b"XXXX", "magic"),
        (4, "<I", 9, "version 9"),
        (8, "<I", 3, "disagree on nm_n"),
        (16, "<Q", HUGE, "num_weights"),
        (24, "<Q", HUGE, "num_mask_bytes"),
        (32, "<Q", HUGE, "out of range"),
        (32, "<Q", 8, "lies in the header"),
        (40, "<Q", HUGE, "out of range"),
        (48, "B", 1, "precision"),
    ],
)
def test_a_damaged_header(tbm, offset, layout, value, cause):
    tbm.poke(NAME, offset, layout, value)
    message = refuse(tbm.save("bad.tbm"))
    assert all(part in message for part in ("bad.tbm", NAME, cause))


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("offset", 2**40, "out of range"),
        ("offset", -1, "offset"),
        ("offset", 2**64, "offset"),
        ("dtype", "fp8", "fp8"),
        ("shape", [32, 40], "shape"),
        ("shape", [2**40, 2**40], "shape"),
        ("num_weights", 7, "disagree"),
    ],
)
def test_a_damaged_entry(tbm, key, value, cause):
    tbm.entry(NAME)[key] = value
    message = refuse(tbm.save("bad.tbm"))
    assert NAME in message
    assert cause in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"nm_n": 2, "nm_m": 4}, "2:4"), ({"dtype": "fp16"}, "fp16")],
)
def test_a_rotated_tensor_that_cannot_be(change, cause):
    lacuna("convert", FAMILIES / "llama2", "-o", "model.tbm", "--dtype", "int3")
    tbm = Tbm("model.tbm")
    entry = tbm.entry(NAME)
    entry.update(change)
    tbm.poke(NAME, 8, "<I", entry["nm_n"])
    tbm.poke(NAME, 12, "<I", entry["nm_m"])
    tbm.poke(NAME, 48, "B", {"int3": 18, "fp16": 1}[entry["dtype"]])
    message = refuse(tbm.save("bad.tbm"))
    assert NAME in message
    assert cause in message


def test_a_missing_or_doubled_tensor(tbm):
    entry = tbm.entry(NAME)
    tbm.index["tensors"].append(entry)
    assert f"{NAME}' appears twice" in refuse(tbm.save("bad.tbm")).replace('"', "'")
    tbm.index["tensors"] = [other for other in tbm.index["tensors"] if other is not entry]
    assert f"missing: {NAME}" in refuse(tbm.save("bad.tbm"))


def test_what_is_unknown(tbm):
    tbm.index["later"] = tbm.index["config"]["later"] = tbm.entry(NAME)["later"] = {"a": [1]}
    assert "OK" in lacuna("verify", tbm.save("new.tbm")).stdout
    tbm.index["config"]["hidden_act"] = "gelu"
    assert "gelu" in refuse(tbm.save("bad.tbm"))
    tbm.index["architecture"] = "mamba"
    assert "mamba" in refuse(tbm.save("bad.tbm"))
    tbm.index["format_version"] = 4
    assert "version 4" in refuse(tbm.save("bad.tbm"))


def test_truncation(tbm):
    data = Path(tbm.save("whole.tbm")).read_bytes()
    for size in (3, 100, 4096, len(data) // 2, len(data) - 5, len(data) - 1):
        Path("bad.tbm").write_bytes(data[:size])
        assert "truncated" in refuse("bad.tbm")


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (b'{"a":' + b"[" * 200_000, "depth"),
        (b"{" + b" " * (17 << 20) + b"}", "limit"),
        (b'{"tensors":[' + b"0," * 70_000 + b"0]}", "65536"),
    ],
    ids=["nesting", "size", "tensors"],
)
def test_an_index_past_the_limits(index, cause):
    Path("bad.tbm").write_bytes(index + struct.pack("<I", len(index)))
    assert cause in refuse("bad.tbm")


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<!DOCTYPE html><html></html>", "HTML"),
        (b"", "empty"),
    ],
)
def test_another_kind_of_file(folder, start, kind):
    Path("model.tbm").write_bytes(start)
    (folder / "model.safetensors").write_bytes(start)
    assert kind in refuse("model.tbm")
    assert kind in refusal("convert", folder, "-o", "out.tbm")


def test_a_manifest_path_that_leaves_its_folder(tbm):
    Path("folder").mkdir()
    Path("outside.tb").write_bytes(tbm.blob(tbm.entry(NAME)))
    for path in ("../outside.tb", str(Path("outside.tb").resolve())):
        manifest = {"tensors": [tbm.entry(NAME) | {"file": path}]}
        Path("folder/manifest.json").write_text(json.dumps(manifest))
        assert "folder" in refuse("folder").split(NAME)[1]


def test_nan_weights_give_an_error_and_no_text(tbm):
    for index in range(8):
        tbm.poke(NAME, 4096 + 4 * index, "<f", float("nan"))
    assert "NaN" in refuse(tbm.save("bad.tbm"))
    assert NAME in refusal("verify", "bad.tbm")
    assert NAME in refusal("convert", "bad.tbm", "-o", "out.tbm")


def test_verify_finds_a_flipped_bit():
    tbm = Tbm(shutil.copy(DEMO, "model.tbm"))
    tbm.blobs[tbm.entry(NAME)["offset"] + 4096] ^= 1
    tbm.blobs[tbm.index["tokenizer"]["offset"] + 50] ^= 1
    message = refusal("verify", tbm.save("bad.tbm"))
    assert all(part in message for part in (NAME, "tokenizer", "checksum"))


def test_an_edit_of_the_index_is_seen():
    lacuna("convert", FAMILIES / "llama2", "-o", "model.tbm")
    data = Path("model.tbm").read_bytes()
    Path("bad.tbm").write_bytes(data.replace(b'"rope_theta":1', b'"rope_theta":2'))
    assert "checksum of its index" in refuse("bad.tbm")


@pytest.mark.parametrize("recipe", [(), ("--dtype", "int4", "--sparsity", "2:4")])
def test_verify_finds_any_flipped_byte(folder, recipe):
    (folder / "tokenizer.json").write_text(character_tokenizer(48))
    lacuna("convert", folder, "-o", "model.tbm", "--method", "magnitude", *recipe)
    assert "OK" in lacuna("verify", "model.tbm").stdout
    data, tbm = Path("model.tbm").read_bytes(), Tbm("model.tbm")
    source = random.Random(12)
    header = tbm.entry(NAME)["offset"]
    places = [
        *source.sample(range(len(tbm.blobs)), 40),
        *source.sample(range(header - 8, header + 64), 20),
        *source.sample(range(header + 4096, header + 4096 + 256), 10),
        *source.sample(range(len(tbm.blobs), len(data)), 60),
        *range(len(data) - 38, len(data)),
    ]
    for place in places:
        damaged = bytearray(data)
        damaged[place] ^= source.choice([1, 2, 32, 255])
        Path("bad.tbm").write_bytes(damaged)
        assert "bad.tbm" in refusal("verify", "bad.tbm"), place
