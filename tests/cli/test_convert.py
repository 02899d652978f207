import json
import resource
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from harness import (
    DEMO,
    FAMILIES,
    IS_SANITIZED,
    PROGRAM,
    Tbm,
    character_tokenizer,
    distance,
    edit_json,
    lacuna,
    logits,
    read_safetensors,
    refusal,
    shared,
    write_safetensors,
)

QUICK = ("--calibration-tokens", 2048, "--context", 64)


def test_the_index_decides_among_shards_behind_links(folder):
    expected = logits(folder)
    tensors = read_safetensors(folder / "model.safetensors")
    shards = {name: f"part{number % 2}.safetensors" for number, name in enumerate(tensors)}
    for shard in set(shards.values()):
        write_safetensors(Path(shard), {n: t for n, t in tensors.items() if shards[n] == shard})
        (folder / shard).symlink_to(Path("..") / shard)
    (folder / "model.safetensors").unlink()
    (folder / "consolidated.safetensors").write_bytes(b"junk")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    lacuna("convert", folder, "-o", "out.tbm")
    assert np.array_equal(logits("out.tbm"), expected)


def test_no_head_needs_the_tie_flag(folder):
    tensors = read_safetensors(folder / "model.safetensors")
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"]
    write_safetensors(folder / "model.safetensors", tensors)
    expected = logits(folder)
    del tensors["lm_head.weight"]
    write_safetensors(folder / "model.safetensors", tensors)
    assert "tie_word_embeddings" in refusal("convert", folder, "-o", "out.tbm")
    edit_json(folder / "config.json", tie_word_embeddings=True)
    lacuna("convert", folder, "-o", "out.tbm", "--format-version", 1)
    assert np.array_equal(logits("out.tbm"), expected)


def test_rows_and_tokens_may_differ_in_number(folder):
    edit_json(folder / "config.json", eos_token_id=None)
    (folder / "tokenizer.json").write_text(character_tokenizer(10))
    text = lacuna("run", folder, "-p", "A", "-n", 100, "--temperature", 5).stdout
    assert len(text) == 101
    (folder / "tokenizer.json").write_text(character_tokenizer(60))
    assert "48 tokens" in refusal("run", folder, "-p", "z")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "gemma2"}, "gemma2"),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 2}}, "dynamic"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"hidden_size": "8"}, "hidden_size"),
        ({"intermediate_size": 44}, "expected 44x32, found 40x32"),
        ({"quantization_config": {"quant_method": "gptq"}}, "gptq"),
    ],
)
def test_a_config_that_cannot_be_honoured(folder, change, cause):
    if "quantization_config" in change:
        write_safetensors(folder / "model.safetensors", {"qweight": ("I32", [1], bytes(4))})
    edit_json(folder / "config.json", **change)
    assert cause in refusal("convert", folder, "-o", "out.tbm")


def test_overflow_is_reported(folder):
    tensors = read_safetensors(folder / "model.safetensors")
    dtype, shape, data = tensors["lm_head.weight"]
    tensors["lm_head.weight"] = (dtype, shape, struct.pack("<f", 131072)[2:] + data[2:])
    write_safetensors(folder / "model.safetensors", tensors)
    message = refusal("convert", folder, "-o", "out.tbm", "--dtype", "fp16")
    assert "lm_head" in message
    assert "overflows fp16" in message
    assert not Path("out.tbm").exists()


def test_the_input_is_never_the_output(folder):
    lacuna("convert", folder, "-o", "model.tbm")
    Path("link.tbm").symlink_to("model.tbm")
    assert "same file" in refusal("convert", "model.tbm", "-o", "link.tbm", "--dtype", "int4")
    Path("text").write_text("mine")
    assert "same file" in refusal(
        "convert", DEMO, "-o", "text", "--calibration", "text", "--dtype", "int8"
    )
    assert "input" in refusal("convert", folder, "-o", folder / "model.safetensors")
    assert np.array_equal(logits("model.tbm"), logits(folder))


def test_a_full_disk_leaves_the_older_output():
    Path("out.tbm").write_text("older")
    message = refusal("convert", DEMO, "-o", "out.tbm", limits={resource.RLIMIT_FSIZE: 100_000})
    assert "out.tbm" in message
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.tbm", "older")]


def test_a_kill_at_any_time_leaves_a_whole_file():
    lacuna("convert", DEMO, "-o", "new.tbm", "--dtype", "int4")
    for delay in np.linspace(0, 0.04, 20):
        Path("out.tbm").write_text("older")
        with subprocess.Popen(
            [PROGRAM, "convert", DEMO, "-o", "out.tbm", "--dtype", "int4"]
        ) as job:
            time.sleep(delay)
            job.kill()
        assert Path("out.tbm").read_bytes() in (b"older", Path("new.tbm").read_bytes())


