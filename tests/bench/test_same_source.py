"""bench/compare --model, with the real Lacuna and peers that report what they are told to."""

import os
import sys
from pathlib import Path

import pytest
from stand_ins import run_compare, stand_in_for_a_peer, tiny_source

LONG = 600
PLAIN_IK = "ik_llama.cpp without flash attention"
# It gives the next of its speeds for each run with flash attention.
BATCHED_BENCH = """
length = int(after("-npp").split(",")[-1])
note(f"ik-{after('-fa')}", length, after("-t"))
prefill, decode = SPEEDS[Path("calls").read_text().count("ik-on") - 1]
if after("-fa") == "off":
    prefill, decode = prefill / 2, decode * 2
print("|   128 | 64 | 1 | 192 | 0.1 | 9999.0 | 0.1 | 9999.0 | 0.2 | 9999.0 |", file=sys.stderr)
print(f"| {length:5} | 64 | 1 | 1 | 0.1 | {prefill} | 0.1 | {decode} | 0.2 | 1 |", file=sys.stderr)
"""
VENV_PYTHON = """
assert os.environ["OPENVINO_TELEMETRY_OPTOUT"] == os.environ["ORT_DISABLE_TELEMETRY"] == "1"
if after("-m").startswith("engines."):
    *_, threads, length = sys.argv
    note(after("-m"), length, threads)
    print("A library's chatter", SPEEDS, sep="\\n")
else:
    output = Path(after("-o") or sys.argv[-1])
    output.mkdir()
    (output / "weights").write_bytes(bytes(2_000_000))
    note("export")
    if Path("broken").exists():
        sys.exit("out of memory")
"""
OLLAMA = """
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        words, options = request["prompt"].split(), request["options"]
        assert request["raw"] and words[0] not in firsts
        firsts.add(words[0])
        if len(firsts) > 1:
            note("ollama", len(words), options["num_thread"])
        count = min(options["num_predict"], SPEEDS[2])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({
            "prompt_eval_count": len(words), "prompt_eval_duration": len(words) / SPEEDS[0] * 1e9,
            "eval_count": count, "eval_duration": (count - 1) / SPEEDS[1] * 1e9,
        }).encode())

if sys.argv[1] == "serve":
    assert os.environ["OLLAMA_NO_CLOUD"] == "1"
    Path(os.environ["OLLAMA_MODELS"]).mkdir(exist_ok=True)
    firsts = set()
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(f"Listening on 127.0.0.1:{server.server_port} (version 0)", flush=True)
    server.serve_forever()
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_source(context=1024)


def script(path, body, speeds):
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"""#!{sys.executable}
import json, os, sys
from pathlib import Path
SPEEDS = {speeds}
after = dict(zip(sys.argv, sys.argv[1:])).get
def note(*words):
    with open("calls", "a") as calls:
        print(*words, file=calls)
{body}""")
    path.chmod(0o755)
    return path


def ik(speeds):
    folder = stand_in_for_a_peer()
    script(folder / "llama-batched-bench", BATCHED_BENCH, speeds)
    return "--ik", folder


def library(name, speeds):
    return f"--{name}", script(f"{name}/bin/python", VENV_PYTHON, speeds).parents[1]


def ollama(prefill, decode, most_tokens=1000):
    return "--ollama", script("ollama", OLLAMA, (prefill, decode, most_tokens))


def compare(*words, status=0):
    common = ("--model", "source", "--work", "work", "--long", LONG, "--rounds", 1)
    return run_compare(*common, *words, status=status)


def rows_of(result):
    rows = [line.replace("*", "").split("|")[1:-1] for line in result.stdout.splitlines()]
    return {label.strip(): [cell.strip() for cell in cells] for label, *cells in rows}


def calls():
    return Path("calls").read_text().splitlines()


def test_each_phase_has_its_own_fastest_peer():
    peers = (*ik([(400, 1), (1, 40)]), *library("openvino", [300, 2]), *library("onnx", [3, 4]))
    rows = rows_of(compare(*peers, *ollama(5, 20), "--threads", 1))
    phases = ["Prefill of 512", "Decode after 512", "Prefill of 600", "Decode after 600"]
    assert rows["Engine and type"] == ["MB", *phases]
    assert rows["ik_llama.cpp, Q4_0"] == ["1", "400.0", "1.0", "1.0", "40.0"]
    assert rows["ONNX Runtime GenAI, int4"] == ["2", "3.0", "4.0", "3.0", "4.0"]
    assert rows["Ollama, Q4_0"][1:] == ["5.0", "20.0", "5.0", "20.0"]
    assert rows["Fastest peer"][1:] == ["ik_llama.cpp", "Ollama", "OpenVINO GenAI", PLAIN_IK]
    own, ratios = rows["Lacuna, int4"][1:], rows["Lacuna's ratio"][1:]
    for speed, fastest, ratio in zip(own, (400, 20, 300, 80), ratios, strict=True):
        assert float(ratio) == pytest.approx(float(speed) / fastest, abs=0.011)
    names = ("ik-on", "ik-off", "engines.openvino", "engines.onnx_runtime", "ollama")
    assert calls()[2:] == [f"{name} {length} 1" for length in (512, LONG) for name in names]


def test_the_fastest_peer_has_the_best_median_and_ratios_pair_the_rounds():
    speeds = [(prefill, 1) for prefill in (10, 10, 900, 900, 20, 20)]
    result = compare(*ik(speeds), *library("openvino", [50, 0.5]), "--rounds", 3)
    rows = rows_of(result)
    assert rows["ik_llama.cpp, Q4_0"][1] == "20.0"
    assert rows["Fastest peer"][1:3] == ["OpenVINO GenAI", PLAIN_IK]
    own = [line for line in result.stderr.splitlines() if "512 tokens, Lacuna" in line]
    low, middle, high = sorted(float(line.split()[-3]) / 50 for line in own)
    printed = [rows["Lacuna's ratio"][1], *rows["Range"][1].split(" to ")]
    assert list(map(float, printed)) == pytest.approx([middle, low, high], abs=0.011)


def test_a_model_is_made_once_and_half_of_one_is_not_kept():
    peer = library("openvino", [1, 1])
    Path("broken").touch()
    assert "out of memory" in compare(*peer, status=1).stderr
    assert os.listdir("work/source") == ["Lacuna-int4.tbm"]
    Path("broken").unlink()
    compare(*peer)
    compare(*peer)
    assert calls().count("export") == 2


def test_an_answer_that_ends_early_is_no_measurement():
    result = compare(*ik([(1, 1)] * 2), *ollama(5, 20, most_tokens=3), status=1)
    assert "Ollama's answer: 3 tokens instead of 65" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("--long", 1000), 1, "need 1280 tokens; the model has 1024"),
        (("--long", 512), 2, "--long must be more"),
        (("--model", "."), 1, "no config.json"),
        (("--ollama", "ollama"), 2, "--ollama needs --ik or --llama"),
        (("--deep",), 2, "--model excludes"),
        ((), 1, "cannot run missing/bin/python"),
    ],
)
def test_refusals(words, status, message):
    assert message in compare("--onnx", "missing", *words, status=status).stderr


def test_the_real_peers():
    peers, model = os.environ.get("LACUNA_TEST_PEERS"), os.environ.get("LACUNA_TEST_MODEL")
    if not peers or not model:
        pytest.skip(
            "the peers are too large for CI: set LACUNA_TEST_PEERS to bench/compare's options "
            "for them, and LACUNA_TEST_MODEL to SmolLM2-135M's folder"
        )
    rows = rows_of(compare("--model", model, *peers.split()))
    engines = [cells for label, cells in rows.items() if label.endswith(("int4", "Q4_0"))]
    assert len(engines) > 1
    for megabytes, prefill, decode, *_ in engines:
        assert 60 < int(megabytes) < 200
        assert float(prefill) > float(decode) > 0
