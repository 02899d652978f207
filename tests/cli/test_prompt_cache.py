"""Long system turns are kept on disk between runs."""

import json
import re
import resource
import shutil
import stat
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import FAMILIES, PROGRAM, character_tokenizer, edit_json, lacuna, write_safetensors
from parrot import CHATML, IDS, make_parrot
from serving import CHAT, Server, needs_server

FOLDER = Path("cache/lacuna/prompts")
SYSTEM = "".join(chr(ord("A") + i * i % 26) for i in range(700))
# As Gemma's does, it puts the system's text into the user's turn.
MERGING = "{% for m in messages %}{{ m.content }}Z{% endfor %}Y"


def family(name="llama2"):
    """Random weights, so that any wrong number in the cache changes the answer."""
    model = Path(shutil.copytree(FAMILIES / name, name))
    (model / "tokenizer.json").write_text(character_tokenizer(48))
    (model / "chat_template.jinja").write_text(MERGING)
    edit_json(model / "config.json", max_position_embeddings=2048)
    return model


def words(model, *options, question="WHO"):
    return "run", model, question, "--system", SYSTEM, "--seed", 1, "-n", 30, *options


def ask(model, *options, limits=None, **question):
    """The answer, and the tokens that were read for it."""
    result = lacuna(*words(model, *options, **question), limits=limits)
    return result.stdout, int(re.search(r"\[read (\d+)", result.stderr)[1])


def files():
    return {path: path.stat().st_mtime_ns for path in FOLDER.glob("*")}


@pytest.mark.parametrize("name", ["llama2", "qwen2", "qwen3.5", "lfm2", "gemma4"])
def test_a_restart_reads_only_the_question_and_answers_alike(name):
    model = family(name)
    wanted, whole = ask(model, "--prompt-cache", "off", question="WHY")
    assert files() == {}
    ask(model)
    written = files()
    assert ask(model, question="WHY") == (wanted, whole - len(SYSTEM))
    assert files() == written


def test_it_is_private_and_has_nothing_that_the_user_said():
    model = make_parrot()
    secret = "my door code is 739184"
    tokens = struct.pack("<6i", *(IDS[digit] for digit in "739184"))
    lacuna("run", model, secret * 5, "--system", SYSTEM[:300])
    assert stat.S_IMODE(FOLDER.stat().st_mode) == 0o700
    assert [stat.S_IMODE(path.stat().st_mode) for path in files()] == [0o600] * 3
    assert not any(tokens in path.read_bytes() for path in files())
    lacuna("run", model, secret * 15)
    assert len(files()) == 3
    lacuna("run", model, secret * 15, "--prompt-cache", "all")
    assert any(tokens in path.read_bytes() for path in files())
    assert "[read 11 " in lacuna("run", model, secret * 15, "--prompt-cache", "all").stderr


def test_a_chat_uses_it_too():
    model = family()
    chats = [
        lacuna("chat", model, "--system", SYSTEM, "--seed", 1, "-n", 9, stdin="WHO\n") for _ in "ab"
    ]
    assert chats[0].stdout == chats[1].stdout
    assert "[read 706 " in chats[0].stderr and "[read 6 " in chats[1].stderr


def test_list_shows_it_and_rm_clears_it():
    ask(family())
    size = sum(path.stat().st_size for path in files())
    entry = {
        "name": "prompt-cache",
        "type": "prompts",
        "bytes": size,
        "path": str(FOLDER.absolute()),
    }
    assert json.loads(lacuna("list", "--json").stdout) == [entry]
    assert "frees" in lacuna("rm", "prompt-cache").stderr
    assert files() == {} and json.loads(lacuna("list", "--json").stdout) == []


def test_an_adapter_takes_no_entry_of_its_base():
    model = family()
    ask(model)
    hidden = json.loads((model / "config.json").read_text())["hidden_size"]
    adapter = Path("adapter")
    adapter.mkdir()
    config = {
        "peft_type": "LORA",
        "r": 1,
        "lora_alpha": 1,
        "target_modules": ["layers.0.self_attn.o_proj"],
    }
    (adapter / "adapter_config.json").write_text(json.dumps(config))
    prefix = "base_model.model.model.layers.0.self_attn.o_proj.lora_"
    for strength in (0.1, 0.2):
        numbers = np.full(hidden, strength, "<f4").tobytes()
        shapes = {"A": (1, hidden), "B": (hidden, 1)}
        tensors = {f"{prefix}{k}.weight": ("F32", v, numbers) for k, v in shapes.items()}
        write_safetensors(adapter / "adapter_model.safetensors", tensors)
        assert [ask(model, "--adapter", adapter)[1] for _ in "ab"] == [706, 6]


def test_a_full_disk_costs_a_warning_and_leaves_nothing():
    model = family()
    result = lacuna(*words(model), limits={resource.RLIMIT_FSIZE: 5000})
    assert "the prompt is not kept" in result.stderr and files() == {}
    assert ask(model) == (result.stdout, 706)


def test_a_kill_at_any_moment_changes_no_answer():
    model = family("qwen3.5")
    wanted = ask(model, "--prompt-cache", "off")[0]
    for count in range(7):
        shutil.rmtree(FOLDER, ignore_errors=True)
        with subprocess.Popen(
            [PROGRAM, *map(str, words(model))], stdout=subprocess.PIPE
        ) as process:
            while process.poll() is None and (
                not FOLDER.exists() or len(list(FOLDER.iterdir())) < count
            ):
                time.sleep(0)
            process.kill()
        assert [ask(model)[0], ask(model)] == [wanted, (wanted, 6)]


def test_processes_that_write_and_evict_at_once_change_no_answer():
    models = [family("qwen3.5"), family("lfm2")]
    wanted = [ask(model)[0] for model in models]
    limit = sum(path.stat().st_size for path in files()) * 9 // 10
    shutil.rmtree(FOLDER)
    with ThreadPoolExecutor(4) as shell:
        got = shell.map(lambda model: ask(model, "--prompt-cache-size", limit)[0], models * 8)
        assert list(got) == wanted * 8


@needs_server
def test_the_server_keeps_a_clients_tools_for_that_client_alone():
    model = make_parrot(template="{{ tools | tojson }}" + CHATML)
    tools = [{"type": "function", "function": {"name": "f", "description": SYSTEM[:260]}}]
    body = {"messages": [{"role": "user", "content": "Hi"}], "tools": tools, "max_tokens": 2}

    def cached_after_start(*fields, **options):
        with Server(model, "--context", 1024) as server:
            status, reply = server.ask(CHAT, body | dict(fields), **options)
        assert status == 200, reply
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert cached_after_start(("cache_prompt", False)) == 0 and files() == {}
    assert cached_after_start() == 0
    assert cached_after_start() > 260
    assert cached_after_start(("cache_salt", "other")) == 0
    assert cached_after_start(address="127.0.0.2") == 0
