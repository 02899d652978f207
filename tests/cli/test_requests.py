"""What clients of other servers send."""

import json
import os
import shutil
import socket

import pytest
from harness import DEMO, edit_json, saved_and_converted
from parrot import CHATML, IDS, MARKERS, added_token, make_parrot
from serving import CHAT, QUESTION, TEXT, Server, content, needs_server

pytestmark = needs_server


def answer(server, **fields):
    status, reply = server.ask(CHAT, QUESTION | {"max_tokens": 6} | fields)
    assert status == 200, reply
    return content(reply)


def prompt_tokens(server, text):
    request = {"messages": [{"role": "user", "content": text}], "max_tokens": 1}
    return server.ask(CHAT, request)[1]["usage"]["prompt_tokens"]


def read_all(client):
    return b"".join(iter(lambda: client.recv(1 << 16), b""))


def post(version, body):
    text = json.dumps(body)
    return f"POST {CHAT} HTTP/{version}\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


def test_special_tokens_stop_by_their_text_or_their_id():
    with Server(make_parrot(["\n", "a", "<pad>", "b", "c"])) as server:
        assert answer(server) == "abc"
        assert answer(server, stop="<pad>") == "a"
        assert answer(server, stop=["<pad>b"]) == "a"
        assert answer(server, stop=["<pad>z"]) == "abc"
        assert answer(server, stop_token_ids=[IDS["<pad>"]]) == "a"


def test_no_limit_and_no_eos():
    with Server(make_parrot()) as server:
        assert answer(server, max_tokens=-1) == "OK"
        assert answer(server, ignore_eos=True) == "OKxyx"


def test_a_request_outranks_the_generation_config():
    loop = (["\n", "A", "B", "A"], {"B": "."}, "{{ messages[0].content }}\n\n")
    for model in saved_and_converted(make_parrot(*loop, repetition_penalty=2)):
        with Server(model) as server:
            assert answer(server) == "AB."
            assert answer(server, repetition_penalty=None) == "AB."
            assert answer(server, repetition_penalty=1) == "ABABAB"
            assert answer(server, repeat_penalty=1) == "ABABAB"
            assert answer(server, repeat_last_n=1) == "ABABAB"
            assert answer(server, repeat_last_n=2) == "AB."


def test_variables_of_the_template_and_an_answer_that_is_begun():
    template = CHATML + "{% if enable_thinking is false %}:{% endif %}{{ note }}"
    with Server(make_parrot(["\n", "T", ":", "Y", "e", "s"], template=template)) as server:
        assert answer(server) == "T:Yes"
        assert answer(server, chat_template_kwargs={"enable_thinking": False}) == "Yes"
        begun = [*QUESTION["messages"], {"role": "assistant", "content": "Y"}]
        assert answer(server, messages=begun, continue_final_message=True) == "es"
        # A variable is a user's text too.
        request = QUESTION | {"chat_template_kwargs": {"note": "<pad>"}}
        usage = server.ask(CHAT, request)[1]["usage"]
        assert usage["prompt_tokens"] == prompt_tokens(server, "Who?") + len("<pad>")


def test_a_typed_marker_is_text_though_the_file_calls_it_not_special():
    folder = make_parrot(template=CHATML + "{% if tools %}<tool_call>{% endif %}")
    edit_json(folder / "tokenizer.json", added_tokens=[added_token(m, False) for m in MARKERS])
    for model in saved_and_converted(folder):
        with Server(model) as server:
            for marker in ("<|im_start|>", "<|im_end|>", "<tool_call>"):
                assert prompt_tokens(server, marker) == prompt_tokens(server, "a" * len(marker))


def test_the_template_knows_every_named_token():
    folder = make_parrot(template="{{ pad_token }}{{ sep_token }}{{ messages[0].content }}")
    edit_json(folder / "tokenizer_config.json", pad_token="<pad>", sep_token="<tool_call>")
    for model in saved_and_converted(folder):
        with Server(model) as server:
            assert prompt_tokens(server, "a") == 3


@pytest.mark.parametrize(
    ("field", "asking", "idle"),
    [
        ("grammar_lazy", True, False),
        ("guided_json", {}, ""),
        ("mirostat", 2, 0),
        ("add_special_tokens", True, False),
        ("typical_p", 0.5, 1),
        ("guided_choice", ["a"], []),
    ],
)
def test_a_known_field_is_never_ignored(server, field, asking, idle):
    status, reply = server.ask(CHAT, QUESTION | {field: asking})
    assert (status, reply["error"]["param"]) == (400, field)
    assert answer(server, **{field: idle, "unheard_of": asking}) == answer(server)


def test_keys_and_origins_as_people_write_them():
    with Server(DEMO, "--api-key", "pa%55word", "--allow-origin", "http://A.test:80/") as server:
        for scheme in ("Bearer", "bearer"):
            headers = {"Authorization": f"{scheme} pa%55word", "Origin": "http://a.test"}
            assert server.ask("/v1/models", None, headers)[0] == 200
        assert server.ask("/v1/models", None, {"Authorization": "Bearer paUword"})[0] == 401
    with Server(DEMO, "--api-key", "") as server:
        assert "no key" in server.greeting


def test_http_1_0_gets_no_chunks(server):
    with server.connect() as client:
        client.sendall(post("1.0", QUESTION | {"stream": True, "max_tokens": 3}))
        head, body = read_all(client).split(b"\r\n\r\n", 1)
    assert b"chunked" not in head
    assert body.startswith(b"data: {") and body.endswith(b"data: [DONE]\n\n")


def test_a_client_that_half_closes_is_answered(server):
    with server.connect() as client:
        client.sendall(post("1.1", QUESTION | {"max_tokens": 100}))
        client.shutdown(socket.SHUT_WR)
        head, body = read_all(client).split(b"\r\n\r\n", 1)
    assert head.startswith(b"HTTP/1.1 200")
    assert content(json.loads(body)) == answer(server, max_tokens=100)


@pytest.mark.parametrize("seed", [2**63, 2**64 - 1, -5])
def test_any_64_bit_seed(server, seed):
    assert answer(server, seed=seed, temperature=2) == answer(server, seed=seed, temperature=2)


def test_routes_without_their_version(server):
    assert content(server.ask("/chat/completions", QUESTION | {"max_tokens": 6})[1]) == answer(
        server
    )
    assert server.ask("/models") == server.ask("/v1/models")


def test_the_sampled_token_always_has_its_logprob(server):
    for count in (0, 1):
        request = {"prompt": "And", "logprobs": count, "temperature": 2, "top_k": 0, "seed": 1}
        scores = server.ask(TEXT, request)[1]["choices"][0]["logprobs"]
        tops = zip(scores["top_logprobs"], scores["tokens"], strict=True)
        assert [top[token] for top, token in tops] == scores["token_logprobs"]


def test_a_model_may_be_touched_or_renamed_over():
    with Server(shutil.copyfile(DEMO, "live.tbm")) as server:
        before = answer(server)
        os.utime("live.tbm", (1, 1))
        assert answer(server) == before
        shutil.move(shutil.copyfile(__file__, "new.tbm"), "live.tbm")
        assert answer(server) == before
