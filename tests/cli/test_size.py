"""convert --size and --dry-run."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import (
    DEMO,
    FAMILIES,
    ROOT,
    Tbm,
    distance,
    lacuna,
    logits,
    read_safetensors,
    refusal,
    write_safetensors,
)

SHORT = ("--context", 32)


def convert(source, size, *options, output="out.tbm"):
    return lacuna("convert", source, "-o", output, "--size", size, *SHORT, *options)


def smallest_size(source, *options):
    message = refusal("convert", source, "-o", "out.tbm", "--size", "1kB", *options)
    return int(re.search(r"the smallest --size .* \((\d+) bytes\)", message)[1])


def types_of(path):
    return {e["name"]: e["dtype"] for e in Tbm(path).index["tensors"] if "int" in e["dtype"]}


def test_the_smallest_size_is_named_and_can_be_met(folder):
    least = smallest_size(folder)
    assert not Path("out.tbm.work").exists()
    assert "smallest" in refusal("convert", folder, "-o", "out.tbm", "--size", least - 1)
    convert(folder, least)
    assert least - 100 < Path("out.tbm").stat().st_size <= least


@pytest.mark.parametrize("source", [DEMO, FAMILIES / "mistral"], ids=["sparse", "dense"])
def test_more_bytes_are_used_and_give_a_better_model(source):
    least = smallest_size(source)
    errors = []
    for size in (int(least * part) for part in (1.01, 1.04, 1.08)):
        report = convert(source, size).stderr
        assert 0.99 * size < Path("out.tbm").stat().st_size <= size
        assert "KL divergence" in report
        errors.append(distance(logits("out.tbm"), logits(source)))
    assert errors == sorted(errors, reverse=True)
    assert any(entry["nm_m"] for entry in Tbm("out.tbm").index["tensors"]) == (source == DEMO)


def test_a_size_that_holds_the_source_loses_nothing(folder):
    convert(folder, "1GB")
    assert np.array_equal(logits("out.tbm"), logits(folder))


def test_the_bytes_go_where_they_matter(folder):
    tensors = read_safetensors(folder / "model.safetensors")
    name = "model.layers.0.mlp.down_proj.weight"
    _, shape, _ = tensors[name]
    tensors[name] = (
        "F32",
        shape,
        np.random.default_rng(0).normal(0, 1e-5, shape).astype("<f4").tobytes(),
    )
    write_safetensors(folder / "model.safetensors", tensors)
    convert(folder, smallest_size(folder) + 4000)
    types = types_of("out.tbm")
    assert {dtype for name, dtype in types.items() if ".0.mlp." in name} == {"int3"}
    assert types["lm_head.weight"] != "int3"


@pytest.mark.parametrize("family", ["gemma3", "gemma4", "lfm2", "phi3", "qwen3.5"])
def test_every_kind_of_layer_is_planned(family):
    size = int(1.1 * smallest_size(FAMILIES / family))
    convert(FAMILIES / family, size)
    assert 0.98 * size < Path("out.tbm").stat().st_size <= size
    assert "OK" in lacuna("verify", "out.tbm").stdout


@pytest.mark.parametrize(
    "options",
    [
        ("--sparsity", "2:4"),
        ("--method", "calibrated", "--calibration-tokens", 512),
        ("--head-dtype", "int8"),
    ],
)
def test_other_options_keep_within_the_size(folder, options):
    size = smallest_size(folder, *options) + 3000
    convert(folder, size, *options)
    file = Tbm("out.tbm")
    assert Path("out.tbm").stat().st_size <= size
    assert (file.entry("model.layers.0.mlp.up_proj.weight")["nm_m"] == 4) == ("2:4" in options)
    assert "--head-dtype" not in options or file.entry("lm_head.weight")["dtype"] == "int8"


def test_a_pruned_tensor_is_never_stored_with_its_zeros(folder):
    options = ("--sparsity", "4:8")
    convert(folder, smallest_size(folder, *options), *options)
    assert Tbm("out.tbm").entry("model.layers.0.mlp.up_proj.weight")["nm_m"] == 8


@pytest.mark.parametrize("name", ["v2-int4-2of4", "v2-int8-2of4", "v2-int8-5of8"])
def test_a_source_of_sparse_integers_keeps_within_the_size(name):
    source = ROOT / f"tests/fixtures/releases/{name}.tbm"
    for more in (0, 1000, 3000):
        size = smallest_size(source) + more
        convert(source, size)
        assert Path("out.tbm").stat().st_size <= size


def test_a_long_context_changes_only_the_memory_to_run_it(folder):
    words = ("convert", folder, "--size", smallest_size(folder) + 3000, "--dry-run", "--context")
    short, long = (lacuna(*words, context).stdout.splitlines() for context in (128, 100_000))
    assert [line[:16] for line in long if line not in short] == ["memory to run it"]


def test_a_dry_run_prints_the_plan_and_writes_nothing(folder):
    size = smallest_size(folder) + 3000
    plan = convert(folder, size, "--dry-run").stdout
    assert [path.name for path in Path().iterdir()] == [folder.name]
    convert(folder, size)
    assert dict(re.findall(r"^(\S+) +\d+x\d+ +(int\d)", plan, re.MULTILINE)) == types_of("out.tbm")
    assert f"({Path('out.tbm').stat().st_size} bytes)" in plan
    assert "memory to run it" in plan


@pytest.mark.parametrize(
    "damaged", [None, "test-text", "sensitivities", "statistics", "lm_head.weight"]
)
def test_it_continues_to_the_same_file_on_any_threads(folder, damaged):
    size = smallest_size(folder) + 3000
    convert(folder, size, "--threads", 1, output="whole.tbm")
    words = ("convert", folder, "-o", "out.tbm", "--size", size, *SHORT, "--threads", 3)
    Path("out.tbm").symlink_to("/dev/full")
    refusal(*words)
    Path("out.tbm").unlink()
    if damaged:
        (file,) = Path("out.tbm.work").glob(f"*-{damaged}.lacuna-step")
        data = bytearray(file.read_bytes())
        # A digit stays a digit, so only a checksum can tell.
        data[list(re.finditer(rb"[2-9]", data))[-30].start()] ^= 1
        file.write_bytes(data)
    report = lacuna(*words).stderr
    assert ("Continuing" in report, report.count("done again")) == (True, 1 if damaged else 0)
    assert Path("out.tbm").read_bytes() == Path("whole.tbm").read_bytes()
    assert not Path("out.tbm.work").exists()


@pytest.mark.parametrize(
    ("size", "count"), [("1.5kB", 1500), ("2 KiB", 2048), ("0.001mb", 1000), ("930", 930)]
)
def test_units(folder, size, count):
    assert f"in {count} bytes" in refusal("convert", folder, "-o", "out.tbm", "--size", size)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--size", "big"), "such as 930MB"),
        (("--size", "-1MB"), "such as 930MB"),
        (("--size", "nan"), "such as 930MB"),
        (("--size", "1MB", "--dtype", "int4"), "leave out --dtype"),
        (("--size", "1MB", "--format-version", 1), "version 1"),
    ],
)
def test_wrong_usage(folder, options, cause):
    assert cause in refusal("convert", folder, "-o", "out.tbm", *options, status=2)
