"""The clients of Ollama's API, the Messages API and the Responses API, unchanged."""

import asyncio
import json
from typing import Literal

import agents
import anthropic
import ollama
import openai
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.responses import Response, ResponseStreamEvent
from parrot_store import ABLE_JINJA, ANSWER, CALL, LIGHT, MARKERS, ROOM, THOUGHT, write_parrot
from pydantic import BaseModel, TypeAdapter
from serving import Server

QUESTION = [{"role": "user", "content": "Light!"}]
# Without it, these packages take whatever comes.
STRICT = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
ANTHROPIC_TOOLS = [{"name": "light", "description": LIGHT["description"], "input_schema": ROOM}]
RESPONSES_TOOLS = [{"type": "function", "strict": True} | LIGHT]
THINKING = {"type": "enabled", "budget_tokens": 1024}
whole_and_streamed = pytest.mark.parametrize("is_streamed", [False, True])


class Place(BaseModel):
    room: Literal["hall", "attic"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    model = write_parrot(folder / "able.gguf", ABLE_JINJA, MARKERS)
    with Server(f"able={model}", env={"XDG_CACHE_HOME": str(folder)}) as running:
        running.url = f"http://127.0.0.1:{running.port}"
        yield running


def checked_events(server, path, request, kind):
    """The stream's events, none of which needs a conversion to be of the package's type."""
    response = server.send(path, request | {"stream": True}).getresponse()
    assert response.headers.get_content_type() == "text/event-stream"
    events = []
    for block in response.read().decode().strip().split("\n\n"):
        fields = dict(line.split(": ", 1) for line in block.splitlines())
        events.append(kind.validate_json(fields["data"], strict=True))
        assert fields["event"] == events[-1].type
    return events


def outline(events):
    """Their types, with a run of the same type as one."""
    types = [event.type.removeprefix("response.") for event in events]
    return [kind for kind, before in zip(types, [None, *types], strict=False) if kind != before]


def test_ollama_streams_an_answer(server):
    client = ollama.Client(server.url)
    *pieces, last = client.chat("able", QUESTION, stream=True, think=True)
    assert [piece.message.content for piece in pieces if piece.message.content] == [
        "Hello",
        " world",
    ]
    assert "".join(piece.message.thinking or "" for piece in pieces) == THOUGHT
    assert not any(piece.done for piece in pieces)
    assert (last.done, last.done_reason, last.eval_count) == (True, "stop", 8)
    pieces = client.generate("able", "Hi", stream=True, think=False)
    assert "".join(piece.response for piece in pieces) == ANSWER


@whole_and_streamed
def test_ollama_calls_a_tool(server, is_streamed):
    def light(room: str) -> str:
        """Switches a light on."""
        return f"The {room} is lit."

    def ask(*messages):
        reply = ollama.Client(server.url).chat(
            "able", [*QUESTION, *messages], tools=[light], stream=is_streamed
        )
        return [piece.message for piece in (reply if is_streamed else [reply])]

    (message,) = [message for message in ask() if message.tool_calls]
    (call,) = message.tool_calls
    assert call.function.model_dump() == CALL
    result = {"role": "tool", "tool_name": "light", "content": light(**call.function.arguments)}
    assert "".join(message.content for message in ask(message, result)) == ANSWER


def test_ollama_manages_models(server):
    client = ollama.Client(server.url)
    (listed,) = client.list().models
    assert {"completion", "tools", "thinking"} <= set(client.show(listed.model).capabilities)
    assert client.generate(listed.model).done_reason == "load"
    assert [running.model for running in client.ps().models] == [listed.model]
    reply = client.chat(listed.model, QUESTION, format=Place.model_json_schema(), think=False)
    assert Place.model_validate_json(reply.message.content)
    with pytest.raises(ollama.ResponseError) as refusal:
        client.chat(listed.model, QUESTION, keep_alive="soon")
    assert refusal.value.status_code == 400
    assert "keep_alive" in refusal.value.error


@pytest.mark.parametrize(
    ("path", "fields", "kind"),
    [
        ("/api/chat", {"messages": QUESTION, "logprobs": True}, ollama.ChatResponse),
        (
            "/api/chat",
            {"messages": QUESTION, "tools": [{"type": "function", "function": LIGHT}]},
            ollama.ChatResponse,
        ),
        ("/api/generate", {"prompt": "Hi"}, ollama.GenerateResponse),
    ],
)
def test_ollamas_types(server, path, fields, kind):
    lines = server.send(path, {"model": "able"} | fields).getresponse().readlines()
    pieces = [kind.model_validate_json(line, strict=True) for line in lines]
    assert [piece.done for piece in pieces] == [False] * (len(pieces) - 1) + [True]


@pytest.fixture
def messages(server):
    return anthropic.Anthropic(base_url=server.url, **STRICT).messages


def test_anthropic_streams_an_answer(messages):
    request = {"model": "able", "messages": QUESTION, "system": "Be brief.", "thinking": THINKING}
    with messages.stream(max_tokens=2000, **request) as stream:
        assert list(stream.text_stream) == ["Hello", " world"]
        message = stream.get_final_message()
    thinking, text = message.content
    assert (thinking.thinking, text.text, message.stop_reason) == (THOUGHT, ANSWER, "end_turn")
    usage = message.usage
    assert usage.output_tokens == 8
    read = usage.input_tokens + (usage.cache_read_input_tokens or 0)
    assert messages.count_tokens(**request).input_tokens == read


@whole_and_streamed
def test_anthropic_calls_a_tool(messages, is_streamed):
    def ask(*turns):
        request = {"model": "able", "max_tokens": 100, "tools": ANTHROPIC_TOOLS}
        if not is_streamed:
            return messages.create(messages=[*QUESTION, *turns], **request)
        with messages.stream(messages=[*QUESTION, *turns], **request) as stream:
            return stream.get_final_message()

    message = ask()
    (call,) = message.content
    assert (call.name, call.input, message.stop_reason) == (*CALL.values(), "tool_use")
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "done"}
    answer = ask(
        {"role": "assistant", "content": message.content}, {"role": "user", "content": [result]}
    )
    assert (answer.content[-1].text, answer.stop_reason) == (ANSWER, "end_turn")


