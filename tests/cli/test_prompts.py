"""All that a request says reaches the model, or the request is refused."""

import json
from pathlib import Path

import pytest
from gguf_files import KEYS, TEXT_KEYS, gguf_model
from harness import edit_json, lacuna, refusal, saved_and_converted, tokens_of
from parrot import CHATML, THINKER, make_parrot
from serving import CHAT, QUESTION, Server, needs_server
from vocabularies import NORMAL, PIECES, gguf_vocabulary

TURNS = "{% for m in messages %}[{{ m.role[0] }}:{{ m.content }}]{% endfor %}"
ONE_SYSTEM_TURN = TURNS.replace(
    "messages %}", "messages if m.role != 'system' or m == messages[0] %}"
)


def turns(*pairs):
    return [{"role": role, "content": text} for role, text in pairs]


def prompt_tokens(server, **fields):
    status, reply = server.ask(CHAT, QUESTION | {"max_tokens": 1} | fields)
    assert status == 200, reply
    return reply["usage"]["prompt_tokens"]


def is_prompt(server, text, **fields):
    """The parrot has a token for each character, and only the same prompt is found in its cache."""
    salt = {"cache_salt": text[-1000:], "max_tokens": 1}
    count = prompt_tokens(server, **fields, **salt)
    usage = server.ask("/v1/completions", {"prompt": text} | salt)[1]["usage"]
    return (usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]) == (
        count,
        count - 1,
    )


@needs_server
@pytest.mark.parametrize(
    ("template", "messages", "prompt"),
    [
        (ONE_SYSTEM_TURN, [("system", "A"), ("system", "B"), ("user", "C")], "[s:A\n\nB][u:C]"),
        (
            ONE_SYSTEM_TURN,
            [("user", "A"), ("assistant", "B"), ("system", "C"), ("user", "D")],
            "[u:A][a:B][u:C\n\nD]",
        ),
        (ONE_SYSTEM_TURN, [("user", "A"), ("system", "B")], "[u:A\n\nB]"),
        (
            TURNS.replace("messages %}", "messages if m.role != 'tool' %}"),
            [("system", "A"), ("tool", "B"), ("user", "C")],
            "[s:A][u:The tool said: B\n\nC]",
        ),
        (TURNS, [("user", "A"), ("system", "B"), ("user", " ")], "[u:A][s:B][u: ]"),
    ],
)
def test_a_message_that_a_template_drops_joins_another(template, messages, prompt):
    with Server(make_parrot(template=template)) as server:
        assert is_prompt(server, prompt, messages=turns(*messages))


def test_a_template_that_shows_no_message_is_refused():
    model = make_parrot(template="{{ messages | length }}")
    assert "leaves out this user message" in refusal("run", model, "Why?")


@needs_server
def test_a_chat_is_shown_its_schema_if_there_is_room():
    schema = {"type": "string", "format": "uuid"}
    shown = "[u:Who?\n\nAnswer with JSON that fits this schema:\n%s]"
    with Server(make_parrot(template=TURNS)) as server:
        assert is_prompt(server, shown % json.dumps(schema), json_schema=schema)
        assert is_prompt(server, shown % json.dumps(schema), format=schema)
        many = {"type": "integer", "enum": list(range(1000))}
        assert is_prompt(server, shown % '{"type": "integer"}', json_schema=many)
        assert is_prompt(server, "[u:Who?]", json_schema=schema | {"title": "x" * 300})
        assert is_prompt(server, "[u:Who?]", format="json")


@needs_server
@pytest.mark.parametrize("read", ["reasoning_content", "reasoning", "thinking"])
def test_earlier_thinking_has_three_names(read):
    template = TURNS.replace("{{ m.content }}", f"{{{{ m.{read} }}}}{{{{ m.content }}}}")
    with Server(make_parrot(template=template)) as server:
        for sent in ("reasoning_content", "reasoning", "thinking"):
            messages = [{"role": "assistant", "content": "B", sent: "A"}, *QUESTION["messages"]]
            assert is_prompt(server, "[a:AB][u:Who?]", messages=messages)


@needs_server
def test_every_way_to_switch_thinking():
    template = THINKER + "{% if enable_thinking %}!{% endif %}"
    with Server(make_parrot(template=template)) as server:
        usual = prompt_tokens(server)
        for off, on in [
            ({"think": False}, {"think": "high"}),
            ({"enable_thinking": False}, {"think": True}),
            ({"reasoning": {"effort": "none"}}, {"reasoning": {"effort": "low"}}),
            ({"reasoning": {"enabled": False}}, {"reasoning": {"max_tokens": 9}}),
            ({"thinking": {"type": "disabled"}}, {"thinking": {"type": "enabled"}}),
        ]:
            assert [prompt_tokens(server, **x) - usual for x in (off, on)] == [2, 1]


@needs_server
@pytest.mark.parametrize("number", [2**63, 10**30 + 1, -(10**25) - 1])
def test_a_large_integer_keeps_its_digits(number):
    template = TURNS + "{{ messages[0].tool_calls }}<tool_call>"
    function = {"name": "f", "arguments": json.dumps({"n": number})}
    messages = [{"role": "assistant", "tool_calls": [{"function": function}]}]
    with Server(make_parrot(template=template)) as server:
        call = f'{{"name": "f", "arguments": {{"n": {number}}}}}'
        prompt = f"[a:<tool_call>\n{call}\n</tool_call>]<tool_call>"
        assert is_prompt(server, prompt, messages=messages)


