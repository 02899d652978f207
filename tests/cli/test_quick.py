"""The method quick, which is the default for dense integer types."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import (
    DEMO,
    FAMILIES,
    IS_SANITIZED,
    Tbm,
    character_tokenizer,
    distance,
    lacuna,
    logits,
    read_safetensors,
    refusal,
    shared,
    write_safetensors,
)

SHORT = ("--calibration-tokens", 2048, "--context", 64)
UP = "model.layers.0.mlp.up_proj.weight"


def converted(source, *options, output="out.tbm"):
    lacuna("convert", source, "-o", output, *options)
    return Tbm(output)


def divergence_of_stories(*options):
    source = shared("stories260K")
    converted(source, *options)
    text = ("--text", source / "stories.txt", "--context", 256, "--chunks", 16)
    return json.loads(lacuna("eval", "out.tbm", *text, "--reference", source, "--json").stdout)[
        "mean_kl"
    ]


@pytest.mark.parametrize("family", sorted(path.name for path in FAMILIES.iterdir()))
def test_every_family_is_served(family):
    tokens = json.loads((FAMILIES / family / "tokens.json").read_text())[:32]
    exact = logits(FAMILIES / family, tokens=tokens)
    errors = []
    for dtype in ("int3", "int5", "int8"):
        file = converted(FAMILIES / family, "--dtype", dtype, "--method", "quick", *SHORT)
        assert {e["layout"] for e in file.index["tensors"] if "int" in e["dtype"]} == {"rotated"}
        errors.append(distance(logits("out.tbm", tokens=tokens), exact))
    assert errors == sorted(errors, reverse=True)
    converted(FAMILIES / family, "--dtype", "int8", "--method", "magnitude", output="plain.tbm")
    # Random weights have no outliers, so the rotation cannot gain.
    assert errors[-1] < 2 * distance(logits("plain.tbm", tokens=tokens), exact)
    assert "OK" in lacuna("verify", "out.tbm").stdout


@pytest.mark.skipif(IS_SANITIZED, reason="takes minutes, on code that the others reach")
def test_each_method_beats_the_one_before():
    plain, quick, calibrated = (
        divergence_of_stories("--dtype", "int4", "--method", method)
        for method in ("magnitude", "quick", "calibrated")
    )
    assert quick < 0.8 * plain
    assert calibrated < 0.9 * quick


def test_pruning_gains_from_the_statistics():
    plain, quick = (
        divergence_of_stories("--sparsity", "2:4", "--method", method)
        for method in ("magnitude", "quick")
    )
    assert quick < 0.7 * plain
    assert Tbm("out.tbm").entry(UP)["nm_n"] == 2


@pytest.mark.parametrize(
    ("options", "method", "layout"),
    [
        (("--dtype", "int8"), "quick", "rotated"),
        (("--size", "1MB"), "quick", None),
        (("--dtype", "int4", "--method", "magnitude"), "rounded", "tiled"),
        (("--dtype", "int4", *SHORT), "calibrated", "rotated"),
        (("--dtype", "int4", "--sparsity", "2:4", *SHORT), "calibrated", "tiled"),
        (("--dtype", "int4", "--format-version", 2), "rounded", "tiled"),
        (("--dtype", "fp16"), "rounded", "flat"),
    ],
)
def test_the_method_that_options_imply(folder, options, method, layout):
    file = converted(folder, *options)
    assert file.index["made"]["method"] == method
    assert layout in (None, file.entry(UP)["layout"])


def test_a_calibrated_file_records_the_default_amount_of_text(folder):
    file = converted(folder, "--dtype", "int4", "--method", "calibrated", "--tuning-epochs", 0)
    assert file.index["made"]["calibration"]["tokens"] == 32768


def test_a_sparse_checkpoint_keeps_its_zeros(folder):
    converted(folder, "--sparsity", "2:4", "--method", "magnitude", output="sparse.tbm")
    file = converted("sparse.tbm", "--dtype", "int8")
    assert [file.entry(UP)[key] for key in ("layout", "nm_n", "nm_m")] == ["tiled", 2, 4]
    assert distance(logits("out.tbm"), logits("sparse.tbm")) < 0.06


def test_a_type_without_a_sparse_form_takes_a_wider_one(folder):
    words = ("convert", folder, "-o", "out.tbm", "--sparsity", "2:4", "--method", "quick")
    assert "stored in int8" in lacuna(*words, "--dtype", "int6").stderr
    assert [Tbm("out.tbm").entry(UP)[key] for key in ("dtype", "nm_m")] == ["int8", 4]


def test_a_rotated_model_is_not_rounded_again(folder):
    converted(folder, "--dtype", "int4", output="first.tbm")
    for options in [(), ("--dtype", "int4")]:
        converted("first.tbm", *options)
        assert np.array_equal(logits("out.tbm"), logits("first.tbm"))


def test_the_seed_and_the_text_decide_the_file_and_the_threads_do_not(folder):
    def file(*options):
        return converted(folder, "--dtype", "int4", "--method", "quick", *SHORT, *options).blobs

    (folder / "tokenizer.json").write_text(character_tokenizer(26))
    Path("text").write_text("".join(np.random.default_rng(0).choice(list("ABCDEFGH"), 3000)))
    usual = file("--threads", 1)
    assert usual == file("--threads", 3)
    assert usual != file("--seed", 1)
    assert usual != file("--calibration", "text")


def make_it_overflow(folder):
    tensors = read_safetensors(folder / "model.safetensors")
    name = "model.layers.0.input_layernorm.weight"
    tensors[name] = ("F32", [32], np.full(32, 1e30, "<f4").tobytes())
    write_safetensors(folder / "model.safetensors", tensors)


def test_a_model_that_cannot_be_run_is_rounded_plainly_unless_quick_was_asked_for(folder):
    make_it_overflow(folder)
    words = ("convert", folder, "-o", "out.tbm", "--dtype", "int4")
    assert "overflow" in refusal(*words, "--method", "quick")
    assert "rounded plainly" in lacuna(*words).stderr
    assert Tbm("out.tbm").entry(UP)["layout"] == "tiled"


def test_a_first_token_beyond_the_vocabulary_does_not_stop_the_default(folder):
    tokenizer = json.loads(character_tokenizer(26))
    tokenizer["added_tokens"] = [{"id": 500, "content": "<s>", "special": True}]
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [500], "tokens": ["<s>"]}},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert converted(folder, "--dtype", "int4").entry(UP)["dtype"] == "int4"


def test_tokens_that_were_asked_for_are_read_at_8_bits_too(folder):
    def file(tokens):
        options = ("--dtype", "int8", "--method", "quick", "--calibration-tokens", tokens)
        return converted(folder, *options).blobs

    assert file(512) != file(1024)


def test_an_older_format_says_that_it_widens_the_types(folder):
    converted(folder, "--dtype", "int4", output="new.tbm")
    assert (
        "become fp32" in lacuna("convert", "new.tbm", "-o", "old.tbm", "--format-version", 2).stderr
    )
    assert distance(logits("old.tbm"), logits("new.tbm")) < 0.06


def test_an_output_that_cannot_be_written_is_refused_before_the_work(folder):
    make_it_overflow(folder)
    options = ("--dtype", "int4", "--method", "quick")
    assert "no/folder.tbm" in refusal("convert", folder, "-o", "no/folder.tbm", *options)


@pytest.mark.parametrize("method", ["quick", "magnitude"])
def test_a_type_that_stands_in_for_one_without_a_sparse_form_is_named(method):
    result = lacuna("convert", DEMO, "-o", "out.tbm", "--dtype", "int3", "--method", method)
    assert "stored in int4, since int3 has no sparse form" in result.stderr
    assert Tbm("out.tbm").entry(UP)["dtype"] == "int4"
