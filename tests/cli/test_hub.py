"""Downloads, against a hub of the test's own."""

import itertools
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import (
    PROGRAM,
    edit_json,
    lacuna,
    read_safetensors,
    refusal,
    tokens_of,
    write_safetensors,
)
from mock_hub import (
    DOWNLOAD,
    NAME,
    WEIGHTS,
    Hub,
    cut,
    files_in,
    flipped,
    hash_of,
    needs_hub,
    page,
    pulled,
    status,
)
from parrot import IDS
from vocabularies import saved, sentencepiece_model

pytestmark = needs_hub
SHARDS = ["one.safetensors", "two.safetensors"]


def shard(folder):
    tensors = list(read_safetensors(folder / WEIGHTS).items())
    places = {}
    for index, name in enumerate(SHARDS):
        write_safetensors(folder / name, dict(tensors[index::2]))
        places |= {tensor: name for tensor, _ in tensors[index::2]}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def test_retries_and_resumes(hub, parrot):
    hub.faults[WEIGHTS] = [status(503), cut, cut]
    assert pulled() == files_in(parrot)
    assert hub.requests[-1].headers["Range"] == "bytes=10000-"


def test_a_failed_download_is_continued_by_the_next_command(hub, parrot):
    hub.faults[WEIGHTS] = [cut] + 3 * [status(500)]
    assert "HTTP status 500" in refusal("pull", NAME)
    part = DOWNLOAD / f"{WEIGHTS}.part"
    assert part.stat().st_size == 5000
    part.write_bytes(part.read_bytes()[:-100] + bytes(100 * [7]))
    hub.requests.clear()
    assert pulled() == files_in(parrot)
    ranges = [one.headers["Range"] for one in hub.requests if one[:2] == ("GET", WEIGHTS)]
    assert ranges == ["bytes=5000-", None]


@pytest.mark.parametrize("file", [WEIGHTS, "config.json", "tokenizer.json", "chat_template.jinja"])
@pytest.mark.parametrize("fault", [flipped, cut, page, status(404)])
def test_a_passing_fault_ends_in_the_right_model(hub, parrot, file, fault):
    hub.faults[file] = [fault]
    assert pulled() == files_in(parrot)


@pytest.mark.parametrize(
    ("file", "fault", "cause"),
    [
        (WEIGHTS, flipped, "hash"),
        (WEIGHTS, page, "HTML"),
        (WEIGHTS, status(404), "404"),
        ("config.json", flipped, "damaged"),
        ("chat_template.jinja", flipped, "hash"),
        ("chat_template.jinja", page, "HTML"),
        ("chat_template.jinja", status(404), "404"),
        ("tokenizer.json", status(404), "404"),
        ("tokenizer.json", status(429, {"Retry-After": 9000}), "wait 9000 s"),
    ],
)
def test_a_lasting_fault_is_named_and_leaves_nothing_to_clean(hub, parrot, file, fault, cause):
    hub.faults[file] = 9 * [fault]
    message = refusal("run", NAME, "Well?")
    assert file in message and cause in message
    assert (WEIGHTS in hub.downloads()) == (file == WEIGHTS)
    hub.faults.clear()
    assert lacuna("run", NAME, "Well?").stdout == "OK\n"
    assert pulled() == files_in(parrot)


def test_the_hash_is_that_of_the_hub_and_the_token_stays_there(hub, parrot, monkeypatch):
    def redirect(reply):
        reply.status = 302
        reply.headers["X-Linked-Etag"] = reply.headers.pop("ETag")
        reply.headers["Location"] = f"{storage.url}/main/{WEIGHTS}"

    with Hub(parrot) as storage:
        storage.on_each = lambda reply: setattr(reply, "headers", {"ETag": hash_of("", b"its own")})
        hub.faults[WEIGHTS], storage.faults[WEIGHTS] = 2 * [redirect], [flipped]
        monkeypatch.setenv("HF_TOKEN", "secret")
        assert pulled() == files_in(parrot)
    assert {one.headers["Authorization"] for one in hub.requests} == {"Bearer secret"}
    assert [one.headers["Authorization"] for one in storage.requests] == [None, None]


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_mirror_that_states_its_hashes_for_one_method(hub, parrot, method):
    hub.describes_on = {method}
    hub.faults[WEIGHTS] = [flipped]
    assert lacuna("pull", NAME).stderr == ""
    assert pulled() == files_in(parrot)


