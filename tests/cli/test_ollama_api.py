"""Ollama's routes. tests/outside holds them against Ollama itself."""

import json
from pathlib import Path

import numpy as np
import pytest
from gguf_files import gguf_model
from harness import DEMO, lacuna
from mock_hub import NAME, needs_hub
from ollama_store import add_model
from parrot import CALL, make_parrot
from serving import CHAT, QUESTION, Server, content, needs_server
from vocabularies import saved

pytestmark = needs_server
ASKED = {"messages": QUESTION["messages"], "stream": False}


def names(server):
    return sorted(model["name"] for model in server.ask("/api/tags")[1]["models"])


def delete(server, name, headers=None):
    return (
        server.send("/api/delete", {"model": name}, headers, method="DELETE").getresponse().status
    )


def test_options_mean_what_openais_fields_mean(server):
    shared = {"temperature": 1.2, "top_k": 9, "top_p": 0.9, "seed": 5, "repeat_penalty": 1.3}
    expected = content(server.ask(CHAT, ASKED | shared | {"max_tokens": 30})[1])
    idle = {"num_thread": 1, "use_mmap": True, "mirostat": 0, "num_ctx": 64}
    request = ASKED | {"options": shared | idle | {"num_predict": 30}}
    assert server.ask("/api/chat", request)[1]["message"]["content"] == expected
    lines = server.lines("/api/chat", request | {"stream": True})
    assert "".join(line["message"]["content"] for line in lines) == expected
    assert [line["done"] for line in lines] == [False] * (len(lines) - 1) + [True]


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"options": {"mirostat": 2}}, "options.mirostat"),
        ({"options": {"xtc_probability": 0.5}}, "xtc_probability"),
        ({"template": "{{ .Prompt }}"}, "template"),
        ({"images": ["AA=="]}, "images"),
        ({"keep_alive": "5"}, "keep_alive"),
        ({"think": True}, "thinking"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(server, fields, name):
    status, reply = server.ask("/api/generate", {"prompt": "a"} | fields)
    assert status == 400 and name in reply["error"]


@pytest.mark.parametrize("route", ["/api/create", "/api/copy", "/api/push"])
def test_the_routes_that_write_to_its_store_are_refused_by_name(server, route):
    assert route in server.ask(route, {})[1]["error"]


def test_a_context_goes_before_the_next_prompt():
    with Server(make_parrot(), "--temperature", 0) as server:
        first = server.ask("/api/generate", {"prompt": "a", "stream": False})[1]
        assert len(first["context"]) == first["prompt_eval_count"] + len("OK")
        again = {"prompt": "a", "stream": False, "context": first["context"]}
        assert server.ask("/api/generate", again)[1]["context"] == first["context"] * 2


def test_a_long_chat_loses_its_oldest_turns_and_keeps_its_system_prompt():
    template = "{% for m in messages %}{{ m.content }}{% endfor %}{{ messages[0].content }}"
    with Server(make_parrot(["S", "!"], template=template), "--temperature", 0) as server:

        def ask(turns, **fields):
            turn = [
                {"role": "user", "content": "q" * 10},
                {"role": "assistant", "content": "a" * 10},
            ]
            messages = [{"role": "system", "content": "S"}, *turn * turns, turn[0]]
            return server.ask("/api/chat", ASKED | {"messages": messages} | fields)

        assert ask(20)[1]["prompt_eval_count"] == 412
        assert ask(24, options={"num_predict": 4})[1]["prompt_eval_count"] == 492
        for turns in (24, 30, 1000):
            reply = ask(turns)[1]
            assert 256 < reply["prompt_eval_count"] <= 448 and reply["message"]["content"] == "!"
        assert ask(30, truncate=False)[0] == 400
    assert server.log.count("dropped_messages=") == 3


def test_a_call_comes_whole_and_one_that_is_cut_short_does_not_come():
    chain = ["?", CALL[:30], CALL[30:], "<|im_end|>"]
    template = "{{ tools | tojson }}{{ '<tool_call>' if false }}{{ messages[-1].content }}"
    tool = {"name": "lamp", "parameters": {"properties": {"level": {}}}}
    request = ASKED | {"tools": [{"type": "function", "function": tool}], "stream": True}
    with Server(make_parrot(chain, template=template), "--temperature", 0) as server:
        first, last = server.lines("/api/chat", request)
        (call,) = first["message"]["tool_calls"]
        assert call["function"] == {"index": 0, "name": "lamp", "arguments": {"level": 7}}
        (last,) = server.lines("/api/chat", request | {"options": {"num_predict": 1}})
        assert last["done_reason"] == "length" and "tool_calls" not in last["message"]


def test_a_store_is_served_as_it_changes(store):
    weights = saved("weights.gguf", gguf_model())
    add_model(store, "plain", weights)
    with Server(None) as server:
        parameters = {"num_predict": 3, "temperature": 0, "mirostat": 1}
        add_model(store, "me/brief:v1", weights, system="ab", parameters=parameters)
        add_model(store, "broken", saved("broken.gguf", b"GGUF\3\0\0\0"))
        assert names(server) == ["broken:latest", "me/brief:v1", "plain:latest"]
        assert server.ask("/api/chat", ASKED | {"model": "broken"})[0] == 500
        assert server.ask("/api/show", {"model": "broken"})[1]["capabilities"] == []
        brief = server.ask(CHAT, ASKED | {"model": "me/brief:v1"})[1]
        messages = [{"role": "system", "content": "ab"}, *ASKED["messages"]]
        same = {"model": "plain", "messages": messages, "max_tokens": 3, "temperature": 0}
        assert server.ask(CHAT, same)[1]["choices"] == brief["choices"]
        assert server.metrics()["model_loads_total"] == 1
        assert delete(server, "plain") == 403
        assert server.lines("/api/pull", {"model": "plain"})[-1] == {"status": "success"}
        assert "Hugging Face" in server.lines("/api/pull", {"model": "llama3.2"})[-1]["error"]
        assert len(names(server)) == 3
        (store / "manifests/registry.ollama.ai/library/plain/latest").unlink()
        assert (len(names(server)), server.loaded()) == (2, ["plain"])
    assert "not followed: mirostat" in server.log


@needs_hub
def test_only_pull_downloads_and_delete_undoes_it(hub):
    with Server(None, "--temperature", 0) as server:
        assert server.ask("/api/chat", ASKED | {"model": NAME})[0] == 404
        assert hub.requests == []
        lines = server.lines("/api/pull", {"model": f"{NAME}:latest"})
        assert (lines[0]["status"], lines[-1]) == ("pulling manifest", {"status": "success"})
        weights = [line for line in lines if line["status"] == "pulling model.safetensors"]
        assert (
            weights[-1]["completed"]
            == weights[-1]["total"]
            == Path("parrot/model.safetensors").stat().st_size
        )
        assert server.ask("/api/pull", {"model": f"{NAME}:int4", "stream": False})[0] == 200
        assert lacuna("locate", f"{NAME}:latest").stdout == lacuna("locate", NAME).stdout
        hub.requests.clear()
        assert names(server) == [f"{NAME}:int4", f"{NAME}:latest"]
        for name in names(server):
            assert server.ask("/api/chat", ASKED | {"model": name})[1]["message"]["content"] == "OK"
        assert server.ask("/api/chat", ASKED | {"model": f"{NAME}:int3"})[0] == 404
        assert hub.requests == []
        assert [delete(server, NAME), delete(server, NAME)] == [200, 404]
        assert names(server) == [f"{NAME}:int4"] == server.loaded()
    assert [row["type"] for row in json.loads(lacuna("list", "--json").stdout)] == ["int4"]


@needs_hub
def test_a_gguf_file_is_listed_by_the_name_that_pulled_it(hub):
    Path("repository").mkdir()
    saved("repository/model-Q4_0.gguf", gguf_model())
    hub.publish(Path("repository"))
    name = f"hf.co/{NAME}:Q4_0"
    with Server(DEMO) as server:
        assert server.lines("/api/pull", {"name": name})[-1] == {"status": "success"}
        assert names(server) == ["demo:latest", name]
        server.ask("/api/chat", {"model": name})
        assert server.loaded() == ["demo", name]
        assert [delete(server, name), delete(server, "demo")] == [200, 403]
    assert json.loads(lacuna("list", "--json").stdout) == []


@needs_hub
def test_a_download_is_converted_when_it_is_first_named(hub):
    lacuna("pull", NAME)
    hub.requests.clear()
    with Server(None, "--temperature", 0) as server:
        assert content(server.ask(CHAT, ASKED | {"model": NAME})[1]) == "OK"
    assert hub.requests == []


@needs_hub
def test_a_server_that_is_open_without_a_key_neither_pulls_nor_deletes(hub):
    lacuna("pull", NAME)
    hub.requests.clear()
    proxied = {"X-Forwarded-For": "192.0.2.7"}
    for options, headers in ((("--host", "0.0.0.0"), {}), ((), proxied)):
        with Server(None, *options) as server:
            assert server.ask("/api/pull", {"model": NAME}, headers)[0] == 403
            assert delete(server, NAME, headers) == 403
    assert hub.requests == []
    with Server(None, "--api-key", "k") as server:
        assert delete(server, NAME, proxied | {"Authorization": "Bearer k"}) == 200


def test_the_older_route_of_embeddings_keeps_their_length(server):
    (unit,) = server.ask("/api/embed", {"model": "demo", "input": "And he"})[1]["embeddings"]
    pooled = np.array(
        server.ask("/api/embeddings", {"model": "demo", "prompt": "And he"})[1]["embedding"]
    )
    assert np.linalg.norm(pooled) > 2
    assert unit == pytest.approx(pooled / np.linalg.norm(pooled), abs=1e-6)
