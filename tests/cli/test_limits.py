"""Both sides of each limit in docs/server.md. tests/outside has those of time."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import DEMO, IS_SANITIZED, peak_megabytes
from serving import CHAT, ENDLESS, QUESTION, SLOW, TEXT, Server, needs_server

pytestmark = needs_server
BRIEF = QUESTION | {"max_tokens": 1}
TURN = {"role": "user", "content": ""}
BODY_BYTES = 4 << 20


def count_values(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return 1 + sum(map(count_values, value if isinstance(value, list) else []))


@pytest.fixture(scope="module")
def roomy():
    with Server(DEMO, "--context", 10_000) as running:
        yield running


@pytest.mark.parametrize(
    ("limit", "fields"),
    [
        (128, lambda n: {"n": n}),
        (20, lambda n: {"logprobs": True, "top_logprobs": n}),
        (64, lambda n: {"stop": ["z"] * n}),
        (1024, lambda n: {"stop": "z" * n}),
        (256, lambda n: {"stop_token_ids": [2] * n}),
        (4096, lambda n: {"messages": [TURN] * n, "max_tokens": 0}),
        (4096, lambda n: {"messages": [TURN | {"content": [{"type": "text", "text": ""}] * n}]}),
        (1000, lambda n: {"chat_template_kwargs": {f"v{i}": 0 for i in range(n)}}),
        (256 << 10, lambda n: {"chat_template_kwargs": {"a": "x" * (n - len('{"a":""}'))}}),
        (210_000, lambda n: {"other": [0] * (n - count_values(BRIEF) - 2)}),
    ],
)
def test_a_limit_of_a_field(roomy, limit, fields):
    status, reply = roomy.ask(CHAT, BRIEF | fields(limit))
    assert status == 200, reply
    status, reply = roomy.ask(CHAT, BRIEF | fields(limit + 1))
    assert status == 400
    assert str(limit) in reply["error"]["message"]


def test_the_logprobs_of_a_whole_reply(roomy):
    request = QUESTION | {"n": 100, "logprobs": True, "top_logprobs": 19, "stop": list("aeiou ")}
    assert roomy.ask(CHAT, request | {"max_tokens": 250})[0] == 200
    status, reply = roomy.ask(CHAT, request | {"max_tokens": 251})
    assert (status, reply["error"]["param"]) == (400, "n")
    assert roomy.stream(CHAT, request | {"max_tokens": 251})


@pytest.mark.parametrize("is_chunked", [False, True])
def test_the_body(server, is_chunked):
    for size, status in ((BODY_BYTES, 200), (BODY_BYTES + 1, 413)):
        body = json.dumps(BRIEF).ljust(size).encode()
        assert server.ask(CHAT, iter([body]) if is_chunked else body)[0] == status


def test_the_headers(server):
    for size, status in ((32 << 10, b" 200 "), ((32 << 10) + 1, b" 400 ")):
        with server.connect() as client:
            client.sendall(b"GET /health HTTP/1.1\r\nCookie: ".ljust(size - 4, b"a") + b"\r\n\r\n")
            assert status in client.recv(100)


def test_the_prompt():
    with Server(DEMO, "--context", 32) as server:
        assert server.ask(TEXT, {"prompt": [9] * 31})[1]["usage"]["completion_tokens"] >= 1
        status, reply = server.ask(TEXT, {"prompt": [9] * 32})
        assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")


@pytest.mark.parametrize(
    ("options", "limit"), [((), 128), (("--parallel", 20, "--max-queue", 100), 136)]
)
def test_the_connections(options, limit):
    with Server(DEMO, *options) as server, contextlib.ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(limit + 1)]
        assert b" 503 " in clients[-1].recv(100)
        clients[-2].sendall(b"GET /health HTTP/1.1\r\n\r\n")
        assert b" 200 " in clients[-2].recv(100)


@pytest.mark.parametrize(("options", "limit"), [((), 2 + 32), (("--max-queue", 1), 2 + 1)])
def test_the_queue_and_that_clients_who_leave_free_it(options, limit):
    with Server(DEMO, *SLOW, "--parallel", 2, *options) as server:
        # The headers of a stream come once it has its slot.
        request = ENDLESS | {"stream": True}
        clients = [server.send(TEXT, request).getresponse() for _ in range(limit)]
        assert {client.status for client in clients} == {200}
        assert server.ask(TEXT, {"prompt": "a"})[0] == 429
        for client in clients:
            client.close()
        while (status := server.ask(TEXT, {"prompt": "a"})[0]) == 429:
            time.sleep(0.05)
        assert status == 200


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer takes memory of its own")
@pytest.mark.parametrize(
    ("route", "fields"),
    [
        (TEXT, lambda: {"prompt": "ab " * 1_333_000}),
        (TEXT, lambda: {"prompt": "q" * 4_000_000}),
        (TEXT, lambda: {"prompt": [1] * 1_333_000}),
        (CHAT, lambda: {"messages": [TURN | {"content": "ab " * 1_333_000}]}),
        (CHAT, lambda: {"messages": [TURN | {"content": "ab " * 320}] * 4000}),
        (CHAT, lambda: BRIEF | {"other": [{}] * 1_000_000}),
    ],
)
def test_many_large_bodies_take_little_memory(route, fields):
    body = json.dumps(fields())
    with Server(DEMO, "--context", 512) as server, ThreadPoolExecutor(16) as clients:
        replies = [clients.submit(server.ask, route, body) for _ in range(16)]
        assert server.ask(CHAT, BRIEF)[0] == 200
        assert {reply.result()[0] for reply in replies} == {400}
        assert peak_megabytes(server.process) < 200


def test_large_bodies_that_stall_hold_up_no_small_one(server):
    start = f"POST {CHAT} HTTP/1.1\r\nContent-Length: {BODY_BYTES}\r\n\r\n".ljust(100_000).encode()
    with contextlib.ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(server.connect()).sendall(start)
        assert server.ask(CHAT, json.dumps(BRIEF).ljust(64 << 10))[0] == 200
