import contextlib
import json
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import DEMO, IS_SANITIZED, Tbm, lacuna, logits, refusal
from serving import CHAT, ENDLESS, QUESTION, SLOW, TEXT, Server, content, needs_server

pytestmark = needs_server


def test_models_and_health(server):
    assert server.ask("/health") == (200, {"status": "ok"})
    assert server.ask("/v1/models")[1]["data"][0]["id"] == "demo"
    assert server.ask("/v2")[0] == 404
    assert server.ask(CHAT)[0] == 405


def test_an_answer_is_the_same_whole_streamed_and_on_the_command_line(server):
    expected = lacuna("run", DEMO, "--chat", "-p", "Who?", "--temperature", 0, "-n", 20).stdout
    request = QUESTION | {"max_tokens": 20}
    chunks = server.stream(CHAT, request)
    assert content(server.ask(CHAT, request)[1]) + "\n" == expected
    assert "".join(c["choices"][0]["delta"].get("content", "") for c in chunks) + "\n" == expected
    assert chunks[0]["choices"][0]["delta"]["role"] == "assistant"


def test_parts_nulls_and_idle_defaults_are_accepted(server):
    parts = [{"type": "text", "text": "Wh"}, {"type": "text", "text": "o?"}]
    idle = {"top_p": None, "n": 1, "tools": [], "response_format": {"type": "text"}, "user": "a"}
    request = QUESTION | idle | {"messages": [{"role": "user", "content": parts}]}
    assert content(server.ask(CHAT, request)[1]) == content(server.ask(CHAT, QUESTION)[1])


def test_a_limit_and_a_usage_chunk(server):
    extras = {"max_completion_tokens": 3, "stream_options": {"include_usage": True}}
    *_, last, usage = server.stream(CHAT, QUESTION | extras)
    assert last["choices"][0]["finish_reason"] == "length"
    assert (usage["choices"], usage["usage"]["completion_tokens"]) == ([], 3)


def test_the_prefix_is_reused_and_changes_nothing(server):
    seeded = {"prompt": "And he said unto them", "seed": 4, "temperature": 1}
    first = server.ask(TEXT, seeded)[1]
    server.ask(TEXT, {"prompt": "And he said to me"})
    again = server.ask(TEXT, seeded)[1]
    assert again["choices"] == first["choices"]
    assert (
        again["usage"]["prompt_tokens_details"]["cached_tokens"]
        == again["usage"]["prompt_tokens"] - 1
    )


def test_stop_and_logprobs(server):
    request = {"prompt": "And the LORD said unto", "temperature": 0, "logprobs": 2, "stop": ","}
    choice = server.ask(TEXT, request)[1]["choices"][0]
    assert (choice["text"], choice["finish_reason"]) == (" Moses", "stop")
    tokens = json.loads(lacuna("tokenize", DEMO, "-p", request["prompt"]).stdout)
    row = logits(DEMO, tokens=tokens)[-1]
    best = np.sort(row - np.logaddexp.reduce(row))[:-3:-1]
    assert list(choice["logprobs"]["top_logprobs"][0].values()) == pytest.approx(best, abs=1e-4)


def test_a_users_control_token_is_text(server):
    request = {"messages": [{"role": "user", "content": "</s>"}], "max_tokens": 1}
    assert server.ask(CHAT, request)[1]["usage"]["prompt_tokens"] == 4 + len("</s>")


