"""What holds on every route: the connections, the limits, the defaults, the log and the metrics."""

import json
import time

import pytest
from harness import DEMO
from parrot import CHATML, THINKER, THINKS_THEN_SAYS_OK, make_parrot
from serving import CHAT, QUESTION, SLOW, TEXT, Server, content, needs_server, wait_until

pytestmark = needs_server
HEALTH = b"GET /health HTTP/1.1\r\n\r\n"


def chats(text):
    """A request of each route that chats, for an answer of one token."""
    messages = [{"role": "user", "content": text}]
    brief = {"options": {"num_predict": 1}, "stream": False, "truncate": False}
    return {
        CHAT: {"messages": messages, "max_tokens": 1},
        "/v1/responses": {"input": text, "max_output_tokens": 1},
        "/v1/messages": {"messages": messages, "max_tokens": 1},
        "/api/chat": {"messages": messages} | brief,
        "/api/generate": {"prompt": text} | brief,
    }


POSTS = [*chats(""), TEXT, "/v1/embeddings", "/v1/messages/count_tokens", "/infill"]
POSTS += ["/api/embed", "/api/embeddings", "/api/show", "/api/pull"]


def message_of(route, reply):
    """It checks that an error has its API's shape."""
    if route.startswith("/api/"):
        return reply["error"] + ""
    assert (reply.get("type") == "error") == route.startswith("/v1/messages")
    return reply["error"]["message"]


def prompt_tokens(reply):
    usage = reply.get("usage", {})
    if "cache_read_input_tokens" in usage:
        return usage["input_tokens"] + usage["cache_read_input_tokens"]
    return usage.get("prompt_tokens") or usage.get("input_tokens") or reply["prompt_eval_count"]


def test_one_connection_carries_many_requests(server):
    connection = server.send("/health")
    connection.getresponse().read()
    own = connection.sock
    for body, status in (({"stream": True}, 200), ({"n": 0}, 400), ({}, 200)):
        connection.request("POST", CHAT, json.dumps(QUESTION | {"max_tokens": 3} | body))
        response = connection.getresponse()
        assert (response.status, bool(response.read()), connection.sock) == (status, True, own)


def test_requests_that_are_sent_at_once_are_answered_in_order(server):
    body = json.dumps(QUESTION | {"max_tokens": 50})
    first = f"POST {CHAT} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    with server.connect() as client:
        client.sendall(
            first + b"HEAD / HTTP/1.1\r\n\r\nGET /health HTTP/1.1\r\nConnection: close\r\n\r\n"
        )
        replies = client.makefile("rb").read().split(b"HTTP/1.1 200 OK")[1:]
    assert b"chat.completion" in replies[0]
    assert replies[1].endswith(b"\r\n\r\n") and replies[2].endswith(b'{"status":"ok"}')


def test_a_body_that_was_not_read_is_never_taken_for_a_request(server):
    with server.connect() as client:
        client.sendall(
            b"POST /nowhere HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(HEALTH) + HEALTH
        )
        reply = client.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 404") and reply.count(b"HTTP/1.1") == 1


def test_a_client_that_awaits_leave_to_send(server):
    with server.connect() as client:
        client.sendall(
            b"POST /api/chat HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
        )
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(b"{}")
        assert client.recv(100).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("route", POSTS)
def test_the_limits_of_a_body_hold_on_each_route(server, route):
    for body, status, word in (
        (" " * ((4 << 20) + 1), 413, "4194304"),
        (json.dumps({"other": [0] * 300_000}), 400, "limit"),
        ("[" * 1000, 400, "body"),
    ):
        got, reply = server.ask(route, body)
        assert got == status and word in message_of(route, reply)


def test_each_route_needs_the_key_and_refuses_other_origins():
    gets = ["/metrics", "/v1/models", "/api/tags", "/api/ps", "/api/version"]
    with Server(DEMO, "--api-key", "k3y") as server:
        for route in [*POSTS, *gets, "/api/delete"]:
            body = None if route in gets else {}
            status, reply = server.ask(route, body, {"X-Api-Key": "k3"})
            assert status == 401 and "key" in message_of(route, reply)
            assert (
                server.ask(route, body, {"X-Api-Key": "k3y", "Origin": "http://a.test"})[0] == 403
            )
        assert (
            server.ask("/v1/messages?beta=true", chats("a")["/v1/messages"], {"X-Api-Key": "k3y"})[
                0
            ]
            == 200
        )


@pytest.mark.parametrize("route", chats(""))
def test_a_prompt_that_is_too_long_is_refused_on_each_route(server, route):
    status, reply = server.ask(route, chats("a " * 2000)[route])
    assert status == 400 and "context" in message_of(route, reply)


def test_all_routes_share_the_queue_and_a_client_that_leaves_frees_it():
    with Server(DEMO, *SLOW, "--parallel", 1, "--max-queue", 0) as server:
        for streamed, body in chats("a " * 50_000).items():
            with server.send(streamed, body | {"stream": True}).getresponse():
                assert {server.ask(route, other)[0] for route, other in chats("a").items()} == {429}
            wait_until(lambda: server.metrics()["requests_active"] == 0)