@needs_server
def test_a_refusal_is_an_answer():
    with Server(make_parrot(template=TURNS)) as server:
        for fields in ({"content": [{"type": "refusal", "refusal": "No"}]}, {"refusal": "No"}):
            assert is_prompt(server, "[a:No]", messages=[{"role": "assistant"} | fields])


@needs_server
def test_a_schema_with_a_date_says_how_to_write_one():
    schema = {"format": "date"}
    shown = f"Who?\n\nAnswer with JSON that fits this schema:\n{json.dumps(schema)}"
    advice = "Write each date as YYYY-MM-DD, with the year first."
    with Server(make_parrot(template=TURNS)) as server:
        assert is_prompt(server, f"[u:{shown}\n{advice}]", json_schema=schema)


@needs_server
def test_other_apis_names_are_honoured(server):
    def said(**fields):
        return server.ask(CHAT, QUESTION | {"max_tokens": 12} | fields)[1]["choices"]

    assert said(random_seed=1, temperature=2) == said(seed=1, temperature=2)
    assert said(stop="zz", stop_sequences=["e"]) == said(stop="e") != said()


@needs_server
@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"messages": [{"role": "user", "content": "See?", "images": ["aGk="]}]}, "images"),
        ({"messages": [{"role": "assistant", "function_call": {"name": "f"}}]}, "function_call"),
        ({"options": {"temperature": 0}}, "options"),
        ({"system": "Be brief."}, "system"),
        ({"format": "yaml"}, "format"),
        ({"text": {"format": {"type": "json_object"}}}, "text"),
        ({"think": 3}, "think"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(server, fields, name):
    status, reply = server.ask(CHAT, QUESTION | fields)
    assert status == 400 and name in reply["error"]["message"]


def gguf_with(**keys):
    Path("model.gguf").write_bytes(gguf_model(KEYS | TEXT_KEYS | keys))
    return "model.gguf"


@needs_server
def test_the_template_named_tool_use_is_for_requests_with_tools():
    plain = "{{ messages[0].content }}"
    with_tools = "{# <tool_call> #}{{ tools[0].function.name }}" + plain
    listed = make_parrot()
    (listed / "chat_template.jinja").unlink()
    named = [{"name": "default", "template": plain}, {"name": "tool_use", "template": with_tools}]
    edit_json(listed / "tokenizer_config.json", chat_template=named)
    gguf = gguf_with(**{"tokenizer.chat_template.tool_use": with_tools})

    def check(model):
        with Server(model) as server:
            tools = [{"type": "function", "function": {"name": "cc"}}]
            assert prompt_tokens(server, tools=tools) - prompt_tokens(server) == 2

    for model in (*saved_and_converted(listed), gguf):
        check(model)
    (listed / "chat_template.jinja").write_text(plain)
    (listed / "additional_chat_templates").mkdir()
    (listed / "additional_chat_templates/tool_use.jinja").write_text(with_tools)
    check(listed)


@needs_server
@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("mistral-v7-tekken", "[SYSTEM_PROMPT]A[/SYSTEM_PROMPT][INST]B[/INST]C</s>[INST]D[/INST]"),
        ("mistral-v3", "[INST] A\n\nB[/INST] C</s>[INST] D[/INST]"),
    ],
)
def test_a_template_may_be_the_name_of_a_format(name, prompt):
    messages = turns(("system", "A"), ("user", "B"), ("assistant", "C"), ("user", "D"))
    with Server(gguf_with(**{"tokenizer.chat_template": name})) as server:
        assert is_prompt(server, prompt, messages=messages)


def test_an_unknown_name_is_no_template():
    model = gguf_with(**{"tokenizer.chat_template": "orion"})
    assert '"orion", which names no format' in refusal("run", model, "Why?")


@pytest.mark.parametrize(("piece", "is_whole"), [("<start_of_turn>", True), ("<other>", False)])
def test_a_marker_of_the_template_is_one_token_whatever_its_type(piece, is_whole):
    others = {"tokenizer.chat_template": "<start_of_turn>" + CHATML}
    Path("text.gguf").write_bytes(gguf_vocabulary([*PIECES, (piece, -9.0, NORMAL)], others))
    tokens = json.loads(lacuna("tokenize", "--tokenizer", "text.gguf", "-p", piece).stdout)
    assert (len(PIECES) in tokens) == is_whole


def test_scores_may_be_whole_numbers():
    expected = tokens_of(gguf_with(), "ab a")
    scores = [int(score) for score in TEXT_KEYS["tokenizer.ggml.scores"]]
    assert tokens_of(gguf_with(**{"tokenizer.ggml.scores": scores}), "ab a") == expected


def test_a_gguf_file_may_suppress_tokens():
    count = len(TEXT_KEYS["tokenizer.ggml.tokens"])
    model = gguf_with(**{"tokenizer.ggml.suppress_tokens": list(range(count - 1))})
    assert lacuna("run", model, "-p", "ab", "-n", 5).stdout == "ccccc\n"
