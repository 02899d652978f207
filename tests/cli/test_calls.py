"""A constraint makes a call valid, and never makes it another call."""

import json

import pytest
from parrot import CHATML, IDS, make_parrot
from serving import CHAT, QUESTION, Server, calls_of, gather, needs_server

pytestmark = needs_server
SIGNS = {
    "hermes": "<tool_call>",
    "llama": '"parameters": dictionary',
    "qwen3.5": "<parameter=",
    "gemma4": "<|tool_call>",
    "lfm": "List of tools: ",
    "ministral": "[ARGS]",
    "mistral": "[TOOL_CALLS]",
    "granite": "<|tool_call|>",
    "described": "",
}
ROOM = {"type": "string", "enum": ["kitchen", "living_room"]}
LEVEL = {"type": "integer", "maximum": 100}
LAMP = {"type": "object", "properties": {"room": ROOM, "level": LEVEL}, "required": ["room"]}
TURNS = "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}?"


def written(name, arguments, tool="lamp"):
    """A call as each family writes it."""
    text = json.dumps(arguments)
    call = f'{{"name": "{tool}", "arguments": {text}}}'
    pairs = arguments.items()
    tags = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in pairs)
    bare = ",".join(f"{key}:{json.dumps(value)}" for key, value in pairs).replace('"', '<|"|>')
    keywords = ", ".join(f"{key}={value!r}" for key, value in pairs)
    return {
        "hermes": f"<tool_call>\n{call}\n</tool_call>",
        "llama": f'{{"name": "{tool}", "parameters": {text}}}',
        "qwen3.5": f"<tool_call>\n<function={tool}>\n{tags}</function>\n</tool_call>",
        "gemma4": f"<|tool_call>call:{tool}{{{bare}}}<tool_call|>",
        "lfm": f"<|tool_call_start|>[{tool}({keywords})]<|tool_call_end|>",
        "ministral": f"[TOOL_CALLS]{tool}[ARGS]{text}",
        "mistral": f"[TOOL_CALLS][{call}]",
        "granite": f"<|tool_call|>[{call}]",
        "described": f"<tool_call>[{call}]</tool_call>",
    }[name]


def answer(name, pieces, parameters=LAMP, *, opening="", strict=False, **fields):
    """The model writes the pieces. Where it may not write the first, it says No."""
    pieces = [pieces] if isinstance(pieces, str) else pieces
    last = opening or "?"
    template = f"{{#{SIGNS[name]}#}}{TURNS.replace('?', last)}"
    model = make_parrot([last, *pieces, "<|im_end|>"], {last: "No."}, template)
    tool = {"name": "lamp", "parameters": parameters, "strict": strict}
    request = QUESTION | {"tools": [{"type": "function", "function": tool}], "max_tokens": 60}
    with Server(model, "--context", 2048) as server:
        status, reply = server.ask(CHAT, request | fields)
        assert status == 200, reply
        streamed, finish = gather(server.stream(CHAT, request | fields))
    message = reply["choices"][0]["message"]
    assert finish == reply["choices"][0]["finish_reason"]
    assert streamed["tool_calls"] == [call["function"] for call in message.get("tool_calls", [])]
    assert streamed["content"] == (message["content"] or "")
    return calls_of(message), message["content"], message.get("reasoning_content")


def calls(*arguments):
    return [("lamp", given) for given in arguments], None, None


DECLINED = [], "No.", None


@pytest.mark.parametrize("name", SIGNS)
def test_a_forbidden_value_gives_words_and_no_call(name):
    assert answer(name, written(name, {"room": "garage"})) == DECLINED


@pytest.mark.parametrize("name", SIGNS)
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_arguments_come_in_any_order(name, choice):
    arguments = {"level": 5, "room": "kitchen"}
    text = written(name, arguments)
    if choice == "required":
        # Its opener is forced, so the last token of that must lead on to the rest.
        start = {"llama": 0, "ministral": 12, "mistral": 12}.get(name, text.find(">") + 1)
        opener = text[:start] if text.startswith("<tool_call>") else text[start - 1 : start]
        text = [opener, text[start:]] if start else text
    got = answer(name, text, tool_choice=choice)
    assert got == calls(arguments) and list(got[0][0][1]) == ["level", "room"]


