"""Runs each benchmark on something small, to see that it still works. No time is judged."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import (
    DEMO,
    PROGRAM,
    ROOT,
    Tbm,
    distance,
    lacuna,
    logits,
    shared,
)
from parrot import CALLER, CALLS_THEN_SAYS_OK, CHATML, make_parrot
from stand_ins import run_compare, stand_in_for_a_peer, tiny_source

NUMBER = r"\d+\.\d+"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bench(script, *words):
    command = [sys.executable, ROOT / "bench" / script, *map(str, words)]
    return subprocess.check_output(command, text=True)


def test_kernels():
    tier = json.loads(lacuna("cpu", "--json").stdout)["isa"]
    command = [Path(PROGRAM).parents[1] / "bench/kernel-bench", "--benchmark_format=json"]
    command += [f"--benchmark_filter=^({tier}|scale)", "--benchmark_min_time=0.001"]
    cases = json.loads(subprocess.check_output(command))["benchmarks"]
    assert f"{tier}/int4 2:4 tiled/tokens:4" in [case["name"] for case in cases]
    assert all(case["bytes_per_second"] > 0 for case in cases)


def rows_of(table):
    """The cells of each row that has a figure."""
    rows = [line.strip("| ").replace("*", "").split(" | ") for line in table.splitlines()]
    return [row for row in rows if re.search(NUMBER, row[-1])]


def stand_in_for_lacuna(name, rate):
    """Its `bench` reports that expression of `n`, the number of sequences."""
    Path(name).write_text(f"""#!{sys.executable}
