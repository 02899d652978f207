"""A real model that thinks and calls tools. .ci/slow names it in LACUNA_TEST_THINKER."""

import json
import os

import pytest
from harness import lacuna
from serving import CHAT, Server, calls_of

MODEL = os.environ["LACUNA_TEST_THINKER"]
ROOMS = {"room": {"type": "string", "enum": ["kitchen", "bedroom", "hall"]}}
LIGHT = {
    "name": "set_light",
    "description": "Turn a room's light on.",
    "parameters": {"type": "object", "properties": ROOMS, "required": ["room"]},
}
TOOLS = [{"type": "function", "function": LIGHT}]


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(scope="module")
def answer():
    with Server(MODEL, "--parallel", 1) as server:

        def ask(*messages, **fields):
            request = {"messages": messages, "temperature": 0, "max_tokens": 150, "think": False}
            status, reply = server.ask(CHAT, request | fields)
            assert status == 200, reply
            return reply["choices"][0]["message"]

        yield ask


def test_a_date_is_written_in_the_format_of_its_schema(answer):
    properties = {"sender": {"type": "string"}, "date": {"type": "string", "format": "date"}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    message = answer(user("Invoice from Müller GmbH, 3 March 2026"), json_schema=schema)
    assert json.loads(message["content"]) == {"sender": "Müller GmbH", "date": "2026-03-03"}


def test_a_room_that_is_not_listed_gets_words_and_no_call(answer):
    message = answer(user("Turn on the garage light."), tools=TOOLS)
    assert calls_of(message) == []
    assert "garage" in message["content"]


def test_a_loop_of_thinking_and_calls_ends_in_an_answer(answer):
    question = user("Turn on the hall light.")
    fields = {"tools": TOOLS, "think": True, "thinking_budget_tokens": 100}
    calling = answer(question, **fields)
    assert calls_of(calling) == [("set_light", {"room": "hall"})]
    result = {
        "role": "tool",
        "tool_call_id": calling["tool_calls"][0]["id"],
        "content": "It is on.",
    }
    words = answer(question, calling, result, **fields)["content"]
    assert "light" in words
    assert not words.lstrip().startswith("user")


def test_a_second_system_message_reaches_the_model(answer):
    systems = [{"role": "system", "content": x} for x in ("Be brief.", "The password is quince.")]
    assert "quince" in answer(*systems, user("What is the password?"))["content"].lower()


def test_no_marker_of_thinking_is_in_an_answer():
    flags = "--system", "/think", "--no-thinking", "--temperature", 0, "-n", 40
    words = lacuna("run", MODEL, "What is the capital of France?", *flags).stdout
    assert "Paris" in words
    assert "think>" not in words