@pytest.mark.parametrize(
    ("arguments", "tool"),
    [
        ({"room": "kitchen", "level": 150}, "lamp"),
        ({"room": "kitchen", "level": 2.5}, "lamp"),
        ({"room": "kitchen", "level": "full"}, "lamp"),
        ({"room": "kitchen 2"}, "lamp"),
        ({"room": None}, "lamp"),
        ({"level": 1}, "lamp"),
        ({"room": "kitchen"}, "fan"),
    ],
)
def test_nothing_else_is_bent_either(arguments, tool):
    assert answer("hermes", written("hermes", arguments, tool)) == DECLINED


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"room": "Living Room"}, {"room": "living_room"}),
        ({"room": "kitchen", "level": "5"}, {"room": "kitchen", "level": 5}),
        ({"room": "kitchen", "level": 5.0}, {"room": "kitchen", "level": 5}),
        ({"level": None, "room": "kitchen"}, {"room": "kitchen"}),
        ({"Room": "kitchen"}, {"room": "kitchen"}),
        ({"room": "kitchen", "fade": True}, {"room": "kitchen", "fade": True}),
    ],
)
@pytest.mark.parametrize("name", ["hermes", "qwen3.5"])
def test_another_spelling_is_the_same_call(name, given, meant):
    got = answer(name, written(name, given))
    assert got == calls(meant) and json.dumps(got[0][0][1]) == json.dumps(meant)


@pytest.mark.parametrize(
    ("schema", "given", "meant"),
    [
        ({"type": "string"}, "3.10", '"3.10"'),
        ({"type": "integer"}, "9007199254740993.0", "9007199254740993"),
        ({"type": "integer"}, "1e3", "1000"),
        ({"type": "number"}, "0.12345678901234567890123", "0.12345678901234567890123"),
        ({"enum": ["on", "off"]}, '"ON"', '"on"'),
        ({"enum": ["MW", "kW"]}, '"mW"', None),
        ({"enum": ["MB", "Mb"]}, '"mb"', None),
        ({"type": "string", "pattern": "^[a-z_]+$"}, '"My Notes"', None),
    ],
)
def test_another_spelling_is_never_another_value(schema, given, meant):
    text = written("hermes", {"x": 0}).replace("0", given)
    got = answer("hermes", text, {"properties": {"x": schema}, "required": ["x"]})
    assert got == (calls({"x": json.loads(meant)}) if meant else DECLINED)


def close_call(first, second, template=TURNS, **fields):
    """The calls of a model that likes its first way to go on only 3 nats better than the second."""
    start, end = '<tool_call>\n{"name": "lamp", "arguments": {"room": "', "}}\n</tool_call>"
    chain = ["?", start, first, end, "<|im_end|>"]
    model = make_parrot(chain, {start: second, second: end}, "{#<tool_call>#}" + template, 0.27)
    tools = [{"function": {"name": "lamp", "parameters": LAMP}}]
    with Server(model, "--context", 2048) as server:
        status, reply = server.ask(CHAT, QUESTION | {"tools": tools, "max_tokens": 20} | fields)
    assert status == 200, reply
    return [arguments for _, arguments in calls_of(reply["choices"][0]["message"])]


def test_an_argument_that_is_not_listed_does_not_become_one_that_is():
    got = close_call('kitchen", "fade": 30', 'kitchen", "level": 30')
    assert got == [{"room": "kitchen", "fade": 30}]


def test_a_bias_counts_toward_what_the_model_wants():
    garage = len(IDS) + 1
    assert close_call('garage"', 'kitchen"') == []
    assert close_call('garage"', 'kitchen"', logit_bias={garage: -100}) == [{"room": "kitchen"}]


def test_a_model_that_would_open_a_turn_is_asked_for_words_and_makes_no_call():
    call = written("hermes", {"room": "kitchen"})
    opening = "{{ '!' if 'in words.' in messages[-1].content else '?' }}"
    template = "{#<tool_call>#}" + CHATML + opening
    chain = ["?", "<|im_start|>", "u", "<|im_end|>", "!", "Done.", "<|endoftext|>"]
    model = make_parrot(chain, {"?": call, "Done.": "<|im_end|>"}, template)
    with Server(model, "--context", 2048) as server:
        request = {"tools": [{"function": {"name": "lamp", "parameters": LAMP}}], "max_tokens": 5}
        message = server.ask(CHAT, QUESTION | request)[1]["choices"][0]["message"]
    assert (calls_of(message), message["content"]) == ([], "Done.")


def test_a_template_may_demand_a_system_message():
    demand = "{% if messages[0].role != 'system' %}{{ raise_exception('no') }}{% endif %}"
    messages = [{"role": "system", "content": "Be brief."}, *QUESTION["messages"]]
    assert close_call('kitchen"', "x", demand + TURNS, messages=messages) == [{"room": "kitchen"}]


def test_a_strict_tool_takes_no_unlisted_argument():
    assert answer("hermes", written("hermes", {"room": "kitchen", "x": 1}), strict=True) == DECLINED


def test_of_several_calls_only_those_that_fit_are_made_and_words_tell_of_the_rest():
    texts = [written("hermes", {"room": room}) for room in ("kitchen", "garage", "living_room")]
    made = calls({"room": "kitchen"}, {"room": "living_room"})[0]
    words = "I left out a call, since no tool accepts it with those values."
    assert answer("hermes", texts) == (made, words, None)