def test_magnitude_pruning_warns(folder):
    options = ("--sparsity", "2:4", "--method", "magnitude")
    assert "damages" in lacuna("convert", folder, "-o", "out.tbm", *options).stderr


def fitted_and_plain_errors(family, recipe, **text):
    lacuna("convert", FAMILIES / family, "-o", "fitted.tbm", *recipe, *QUICK, "--tuning-epochs", 4)
    lacuna("convert", FAMILIES / family, "-o", "plain.tbm", *recipe, "--method", "magnitude")
    exact = logits(FAMILIES / family, **text)
    return [distance(logits(model, **text), exact) for model in ("fitted.tbm", "plain.tbm")]


@pytest.mark.parametrize("family", ["llama-biases", "qwen3", "mistral"])
@pytest.mark.parametrize(
    "recipe",
    [("--sparsity", "2:4"), ("--sparsity", "5:8", "--dtype", "int8"), ("--sparsity", "3:5")],
)
def test_calibration_beats_magnitude_without_a_tokenizer(family, recipe):
    fitted, plain = fitted_and_plain_errors(family, recipe)
    assert fitted < plain
    assert "OK" in lacuna("verify", "fitted.tbm").stdout


@pytest.mark.parametrize("family", ["gemma3", "lfm2", "lfm3", "phi3", "qwen3.5"])
def test_calibration_serves_every_kind_of_layer(family):
    recipe = ("--sparsity", "2:4", "--dtype", "int8")
    # Pruning ruins these random models, so on a short text the order is a matter of chance.
    tokens = json.loads((FAMILIES / family / "tokens.json").read_text())
    fitted, plain = fitted_and_plain_errors(family, recipe, tokens=tokens)
    assert fitted < 0.9 * plain


def test_gemma4_is_compressed_without_calibration():
    words = ("convert", FAMILIES / "gemma4", "-o", "out.tbm", "--dtype", "int8")
    assert "gemma4" in refusal(*words, "--method", "calibrated")
    lacuna(*words)
    lacuna("convert", "out.tbm", "-o", "floats.tbm", "--dtype", "fp32")
    tokens = json.loads((FAMILIES / "gemma4/tokens.json").read_text())
    assert distance(logits("out.tbm", tokens=tokens), logits("floats.tbm", tokens=tokens)) < 0.06


def test_calibration_continues_to_the_same_file_on_any_threads():
    words = ["convert", DEMO, "--sparsity", "1:8", "--dtype", "int4", "--tuning-epochs", 2, *QUICK]
    report = lacuna(*words, "-o", "whole.tbm", "--threads", 1).stderr
    assert all(part in report for part in ("KL divergence", "top-1", "badly hurt"))
    with subprocess.Popen([PROGRAM, *map(str, words), "-o", "out.tbm"]) as job:
        while job.poll() is None and not list(Path().glob("out.tbm.work/*layer-0.lacuna-step")):
            time.sleep(0.002)
        job.kill()
    assert "Continuing" in lacuna(*words, "-o", "out.tbm").stderr
    assert Path("out.tbm").read_bytes() == Path("whole.tbm").read_bytes()
    assert sorted(path.name for path in Path().iterdir()) == ["out.tbm", "whole.tbm"]


def fail_at_the_last_write(*words):
    """Leaves every step in out.tbm.work, since those are smaller than the whole file."""
    lacuna(*words, "-o", "whole.tbm")
    limits = {resource.RLIMIT_FSIZE: Path("whole.tbm").stat().st_size - 1}
    refusal(*words, "-o", "out.tbm", limits=limits)


@pytest.mark.parametrize("step", ["text", "parts", "layer-0"])
def test_a_damaged_step_is_done_again(folder, step):
    words = ("convert", folder, "--sparsity", "2:4", "--sparse-fraction", 0.5, *QUICK)
    fail_at_the_last_write(*words)
    (file,) = Path("out.tbm.work").glob(f"*-{step}.lacuna-step")
    file.write_bytes(file.read_bytes()[:-9])
    assert lacuna(*words, "-o", "out.tbm").stderr.count("done again") == 1
    assert Path("out.tbm").read_bytes() == Path("whole.tbm").read_bytes()


def test_the_steps_of_a_changed_model_are_not_used(folder):
    words = ("convert", folder, "--sparsity", "2:4", *QUICK)
    fail_at_the_last_write(*words)
    tensors = read_safetensors(folder / "model.safetensors")
    dtype, shape, data = tensors["model.layers.0.mlp.down_proj.weight"]
    tensors["model.layers.0.mlp.down_proj.weight"] = (dtype, shape, bytes(8) + data[8:])
    write_safetensors(folder / "model.safetensors", tensors)
    assert "Continuing" not in lacuna(*words, "-o", "out.tbm").stderr


