"""The official client, unchanged."""

import openai
import pytest
from harness import DEMO
from serving import Server

QUESTION = {"model": "any", "messages": [{"role": "user", "content": "Who?"}], "temperature": 0}


@pytest.fixture(scope="module")
def client():
    with Server(DEMO, "--api-key", "key") as server:
        yield openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="key")


def test_lists_models(client):
    assert [model.id for model in client.models.list()] == ["demo"]
    assert client.models.retrieve("demo").id == "demo"


def test_chats_and_streams(client):
    whole = client.chat.completions.create(**QUESTION, max_tokens=9, logprobs=True, top_logprobs=2)
    choice = whole.choices[0]
    assert "".join(step.token for step in choice.logprobs.content) == choice.message.content
    chunks = client.chat.completions.create(**QUESTION, max_tokens=9, stream=True)
    assert "".join(c.choices[0].delta.content or "" for c in chunks) == choice.message.content


def test_completes(client):
    request = {"model": "any", "prompt": "And the LORD said unto", "temperature": 0, "stop": [","]}
    chunks = client.completions.create(**request, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " Moses"


def test_several_choices(client):
    reply = client.chat.completions.create(**QUESTION, n=3)
    assert [choice.index for choice in reply.choices] == [0, 1, 2]


def test_raises_the_right_errors(client):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(**QUESTION, n=0)
    assert caught.value.param == "n"
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.NotFoundError):
        client.moderations.create(model="any", input="a")