def test_a_mirror_that_states_no_hash_gets_a_warning(hub, parrot):
    hub.describes_on = {}
    assert "states no hash" in lacuna("pull", NAME).stderr
    assert pulled() == files_in(parrot)


@pytest.mark.parametrize("knows_commits", [True, False])
def test_a_commit_between_two_shards(hub, parrot, knows_commits):
    shard(parrot)
    (parrot / WEIGHTS).unlink()
    hub.publish(parrot)
    old = files_in(parrot)
    for name in SHARDS:
        (parrot / name).write_bytes(old[name][:-1] + b"\1")
    hub.knows_commits = knows_commits
    hub.faults[SHARDS[0]] = [lambda reply: hub.publish(parrot)]
    assert pulled() == (old if knows_commits else files_in(parrot))


def test_a_commit_between_two_commands(hub, parrot):
    hub.faults[WEIGHTS] = [cut, status(403)]
    refusal("pull", NAME)
    (parrot / WEIGHTS).write_bytes((parrot / WEIGHTS).read_bytes()[:-1] + b"\1")
    (parrot / "generation_config.json").unlink()
    edit_json(parrot / "config.json", rope_theta=5)
    hub.publish(parrot)
    assert pulled() == files_in(parrot)


def test_the_single_file_outranks_an_index(hub, parrot):
    want = files_in(parrot)
    shard(parrot)
    hub.publish(parrot)
    assert "single file counts" in lacuna("pull", NAME).stderr
    assert pulled() == want


def test_a_kill_at_any_request(hub, parrot):
    def kill_in_time(reply):
        if len(hub.requests) == count:
            cut(reply)
            reply.afterwards = process.kill

    for count in itertools.count(1):  # noqa: B007
        hub.requests.clear()
        hub.on_each = kill_in_time
        process = subprocess.Popen([PROGRAM, "pull", NAME], stdout=subprocess.DEVNULL)
        if process.wait() == 0:
            break
        hub.on_each = lambda reply: None
        assert pulled() == files_in(parrot)
        lacuna("rm", NAME)
    assert count > len(files_in(parrot))


def test_a_kill_at_any_time_after_the_last_request(hub, parrot):
    def kill_later(reply):
        reply.afterwards = lambda: (time.sleep(delay), process.kill())

    for delay in [0.0003 * 1.4**step for step in range(14)]:  # noqa: B007
        hub.faults[WEIGHTS] = [kill_later]
        process = subprocess.Popen([PROGRAM, "pull", f"{NAME}:int8"], stdout=subprocess.DEVNULL)
        process.wait()
        assert lacuna("run", NAME, "Well?").stdout == "OK\n"
        assert pulled() == files_in(parrot)
        lacuna("rm", NAME)


def test_processes_that_fetch_one_model_share_the_work(hub, parrot):
    hub.on_each = lambda reply: time.sleep(0.02)
    names = [NAME, NAME, f"{NAME}:int4", f"{NAME}:exact"]
    with ThreadPoolExecutor(len(names)) as pool:
        assert set(pool.map(lambda name: lacuna("run", name, "Well?").stdout, names)) == {"OK\n"}
    assert sorted(hub.downloads()) == sorted(files_in(parrot))


@pytest.mark.parametrize("header", [{"Retry-After": 1}, {"RateLimit": '"resolvers";r=0;t=1'}])
def test_waits_as_the_hub_asks(hub, parrot, header):
    hub.faults[WEIGHTS] = [status(429, header)]
    assert "Waiting for 1 s" in lacuna("pull", NAME).stderr
    assert pulled() == files_in(parrot)


def test_a_proxy_is_used(hub, parrot, monkeypatch):
    with Hub(parrot) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        pulled()
    assert proxy.requests
    assert not hub.requests