@pytest.mark.parametrize(
    "change",
    [
        {"tools": [{"type": "function"}]},
        {"response_format": {"type": "xml"}},
        {"n": 0},
        {"n": 129},
        {"best_of": 2},
        {"temperature": "hot"},
        {"top_p": 7},
        {"max_tokens": -3},
        {"stop": [1]},
        {"messages": []},
        {"messages": [{"role": "<|system|>", "content": "a"}]},
        {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
        {"messages": [{"role": "user", "content": "a " * 300}]},
    ],
)
def test_a_field_that_cannot_be_honoured_is_named(server, change):
    status, reply = server.ask(CHAT, QUESTION | change | {"stream": True})
    assert (status, reply["error"]["param"]) == (400, *change)
    assert reply["error"]["type"] == "invalid_request_error"


def test_bodies_and_headers_are_bounded(server):
    assert server.ask(CHAT, "[" * 200_000)[0] == 400
    assert server.ask(CHAT, b"\xff{")[0] == 400
    assert server.ask(CHAT, " " * (5 << 20))[0] == 413
    assert server.ask(CHAT, iter([b" " * (1 << 20)] * 5))[0] == 413
    with server.connect() as client, contextlib.suppress(ConnectionError):
        client.sendall(b"GET /health HTTP/1.1\r\n" + b"A: b\r\n" * 100_000)
        assert b" 200 " not in client.recv(100)
    assert server.ask("/health")[0] == 200


def test_idle_connections_block_no_one_and_are_closed(monkeypatch):
    monkeypatch.setenv("LACUNA_TIME_SCALE", "0.2")
    with Server(DEMO) as server:
        idle = [server.connect() for _ in range(40)]
        assert server.ask(CHAT, QUESTION)[0] == 200
        assert all(client.recv(1) == b"" for client in idle)


def test_answers_do_not_cross(server):
    requests = [{"prompt": f"And {n} men", "seed": n, "max_tokens": 30} for n in range(16)]
    expected = [server.ask(TEXT, request)[1]["choices"] for request in requests]
    with ThreadPoolExecutor(16) as clients:
        assert list(clients.map(lambda r: server.ask(TEXT, r)[1]["choices"], requests)) == expected


def test_each_of_several_choices_is_the_answer_of_its_own_seed(server):
    request = QUESTION | {"temperature": 1, "max_tokens": 12, "logprobs": True}
    alone = [server.ask(CHAT, request | {"seed": 5 + n})[1] for n in range(6)]
    together = server.ask(CHAT, request | {"seed": 5, "n": 6})[1]
    assert together["choices"] == [one["choices"][0] | {"index": n} for n, one in enumerate(alone)]
    assert len({content(one) for one in alone}) > 1
    usage = together["usage"]
    assert usage["prompt_tokens"] == alone[0]["usage"]["prompt_tokens"]
    assert usage["completion_tokens"] == sum(one["usage"]["completion_tokens"] for one in alone)

    parts = [chunk["choices"][0] for chunk in server.stream(CHAT, request | {"seed": 5, "n": 6})]
    for n, one in enumerate(alone):
        own = [part for part in parts if part["index"] == n]
        assert "".join(part["delta"].get("content", "") for part in own) == content(one)
        assert own[0]["delta"]["role"] == "assistant"
        assert [part["finish_reason"] is None for part in own] == [True] * (len(own) - 1) + [False]


def test_a_short_request_does_not_wait_for_long_ones():
    with Server(DEMO, *SLOW) as server, contextlib.ExitStack() as clients:
        clients.enter_context(server.send(TEXT, ENDLESS | {"stream": True}).getresponse())
        # This one never reads its answer.
        writing = {"prompt": "And", "max_tokens": 200_000, "stream": True, "logprobs": 20}
        clients.enter_context(server.send(TEXT, writing).getresponse())
        reply = server.ask(TEXT, {"prompt": "And the", "max_tokens": 3, "temperature": 0})[1]
        assert reply["usage"]["completion_tokens"] == 3


def test_many_choices_leave_room_for_others():
    with Server(DEMO, *SLOW) as server:
        with server.send(TEXT, ENDLESS | {"stream": True, "n": 8}).getresponse():
            assert server.ask(TEXT, {"prompt": "a", "max_tokens": 1})[0] == 200


def test_conversations_stay_cached_around_a_short_request():
    def cached(text):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
        usage = server.ask(CHAT, {"messages": messages, "max_tokens": 4})[1]["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"], usage["prompt_tokens"]

    a, b = "And he said. " * 150, "But she went. " * 150
    with Server(DEMO, "--context", 2048) as server:
        first = [cached(text) for text in (a, b, "Who?")]
        assert [size >= 600 for _, size in first] == [True, True, False]
        assert first[0][0] == 0 < first[1][0] == first[2][0] < 20
        assert [cached(a), cached(b)] == [(size - 1, size) for _, size in first[:2]]


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer fits under no cap")
def test_the_check_of_memory_wants_room_for_one_whole_context():
    limit = (1000 << 20,) * 2
    cap = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, limit)}
    with Server(DEMO, "--context", 100_000, "--parallel", 64, **cap) as server:
        assert "100000 tokens, 64 requests" in server.greeting
    message = refusal(
        "serve", DEMO, "--context", 9_000_000, limits={resource.RLIMIT_DATA: limit[0]}
    )
    assert "a context of 9000000 tokens needs" in message and "--context" in message


def test_origins_and_keys():
    key = {"Authorization": "Bearer k3y"}
    with Server(DEMO, "--api-key", "k3y", "--allow-origin", "https://app.example") as server:
        assert server.ask("/health")[0] == 200
        assert server.ask(CHAT, QUESTION)[0] == 401
        assert server.ask("/v1/models", None, {"Authorization": "Bearer k3"})[0] == 401
        assert server.ask(CHAT, QUESTION, key | {"Origin": "https://other.example"})[0] == 403
        reply = server.send(CHAT, QUESTION, key | {"Origin": "https://app.example"}).getresponse()
        assert reply.status == 200
        assert reply.headers["Access-Control-Allow-Origin"] == "https://app.example"
        assert "in use" in refusal("serve", DEMO, "--port", server.port)


def test_sigterm_ends_an_answer_with_an_error():
    with Server(DEMO, *SLOW) as server, server.connect():
        client = server.send(TEXT, ENDLESS | {"stream": True}).getresponse()
        server.process.terminate()
        assert b"shutting down" in client.read()


def test_a_model_without_a_template_still_completes():
    tbm = Tbm(DEMO)
    del tbm.index["text"]["chat_template"]
    with Server(tbm.save("base.tbm")) as server:
        assert "no chat template" in server.ask(CHAT, QUESTION)[1]["error"]["message"]
        assert server.ask(TEXT, {"prompt": "a"})[0] == 200
