"""The real granite-4.0-350m against transformers. LACUNA_TEST_GRANITE is its folder."""

import json
import os

import pytest
import torch
from harness import distance, lacuna, logits, shared, tokens_of
from serving import CHAT, Server
from transformers import AutoModelForCausalLM, AutoTokenizer

FOLDER = os.environ.get("LACUNA_TEST_GRANITE")
pytestmark = [
    pytest.mark.skipif(not FOLDER, reason="needs Granite: set LACUNA_TEST_GRANITE"),
    pytest.mark.xdist_group("granite"),  # So that it is converted once.
]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "The weather in a city", "parameters": CITY}


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    path = tmp_path_factory.mktemp("granite") / "int8.tbm"
    lacuna("convert", FOLDER, "-o", path, "--dtype", "int8")
    yield path
    path.unlink()


@pytest.mark.parametrize(
    "options", [("--temperature", 0), ("--repetition-penalty", 1.2), ("--json-schema", "city.json")]
)
def test_a_screened_head_gives_the_answer_of_the_exact_one(int8, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "city.json").write_text(json.dumps({"type": "array", "items": CITY, "minItems": 5}))
    words = (
        "run",
        int8,
        "Nenne fünf Städte, und beschreibe sie.",
        "-n",
        200,
        "--seed",
        3,
        *options,
    )
    answer = lacuna(*words).stdout
    assert len(answer) > 60
    assert answer == lacuna(*words, "--exact-logits").stdout


def test_a_screened_head_calls_the_tools_of_the_exact_one(int8):
    def answers(*options):
        request = {"tools": [{"type": "function", "function": WEATHER}], "max_tokens": 40}
        questions = ["Who was Mozart?", "Wie ist das Wetter in Köln?", "Is it raining at 59N 10E?"]
        with Server(int8, *options) as server:
            for seed, question in enumerate(2 * questions):
                asked = {"messages": [{"role": "user", "content": question}], "seed": seed}
                message = server.ask(CHAT, request | asked)[1]["choices"][0]["message"]
                yield message["content"], [c["function"] for c in message.get("tool_calls", [])]

    screened = list(answers())
    assert any(calls for _, calls in screened)
    assert screened == list(answers("--exact-logits"))


def test_logits_over_real_text(int8):
    text = shared("wikitext-2/test.txt").read_text()[:3000]
    tokens = tokens_of(FOLDER, text)
    assert tokens == AutoTokenizer.from_pretrained(FOLDER).encode(text)
    tokens = tokens[:512]
    reference = AutoModelForCausalLM.from_pretrained(FOLDER, dtype=torch.float32)
    with torch.no_grad():
        expected = reference(torch.tensor([tokens])).logits[0]
    exact = distance(logits(FOLDER, tokens=tokens), expected.numpy())
    theirs = expected.log_softmax(-1)
    ours = torch.tensor(logits(int8, tokens=tokens)).log_softmax(-1)
    divergence = (theirs.exp() * (theirs - ours)).sum(-1).mean().item()
    print("distance:", exact, "KL in int8:", divergence)
    assert exact < 0.003
    assert divergence < 0.005


def test_a_tool_round_trip(int8):
    messages = [{"role": "user", "content": "What is the weather in Oslo?"}]
    tools = [{"type": "function", "function": WEATHER}]
    request = {"messages": messages, "tools": tools, "temperature": 0, "max_tokens": 60}
    with Server(int8) as server:
        message = server.ask(CHAT, request)[1]["choices"][0]["message"]
        (call,) = message["tool_calls"]
        assert call["function"]["name"] == "get_weather"
        assert json.loads(call["function"]["arguments"]) == {"city": "Oslo"}
        result = {"role": "tool", "tool_call_id": call["id"], "content": '{"celsius": 17}'}
        messages += [message, result]
        assert "17" in server.ask(CHAT, request)[1]["choices"][0]["message"]["content"]


def test_it_fills_in_the_middle_as_in_transformers(int8):
    prefix, suffix = "def add(a, b):\n    ", "\n    return total\n"
    tokenizer = AutoTokenizer.from_pretrained(FOLDER)
    tokens = tokenizer.encode(f"<|fim_prefix|>{prefix}<|fim_suffix|>{suffix}<|fim_middle|>")
    reference = AutoModelForCausalLM.from_pretrained(FOLDER, dtype=torch.float32)
    written = reference.generate(torch.tensor([tokens]), max_new_tokens=5, do_sample=False)
    want = tokenizer.decode(written[0, len(tokens) :], skip_special_tokens=True)
    request = {"input_prefix": prefix, "input_suffix": suffix, "temperature": 0, "n_predict": 5}
    with Server(int8) as server:
        reply = server.ask("/infill", request)[1]
    assert (reply["content"], reply["tokens_evaluated"]) == (want, len(tokens))
    assert "a + b" in want
