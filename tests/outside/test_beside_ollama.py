"""Lacuna and the real Ollama, each on a store that Ollama made, get the same requests."""

import hashlib
import http.client
import json
import shutil

import pytest
from parrot_store import ANSWER, CALL, CONTEXT, LIGHT, THOUGHT, fill_store
from real_ollama import Ollama, needs_ollama
from serving import Server

pytestmark = [needs_ollama, pytest.mark.xdist_group("ollama")]
PIRATE = "someone/pirate:small"
TOOLS = [{"type": "function", "function": LIGHT}]
LONG = "a" * (CONTEXT + 1)
PIXEL = "R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs="


def turn(role, content="Hi", **fields):
    return {"role": role, "content": content} | fields


def post(route, **fields):
    return "POST", f"/api/{route}", json.dumps(fields)


def chat(model="plain", stream=False, **fields):
    return post("chat", model=model, stream=stream, **{"messages": [turn("user")]} | fields)


def generate(model="plain", stream=False, prompt="Hi", **fields):
    return post("generate", model=model, stream=stream, prompt=prompt, **fields)


def embed(model="embedder", **fields):
    return post("embed", model=model, **fields)


ROUND_TRIP = [
    turn("user"),
    {"role": "assistant", "tool_calls": [{"function": CALL}]},
    turn("tool"),
]
ALIKE = {
    "heartbeat": ("HEAD", "/", None),
    "version": ("GET", "/api/version", None),
    "tags": ("GET", "/api/tags", None),
    "OpenAI's list": ("GET", "/v1/models", None),
    "show": post("show", model="able"),
    "show a Modelfile": post("show", model=PIRATE),
    "show by name": post("show", model="", name="embedder"),
    "show verbosely": post("show", model="plain", verbose=True),
    "chat": chat(),
    "chat streamed": chat(stream=True),
    "chat streams by default": post("chat", model="plain", messages=[turn("user")]),
    "a name in full": chat("registry.ollama.ai/library/plain:latest"),
    "a name in capitals": chat("PLAIN"),
    "a Modelfile": chat(PIRATE),
    "a Modelfile outranked": chat(
        PIRATE, messages=[turn("system"), turn("user")], options={"stop": ["never"]}
    ),
    "thinking by default": chat("able"),
    "thinking streamed": chat("able", True, think="high"),
    "no thinking": chat("able", think=False),
    "no thinking to turn off": chat(think=False, tools=[], format=""),
    "a call": chat("able", tools=TOOLS),
    "a call streamed": chat("able", True, tools=TOOLS),
    "a result without an id": chat("able", tools=TOOLS, messages=ROUND_TRIP),
    "logprobs": chat(logprobs=True, top_logprobs=1),
    "logprobs streamed": chat(stream=True, logprobs=True),
    "a schema": chat(format={"enum": ["a"]}),
    "options of the runner": chat(options={"num_ctx": 8192.0, "num_gpu": 0, "use_mmap": True}),
    "nulls": chat(messages=[turn("user", images=None)], options=None, keep_alive=None, tools=None),
    "no limit": chat(options={"num_predict": -1, "seed": -1, "top_k": 0}),
    "old messages dropped": chat(
        messages=[turn("user"), turn("assistant", LONG), turn("user")], options={"num_ctx": CONTEXT}
    ),
    "load by chat": post("chat", model="plain", keep_alive="1h30m"),
    "unload by chat": post("chat", model="plain", messages=[], keep_alive=0),
    "load by generate": post("generate", model="able", keep_alive=-1),
    "unload by generate": generate("able", prompt="", keep_alive="0s"),
    "generate": generate(),
    "generate streamed": generate("able", True),
    "generate with empty fields": generate(suffix="", system="", template="", options={}),
    "generate with a Modelfile": generate(PIRATE),
    "a system prompt": generate(PIRATE, system="Be brief."),
    "a context": generate(context=[110, 111]),
    "raw": generate(prompt="#", raw=True, options={"num_predict": 3}),
    "a suffix": generate("able", suffix="end", think=False),
    "embed": embed(input="Hi"),
    "embed a list": embed(input=["a", "b"], dimensions=200),
    "embed nothing": embed(input=[]),
    "embed too much": embed(input=LONG),
    "embeddings": post("embeddings", model="embedder", prompt="Hi"),
    "embeddings of nothing": post("embeddings", model="embedder"),
    "no body": ("POST", "/api/chat", ""),
    "bad JSON": ("POST", "/api/generate", "{"),
    "no object": ("POST", "/api/embed", "[]"),
    "chat with no model": post("chat"),
    "generate with no model": post("generate"),
    "show no model": post("show"),
    "pull no model": post("pull"),
    "chat with an unknown model": chat("absent", True),
    "generate with an unknown tag": generate("plain:absent"),
    "embed with an unknown model": embed("absent", input="Hi"),
    "show an unknown model": post("show", model="absent"),
    "delete an unknown model": ("DELETE", "/api/delete", '{"model": "absent"}'),
    "a path for a name": chat("../plain"),
    "a number for a name": chat(5),
    "a text for messages": chat(messages="Hi"),
    "a text for stream": chat(stream="no"),
    "a number for options": chat(options=5),
    "a number for a prompt": generate(prompt=5),
    "a number to embed": embed(input=5),
    "a time without a unit": chat(keep_alive="5"),
    "an unknown level": chat("able", think="hard"),
    "too many logprobs": chat(logprobs=True, top_logprobs=21),
    "cannot think": chat(think=True),
    "cannot fill in": generate(suffix="end"),
    "cannot chat": chat("embedder"),
    "cannot generate": generate("embedder"),
    "raw with a system prompt": generate(raw=True, system="Be brief."),
    "too long to chat": chat(stream=True, messages=[turn("user", LONG)], truncate=False),
    "too long to embed": embed(input=LONG, truncate=False),
}
# The request, Ollama's status, ours, and what our message names.
REFUSED = {
    "an image": (chat(messages=[turn("user", images=[PIXEL])]), 200, 400, "images"),
    "a template": (generate(template="{{ .Prompt }}"), 200, 400, "template"),
    "mirostat": (chat(options={"mirostat": 2}), 200, 400, "mirostat"),
    "typical_p": (chat(options={"typical_p": 0.5}), 200, 400, "typical_p"),
    "one long message": (chat(messages=[turn("user", LONG)]), 200, 400, "context"),
    "a text for a number": (chat(options={"temperature": "hot"}), 500, 400, "temperature"),
    "an unknown format": (chat(format="xml"), 500, 400, "format"),
    "a wrong method": (("GET", "/api/chat", None), 405, 405, "POST"),
    "copy": (post("copy", source="absent", destination="other"), 404, 404, "/api/copy"),
}
# Lacuna shows the model the schema, and Jinja writes a call's arguments with spaces.
LONGER_PROMPTS = {"a schema", "a result without an id"}
# JSON does not tell 1.0 from 1.
FLOATS = {"logprob", "embedding", "embeddings", "tokenizer.ggml.scores"}