def test_a_pattern_that_keeps_most_weights(folder):
    words = ("convert", folder, "-o", "out.tbm", "--sparsity", "7:8", *QUICK)
    lacuna(*words)
    assert Tbm("out.tbm").entry("model.layers.0.mlp.up_proj.weight")["nm_n"] == 7
    assert "saves no room" in lacuna(*words, "--dtype", "int8").stderr


def test_a_repetitive_calibration_text_is_not_trusted():
    words = ("convert", DEMO, "-o", "out.tbm", "--sparsity", "1:8", "--calibration", "text", *QUICK)
    Path("text").write_text("And it came to pass. " * 2000)
    report = lacuna(*words).stderr
    assert "the model writes the rest" in report
    assert "badly hurt" in report


@pytest.mark.parametrize(("tokens", "epochs", "other_epochs"), [(2048, 0, 4), (4096, 4, 0)])
def test_tuning_needs_enough_text_or_a_request(tokens, epochs, other_epochs):
    def pruned(*options):
        amount = ("--calibration-tokens", tokens, "--context", 64)
        lacuna(
            "convert", FAMILIES / "mistral", "-o", "out.tbm", "--sparsity", "2:4", *amount, *options
        )
        return Path("out.tbm").read_bytes()

    assert pruned() == pruned("--tuning-epochs", epochs) != pruned("--tuning-epochs", other_epochs)


def test_too_little_calibration_text():
    words = ("convert", DEMO, "-o", "out.tbm", "--dtype", "int4", "--calibration", "text", *QUICK)
    Path("text").write_text("\r\n")
    assert "empty" in refusal(*words)
    Path("text").write_text("In the beginning", encoding="utf-16-le")
    assert "NUL" in refusal(*words)
    Path("text").write_text("In the beginning")
    assert "the model writes the rest" in lacuna(*words).stderr
    assert distance(logits("out.tbm"), logits(DEMO)) < 0.1
    assert Tbm("out.tbm").entry("model.layers.0.mlp.up_proj.weight")["nm_m"] == 4


def test_a_fraction_prunes_that_part(folder):
    lacuna(
        "convert", folder, "-o", "out.tbm", "--sparsity", "2:4", "--sparse-fraction", 0.4, *QUICK
    )
    tensors = [entry for entry in Tbm("out.tbm").index["tensors"] if "_proj" in entry["name"]]
    sparse = sum(entry["num_weights"] for entry in tensors if entry["nm_m"])
    assert sparse / sum(entry["num_weights"] for entry in tensors) == pytest.approx(0.4, abs=0.05)


@pytest.mark.skipif(IS_SANITIZED, reason="takes ten minutes, on code that the others reach")
def test_the_stories_model_survives_pruning():
    source = shared("stories260K")
    lacuna("convert", source, "-o", "out.tbm", "--sparsity", "2:4")
    options = ("--text", source / "stories.txt", "--context", 256, "--reference", source, "--json")
    scores = json.loads(lacuna("eval", "out.tbm", *options).stdout)
    assert scores["perplexity"] <= 4 * scores["reference_perplexity"]


def test_the_bitmask_form_of_compressed_tensors(folder):
    name = "model.layers.0.mlp.down_proj"
    tensors = read_safetensors(folder / "model.safetensors")
    _, shape, data = tensors.pop(f"{name}.weight")
    kept = np.random.default_rng(0).random((320, 4)).argsort().reshape(shape) < 2
    values = np.frombuffer(data, "<u2").reshape(shape) * kept
    zeros = {f"{name}.weight": ("BF16", shape, values.tobytes())}
    write_safetensors(folder / "model.safetensors", tensors | zeros)
    expected = logits(folder)

    tensors[f"{name}.compressed"] = ("BF16", [32, 20], values[kept].tobytes())
    tensors[f"{name}.bitmask"] = ("U8", [32, 5], np.packbits(kept, 1, "little").tobytes())
    tensors[f"{name}.shape"] = ("I64", [2, 1], struct.pack("<2q", *shape))
    write_safetensors(folder / "model.safetensors", tensors)
    form = {
        "quant_method": "compressed-tensors",
        "sparsity_config": {"format": "sparse-24-bitmask"},
    }
    edit_json(folder / "config.json", quantization_config=form)
    lacuna("convert", folder, "-o", "out.tbm")
    assert distance(logits("out.tbm"), expected) < 1e-6

    tensors[f"{name}.bitmask"] = ("U8", [32, 5], b"\x37" * 160)
    write_safetensors(folder / "model.safetensors", tensors)
    assert "does not have 2 bits" in refusal("convert", folder, "-o", "out.tbm")


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer fits under no cap")
def test_more_calibration_than_fits_is_refused_before_any_is_written():
    words = ("convert", DEMO, "-o", "out.tbm", "--sparsity", "2:4", "--calibration-tokens", 1 << 22)
    assert "lower --calibration-tokens" in refusal(*words, limits={resource.RLIMIT_DATA: 1 << 30})
    assert not list(Path().iterdir())
