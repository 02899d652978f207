"""The Responses API, the Messages API, and filling in the middle."""

import json

import pytest
from harness import DEMO
from parrot import CALL, CHATML, THINKER, THINKS_THEN_SAYS_OK, make_filler, make_parrot
from serving import CHAT, QUESTION, SLOW, TEXT, Server, content, needs_server

pytestmark = needs_server
RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
LEVEL = {"type": "object", "properties": {"level": {"type": "integer"}}, "required": ["level"]}
ASKED = {"messages": QUESTION["messages"], "max_tokens": 200, "temperature": 0}
CALLER = "{{ tools | tojson }}{{ '<tool_call>' if false }}{{ messages[-1].content }}"


def test_all_apis_give_one_answer(server):
    seeded = {"temperature": 1, "seed": 3}
    expected = content(server.ask(CHAT, ASKED | seeded | {"max_tokens": 12})[1])
    message = server.ask(MESSAGES, ASKED | seeded | {"max_tokens": 12})[1]
    assert (message["content"], message["stop_reason"]) == (
        [{"type": "text", "text": expected}],
        "max_tokens",
    )
    response = server.ask(RESPONSES, {"input": "Who?", "max_output_tokens": 12} | seeded)[1]
    assert response["output"][0]["content"][0]["text"] == expected
    assert (response["status"], response["incomplete_details"]) == (
        "incomplete",
        {"reason": "max_output_tokens"},
    )
    counted = server.ask(MESSAGES + "/count_tokens", ASKED)[1]
    assert counted == {"input_tokens": response["usage"]["input_tokens"]}


def test_a_chat_that_is_too_long_can_be_counted(server):
    long = {"messages": [{"role": "user", "content": "a " * 2000}]}
    assert server.ask(MESSAGES + "/count_tokens", long)[1]["input_tokens"] > 2000


def test_thinking():
    with Server(make_parrot(THINKS_THEN_SAYS_OK, template=THINKER)) as server:
        assert server.ask(MESSAGES, ASKED)[1]["content"] == [{"type": "text", "text": "OK"}]
        events = server.events(
            MESSAGES, ASKED | {"thinking": {"type": "enabled", "budget_tokens": 1024}}
        )
        deltas = [
            (e["index"], *e["delta"].values()) for e in events if e["type"] == "content_block_delta"
        ]
        assert deltas == [(0, "thinking_delta", x) for x in "abc"] + [
            (1, "text_delta", x) for x in "OK"
        ]
        assert events[-2]["delta"]["stop_reason"] == "end_turn"

        events = server.events(RESPONSES, {"input": "Who?", "temperature": 0})
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        output = events[-1]["response"]["output"]
        assert output == [e["item"] for e in events if e["type"] == "response.output_item.done"]
        assert [(x["type"], x["content"][0]["text"]) for x in output] == [
            ("reasoning", "abc"),
            ("message", "OK"),
        ]
        quiet = server.ask(RESPONSES, {"input": "Who?", "reasoning": {"effort": "none"}})[1]
        assert [item["type"] for item in quiet["output"]] == ["message"]


def test_the_stop_sequence_is_named_and_an_answer_may_be_begun():
    with Server(make_parrot(["\n", *"abcd"])) as server:
        reply = server.ask(MESSAGES, ASKED | {"stop_sequences": ["d", "c"]})[1]
        assert (reply["content"][0]["text"], reply["stop_reason"], reply["stop_sequence"]) == (
            "ab",
            "stop_sequence",
            "c",
        )
        begun = [*ASKED["messages"], {"role": "assistant", "content": "b"}]
        assert server.ask(MESSAGES, ASKED | {"messages": begun})[1]["content"][0]["text"] == "cd"


def test_a_call_in_a_message():
    with Server(make_parrot(["?", CALL, "<|im_end|>"], template=CALLER)) as server:
        reply = server.ask(MESSAGES, ASKED | {"tools": [{"name": "lamp", "input_schema": LEVEL}]})[
            1
        ]
    (block,) = reply["content"]
    assert (block["name"], block["input"], reply["stop_reason"]) == (
        "lamp",
        {"level": 7},
        "tool_use",
    )


