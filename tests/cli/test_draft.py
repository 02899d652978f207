"""--draft never changes an answer, and takes only a model of the same vocabulary."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import DEMO, FAMILIES, character_tokenizer, lacuna, refusal
from serving import CHAT, QUESTION, Server, content, needs_server

TEXT = ("-p", "And the LORD said unto", "-n", 60)
SCHEMA = {"type": "object", "properties": {"who": {"type": "string", "maxLength": 40}}}


@pytest.fixture
def draft():
    lacuna("convert", DEMO, "-o", "draft.tbm", "--dtype", "int4", "--method", "magnitude")
    return "draft.tbm"


def with_tokenizer(name, tokenizer):
    folder = shutil.copytree(FAMILIES / "llama2", Path(name))
    (folder / "tokenizer.json").write_text(tokenizer)
    return folder


@pytest.mark.parametrize(
    "options",
    [
        ("--temperature", 0),
        ("--seed", 5, "--repetition-penalty", 1.2),
        ("--seed", 6, "--json-schema", "schema.json"),
        ("--seed", 7, "--context", 20),
    ],
)
def test_the_answer_stays_the_same(draft, options):
    Path("schema.json").write_text(json.dumps(SCHEMA))
    plain = lacuna("run", DEMO, *TEXT, *options, "--no-speculation")
    assert lacuna("run", DEMO, *TEXT, *options, "--draft", draft).stdout == plain.stdout


def test_the_last_line_counts_the_right_guesses():
    words = ("run", DEMO, *TEXT, "--seed", 1, "--draft", DEMO)
    assert int(re.search(r"(\d+) of them drafted", lacuna(*words).stderr)[1]) > 0
    assert ", 0 of them drafted" in lacuna(*words, "--no-speculation").stderr


def test_a_missing_or_a_large_draft_is_named_as_the_draft():
    assert "--draft: gone.tbm: No such file" in refusal("run", DEMO, *TEXT, "--draft", "gone.tbm")
    assert "the draft is over half" in lacuna("run", DEMO, *TEXT, "--draft", DEMO).stderr


def test_a_chat_stays_the_same(draft):
    words = ("chat", DEMO, "--seed", 3, "-n", 30)
    turns = "Who?\nAnd then?\n"
    assert (
        lacuna(*words, "--draft", draft, stdin=turns).stdout == lacuna(*words, stdin=turns).stdout
    )


@needs_server
def test_parallel_answers_stay_the_same(draft):
    bodies = [QUESTION | {"temperature": 1, "seed": seed, "max_tokens": 40} for seed in range(6)]
    bodies[0]["json_schema"] = SCHEMA

    def answers(*options):
        with Server(DEMO, *options) as server, ThreadPoolExecutor(len(bodies)) as pool:
            return list(pool.map(lambda body: content(server.ask(CHAT, body)[1]), bodies))

    assert answers("--parallel", 3, "--draft", draft) == answers("--parallel", 1)


@pytest.mark.parametrize("command", [("run", "-p", "A"), ("chat",)])
def test_a_vocabulary_of_another_size_is_refused_by_name(command):
    other = with_tokenizer("other", character_tokenizer(48))
    message = refusal(command[0], DEMO, *command[1:], "--draft", other)
    assert re.search(r"draft other has another vocabulary than \S*demo.tbm: it has 48 t", message)


def test_a_vocabulary_of_the_same_size_is_compared_token_by_token():
    tokenizer = json.loads(character_tokenizer(48))
    own = with_tokenizer("own", json.dumps(tokenizer))
    ids = tokenizer["model"]["vocab"]
    ids["A"], ids["B"] = ids["B"], ids["A"]
    message = refusal(
        "run", own, "-p", "A", "--draft", with_tokenizer("other", json.dumps(tokenizer))
    )
    assert re.search(r"another vocabulary than own: its token \d+ is .B., not .A.", message)


def test_a_draft_without_a_tokenizer_is_judged_by_its_size():
    own = with_tokenizer("own", character_tokenizer(48))
    words = ("-p", "ABC", "-n", 8, "--temperature", 0)
    drafted = lacuna("run", own, *words, "--draft", FAMILIES / "llama2")
    assert drafted.stdout == lacuna("run", own, *words).stdout
    assert "another vocabulary" in refusal("run", DEMO, *words, "--draft", FAMILIES / "llama2")