import json, sys
n = int(dict(zip(sys.argv, sys.argv[1:])).get("--sequences", 1))
print(json.dumps({{"prefill_tokens_per_s": 2 * {rate}, "decode_tokens_per_s": {rate}}}))""")
    Path(name).chmod(0o755)
    return f"./{name}"


def test_batching():
    rows = rows_of(bench("batching.py", stand_in_for_lacuna("root", "50 * n**0.5"), DEMO))
    assert [row[2] for row in rows] == ["1.00", "1.41", "2.00", "2.83", "4.00"]
    rows = rows_of(bench("batching.py", PROGRAM, DEMO, "--rounds", 1))
    assert [row[0] for row in rows if float(row[1]) > 0] == ["1", "2", "4", "8", "16"]


def test_earlier():
    sides = stand_in_for_lacuna("now", "30"), stand_in_for_lacuna("then", "20")
    assert "| decode | 30.0 | 20.0 | 1.50 | 1.50 to 1.50 |" in bench("earlier.py", *sides, DEMO)
    words = ("earlier.py", PROGRAM, PROGRAM, DEMO, "--rounds", 2)
    assert re.search(rf"\| decode .* {NUMBER} to {NUMBER} \| \d+% ", bench(*words))
    assert re.search(rf"\| calibration text .* {NUMBER} to", bench(*words, "--text"))


def test_drafts():
    table = bench("drafts.py", PROGRAM, DEMO, DEMO, "--rounds", 1, "--tokens", 16)
    assert len(re.findall(rf"{NUMBER} to", table)) == 3


def test_latency():
    Path("text").write_text("And the LORD spake unto Moses, saying, Speak unto the people.")
    report = bench("latency.py", PROGRAM, DEMO, "text")
    assert (report.count("times as fast"), report.count("times sooner")) == (3, 1)


def test_apis():
    report = bench("apis.py", PROGRAM, DEMO, DEMO, 1)
    assert len(re.findall(r"[\d.]+ ms beyond the model's work; streamed, [\d.]+ ", report)) == 5
    assert re.search(r"two models at once: [\d.]+ ", report)


@pytest.mark.skipif(not os.environ.get("LACUNA_TEST_OLLAMA"), reason="set LACUNA_TEST_OLLAMA")
def test_beside_ollama():
    Path("text").write_text("Once upon a time")
    gguf = "chat.gguf"
    add_template = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", "--chat-template"]
    subprocess.run([*add_template, CHATML, shared("gguf/stories260K.gguf"), gguf], check=True)
    words = PROGRAM, os.environ["LACUNA_TEST_OLLAMA"], gguf, "text", 1
    assert len(re.findall(r"\*\*[\d.]+\*\*", bench("beside_ollama.py", *words))) == 4


def test_needle():
    report = bench("needle.py", PROGRAM, DEMO, ROOT / "LICENSE", 300)
    row = r"(\d+) of 60 facts found; missed \[(.*)\]\n"
    assert re.fullmatch(f"int8: {row}fp16: {row}", report)
    for found, missed in re.findall(row, report):
        assert int(found) + len(missed.split()) == 60


def test_restart():
    report = bench("restart.py", PROGRAM, DEMO, ROOT / "LICENSE", "--context", 1024)
    assert int(re.search(r"With (\d+) of them kept", report)[1]) > 256


def test_packing():
    assert re.search(rf"decoding {NUMBER} times", bench("packing.py", PROGRAM, DEMO, "."))


def test_encoding():
    place = Tbm(DEMO).index["tokenizer"]
    Path("tokenizer.json").write_bytes(Path(DEMO).read_bytes()[place["offset"] :][: place["size"]])
    report = bench("encoding.py", PROGRAM, ROOT / "LICENSE", "tokenizer.json")
    assert re.search(rf"{NUMBER} times as fast", report)


def test_compression():
    options = ("--lacuna", PROGRAM, "--work", ".", "--pruning", "2:4", "--chart", "chart.png")
    table = bench("compression.py", DEMO, ROOT / "LICENSE", *options)
    assert len(table.splitlines()) == 2 + 13
    assert Path("chart.png").read_bytes().startswith(b"\x89PNG")


def compare(*words):
    """Each peer is the faster in one phase."""
    ik, llama = stand_in_for_a_peer("ik", 100, 5), stand_in_for_a_peer("cpp", 70, 10)
    return run_compare("--ik", ik, "--llama", llama, "--rounds", 1, *words).stdout


def expect_ratios_to_the_faster_peer(table, count):
    rows = rows_of(table)
    assert len(rows) == count
    for *_, measure, own, _, _, ratio, _ in rows:
        faster = {"prefill": 100, "decode": 10}[measure]
        assert float(ratio) == pytest.approx(float(own) / faster, abs=0.011)


def test_compare():
    table = compare("--work", ".", "--shape", "SmolLM2-135M", "--chart", "chart.png")
    expect_ratios_to_the_faster_peer(table, 12)


def test_compare_on_a_gguf_file():
    bench("comparison/published_shapes.py", "LFM2-1.2B", "model.gguf", 1)
    table = compare("--gguf", "model.gguf")
    expect_ratios_to_the_faster_peer(table, 2)


def test_limits(monkeypatch):
    if "LACUNA_TEST_LLAMA" not in os.environ:
        pytest.skip("needs llama.cpp's programs: set LACUNA_TEST_LLAMA")
    monkeypatch.setenv("PYTHONPATH", str(Path(PROGRAM).with_name("python")))
    cases = ("--shapes", "SmolLM2-135M", "--types", "int8", "Q4_0", "--tiers", "auto")
    sizes = ("--layers", 1, "--lengths", 16, "--rounds", 1)
    places = ("--llama", os.environ["LACUNA_TEST_LLAMA"], "--work", ".")
    table = bench("comparison/limits.py", PROGRAM, *places, *cases, *sizes)
    rows = re.findall(r"\| (\w+) \| auto \| (\w+) \| \d+% \| \d+% \|", table)
    assert rows == [(a, b) for a in ("int8", "Q4_0") for b in ("program", "server", "python")]


def test_sizes(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    source = tiny_source(context=512)
    Path("text").write_text("ABRACADABRA" * 400)
    options = ("--peer-text", "text", "--ik", stand_in_for_a_peer(), "--work", ".", "--rounds", 1)
    programs = ("--lacuna", PROGRAM, "--earlier", PROGRAM)
    tables = bench("comparison/sizes.py", source, "text", *options, *programs, "--chart", "a.png")
    qualities = [row for row in rows_of(tables) if row[2] == "text"]
    assert len(qualities) == 3
    own = lacuna("eval", "1MB.tbm", "--text", "text", "--reference", source, "--json")
    for *_, divergence, _, theirs, ratio in qualities:
        assert float(divergence) == pytest.approx(json.loads(own.stdout)["mean_kl"], abs=1e-4)
        assert float(ratio) == pytest.approx(float(divergence) / float(theirs), abs=0.011)
    for _, _, _, speed, other, ratio, _ in rows_of(tables)[3:]:
        assert float(ratio) == pytest.approx(float(speed) / float(other), rel=0.01, abs=0.011)
    assert tables.count("The earlier build's int4") == 2
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert distance(logits("fp16.gguf"), logits(source)) < 0.003


def test_masking():
    program = Path(PROGRAM).parents[1] / "bench/masking-bench"
    report = subprocess.check_output([program, DEMO], text=True)
    assert len(re.findall(rf"\| {NUMBER} \| -?{NUMBER}% \|", report)) == 4


def test_weak_model():
    assert "of 38 ended, all valid" in bench("structured/weak_model.py", PROGRAM, DEMO, 1)


def test_tool_calls():
    properties = {"on": {"const": True}}
    parameters = {"type": "object", "properties": properties, "required": ["on"]}
    case = {
        "id": "a",
        "messages": [{"role": "user", "content": "Light!"}],
        "tools": [{"type": "function", "function": {"name": "light", "parameters": parameters}}],
        "accepted": [{"light": {"on": [True]}}],
    }
    Path("cases").write_text(json.dumps(case) + "\n" + json.dumps(case | {"accepted": []}))
    words = ("structured/tool_calls.py", PROGRAM, make_parrot(CALLS_THEN_SAYS_OK, template=CALLER))
    assert "required: the right call: 1 of 1" in bench(*words, "cases", "--shaping")
    assert "required: the right call: 0 of 1" in bench(*words, "cases")


def test_forbidden_values():
    silent = make_parrot(["O", "K", "<|im_end|>"], template=CALLER)
    report = bench("structured/forbidden_values.py", PROGRAM, silent)
    assert "a call with another: 0 of 20" in report
    assert "the right call: 0 of 20" in report


def test_extraction():
    silent = make_parrot(["O", "K", "<|im_end|>"], template=CALLER)
    report = bench("structured/extraction.py", PROGRAM, silent, "--shaping")
    assert "free JSON: 0 of 5" in report
    assert "by the schema: 0 of 5" in report


def test_screening(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(PROGRAM).with_name("python")))
    report = bench(
        "screening.py", make_parrot(["O", "K"], template=CHATML), "--tokens", 12, "--length", 4
    )
    assert "; 0 of " in report
    assert re.search(rf"\| greedy \| \d \| {NUMBER} \|", report)


def test_python_overhead(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(PROGRAM).with_name("python")))
    table = bench("python_overhead.py", PROGRAM, DEMO, "--tokens", 8, "--rounds", 1)
    assert re.search(rf"\| {NUMBER} \| {NUMBER} \| {NUMBER} \|", table)
