"""What one client can learn of another's text from the cache."""

import shutil
from pathlib import Path

import pytest
from harness import FAMILIES, character_tokenizer, edit_json
from parrot import make_parrot
from serving import CHAT, TEXT, Server, content, needs_server

pytestmark = needs_server
SYSTEM = {"role": "system", "content": "Be brief. " * 30}
SYSTEM_TOKENS = len("<system\n>\n" + SYSTEM["content"])


@pytest.fixture
def server():
    with Server(make_parrot(), "--context", 1024) as running:
        yield running


def cached(server, body, route=CHAT, **options):
    status, reply = server.ask(route, {"temperature": 0, "max_tokens": 9} | body, **options)
    assert status == 200, reply
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def said(text, *before):
    return {"messages": [*before, {"role": "user", "content": text}]}


@pytest.mark.parametrize("before", [(), (SYSTEM,)])
@pytest.mark.parametrize("ending", ["", "00000"])
def test_a_guess_learns_nothing(server, before, ending):
    for known in ("", "739", "73918"):
        counts = set()
        for digit in range(10):
            salt = {"cache_salt": f"{known} {digit}"}  # So that earlier guesses do not count.
            cached(server, said("My door code is 739184.", *before) | salt)
            counts.add(
                cached(server, said(f"My door code is {known}{digit}{ending}", *before) | salt)
            )
        assert counts == {SYSTEM_TOKENS if before else 0}


def test_a_text_is_reused_in_whole_blocks_or_as_a_whole(server):
    tokens = [token % 90 for token in range(300)]
    for shared, reused in [(127, 0), (128, 128), (255, 128), (299, 256), (300, 300)]:
        salt = {"cache_salt": str(shared)}
        cached(server, {"prompt": tokens} | salt, TEXT)
        assert cached(server, {"prompt": [*tokens[:shared], 91]} | salt, TEXT) == reused


def test_the_slot_that_a_guess_takes_tells_nothing():
    def own_prompts_left(guess):
        with Server(make_parrot(), "--parallel", 2) as server:
            for prompt in ("My own prompt", "The door code is 739184.", guess):
                cached(server, {"prompt": prompt}, TEXT)
            return cached(server, {"prompt": "My own prompt"}, TEXT)

    assert own_prompts_left("The door code is 739184!") == own_prompts_left("Nothing like it")


def test_a_conversation_that_goes_on_is_reused(server):
    first = said("Who?", SYSTEM) | {"temperature": 0}
    reply = server.ask(CHAT, first)[1]
    turns = *first["messages"], {"role": "assistant", "content": content(reply)}
    assert cached(server, said("Why?", *turns)) == reply["usage"]["total_tokens"] - 1


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"cache_salt": "mine"}, {}),
        ({"cache_prompt": False}, {}),
        ({}, {"address": "127.0.0.2"}),
        ({}, {"headers": {"X-Forwarded-For": "192.0.2.7"}}),
    ],
)
def test_other_clients_share_nothing(server, fields, options):
    assert cached(server, said("A", SYSTEM) | fields, **options) == 0
    assert cached(server, said("A", SYSTEM)) == 0
    assert cached(server, said("B", SYSTEM)) == SYSTEM_TOKENS
    again = cached(server, said("B", SYSTEM) | fields, **options)
    assert again == (0 if "cache_prompt" in fields else SYSTEM_TOKENS)


def test_a_recurrent_model_tells_no_more():
    model = Path(shutil.copytree(FAMILIES / "lfm2", "lfm2"))
    (model / "tokenizer.json").write_text(character_tokenizer(48))
    edit_json(model / "config.json", max_position_embeddings=512)
    tokens = [token % 40 for token in range(200)]
    counts = set()
    with Server(model) as server:
        for shared in (130, 191, 193, 199):
            salt = {"cache_salt": str(shared)}
            cached(server, {"prompt": tokens} | salt, TEXT)
            counts.add(cached(server, {"prompt": [*tokens[:shared], 41]} | salt, TEXT))
    assert len(counts) == 1
