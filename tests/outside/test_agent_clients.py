"""A tool's round trip and a structured answer, with the clients unchanged."""

from typing import Literal

import openai
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from parrot import CALLER, CALLS_THEN_SAYS_OK, make_parrot
from pydantic import BaseModel, Field
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from serving import Server

Room = Literal["hall", "attic"]
QUESTION = [{"role": "user", "content": "Light!"}]


class Lamp(BaseModel):
    room: Room
    level: int = Field(ge=1, le=3)


@pytest.fixture
def address():
    model = make_parrot(CALLS_THEN_SAYS_OK, template=CALLER, do_sample=False)
    with Server(model, "--context", 4096) as server:
        yield {"base_url": f"http://127.0.0.1:{server.port}/v1", "api_key": "none"}


@pytest.mark.parametrize("is_streamed", [False, True])
def test_openai(address, is_streamed):
    completions = openai.OpenAI(**address).chat.completions

    def ask(messages, **options):
        if not is_streamed:
            return completions.parse(model="any", messages=messages, **options).choices[0].message
        with completions.stream(model="any", messages=messages, **options) as stream:
            return stream.get_final_completion().choices[0].message

    assert isinstance(ask(QUESTION, response_format=Lamp).parsed, Lamp)
    tools = [openai.pydantic_function_tool(Lamp)]
    message = ask(QUESTION, tools=tools)
    (call,) = message.tool_calls
    assert isinstance(call.function.parsed_arguments, Lamp)
    result = {"role": "tool", "tool_call_id": call.id, "content": "done"}
    assert ask([*QUESTION, message, result], tools=tools).content == "OK"


def test_langchain(address):
    @tool
    def light(room: Room) -> str:
        """Switches a light on."""
        return room

    chat = ChatOpenAI(model="any", **address)
    for method in ("json_schema", "function_calling"):
        assert isinstance(chat.with_structured_output(Lamp, method=method).invoke("Light!"), Lamp)
    with_tools = chat.bind_tools([light])
    first, *others = with_tools.stream("Light!")
    for message in (with_tools.invoke("Light!"), sum(others, first)):
        result = light.invoke(message.tool_calls[0])
        assert result.content in ("hall", "attic")
        assert with_tools.invoke([HumanMessage("Light!"), message, result]).content == "OK"


def test_pydantic_ai(address):
    model = OpenAIChatModel("any", provider=OpenAIProvider(**address))
    lit = []

    def light(room: Room) -> str:
        lit.append(room)
        return "done"

    assert Agent(model, tools=[light]).run_sync("Light!").output == "OK"
    assert Agent(model, tools=[light]).run_stream_sync("Light!").get_output() == "OK"
    assert len(lit) == 2
    for output in (Lamp, NativeOutput(Lamp)):
        assert isinstance(Agent(model, output_type=output).run_sync("Light!").output, Lamp)