def test_the_servers_defaults_hold_on_each_route():
    with Server(make_parrot(), "--system", "Be brief.") as server:
        counts = {
            prompt_tokens(server.ask(route, body)[1]) for route, body in chats("Who?").items()
        }
        assert counts == {len("<system\nBe brief.>\n<user\nWho?>\n<assistant\n")}
        own = {"messages": [{"role": "developer", "content": "A"}, *QUESTION["messages"]]}
        assert prompt_tokens(server.ask(CHAT, own)[1]) == len(
            "<system\nA>\n<user\nWho?>\n<assistant\n"
        )
        status, reply = server.ask(CHAT, {"messages": [{"role": "user"}]})
        assert status == 400 and "messages[0].content" in reply["error"]["message"]


def test_a_request_outranks_the_sampling_flags():
    with Server(DEMO, "--temperature", 1.5, "--seed", 4, "-n", 9) as flagged, Server(DEMO) as plain:
        question = {"messages": QUESTION["messages"]}
        same = question | {"temperature": 1.5, "seed": 4, "max_tokens": 9}
        expected = content(plain.ask(CHAT, same)[1])
        assert content(flagged.ask(CHAT, question)[1]) == expected
        assert (
            flagged.ask("/api/chat", question | {"stream": False})[1]["message"]["content"]
            == expected
        )
        assert flagged.ask("/v1/messages", question)[1]["content"][0]["text"] == expected
        other = QUESTION | {"max_tokens": 20}
        assert (
            content(flagged.ask(CHAT, other)[1]) == content(plain.ask(CHAT, other)[1]) != expected
        )


def test_a_request_outranks_no_thinking():
    with Server(make_parrot(THINKS_THEN_SAYS_OK, template=THINKER), "--no-thinking") as server:
        for fields, thinking in (
            ({}, None),
            ({"reasoning_effort": "high"}, "abc"),
            ({"chat_template_kwargs": {"enable_thinking": True}}, "abc"),
        ):
            message = server.ask(CHAT, QUESTION | fields)[1]["choices"][0]["message"]
            assert (message["content"], message.get("reasoning_content")) == ("OK", thinking)


def test_the_log_has_a_line_for_each_request_and_none_of_its_text():
    with Server(make_parrot(template=CHATML)) as server:
        for route, body in chats("my secret").items():
            server.ask(route + "?key=secret", body | {"model": "secret\n"})
        server.ask(CHAT, {"messages": [{"role": "secret"}]})
        with server.connect() as client:
            client.sendall(b"GET /\xc2\x9b2J HTTP/1.1\r\n\r\n")
            client.recv(100)
    lines = server.log.splitlines()
    assert (
        len(lines) == len(chats("")) + 2 and "secret" not in server.log and "\x9b" not in server.log
    )
    assert any(
        '127.0.0.1 "POST /api/chat" 200 ' in line and "generated=1" in line for line in lines
    )


def test_a_log_that_nobody_reads_stops_nothing(server):
    connection = server.send("/health")
    for _ in range(1500):
        assert connection.getresponse().read() == b'{"status":"ok"}'
        connection.request("GET", "/health")


def test_the_metrics():
    with Server(f'a "b"\\={make_parrot()}') as server:
        usages = [server.ask(CHAT, QUESTION)[1]["usage"] for _ in range(2)]
        server.ask(CHAT, {})
        server.ask("/secret")
        wait_until(lambda: 'requests_total{route="other",status="404"}' in server.metrics())
        metrics = server.metrics()
    route, model = f'route="{CHAT}"', r'{model="a \"b\"\\"}'
    assert metrics[f'requests_total{{{route},status="200"}}'] == 2
    assert metrics[f'request_duration_seconds_bucket{{{route},le="+Inf"}}'] == 3
    assert metrics["prompt_tokens_total" + model] == sum(u["prompt_tokens"] for u in usages)
    assert metrics["generated_tokens_total" + model] == 2 * len("OK>")
    assert 0 < metrics["model_bytes" + model] <= metrics["memory_taken_bytes"]


def test_half_an_emoji_is_a_replacement_character(server):
    def tokens(text):
        return server.ask(TEXT, f'{{"prompt": "{text}", "max_tokens": 1}}')[1]["usage"][
            "prompt_tokens"
        ]

    assert tokens(r"a\ud83d b\uDE00\ud83d") == tokens(r"a\ufffd b\ufffd\ufffd")
    assert tokens(r"\ud83d\ude00") == tokens(r"\ufffd") + 1  # It has four bytes.
    assert tokens(r"\\ud83d") == tokens(r"\u005cud83d")


def test_a_request_that_trickles_in_does_not_delay_the_end():
    with Server(DEMO) as server, server.connect() as client:
        client.sendall(b"POST /api/chat HTTP/1.1\r\nContent-Length: 100000\r\n\r\n")
        server.process.terminate()
        with pytest.raises(ConnectionError):
            for _ in range(5000):
                client.sendall(b" ")
                time.sleep(0.01)
