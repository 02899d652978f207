"""Holds rotated tensors and long groups to what docs/format.md says of them."""

import re

import numpy as np
import pytest
from harness import (
    ROOT,
    Tbm,
    distance,
    edit_json,
    lacuna,
    logits,
    read_safetensors,
    refusal,
    write_safetensors,
)

HEADER = 4096
WIDTHS = (3, 4, 5, 6, 8)


def documented_sub_scales(bits):
    row = re.search(
        rf"\| int{bits} \| The code . \d+ \| `(.*?)`", (ROOT / "docs/format.md").read_text()
    )
    return np.array(row[1].split(), int)


def read_levels(planes, bits):
    """From [..., plane, row, slot] to [..., row, column]."""
    whole = 8 // bits
    string = [
        planes[..., plane, :, :] >> bit & 1
        for plane in range(bits)
        for bit in range(whole * bits, 8)
    ]
    steps = [
        planes[..., s // whole, :, :] >> s % whole * bits & 2**bits - 1 for s in range(whole * bits)
    ]
    for first in range(0, len(string), bits):
        steps.append(sum(bit << place for place, bit in enumerate(string[first : first + bits])))
    codes = np.concatenate(steps, axis=-1)
    return codes.astype(np.int8) if bits == 8 else codes - 2 ** (bits - 1)


def transform(stored):
    parts = []
    while stored.shape[1]:
        width = next(width for width in (512, 256, 128, 64) if width <= stored.shape[1])
        signs = [[(-1) ** (i & j).bit_count() for j in range(width)] for i in range(width)]
        parts.append(stored[:, :width] @ np.array(signs))
        stored = stored[:, width:]
    return np.hstack(parts)


def read_rotated(section, rows, cols, bits):
    spans, tiles = -(-cols // 64), -(-rows // 16)
    factors = (np.frombuffer(section, "<u2", 64 * spans).astype("<u4") << 16).view("<f4")
    tile_bytes = np.frombuffer(section, np.uint8, offset=128 * spans).reshape(tiles, -1)
    scales = tile_bytes[:, :64].copy().view("<f4").reshape(-1, 1)
    span_bytes = tile_bytes[:, 64:].reshape(tiles, spans, -1).astype(int)
    levels = read_levels(span_bytes[..., -128 * bits :].reshape(tiles, spans, 2, bits, 16, 4), bits)
    if bits != 8:
        nibbles = np.stack([span_bytes[..., :16] & 15, span_bytes[..., :16] >> 4], axis=2)
        levels = levels * documented_sub_scales(bits)[nibbles][..., None]
    stored = levels.transpose(0, 3, 1, 2, 4).reshape(16 * tiles, -1) * scales
    return (transform(stored) * factors)[:rows, :cols]


def widen_feed_forward(folder, tensors, width):
    random = np.random.default_rng(0)
    for name in tensors:
        if ".mlp." in name:
            shape = [32, width] if "down" in name else [width, 32]
            weights = random.normal(0, 0.05, shape).astype("<f4")
            tensors[name] = ("F32", shape, weights.tobytes())
    write_safetensors(folder / "model.safetensors", tensors)
    edit_json(folder / "config.json", intermediate_size=width)


@pytest.mark.parametrize(
    ("bits", "most_error"), zip(WIDTHS, (0.2, 0.1, 0.06, 0.035, 0.01), strict=True)
)
def test_the_bytes_are_as_documented(folder, bits, most_error):
    name, cols = "model.layers.0.mlp.down_proj.weight", 950
    tensors = read_safetensors(folder / "model.safetensors")
    widen_feed_forward(folder, tensors, cols)
    lacuna("convert", folder, "-o", "out.tbm", "--dtype", f"int{bits}")
    file = Tbm("out.tbm")
    assert (file.index["format_version"], file.entry(name)["layout"]) == (3, "rotated")
    found = read_rotated(bytes(file.blob(file.entry(name))[HEADER:]), 32, cols, bits)
    assert distance(found, np.frombuffer(tensors[name][2], "<f4").reshape(32, cols)) < most_error

    lacuna("convert", "out.tbm", "-o", "floats.tbm", "--dtype", "fp32")
    floats = Tbm("floats.tbm")
    decoded = np.frombuffer(floats.blob(floats.entry(name))[HEADER:], "<f4")
    assert distance(found.ravel(), decoded) < 1e-6


@pytest.mark.parametrize("method", ["magnitude", "quick", "calibrated"])
def test_pruning_to_int8_writes_long_groups_that_any_reader_can_take(folder, method):
    name = "model.layers.0.mlp.down_proj.weight"
    widen_feed_forward(folder, read_safetensors(folder / "model.safetensors"), 256)
    amount = () if method == "magnitude" else ("--calibration-tokens", 256)
    pruning = ("--sparsity", "2:4", "--method", method, *amount)
    lacuna("convert", folder, "-o", "long.tbm", "--dtype", "int8", *pruning)
    file = Tbm("long.tbm")
    assert file.entry(name).pop("long_group") == 128
    assert "long_group" not in file.entry(name.replace("down", "up"))
    for entry in file.index["tensors"]:
        entry.pop("long_group", None)
    exact = logits("long.tbm", "--isa", "portable")
    assert np.array_equal(logits(file.save("short.tbm"), "--isa", "portable"), exact)
    assert distance(logits("long.tbm"), exact) < 0.06

    # Weights that are already sparse lose nothing else, so they keep their short groups.
    lacuna("convert", "long.tbm", "-o", "floats.tbm", "--dtype", "fp32")
    lacuna("convert", "floats.tbm", "-o", "again.tbm", "--dtype", "int8")
    assert "long_group" not in Tbm("again.tbm").entry(name)


def test_version_2_has_no_rotated_tensor(folder):
    lacuna("convert", folder, "-o", "out.tbm", "--dtype", "int4")
    for options in [
        (),
        ("--dtype", "int4"),
        ("--dtype", "int4", "--method", "quick"),
        ("--size", "1MB"),
    ]:
        for source in (folder, "out.tbm"):
            lacuna("convert", source, "-o", "old.tbm", "--format-version", 2, *options)
            index = Tbm("old.tbm").index
            assert index["format_version"] == 2
            assert {entry["layout"] for entry in index["tensors"]} <= {"flat", "tiled"}
            assert {entry["dtype"] for entry in index["tensors"]} <= {
                "bf16",
                "fp32",
                "int4",
                "int8",
            }
    words = ("convert", folder, "-o", "old.tbm", "--format-version", 2, "--dtype", "int5")
    assert "has no int5" in refusal(*words, status=2)