def test_the_variables_of_huggingface_hub(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "yes")
    assert "HF_HUB_OFFLINE" in refusal("pull", NAME)
    monkeypatch.setenv("HF_HUB_OFFLINE", "False")
    Path("key").write_bytes(b"secret\r\n")
    monkeypatch.setenv("HF_TOKEN_PATH", "key")
    pulled()
    assert hub.requests[0].headers["Authorization"] == "Bearer secret"


def test_refusals(hub, parrot, monkeypatch):
    hub.faults[WEIGHTS] = [status(401), status(403, {"X-Error-Message": "Accept the licence"})]
    assert "set HF_TOKEN" in refusal("pull", NAME)
    monkeypatch.setenv("HF_TOKEN", "secret")
    message = refusal("pull", NAME)
    assert "Accept the licence" in message and "set HF_TOKEN" not in message
    assert "not a hub name" in refusal("pull", "../model")


def test_what_would_not_run_is_refused_before_the_weights(hub, parrot):
    (parrot / "config.json").write_text('{"model_type": "mamba"}')
    hub.publish(parrot)
    assert "mamba" in refusal("pull", NAME)
    assert hub.downloads() == ["config.json"]
    hub.on_each = lambda reply: hub.requests[-1].method == "HEAD" and status(501)(reply)
    assert "mamba" in refusal("pull", NAME)


def test_a_tokenizer_model_serves_if_it_is_implemented(hub, parrot):
    (parrot / "tokenizer.json").unlink()
    saved(parrot / "tokenizer.model", sentencepiece_model(trainer={3: 1}))
    hub.publish(parrot)
    assert "Unigram" in refusal("pull", NAME)
    assert WEIGHTS not in hub.downloads()
    saved(parrot / "tokenizer.model", sentencepiece_model())
    hub.publish(parrot)
    assert tokens_of(NAME, "ab") == [1, 10, 5]
    assert pulled() == files_in(parrot)


@pytest.mark.parametrize("absent", [[], [WEIGHTS], [WEIGHTS, "config.json", "tokenizer.json"]])
def test_an_adapter_is_fetched_with_what_else_there_is(hub, parrot, absent, monkeypatch):
    (parrot / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    for file in absent:
        (parrot / file).unlink()
    hub.publish(parrot)
    assert "adapter_model.safetensors" in refusal("pull", NAME)
    write_safetensors(parrot / "adapter_model.safetensors", {"w": ("F32", [1], bytes(4))})
    hub.publish(parrot)
    assert pulled() == files_in(parrot)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert pulled() == files_in(parrot)


def test_a_file_that_has_its_hash_is_not_called_damaged(hub, parrot):
    (parrot / "added_tokens.json").touch()
    hub.publish(parrot)
    assert pulled() == files_in(parrot)


def test_a_missing_tokenizer_is_noticed_before_the_weights(hub, parrot):
    (parrot / "tokenizer.json").unlink()
    hub.publish(parrot)
    assert "tokenizer.json" in refusal("run", NAME, "Well?")
    assert hub.downloads() == ["config.json"]
    lacuna("convert", NAME, "-o", "out.tbm")


def test_an_adapters_base_comes_from_the_hub(hub, parrot):
    adapter = Path("adapter")
    adapter.mkdir()
    config = {"peft_type": "LORA", "r": 1, "lora_alpha": 1, "base_model_name_or_path": NAME}
    (adapter / "adapter_config.json").write_text(json.dumps(config))
    after, before = np.zeros(len(IDS), "<f4"), np.zeros(128, "<f4")
    after[IDS["H"]], before[IDS["O"]] = 3, 3
    factors = {"lora_A": ([1, 128], before), "lora_B": ([len(IDS), 1], after)}
    write_safetensors(
        adapter / "adapter_model.safetensors",
        {
            f"base_model.model.lm_head.{name}.weight": ("F32", shape, numbers.tobytes())
            for name, (shape, numbers) in factors.items()
        },
    )
    for words in ((adapter,), (NAME, "--adapter", adapter)):
        assert lacuna("run", *words, "Well?", "--temperature", 0).stdout.strip() == "OH"
    assert lacuna("run", NAME, "Well?", "--temperature", 0).stdout.strip() == "OK"