def test_a_call_of_a_tool_in_a_namespace():
    tool = {"type": "function", "name": "lamp", "parameters": LEVEL}
    request = {"input": "?", "tools": [{"type": "namespace", "name": "home", "tools": [tool]}]}
    chain = ["?", CALL.replace("lamp", "home.lamp"), "<|im_end|>"]
    with Server(make_parrot(chain, template=CALLER), "--temperature", 0) as server:
        (item,) = server.ask(RESPONSES, request)[1]["output"]
    assert (item["namespace"], item["name"], json.loads(item["arguments"])) == (
        "home",
        "lamp",
        {"level": 7},
    )


def test_a_history_of_calls_gives_the_prompt_that_a_chat_gives():
    template = "{{ '<tool_call>' if tools }}{% for m in messages %}{{ m | tojson }}{% endfor %}"
    arguments = '{"level": 7}'
    call = {"id": "c1", "function": {"name": "lamp", "arguments": arguments}}
    chat = [
        {"role": "system", "content": "S"},
        {"role": "user", "content": "Q"},
        {"role": "assistant", "content": "A", "reasoning_content": "T", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "R"},
        {"role": "user", "content": "U"},
    ]
    blocks = [
        {"type": "thinking", "thinking": "T", "signature": ""},
        {"type": "text", "text": "A"},
        {"type": "tool_use", "id": "c1", "name": "lamp", "input": {"level": 7}},
    ]
    result = {
        "type": "tool_result",
        "tool_use_id": "c1",
        "content": [{"type": "text", "text": "R"}],
    }
    messages = [chat[1], {"role": "assistant", "content": blocks}]
    messages.append({"role": "user", "content": [result, {"type": "text", "text": "U"}]})
    items = [
        chat[1],
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "T"}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "A"}]},
        {"type": "function_call", "call_id": "c1", "name": "lamp", "arguments": arguments},
        {"type": "function_call_output", "call_id": "c1", "output": "R"},
        chat[4],
    ]
    with Server(make_parrot(template=template), "--context", 2048) as server:
        size = server.ask(CHAT, {"messages": chat})[1]["usage"]["prompt_tokens"]
        # All but its last token comes from the cache only if the whole prompt is the same.
        usage = server.ask(
            MESSAGES, {"system": [{"type": "text", "text": "S"}], "messages": messages}
        )[1]["usage"]
        assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (1, size - 1)
        usage = server.ask(RESPONSES, {"instructions": "S", "input": items})[1]["usage"]
        assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (
            size,
            size - 1,
        )


def test_schemas(server):
    schema = {"type": "json_schema", "name": "x", "schema": {"enum": ["yes", "no"]}}
    message = server.ask(MESSAGES, ASKED | {"output_config": {"format": schema}})[1]
    response = server.ask(RESPONSES, {"input": "Who?", "text": {"format": schema}})[1]
    for part in (message["content"][0], response["output"][0]["content"][0]):
        assert json.loads(part["text"]) in ("yes", "no")


