"""No request ends the server, or takes the memory that small ones need."""

import contextlib
import json
import random
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import DEMO, IS_SANITIZED, peak_megabytes
from serving import CHAT, ENDLESS, QUESTION, SLOW, TEXT, Server, needs_server

pytestmark = [needs_server, pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer takes memory")]
BRIEF = QUESTION | {"max_tokens": 1}
ENUM = {"json_schema": {"enum": [f"{i * 7919 % 10**6:06}" for i in range(20_000)]}}
AMBIGUOUS = {"json_schema": {"type": "string", "pattern": "^.*a.{200}$"}}
LOGPROBS = {"n": 128, "max_tokens": 185, "logprobs": True, "top_logprobs": 20, "ignore_eos": True}
TOOL = {"properties": {f"argument{i}": {"maxLength": i} for i in range(100)}}
LARGEST = [
    (CHAT, QUESTION | LOGPROBS),
    (TEXT, {"prompt": "And"} | LOGPROBS | {"logprobs": 20, "top_logprobs": None, "n": 40}),
    (CHAT, BRIEF | ENUM | {"n": 128}),
    (CHAT, QUESTION | AMBIGUOUS | {"max_tokens": 20, "n": 4}),
    (CHAT, BRIEF | {"other": [[]] * 199_000, "padding": "x" * 3_000_000}),
    (CHAT, BRIEF | {"messages": [{"role": "user", "content": "ab " * 320}] * 4000}),
    (CHAT, BRIEF | {"logit_bias": [[1, 0]] * 66_000, "n": 128}),
    (
        CHAT,
        BRIEF
        | {"tools": [{"function": {"name": f"t{i}", "parameters": TOOL}} for i in range(128)]},
    ),
    ("/v1/embeddings", {"model": "demo", "input": ["a"] * 2048}),
]


def capped(megabytes):
    limit = (megabytes * 10**6,) * 2
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, limit)}


def status_of(server, route, body):
    response = server.send(route, body).getresponse()
    text = response.read()
    assert text.startswith(b'{"error"') == (response.status != 200)
    return response.status


@pytest.mark.parametrize("megabytes", [100, 170, 300, 1000])
def test_the_largest_requests_under_a_cap(megabytes):
    mix = random.Random(megabytes).sample(LARGEST * 2, 2 * len(LARGEST))
    with Server(DEMO, "--context", 256, **capped(megabytes)) as server:
        with ThreadPoolExecutor(6) as clients:
            jobs = [clients.submit(status_of, server, route, json.dumps(x)) for route, x in mix]
            for job in jobs:
                assert job.result() in (200, 400, 503)
                assert server.ask(CHAT, BRIEF)[0] == 200
        assert 200 in {job.result() for job in jobs}


def test_large_replies_share_one_budget():
    with Server(DEMO, "--context", 256) as server, ThreadPoolExecutor(8) as clients:
        jobs = [clients.submit(status_of, server, *LARGEST[0]) for _ in range(8)]
        assert {job.result() for job in jobs} == {200, 503}
        assert peak_megabytes(server.process) < 200


def test_waiting_grammars_share_it_too():
    with Server(DEMO, *SLOW, "--parallel", 1) as server:
        running = server.send(TEXT, ENDLESS | {"stream": True}).getresponse()
        waiting = [
            server.send(CHAT, BRIEF | ENUM | {"stream": True}).getresponse() for _ in range(30)
        ]
        assert {client.status for client in waiting} == {200, 503}
        assert peak_megabytes(server.process) < 200
        running.close()
        assert server.ask(CHAT, BRIEF)[0] == 200


def test_an_ambiguous_pattern_is_answered_or_else_is_the_requests_fault():
    patterns = [{"pattern": f"^.*{letter}.{{{200 + i}}}$"} for i, letter in enumerate("aeiost")]
    with Server(DEMO) as server:
        assert server.ask(CHAT, QUESTION | AMBIGUOUS)[0] == 200
        status, reply = server.ask(CHAT, QUESTION | {"json_schema": {"allOf": patterns}})
        assert status == 400 and "too complex" in reply["error"]["message"]
        assert peak_megabytes(server.process) < 100


def test_slow_uploads_take_only_what_has_come(server):
    head = f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
    with contextlib.ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(server.connect()).sendall(head + b"186a0\r\n" + b" " * 100_000)
        assert server.ask(CHAT, json.dumps(BRIEF).ljust(3_000_000))[0] == 200
