"""Tools in real chat templates, against transformers' apply_chat_template."""

import json
import shutil
from pathlib import Path

import pytest
from harness import shared
from probe import probe
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

WRITE_CALLS = ["gemma4", "llama3.2", "ministral3", "mistral-nemo", "qwen2.5", "qwen3", "qwen3.5"]
PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": 'Such as "Zürich" <b>&\n😀'},
        "days": {"type": "integer", "minimum": 1, "default": 1.5e-9},
        "hourly": {"type": "boolean"},
        "spots": {"type": "array", "items": {"type": "object", "required": ["at"]}},
        "unit": {"type": "string", "enum": ["°C", "°F"], "nullable": True, "default": None},
    },
    "required": ["city"],
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "It's\ta forecast"}},
    {"type": "function", "function": {"name": "clock", "description": "", "strict": True}},
]
TOOLS[0]["function"]["parameters"] = PARAMETERS
ARGUMENTS = {"city": 'Z"ü\n😀}', "days": 2, "hourly": True, "spots": [{"at": 0.5}], "unit": "°C"}
QUESTION = [{"role": "user", "content": "Rain?"}]


def calls_for(name):
    calls = [("weather", ARGUMENTS), ("clock", {})][: 1 if name == "llama3.2" else 2]
    return [
        {"type": "function", "function": {"name": tool, "arguments": given}, "id": f"call0000{i}"}
        for i, (tool, given) in enumerate(calls)
    ]


def as_openai(message):
    message = json.loads(json.dumps(message))
    for call in message.get("tool_calls", []):
        call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        message["content"] = None
    return message


def template_of(name):
    return shared(f"chat-templates/{name}.jinja").read_text()


def reference(name, messages, **options):
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>"
    ).apply_chat_template(
        messages, TOOLS, chat_template=template_of(name), tokenize=False, **options
    )


def rendered(name, messages, **fields):
    request = {"messages": list(map(as_openai, messages)), "tools": TOOLS, **fields}
    return probe("request", template_of(name), request).decode()


def round_trip(name):
    calls = calls_for(name)
    results = [{"role": "tool", "tool_call_id": c["id"], "content": '{"a": "é"}'} for c in calls]
    turn = {"role": "assistant", "content": "", "tool_calls": calls, "reasoning_content": "Hm."}
    return [*QUESTION, turn, *results]


@pytest.mark.parametrize("name", [*WRITE_CALLS, "lfm2.5"])
def test_tools_are_rendered_as_in_transformers(name):
    chats = [QUESTION, [{"role": "system", "content": "Be brief."}, *QUESTION]]
    if name in WRITE_CALLS:
        later = [{"role": "assistant", "content": "No."}, {"role": "user", "content": "Sure?"}]
        chats += [round_trip(name), round_trip(name) + later]
    for messages in chats:
        assert rendered(name, messages) == reference(name, messages, add_generation_prompt=True)


@pytest.mark.parametrize("name", ["gemma3", "lfm2.5", "phi3.5", "smollm2", "smollm3", "tinyllama"])
def test_what_a_template_leaves_out_is_written_in(name):
    prompt = rendered(name, round_trip(name))
    assert json.dumps(TOOLS[0], ensure_ascii=False) in prompt
    assert json.dumps(ARGUMENTS["city"], ensure_ascii=False) in prompt
    assert prompt.count('{"a": "é"}') == 2


def test_words_are_offered_only_where_the_model_may_choose():
    assert "Call weather, clock whenever" in rendered("smollm2", QUESTION)
    assert "in words" not in rendered("smollm2", QUESTION, tool_choice="required")


def test_mistral_gets_ids_that_it_accepts():
    messages = json.loads(json.dumps(round_trip("mistral-nemo")).replace("call0000", "call_long_"))
    assert rendered("mistral-nemo", messages).count('"call_id": "') == 2


@pytest.mark.parametrize("name", WRITE_CALLS)
@pytest.mark.parametrize("tokenizer", ["llama2", "qwen2.5"])
def test_the_calls_that_a_template_writes_are_allowed_and_read(name, tokenizer):
    turn = {"role": "assistant", "content": "", "tool_calls": calls_for(name)}
    whole = reference(name, [*QUESTION, turn])
    starts = [
        whole.find(x, whole.rfind("Rain?")) for x in ("<tool_", "<|tool_call", "[TOOL", '{"na')
    ]
    answer = whole[min(x for x in starts if x >= 0) :]
    for end in ("\n", "<|im_end|>", "<|eot_id|>", "</s>"):
        answer = answer.removesuffix(end)
    Path("text").mkdir()
    shutil.copy(shared(f"tokenizers/{tokenizer}/tokenizer.json"), "text")
    Path("text/chat_template.jinja").write_text(template_of(name))
    request = {"messages": QUESTION, "tools": TOOLS, "reasoning_effort": "none"}
    calls = json.loads(probe("read", "text", [request, answer]))
    assert [(tool, json.loads(arguments)) for tool, arguments in calls] == [
        (call["function"]["name"], call["function"]["arguments"]) for call in turn["tool_calls"]
    ]
