"""Version-1 files as Tensorbit's tools write them, and as the specification has them."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from harness import DEMO, FAMILIES, Tbm, distance, lacuna, logits, refusal, shared


def error_of(case, model, *options):
    tokens = json.loads((case / "tokens.json").read_text())
    return distance(logits(model, *options, tokens=tokens), np.load(case / "logits.npy"))


def test_a_producers_file_alone_warns_of_its_guesses():
    case = shared("reference/producer/with-flags")
    shutil.copy(case / "model.tbm", "model.tbm")
    warnings = lacuna("logits", "model.tbm", "--tokens", "1", "-o", "out.npy").stderr
    assert "guesses" in warnings
    assert warnings.count("norms are pruned") == 1
    assert error_of(case, "model.tbm", "--config", case / "config.json") < 0.003


@pytest.mark.parametrize("name", ["merged", "default-flags"])
def test_a_file_with_no_usable_config_can_still_be_inspected(name):
    shutil.copy(shared(f"reference/producer/{name}/model.tbm"), "model.tbm")
    assert "--config" in refusal("logits", "model.tbm", "--tokens", "1", "-o", "out.npy")
    assert "model.norm.weight" in lacuna("inspect", "model.tbm").stdout
    assert json.loads(lacuna("inspect", "model.tbm", "--json").stdout)["config"] is None


def test_a_config_beside_the_file_supplies_what_its_index_lacks():
    lacuna("convert", FAMILIES / "smollm2", "-o", "old.tbm", "--format-version", 1)
    tbm = Tbm("old.tbm")
    del tbm.index["config"]["rope_theta"]
    shutil.copy(FAMILIES / "smollm2/config.json", "config.json")
    assert error_of(FAMILIES / "smollm2", tbm.save("old.tbm")) < 0.003


def test_shard_folders_convert_without_a_merge_script():
    case = shared("reference/producer/with-flags")
    tbm = Tbm(case / "model.tbm")
    for number, entry in enumerate(tbm.index["tensors"]):
        shard = Path(f"shard{number % 2}")
        shard.mkdir(exist_ok=True)
        (shard / f"{entry['name']}.tb").write_bytes(tbm.blob(entry))
    config = ("--config", case / "config.json")
    assert "merge the shards" in refusal("convert", "shard0", "-o", "out.tbm", *config)
    lacuna("convert", "shard0", "shard1", "-o", "out.tbm", *config)
    assert error_of(case, "out.tbm") < 0.003
    assert "2:4" in lacuna("inspect", next(Path("shard0").iterdir())).stdout


def test_verify_reports_values_under_cleared_bits():
    assert "mask" in refusal("verify", shared("reference/spec/stale-under-mask/model.tbm"))
    for case in ("spec/int4-2of4", "spec/directory", "spec/fp16-16of32", "producer/8of16"):
        assert "OK" in lacuna("verify", shared(f"reference/{case}")).stdout


@pytest.mark.parametrize("name", ["spec/directory/manifest.json", "producer/merged/config.json"])
def test_json_as_people_save_it(name):
    source = shared(f"reference/{name}")
    path = Path(shutil.copytree(source.parent, "case", copy_function=shutil.copyfile)) / source.name
    expected = logits("case")
    # Python writes 1e4 for no number, so every whole number becomes one with an exponent.
    data = json.loads(path.read_text(), parse_int=lambda digits: f"<{digits}0e-1>")
    text = json.dumps(dict(reversed(data.items())), indent=1).replace('"<', "").replace('>"', "")
    path.write_bytes(text.replace(" 00e", " 0e").replace("\n", "\r\n").encode("utf-8-sig"))
    assert np.array_equal(logits("case"), expected)


def test_the_tokenizer_is_named_or_beside_the_file():
    demo = Tbm(DEMO)
    place = demo.index["tokenizer"]
    Path("elsewhere.json").write_bytes(demo.blobs[place["offset"] :][: place["size"]])
    lacuna("convert", DEMO, "-o", "old.tbm", "--format-version", 1)
    words = ("-p", "And", "-n", 5, "--temperature", 0)
    expected = lacuna("run", DEMO, *words).stdout
    assert "--tokenizer" in refusal("run", "old.tbm", *words)
    assert lacuna("run", "old.tbm", *words, "--tokenizer", "elsewhere.json").stdout == expected
    Path("elsewhere.json").rename("tokenizer.json")
    assert lacuna("run", "old.tbm", *words).stdout == expected


@pytest.mark.parametrize(("n", "m", "word"), [(2, 4, "u1"), (8, 16, "<u2"), (3, 32, "<u4")])
def test_version_1_output_is_what_the_specification_says(n, m, word):
    options = ("--sparsity", f"{n}:{m}", "--method", "magnitude", "--format-version", 1)
    lacuna("convert", FAMILIES / "llama2", "-o", "old.tbm", "--dtype", "fp32", *options)
    tbm = Tbm("old.tbm")
    assert set(tbm.index) == {"architecture", "config", "tensors"}
    assert tbm.index["config"]["num_layers"] == 2
    assert sum(len(tbm.blob(entry)) for entry in tbm.index["tensors"]) == len(tbm.blobs)

    blob = tbm.blob(tbm.entry("model.layers.0.self_attn.q_proj.weight"))
    mask_bytes = 1024 // m * np.dtype(word).itemsize
    header = struct.unpack_from("<4s3I4QB", blob)
    assert header == (b"TB01", 1, n, m, 1024, mask_bytes, 4096, 8192, 0)
    assert not any(blob[49:4096])
    bits = np.frombuffer(blob[8192:], word)[:, None] >> np.arange(m) & 1
    assert (bits.sum(1) == n).all()
    assert np.array_equal(bits.ravel() == 1, np.frombuffer(blob[4096:8192], "<f4") != 0)


def test_version_1_refuses_what_it_cannot_say():
    options = ("-o", "old.tbm", "--format-version", 1)
    assert "rope scaling" in refusal("convert", FAMILIES / "llama3", *options)