def test_anthropic_ends_and_errors(messages):
    request = {"model": "able", "messages": QUESTION, "thinking": {"type": "disabled"}}
    assert messages.create(max_tokens=1, **request).stop_reason == "max_tokens"
    stopped = messages.create(max_tokens=9, stop_sequences=["never", "world"], **request)
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "world")
    parsed = messages.parse(max_tokens=500, output_format=Place, **request).parsed_output
    assert isinstance(parsed, Place)
    with pytest.raises(anthropic.BadRequestError) as refusal:
        messages.create(max_tokens=9, **request | {"messages": "Hi"})
    error = anthropic.types.ErrorResponse.model_validate(refusal.value.body).error
    assert error.type == "invalid_request_error"


@pytest.mark.parametrize(
    ("fields", "blocks"), [({"thinking": THINKING}, 2), ({"tools": ANTHROPIC_TOOLS}, 1)]
)
def test_anthropics_types(server, fields, blocks):
    request = {"model": "able", "messages": QUESTION, "max_tokens": 2000} | fields
    whole = server.send("/v1/messages", request).getresponse().read()
    assert len(Message.model_validate_json(whole, strict=True).content) == blocks
    events = checked_events(server, "/v1/messages", request, TypeAdapter(RawMessageStreamEvent))
    block = ["content_block_start", "content_block_delta", "content_block_stop"]
    assert outline(events) == ["message_start", *block * blocks, "message_delta", "message_stop"]


@pytest.fixture
def responses(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", **STRICT).responses


def test_responses_streams_an_answer(responses):
    with responses.stream(model="able", input="Hi", instructions="Be brief.") as stream:
        pieces = [event.delta for event in stream if event.type == "response.output_text.delta"]
        response = stream.get_final_response()
    assert pieces == ["Hello", " world"]
    assert (response.output_text, response.status) == (ANSWER, "completed")
    reasoning, _ = response.output
    assert THOUGHT in [part.text for part in reasoning.summary + (reasoning.content or [])]
    assert response.usage.output_tokens == 8


@whole_and_streamed
def test_responses_calls_a_tool(responses, is_streamed):
    def ask(*items):
        request = {"model": "able", "input": [*QUESTION, *items], "tools": RESPONSES_TOOLS}
        if not is_streamed:
            return responses.create(**request)
        with responses.stream(**request) as stream:
            return stream.get_final_response()

    (call,) = ask().output
    assert {"name": call.name, "arguments": json.loads(call.arguments)} == CALL
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "done"}
    assert ask(call, result).output_text == ANSWER


def test_responses_ends_and_errors(responses):
    request = {"model": "able", "input": "Hi", "reasoning": {"effort": "none"}}
    cut = responses.create(max_output_tokens=1, **request)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    *_, last = responses.create(max_output_tokens=1, stream=True, **request)
    assert last.type == "response.incomplete"
    assert isinstance(responses.parse(text_format=Place, **request).output_parsed, Place)
    with pytest.raises(openai.BadRequestError, match="previous_response_id"):
        responses.create(previous_response_id=cut.id, **request)


@pytest.mark.parametrize(
    ("fields", "last_item"),
    [
        ({}, ["content_part.added", "output_text.delta", "output_text.done", "content_part.done"]),
        (
            {"tools": RESPONSES_TOOLS},
            ["function_call_arguments.delta", "function_call_arguments.done"],
        ),
    ],
)
def test_the_types_of_responses(server, fields, last_item):
    request = {"model": "able", "input": "Hi"} | fields
    whole = server.send("/v1/responses", request).getresponse().read()
    items = Response.model_validate_json(whole, strict=True).output
    events = checked_events(server, "/v1/responses", request, TypeAdapter(ResponseStreamEvent))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert outline(events)[:3] == ["created", "in_progress", "output_item.added"]
    ending = ["output_item.added", *last_item, "output_item.done", "completed"]
    assert outline(events)[-len(ending) :] == ending
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert done == events[-1].response.output
    assert [item.type for item in done] == [item.type for item in items]


@whole_and_streamed
def test_agents_sdk(server, is_streamed):
    agents.set_tracing_disabled(True)
    lit = []

    @agents.function_tool
    def light(room: str) -> str:
        """Switches a light on."""
        lit.append(room)
        return "done"

    async def converse():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", **STRICT) as client:
            model = agents.OpenAIResponsesModel("able", client)
            agent = agents.Agent("Butler", instructions="Be brief.", model=model, tools=[light])
            first = await run(agent, "Light!")
            # This sends the answer and the thinking back.
            await run(agent, first.to_input_list() + QUESTION)

    async def run(agent, question):
        if is_streamed:
            result = agents.Runner.run_streamed(agent, question)
            raw = [e.data async for e in result.stream_events() if e.type == "raw_response_event"]
            assert "".join(e.delta for e in raw if e.type == "response.output_text.delta") == ANSWER
        else:
            result = await agents.Runner.run(agent, question)
        assert result.final_output == ANSWER
        return result

    asyncio.run(converse())
    assert lit == ["hall", "hall"]
