"""The cases of the test data's reported/, each made after a public report on another engine."""

import json
import shutil
from pathlib import Path

import pytest
from harness import lacuna, shared, tokens_of
from serving import CHAT, Server, calls_of, needs_server

REQUESTS = """allowed-tools argument-order big-integer-history call-inside-thinking
llama-call-spacing named-tool-template nullable open-object reasoning-field reasoning-object
sloppy-tool-schema template-is-a-name union-argument-type""".split()


@needs_server
@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_gets_its_right_answer(name):
    folder = shared(f"reported/{name}")
    want = json.loads((folder / "want.json").read_text())
    with Server(folder / "model.gguf") as server:
        status, reply = server.ask(CHAT, (folder / "request.json").read_bytes())
    assert status == 200, reply
    choice = reply["choices"][0]
    if "prompt" in want:
        want = {"prompt_tokens": len(tokens_of(folder / "model.gguf", want["prompt"]))}
    calls = [{"name": tool, "arguments": given} for tool, given in calls_of(choice["message"])]
    got = {"tool_calls": calls, "prompt_tokens": reply["usage"]["prompt_tokens"]}
    assert {key: got[key] for key in want} == want
    assert (choice["finish_reason"] == "tool_calls") == bool(calls)


def test_a_folder_with_a_vision_file_runs_its_language_model():
    folder = shared("reported/folder-with-mmproj")
    file = folder / "model" / json.loads((folder / "want.json").read_text())["file"]
    words = "Hi", "--temperature", 0
    assert lacuna("run", folder / "model", *words).stdout == lacuna("run", file, *words).stdout


def test_a_hub_name_with_a_tag_runs_its_file(hub):
    folder = shared("reported/hub-name-with-tag")
    given = json.loads((folder / "input.json").read_text())
    Path("repository").mkdir()
    shutil.copy(folder / given["file"], "repository")
    hub.publish(Path("repository"))
    assert lacuna("run", given["name"], "Hi").stdout == "Hello\n"
