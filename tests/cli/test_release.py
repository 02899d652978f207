"""What f49ed42 and 76c74a5 released. Add to these tests, but never adapt them."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import DEMO, FAMILIES, ROOT, lacuna
from serving import Server, needs_server

FLAGS = [
    pair
    for release in ("f49ed42", "76c74a5")
    for pair in json.loads((ROOT / f"tests/release/{release}/flags.json").read_text()).items()
]
STORED = ROOT / "tests/fixtures/releases"
GREEDY = ("-p", "And the LORD said unto", "-n", 2, "--temperature", 0)


@pytest.mark.parametrize(("command", "flags"), FLAGS, ids=[command for command, _ in FLAGS])
def test_every_flag_is_still_there(command, flags):
    lines = re.findall(r"^ +(-[\w,-]+)", lacuna(*command.split(), "--help").stdout, re.MULTILINE)
    assert set(flags.split()) <= set(",".join(lines).split(","))


@pytest.mark.parametrize(
    ("flag", "values"),
    [
        ("--dtype", "fp32 fp16 bf16 int8 int4"),
        ("--head-dtype", "fp32 fp16 bf16 int8 int4"),
        ("--kv-cache", "fp16 int8"),
        ("--isa", "auto portable ssse3 avx2 avx512 neon neon-dotprod"),
        ("--format-version", "1 2"),
        ("--method", "magnitude"),
        ("--dtype", "int3 int5 int6"),
        ("--isa", "avx-vnni neon-i8mm"),
        ("--format-version", "3"),
    ],
)
def test_every_choice_is_still_taken(flag, values):
    for value in values.split():
        lacuna("convert", FAMILIES / "llama2", "-o", "out.tbm", flag, value)


def test_every_key_is_still_printed():
    def keys(*words):
        return json.loads(lacuna(*words, "--json").stdout)

    described = keys("inspect", DEMO)
    Path("text").write_text("And God said, Let there be light. " * 4)
    for found, released in [
        (keys("cpu"), "isa available threads"),
        (
            keys("bench", DEMO, "-p", 2, "-n", 2, "-r", 1),
            "prefill_tokens_per_s decode_tokens_per_s decode_gb_per_s memory_gb_per_s isa threads",
        ),
        (
            keys("eval", DEMO, "--text", "text", "--context", 16, "--reference", DEMO),
            "perplexity reference_perplexity mean_kl top1_agreement chunks tokens",
        ),
        (
            described,
            "format_version config context session_bytes made has_tokenizer weights weight_bytes "
            "sparsity bits_per_weight tensors",
        ),
        (
            described["config"],
            "model_type hidden_size intermediate_size num_hidden_layers num_attention_heads "
            "num_key_value_heads head_dim vocab_size max_position_embeddings rms_norm_eps "
            "tie_word_embeddings attention_bias mlp_bias rope_parameters",
        ),
        (described["tensors"][0], "name shape dtype pattern layout bytes bits_per_weight"),
    ]:
        assert set(released.split()) <= set(found)
    assert keys("inspect", FAMILIES / "llama2")["format_version"] == 0


@needs_server
def test_every_route_still_answers():
    question = {"messages": [{"role": "user", "content": "Who?"}], "max_tokens": 1}
    with Server(DEMO) as server:
        for route, body, keys in [
            ("/health", None, "status"),
            ("/v1/models", None, "object data"),
            ("/v1/models/demo", None, "id object created owned_by"),
            ("/v1/completions", {"prompt": "And"}, "id object created model choices usage"),
            ("/v1/chat/completions", question, "id object created model choices usage"),
            ("/v1/embeddings", {"model": "demo", "input": "And"}, "object data model usage"),
        ]:
            status, reply = server.ask(route, body)
            assert (status, set(keys.split()) - set(reply)) == (200, set())
            assert server.ask(route.removeprefix("/v1"), body)[0] == 200
        assert b"<html" in server.send("/").getresponse().read()


def test_every_script_and_file_keeps_its_path():
    for (
        script
    ) in "tools/quickstart tools/test tools/package bench/compare .ci/run .ci/slow".split():
        assert os.access(ROOT / script, os.X_OK), script
    for file in (
        "tools/cross/aarch64-linux-gnu.ini tools/cross/armhf-linux-gnu.ini tools/demo/demo.tbm "
        "tools/demo/train.py tools/examples/generate.c tools/examples/CMakeLists.txt "
        "tools/server/lacuna.service engine/include/lacuna/lacuna.h "
        "engine/include/lacuna/lacuna.hpp bench/compression.py bench/encoding.py bench/latency.py "
        "bench/neon_loops.py bench/packing.py bench/sparsegpt.py"
    ).split():
        assert (ROOT / file).is_file(), file


@pytest.mark.parametrize("name", ["chat.json", "chat-with-thinking.json"])
def test_a_saved_chat_still_loads(name):
    lacuna("chat", DEMO, stdin=f"/load {STORED / name}\n/save again\n")
    assert json.loads(Path("again").read_text()) == json.loads((STORED / name).read_text())


def test_the_cache_is_still_found():
    models, downloads = Path("cache/lacuna/models/a/b"), Path("cache/lacuna/hub/a/c")
    models.mkdir(parents=True)
    shutil.copy(DEMO, models / "int8.tbm")
    shutil.copytree(FAMILIES / "llama2", downloads)
    (downloads / ".complete").touch()
    assert lacuna("run", "a/b", *GREEDY).stdout == " Moses,\n"
    assert Path(lacuna("pull", "a/c").stdout.strip()) == downloads.resolve()


def test_the_cache_of_76c74a5_is_used_as_it_is():
    shutil.copytree(STORED / "cache", "cache/lacuna")
    listed = {(row["name"], row["type"]) for row in json.loads(lacuna("list", "--json").stdout)}
    assert listed == {("a/b", "exact"), ("a/b", "int8"), ("a/b/m-Q4_0.gguf", "gguf")}
    for name, prompt, answer in [
        ("a/b", "ABC", "n[B["),
        ("a/b:exact", "ABC", "n[B["),
        ("a/b/m-Q4_0.gguf", "ab", "mGmm"),
    ]:
        result = lacuna("run", name, "-p", prompt, "-n", 4, "--temperature", 0)
        assert (result.stdout, "Converting" in result.stderr) == (answer + "\n", False)
