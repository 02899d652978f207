"""Several models in one server: their names, and when each is loaded."""

import fcntl
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import DEMO, edit_json, lacuna, refusal
from mock_hub import CONVERSIONS, NAME, needs_hub
from parrot import make_parrot
from serving import CHAT, ENDLESS, QUESTION, SLOW, TEXT, Server, needs_server, room_for, wait_until

pytestmark = needs_server
NAMES = ["a", "b", "c"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Three that give different answers."""
    folder = tmp_path_factory.mktemp("models")
    for name, options in zip(NAMES, [["--dtype", "int8"], ["--dtype", "int4"], []], strict=True):
        lacuna("convert", DEMO, "-o", folder / f"{name}.tbm", *options)
    return [folder / f"{name}.tbm" for name in NAMES]


def text_of(server, model, seed=0):
    request = {"model": model, "prompt": "And", "seed": seed, "temperature": 1.5, "max_tokens": 30}
    status, reply = server.ask(TEXT, request)
    assert status == 200, reply
    return reply["choices"][0]["text"]


def load(server, model, **fields):
    status, reply = server.ask("/api/generate", {"model": model} | fields)
    assert status == 200, reply
    return reply["done_reason"]


def test_each_name_has_its_own_model_and_others_are_unknown(models):
    with Server(models[0], f"Four bits={models[1]}") as server:
        assert [model["id"] for model in server.ask("/v1/models")[1]["data"]] == ["a", "Four bits"]
        assert server.loaded() == []
        assert text_of(server, "a") == text_of(server, "A:latest") != text_of(server, "four bits")
        assert server.ask("/v1/models/Four%20bits")[1]["id"] == "Four bits"
        assert server.ask(CHAT, {"messages": QUESTION["messages"]})[0] == 400
        for name in ("b", str(models[0]), str(DEMO), "../a", "a\0", "x" * 100_000):
            status, reply = server.ask(CHAT, QUESTION | {"model": name})
            assert (status, reply["error"]["code"]) == (404, "model_not_found")


def test_one_model_answers_to_any_name_and_stays_loaded(models):
    with Server(models[0]) as server:
        assert text_of(server, "gpt-4o") == text_of(server, str(DEMO)) == text_of(server, "a")
        assert server.ask("/api/generate", {"model": "other", "keep_alive": 0})[0] == 404
        assert server.ask(CHAT, QUESTION | {"keep_alive": "-1"})[0] == 200
        assert server.ask("/api/ps")[1]["models"][0]["expires_at"] > "2200"


def test_names_and_options_that_make_no_sense(models):
    assert "two models have the name" in refusal("serve", models[0], f"A={models[1]}")
    assert "exactly one MODEL" in refusal("serve", *models, "--draft", DEMO, status=2)
    assert "5m" in refusal("serve", "--keep-alive", "soon", status=2)


def test_a_model_leaves_when_its_time_is_up(models):
    with Server(*models, "--keep-alive", "0.2s") as server:
        assert [load(server, "a", keep_alive=-1), load(server, "b", keep_alive="1h30m")] == [
            "load"
        ] * 2
        text_of(server, "c")
        text_of(server, "b")
        wait_until(lambda: server.loaded() == ["a", "b"])
        assert load(server, "a", keep_alive=0) == "unload"
        assert server.loaded() == ["b"]
        assert load(server, "b", keep_alive="0s") == "unload"
        wait_until(lambda: server.metrics()["memory_taken_bytes"] == 0)


def test_the_idlest_makes_room(models):
    with Server(*models, "--parallel", 1, *room_for(models, 2, "--parallel", 1)) as server:
        for name, loaded in zip("abacb", ["a", "ab", "ab", "ac", "bc"], strict=True):
            text_of(server, name)
            assert server.loaded() == list(loaded)


def test_no_model_leaves_while_it_answers(models):
    options = (*SLOW, "--kv-cache", "int8")
    with Server(*models[:2], *options, *room_for(models[:2], 1, *options)) as server:
        running = server.send(TEXT, ENDLESS | {"model": "a", "stream": True}).getresponse()
        load(server, "a", keep_alive=0)
        with ThreadPoolExecutor(1) as client:
            waiting = client.submit(text_of, server, "b")
            wait_until(lambda: server.metrics()["requests_active"] == 2)
            # One that gives up its wait leaves nothing behind.
            impatient = server.send(TEXT, {"model": "b", "prompt": "a"})
            wait_until(lambda: server.metrics()["requests_active"] == 3)
            impatient.close()
            wait_until(lambda: server.metrics()["requests_active"] == 2)
            assert server.loaded() == ["a"]
            running.close()
            assert waiting.result()
        assert server.loaded() == ["b"]


def test_many_clients_get_the_answers_that_they_get_alone(models):
    orders = [(random.Random(seed).choice(NAMES), seed % 5) for seed in range(150)]
    alone = {}
    for name, model in zip(NAMES, models, strict=True):
        with Server(model) as server:
            alone |= {(name, seed): text_of(server, name, seed) for seed in range(5)}
    with Server(*models, *room_for(models, 2)) as server, ThreadPoolExecutor(30) as clients:
        texts = clients.map(lambda order: text_of(server, *order), orders)
        assert list(texts) == [alone[order] for order in orders]
        metrics = server.metrics()
        assert metrics["model_loads_total"] > 3
        assert metrics["memory_taken_bytes"] <= metrics["memory_budget_bytes"]


def test_a_model_that_can_never_fit_drives_out_no_other():
    with Server(
        DEMO, make_parrot(), "--context", 100_000, "--kv-cache", "fp16", "--memory", "80MB"
    ) as server:
        load(server, "parrot")
        status, reply = server.ask(CHAT, QUESTION | {"model": "demo"})
        assert status == 500 and "--memory" in reply["error"]["message"]
        assert server.loaded() == ["parrot"]


def test_num_ctx_asks_for_more_than_a_models_usual_part():
    folder = make_parrot()
    edit_json(folder / "config.json", max_position_embeddings=1_000_000)
    with Server(f"a={folder}", DEMO, "--memory", "100MB") as server:

        def context(**options):
            load(server, "a", options=options)
            return server.ask("/api/ps")[1]["models"][0]["context_length"]

        load(server, "a", keep_alive=-1)
        usual = context()
        assert 8192 < usual < 100_000
        assert context(num_ctx=2048.0) == usual
        assert context(num_ctx=150_000) == context() == 150_000
        assert 150_000 < context(num_ctx=900_000) < 900_000
        assert server.ask("/api/ps")[1]["models"][0]["expires_at"] > "2200"
        loads = server.metrics()["model_loads_total"]
        context(num_ctx=900_000)
        assert server.metrics()["model_loads_total"] == loads


@pytest.mark.parametrize("size", [10, DEMO.stat().st_size])
def test_an_overwritten_file_fails_only_its_own_model(models, size):
    with Server(shutil.copyfile(DEMO, "live.tbm"), models[0]) as server:
        answers = [text_of(server, name) for name in ("live", "a")]
        Path("live.tbm").write_bytes(bytes(size))
        for reason in ("live.tbm was changed", "cannot load"):
            status, reply = server.ask(CHAT, QUESTION | {"model": "live"})
            assert status == 500 and reason in reply["error"]["message"]
        assert text_of(server, "a") == answers[1]
        assert len(server.ask("/api/tags")[1]["models"]) == 2
        shutil.copyfile(DEMO, "live.tbm")
        assert text_of(server, "live") == answers[0]


def test_a_file_that_is_cut_short_in_the_middle_of_an_answer(models):
    with Server(shutil.copyfile(DEMO, "live.tbm"), models[0], *SLOW) as server:
        request = {
            "model": "live",
            "prompt": "And",
            "max_tokens": -1,
            "ignore_eos": True,
            "stream": True,
        }
        stream = server.send(TEXT, request).getresponse()
        assert b'"text"' in stream.readline()
        Path("live.tbm").write_bytes(b"")
        assert b"live.tbm was changed" in stream.read().splitlines()[-2]
        assert text_of(server, "a")


def test_a_wish_for_more_context_ends_with_its_client():
    folder = make_parrot(["x", "y", "x"])
    edit_json(folder / "config.json", max_position_embeddings=1_000_000)
    with Server(f"a={folder}", DEMO, "--memory", "100MB", "--isa", "portable") as server:
        endless = {"model": "a", "prompt": "x" * 70_000, "stream": True}
        with server.send(TEXT, endless).getresponse():
            greedy = server.send("/api/generate", {"model": "a", "options": {"num_ctx": 150_000}})
            wait_until(lambda: server.metrics()["requests_active"] == 2)
            greedy.close()
            assert load(server, "a") == "load"
            assert server.metrics()["model_loads_total"] == 1


@needs_hub
def test_a_conversion_that_waits_holds_up_no_other_model(hub):
    lacuna("pull", NAME)
    CONVERSIONS.mkdir(parents=True)
    with Server(None) as server, ThreadPoolExecutor(1) as client:
        with (CONVERSIONS / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            waiting = client.submit(load, server, NAME)
            wait_until(lambda: server.metrics()["requests_active"] == 1)
            assert load(server, f"{NAME}:exact") == "load" and not waiting.done()
        assert waiting.result() == "load"