def test_words_after_a_call_that_is_not_made_are_dropped():
    pieces = ["Sure.", written("hermes", {"room": "garage"}), "It is on."]
    assert answer("hermes", pieces)[:2] == ([], "Sure.\n\nSure.")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("llama", '\n{\n  "name": "lamp",\n  "parameters": {\n    "room": "kitchen"\n  }\n}'),
        ("llama", '{"parameters":{"room":"kitchen"},"name":"lamp"}'),
        ("llama", '{ "type": "function", "name": "lamp", "parameters": {"room": "kitchen"}}'),
        ("hermes", '<tool_call>{"name":"lamp","arguments":{"room":"kitchen"}}</tool_call>'),
        ("hermes", '<tool_call>\n{"arguments": {"room": "kitchen"}, "name": "lamp"}\n</tool_call>'),
        ("mistral", '[TOOL_CALLS] [ {"name": "lamp", "arguments": {"room": "kitchen"}} ]'),
        (
            "qwen3.5",
            "<tool_call><function=lamp><parameter=room>kitchen</parameter></function></tool_call>",
        ),
    ],
)
def test_a_call_may_be_spaced_and_ordered_in_any_way(name, text):
    assert answer(name, text) == calls({"room": "kitchen"})


@pytest.mark.parametrize("name", sorted(SIGNS.keys() - {"llama"}))
def test_an_empty_line_may_stand_between_calls(name):
    first, second = {"room": "kitchen"}, {"room": "living_room"}
    pieces = [written(name, first), "\n\n", written(name, second)]
    assert answer(name, pieces) == calls(first, second)


def test_llama_may_answer_with_json_that_has_a_name():
    assert answer("llama", '{"name": "Bo", "age": 3}') == ([], '{"name": "Bo", "age": 3}', None)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "integer", "nullable": True}, None),
        (ROOM | {"nullable": True}, None),
        ({"type": "object", "properties": {}}, {"door": "front"}),
        ({"type": "object", "properties": {"a": LEVEL}}, {"b": 2, "a": 1}),
        ({"type": "integer"}, 10**25 + 1),
        ({"type": "string"}, "10115"),
    ],
)
@pytest.mark.parametrize("name", ["hermes", "qwen3.5", "lfm"])
def test_what_the_schema_allows_comes_through(name, schema, value):
    parameters = {"properties": {"x": schema}, "required": ["x"]}
    assert answer(name, written(name, {"x": value}), parameters) == calls({"x": value})


@pytest.mark.parametrize(("by", "value"), [("code", "12"), ("floor", 12)])
def test_a_later_argument_decides_the_type_of_a_bare_one(by, value):
    def option(kind, type_name):
        properties = {"by": {"const": kind}, "value": {"type": type_name}}
        return {"properties": properties, "required": ["by", "value"]}

    union = {"anyOf": [option("code", "string"), option("floor", "integer")]}
    text = written("qwen3.5", {"value": 12, "by": by})
    assert answer("qwen3.5", text, union, strict=True) == calls({"value": value, "by": by})


@pytest.mark.parametrize(
    "parameters",
    [
        {"type": "object", "properties": {"n": {"type": "int", "required": True}}},
        {"type": "dict", "properties": {"n": "integer"}, "required": "n"},
        {"properties": {"n": {"type": "string", "enum": [1, 2]}}},
        {"properties": {"n": {"$ref": "#/missing", "minimum": "0", "enum": []}}},
        {"n": {"type": "integer"}},
        {"type": "string"},
    ],
)
def test_a_slip_in_a_tool_that_is_not_strict_is_passed_over(parameters):
    assert answer("hermes", written("hermes", {"n": 1}), parameters) == calls({"n": 1})


def test_only_the_allowed_tools_are_called():
    tools = [{"type": "function", "function": {"name": name}} for name in ("lamp", "fan")]

    def allowing(mode, tool):
        choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [tool]}}
        return answer("hermes", written("hermes", {}), tools=tools, tool_choice=choice)

    assert allowing("auto", tools[0]) == calls({})
    assert allowing("auto", tools[1]) == DECLINED
    assert allowing("required", tools[1])[0] == [("fan", {})]


KITCHEN = written("hermes", {"room": "kitchen"})


@pytest.mark.parametrize(
    ("pieces", "wanted"),
    [
        (["Hm.", KITCHEN], ([("lamp", {"room": "kitchen"})], None, "Hm.")),
        (["Hm.", KITCHEN, "</think>"], ([("lamp", {"room": "kitchen"})], None, "Hm.")),
        (["Hm.", KITCHEN, "</think>", "Later."], ([], "Later.", "Hm." + KITCHEN)),
        (
            [KITCHEN, " No.", "</think>", written("hermes", {"room": "living_room"})],
            ([("lamp", {"room": "living_room"})], None, KITCHEN + " No."),
        ),
    ],
)
def test_a_call_within_the_thinking_counts_if_no_answer_follows(pieces, wanted):
    assert answer("hermes", pieces, opening="<think>") == wanted