def snapshot(store):
    def state(path):
        digest = path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
        return digest, path.stat().st_mtime_ns, path.stat().st_ctime_ns

    return {path: state(path) for path in [store, *store.rglob("*")]}


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    with Ollama(tmp_path_factory.mktemp("ollama")) as running:
        fill_store(running)
        yield running


@pytest.fixture(scope="module")
def ours(theirs, tmp_path_factory):
    """It reads a copy, so that any change to that is its own."""
    home = tmp_path_factory.mktemp("lacuna")
    store = shutil.copytree(theirs.store, home / "models")
    before = snapshot(store)
    environment = {"HOME": str(home), "OLLAMA_MODELS": str(store), "HF_HUB_OFFLINE": "1"}
    with Server(None, env=environment) as running:
        yield running
    assert snapshot(store) == before


def exchange(server, method, path, body):
    """The status, the media type and the JSON values, of which a stream has several."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, 60)
    connection.request(method, path, body)
    response = connection.getresponse()
    kind = response.headers.get_content_type()
    lines = response.read().splitlines()
    values = [json.loads(line) for line in lines] if "json" in kind else []
    return response.status, kind if lines else None, values


def shape(value, key=None):
    """The keys and the types. A list has those of its items, each once."""
    if isinstance(value, dict):
        return {key: shape(item, key) for key, item in value.items()}
    if isinstance(value, list):
        kinds = [shape(item, key) for item in value]
        unique = {json.dumps(kind, sort_keys=True): kind for kind in kinds}
        return [unique[text] for text in sorted(unique)]
    return "float" if key in FLOATS and type(value) is int else type(value).__name__


def substance(pieces):
    """What an answer says, and how it ends."""
    parts = [piece.get("message", piece) for piece in pieces]
    texts = ("content", "response", "thinking")
    said = {key: "".join(part.get(key, "") for part in parts) for key in texts}
    said["calls"] = [call["function"] for part in parts for call in part.get("tool_calls", [])]
    return said | {key: pieces[-1].get(key) for key in ("model", "done_reason")}


@pytest.mark.parametrize("case", ALIKE)
def test_statuses_keys_and_types_are_ollamas(theirs, ours, case):
    *head, got = exchange(ours, *ALIKE[case])
    *wanted_head, wanted = exchange(theirs, *ALIKE[case])
    assert head == wanted_head, got
    assert shape(got) == shape(wanted)
    if head[0] != 200:
        # Not just any error of that status: a prompt that is too long would pass for most.
        assert ("context" in got[0]["error"]) == ("context" in wanted[0]["error"]), got
    elif wanted and "done" in wanted[-1]:
        assert substance(got) == substance(wanted)
        our_count, their_count = (last.get("prompt_eval_count") for last in (got[-1], wanted[-1]))
        assert our_count > their_count if case in LONGER_PROMPTS else our_count == their_count


@pytest.mark.parametrize("case", REFUSED)
def test_what_differs_is_refused_by_name(theirs, ours, case):
    request, their_status, our_status, name = REFUSED[case]
    assert exchange(theirs, *request)[0] == their_status
    status, _, (reply,) = exchange(ours, *request)
    assert (status, shape(reply)) == (our_status, {"error": "str"})
    assert name in reply["error"]


def test_we_give_tools_to_a_model_whose_template_has_none(theirs, ours):
    for server, status in ((theirs, 400), (ours, 200)):
        assert exchange(server, *chat(tools=TOOLS))[0] == status
        (shown,) = exchange(server, *post("show", model="plain"))[2]
        assert ("tools" in shown["capabilities"]) == (status == 200)


def test_a_model_of_the_store_is_not_deleted(ours):
    status, _, (reply,) = exchange(ours, "DELETE", "/api/delete", '{"model": "plain"}')
    assert status == 403
    assert "Ollama" in reply["error"]


def test_loaded_models_are_listed_alike(theirs, ours):
    def entry(server):
        exchange(server, *chat())
        (reply,) = exchange(server, "GET", "/api/ps", None)[2]
        return next(model for model in reply["models"] if model["name"] == "plain:latest")

    got, wanted = entry(ours), entry(theirs)
    assert shape(got) == shape(wanted)
    assert (got["digest"], got["details"]) == (wanted["digest"], wanted["details"])


def test_the_command_line_lists_and_shows(theirs, ours):
    def printed(*words):
        """By each server, in any order, since Ollama's parameters have none."""
        outputs = (theirs.command(*words, port=server.port) for server in (ours, theirs))
        # Only we offer tools for every chat model.
        outputs = (output.replace("    tools", "", 1) for output in outputs)
        return [sorted(filter(None, map(str.split, output.splitlines()))) for output in outputs]

    got, wanted = printed("list")
    # The age at the end of a line goes on.
    assert [line[:4] for line in got] == [line[:4] for line in wanted]
    assert len(got) == 5
    for words in ([PIRATE], ["able"], ["embedder"], ["--parameters", PIRATE]):
        got, wanted = printed("show", *words)
        assert got == wanted


def test_the_command_line_runs_and_stops(theirs, ours):
    def command(*words):
        return theirs.command(*words, port=ours.port).strip()

    assert command("run", "plain", "Hi") == ANSWER
    assert command("run", PIRATE, "Hi") == "Hello"
    assert THOUGHT in command("run", "able", "Hi")
    assert command("run", "able", "--think=false", "--verbose", "Hi") == ANSWER
    assert "able:latest" in command("ps")
    command("stop", "able")
    assert "able:latest" not in command("ps")
    vector = json.loads(command("run", "embedder", "Hi"))
    assert vector == pytest.approx(json.loads(theirs.command("run", "embedder", "Hi")), abs=1e-3)