@pytest.mark.parametrize(
    ("route", "fields", "name"),
    [
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"background": True}, "background"),
        (RESPONSES, {"top_logprobs": 2}, "top_logprobs"),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "web_search"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "a"}]}, "input[0].type"),
        (
            RESPONSES,
            {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
            "input[0].content[0]",
        ),
        (RESPONSES, {"text": {"format": {"type": "xml"}}}, "text.format.type"),
        (
            MESSAGES,
            {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
            "messages[0].content[0]",
        ),
        (MESSAGES, {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "tools[0].type"),
        (MESSAGES, {"mcp_servers": [{}]}, "mcp_servers"),
        (MESSAGES, {"n": 2}, "n: "),
        (MESSAGES, {"mirostat": 2}, "mirostat"),
        (RESPONSES, {"guided_json": {}}, "guided_json"),
        (CHAT, {"suffix": "a"}, "suffix"),
        (TEXT, {"prompt": "a", "suffix": "b"}, "suffix"),
        ("/infill", {"input_prefix": "a", "input_suffix": "b"}, "fill in the middle"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(server, route, fields, name):
    status, reply = server.ask(route, (({"input": "a"} if route == RESPONSES else ASKED) | fields))
    assert status == 400 and name in reply["error"]["message"]


@pytest.mark.parametrize(
    ("route", "word"), [(MESSAGES, b"event: error"), (RESPONSES, b"event: response.failed")]
)
def test_a_stream_that_fails_says_so(route, word):
    long = [{"role": "user", "content": "a " * 50_000}]
    with Server(DEMO, *SLOW) as server:
        stream = server.send(route, {"messages": long, "input": long, "stream": True}).getresponse()
        server.process.terminate()
        assert word in stream.read()


def test_filling_in_the_middle_on_each_route():
    prefix, suffix = "a<|fim_middle|>", "<|im_end|>"
    size = 3 + len(prefix + suffix)
    with Server(make_filler(), "--temperature", 0) as server:
        reply = server.ask(TEXT, {"prompt": prefix, "suffix": suffix})[1]
        assert (reply["choices"][0]["text"], reply["usage"]["prompt_tokens"]) == ("mid", size)
        reply = server.ask("/api/generate", {"prompt": prefix, "suffix": suffix, "stream": False})[
            1
        ]
        assert (reply["response"], reply["prompt_eval_count"]) == ("mid", size)
        request = {"input_prefix": prefix, "input_suffix": suffix}
        reply = server.ask("/infill", request)[1]
        assert (reply["content"], reply["tokens_evaluated"], reply["stop_type"]) == (
            "mid",
            size,
            "eos",
        )
        text = (
            server.send("/infill", request | {"stream": True, "stop": ["d"]})
            .getresponse()
            .read()
            .decode()
        )
        chunks = [json.loads(line[6:]) for line in text.split("\n\n") if line]
        assert [(c["content"], c["stop"]) for c in chunks] == [
            ("m", False),
            ("i", False),
            ("", True),
        ]
        assert chunks[-1]["stopping_word"] == "d"
        shown = server.ask("/api/show", {"model": "parrot"})[1]
        assert "insert" in shown["capabilities"] and ".Suffix" in shown["template"]


def test_an_editors_limits_end_a_middle_at_a_line():
    request = {"input_prefix": "", "input_suffix": "", "temperature": 0}
    with Server(make_filler(["a", "\n    b", "\n  c", "\n d"])) as server:
        for limits, text in (
            ({"n_indent": 0, "t_max_predict_ms": 60_000}, "a\n    b\n  c\n d"),
            ({"n_indent": 2}, "a\n    b\n  c\n "),
            ({"t_max_predict_ms": 1e-9}, "a"),
        ):
            assert server.ask("/infill", request | limits)[1]["content"] == text


def test_the_fields_of_a_chat_completion_count_too(server):
    for route, asked in ((MESSAGES, ASKED), (RESPONSES, {"input": "Who?"})):
        assert '"text": "yes"' in json.dumps(
            server.ask(route, asked | {"grammar": 'root ::= "yes"'})[1]
        )


def test_later_system_messages_join_the_first_if_the_template_refuses_them():
    strict = (
        "{{ raise_exception('no') if 'system' in messages[1:] | map(attribute='role') | list }}"
    )
    later = [{"role": "user", "content": "Q"}, {"role": "system", "content": "T"}]
    with Server(make_parrot(template=strict + CHATML)) as server:
        usage = server.ask(RESPONSES, {"instructions": "S", "input": later})[1]["usage"]
    assert usage["input_tokens"] == len("<system\nS\n\nT>\n<user\nQ>\n<assistant\n")


def test_anthropics_list_of_models(server):
    (model,) = server.ask("/v1/models", None, {"anthropic-version": "2023-06-01"})[1]["data"]
    assert (model["type"], model["id"], model["display_name"]) == ("model", "demo", "demo")
