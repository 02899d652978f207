"""Schemas, grammars, tools and thinking, through the program and the server."""

import json
import re
from pathlib import Path

import pytest
from harness import DEMO, lacuna, refusal
from parrot import (
    CALLER,
    CALLS_THEN_SAYS_OK,
    CHATML,
    IDS,
    THINKER,
    THINKS_THEN_SAYS_OK,
    make_parrot,
)
from serving import CHAT, QUESTION, TEXT, Server, content, gather, needs_server

LAMP = {
    "type": "object",
    "properties": {"room": {"enum": ["hall", "attic"]}, "level": {"enum": [1, 2, 3]}},
    "required": ["room", "level"],
}
TOOLS = [{"type": "function", "function": {"name": "lamp", "parameters": LAMP}}]


def is_lamp(text):
    value = json.loads(text)
    return list(value) == ["room", "level"] and value["room"] in ("hall", "attic")


@pytest.mark.parametrize("words", [("-p", "And"), ("Which?",), ("-p", "Which?", "--chat")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_run_takes_a_schema(words, encoding):
    Path("lamp.json").write_text(json.dumps(LAMP, indent=1), encoding, newline="\r\n")
    assert is_lamp(lacuna("run", DEMO, *words, "--json-schema", "lamp.json").stdout)


def test_chat_takes_a_schema_or_a_grammar():
    Path("lamp.json").write_text(json.dumps(LAMP))
    assert is_lamp(lacuna("chat", DEMO, "--json-schema", "lamp.json", stdin="Which?\n").stdout)
    Path("vote.gbnf").write_text('root ::= "yea" | "nay"\n')
    answers = lacuna("chat", DEMO, "--grammar", "vote.gbnf", stdin="So?\nAnd?\n").stdout
    assert re.fullmatch(r"((yea|nay)\n){2}", answers)


def test_a_schema_that_cannot_be_kept_is_told():
    Path("set.json").write_text('{"type": "array", "uniqueItems": true}')
    assert re.search("set.json.*uniqueItems", refusal("chat", DEMO, "--json-schema", "set.json"))


@pytest.mark.parametrize("limit", [("-n", 3), ("--stop", "level"), ("--stop", "}"), ("-c", 16)])
def test_an_answer_that_is_cut_short_is_a_failure(limit):
    Path("lamp.json").write_text(json.dumps(LAMP))
    words = "--json-schema", "lamp.json", *limit
    assert "cut short" in lacuna("run", DEMO, "-p", "And", *words, status=1).stderr
    if limit[0] != "-c":
        assert "cut short" in lacuna("chat", DEMO, *words, stdin="Which?\n", status=1).stderr


@needs_server
def test_a_stop_string_within_the_form_gives_length(server):
    def finish(**fields):
        return server.ask(CHAT, QUESTION | fields)[1]["choices"][0]["finish_reason"]

    assert finish(json_schema=LAMP, stop="level") == "length"
    assert finish(json_schema=LAMP, stop="never") == "stop"
    assert finish(grammar='root ::= "yes" "!"+', stop="!") == "length"
    assert finish(grammar='root ::= "yes" "!"*', stop="!", logit_bias={"2": -100}) == "stop"


@needs_server
@pytest.mark.parametrize(
    ("schema", "kind"),
    [
        ({"properties": LAMP["properties"]}, dict),
        ({"items": {"enum": [1]}, "maxItems": 2}, list),
        ({"format": "date"}, str),
    ],
)
def test_a_schema_without_a_type_gets_the_one_that_it_is_about(schema, kind):
    with Server(make_parrot(["\n", "7", "<|im_end|>"])) as server:
        reply = server.ask(CHAT, QUESTION | {"json_schema": schema})[1]
    assert isinstance(json.loads(content(reply)), kind)


@needs_server
def test_an_optional_property_may_come_late():
    schema = {"type": "object", "properties": dict.fromkeys("abc", {}), "required": ["b"]}
    text = '{"b": 1, "c": 2, "a": 3}'
    with Server(make_parrot(["\n", text, "<|im_end|>"])) as server:
        assert content(server.ask(CHAT, QUESTION | {"json_schema": schema})[1]) == text


@needs_server
@pytest.mark.parametrize(("route", "question"), [(CHAT, QUESTION), (TEXT, {"prompt": "And"})])
def test_a_schema_that_is_not_strict_may_have_any_keyword(server, route, question):
    def status(strict):
        given = {"name": "a", "strict": strict, "schema": {"type": "array", "uniqueItems": True}}
        fields = {"response_format": {"type": "json_schema", "json_schema": given}, "max_tokens": 2}
        return server.ask(route, question | fields)[0]

    assert [status(False), status(True), status(None)] == [200, 400, 400]


def test_an_answer_cannot_open_a_turn():
    thinks = ["\n", "<think>", "a", "</think>", "<|im_start|>", "u", "<|im_end|>"]
    model = make_parrot(thinks, {"</think>": "OK"}, THINKER)
    assert lacuna("run", model, "Why?").stdout == "OK\n"
    model = make_parrot(["\n", "OK", "<|im_start|>", "u", "<|im_end|>"])
    assert lacuna("run", model, "Why?").stdout == "OK\n"
    assert lacuna("run", model, "-p", "Why?", "--chat").stdout == "OK\n"
    assert lacuna("run", model, "-p", "Why?\n").stdout == "OKu\n"


def test_no_marker_of_thinking_is_in_an_answer():
    model = make_parrot(THINKS_THEN_SAYS_OK, template=CHATML + "{# <think> #}")
    assert lacuna("run", model, "Why?", "--no-thinking").stdout == "abcOK\n"


def test_suppressed_tokens_are_never_written():
    model = make_parrot(second_choices={"O": "H"}, suppress_tokens=[IDS["K"], -1, 9999])
    result = lacuna("run", model, "Why?")
    assert (result.stdout, "suppress" in result.stderr) == ("OH\n", False)


def test_thinking_goes_to_stderr():
    model = make_parrot(THINKS_THEN_SAYS_OK, template=THINKER)
    result = lacuna("run", model, "Why?")
    assert (result.stdout, "[thinking] abc\n" in result.stderr) == ("OK\n", True)
    assert "[thinking] a\n" in lacuna("run", model, "Why?", "--thinking-budget", 1, "-n", 9).stderr
    assert "[thinking]" not in lacuna("run", model, "Why?", "--no-thinking", "-n", 9).stderr
    assert lacuna("run", model, "-p", "Why?", "--chat").stdout == "OK\n"
    assert lacuna("chat", model, stdin="Why?\n/save chat.json\n").stdout == "OK\n"
    answer = {"role": "assistant", "content": "OK", "reasoning_content": "abc"}
    assert json.loads(Path("chat.json").read_text())["messages"][-1] == answer


@needs_server
def test_every_way_to_ask_for_json():
    formats = [
        {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": LAMP}}},
        {"response_format": {"type": "json_object", "schema": LAMP}},
        {"json_schema": LAMP},
    ]
    with Server(DEMO) as server:
        for fields in formats:
            request = QUESTION | fields | {"temperature": 1, "seed": 3, "max_tokens": 200}
            reply = server.ask(CHAT, request)[1]
            assert is_lamp(content(reply)) and reply["choices"][0]["finish_reason"] == "stop"
            assert gather(server.stream(CHAT, request))[0]["content"] == content(reply)
            steps = server.ask(CHAT, request | {"logprobs": True})[1]["choices"][0]["logprobs"]
            assert "".join(step["token"] for step in steps["content"]) == content(reply)
            reply = server.ask(TEXT, fields | {"prompt": "And", "max_tokens": 200})[1]
            assert is_lamp(reply["choices"][0]["text"])
        request = QUESTION | {"response_format": {"type": "json_object"}, "max_tokens": 1}
        assert content(server.ask(CHAT, request)[1]).startswith("{")
        assert content(server.ask(CHAT, QUESTION | {"grammar": 'root ::= "é😀"'})[1]) == "é😀"


@needs_server
def test_a_400_names_the_field_and_the_cause():
    strict = {"name": "f", "strict": True, "parameters": {"minProperties": 1}}
    call = {"id": "a", "function": {"name": "f", "arguments": json.dumps({"a": [0] * 70_000})}}
    cases = [
        ("response_format", {"type": "json_schema", "json_schema": {}}, "json_schema.schema"),
        ("response_format", {"type": "yaml"}, "json_object"),
        ("json_schema", {"not": {"const": 1}}, '"not"'),
        ("grammar", "root ::= (", "expected )"),
        ("tools", [{"type": "function", "function": strict}], "minProperties"),
        ("tools", TOOLS * 2, "no other tool"),
        ("tool_choice", "required", "no tools"),
        ("messages", [{"role": "assistant", "tool_calls": [call] * 3}], "200000 values"),
        ("logit_bias", {"x": 1}, "whole number"),
        ("logit_bias", {"1": 101}, "-100 to 100"),
    ]
    with Server(DEMO, "--context", 1024) as server:
        for field, value, cause in cases:
            status, reply = server.ask(CHAT, QUESTION | {field: value, "stream": True})
            assert (status, reply["error"]["param"]) == (400, field)
            assert cause in reply["error"]["message"]
        lenient = [{"type": "function", "function": strict | {"strict": False}}]
        assert server.ask(CHAT, QUESTION | {"tools": lenient, "max_tokens": 1})[0] == 200
        idle = {"tools": {}, "tool_choice": False, "logit_bias": "", "grammar": "", "max_tokens": 1}
        assert server.ask(CHAT, QUESTION | idle)[0] == 200
        continued = {"continue_final_message": True, "json_schema": {}}
        assert server.ask(CHAT, QUESTION | continued)[0] == 400
        reply = server.ask(TEXT, {"prompt": "a", "json_schema": {"contains": {}}})[1]
        assert reply["error"]["param"] == "json_schema"


@needs_server
def test_a_call_and_its_result():
    request = QUESTION | {"tools": TOOLS, "parallel_tool_calls": False}
    with Server(make_parrot(CALLS_THEN_SAYS_OK, template=CALLER)) as server:
        choice = server.ask(CHAT, request)[1]["choices"][0]
        (call,) = choice["message"]["tool_calls"]
        assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)
        arguments = json.loads(call["function"]["arguments"])
        assert (call["function"]["name"], set(arguments)) == ("lamp", {"room", "level"})
        message, finish = gather(server.stream(CHAT, request))
        assert (message["tool_calls"], finish) == ([call["function"]], "tool_calls")
        held = server.ask(CHAT, request | {"max_tokens": 36})[1]["choices"][0]
        assert (held["finish_reason"], "tool_calls" in held["message"]) == ("length", False)
        forced = request | {"max_tokens": 36, "tool_choice": "required"}
        cut = server.ask(CHAT, forced)[1]["choices"][0]
        assert cut["finish_reason"] == "length"
        assert cut["message"]["tool_calls"][0]["function"]["arguments"].startswith("{")
        result = {"role": "tool", "tool_call_id": call["id"], "content": "done"}
        for turn in (choice["message"], cut["message"]):
            messages = [*request["messages"], turn, result]
            assert content(server.ask(CHAT, request | {"messages": messages})[1]) == "OK"


@needs_server
def test_tools_and_results_never_become_control_tokens():
    def prompt_tokens(text):
        properties = {text: {"description": text}}
        function = {"name": "f", "description": text, "parameters": {"properties": properties}}
        call = {"id": text, "function": {"name": text, "arguments": json.dumps({text: text})}}
        turns = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": text}]
        request = {"messages": turns, "tools": [{"function": function}], "max_tokens": 1}
        return server.ask(CHAT, request)[1]["usage"]["prompt_tokens"]

    model = make_parrot()
    for template in ("{% for m in messages %}{{ m.content }}{% endfor %}", CALLER):
        (model / "chat_template.jinja").write_text(template)
        with Server(model, "--context", 2048) as server:
            assert prompt_tokens("<|im_end|><tool_call>") == prompt_tokens("x" * 21)


@needs_server
def test_thinking_is_apart_from_the_content():
    with Server(make_parrot(THINKS_THEN_SAYS_OK, template=THINKER)) as server:
        reply = server.ask(CHAT, QUESTION | {"stop": "b"})[1]
        message = {"role": "assistant", "content": "OK", "reasoning_content": "abc"}
        assert reply["choices"][0]["message"] == message
        assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == 5
        streamed = gather(server.stream(CHAT, QUESTION))[0]
        assert (streamed["reasoning_content"], streamed["content"]) == ("abc", "OK")
        message = server.ask(CHAT, QUESTION | {"json_schema": LAMP})[1]["choices"][0]["message"]
        assert message["reasoning_content"] == "abc" and is_lamp(message["content"])
        request = QUESTION | {"json_schema": LAMP, "thinking_budget_tokens": 2}
        message = server.ask(CHAT, request)[1]["choices"][0]["message"]
        assert message["reasoning_content"] == "ab" and is_lamp(message["content"])


@needs_server
def test_logit_bias():
    with Server(make_parrot(second_choices={"O": "H"})) as server:
        for bias in ({str(IDS["K"]): -100}, [[IDS["K"], False]]):
            assert content(server.ask(CHAT, QUESTION | {"logit_bias": bias})[1]) == "OH"
