"""The names of Ollama's store, and what a Modelfile adds to a model."""

import json
import os
from pathlib import Path

import pytest
from gguf_files import KEYS, TEXT_KEYS, gguf_model
from harness import DEMO, edit_json, lacuna, refusal
from mock_hub import NAME, needs_hub
from ollama_store import add_model
from vocabularies import saved

# Asked to show the chat, it refuses it, and spells it out in the message.
SHOWS_CHAT = (
    "{% if messages[-1].content == 'show' %}{% set all = namespace(text='') %}"
    "{% for m in messages %}{% set all.text = all.text + m.role[0] + ':' + m.content + '|' %}"
    "{% endfor %}{{ raise_exception('|' + all.text) }}{% endif %}"
    "{% for m in messages %}{{ m.content }}{% endfor %}"
)
EXAMPLES = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]


@pytest.fixture
def weights():
    keys = KEYS | TEXT_KEYS | {"tokenizer.chat_template": SHOWS_CHAT}
    return saved("weights.gguf", gguf_model(keys))


def located(*words):
    return json.loads(lacuna("locate", "--json", *words).stdout)


def rows():
    return [(row["name"], row["type"]) for row in json.loads(lacuna("list", "--json").stdout)]


def snapshot(store):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in store.rglob("*")}


def blob_of(store, manifest, kind):
    layers = json.loads(manifest.read_text())["layers"]
    digest = next(layer["digest"] for layer in layers if layer["mediaType"].endswith(kind))
    return store / "blobs" / digest.replace(":", "-")


@pytest.mark.parametrize(
    ("listed", "others"),
    [
        ("Tiny:latest", ["tiny", "TINY:LATEST", "library/tiny", "registry.ollama.ai/library/tiny"]),
        ("llama3.2:3b", ["Llama3.2:3B"]),
        ("me/tiny:v1", ["ME/tiny:V1"]),
        ("hf.co/owner/name:Q4_K_M", ["hf.co/Owner/Name:q4_k_m"]),
        ("example.org:5000/me/tiny:latest", ["example.org:5000/me/tiny"]),
    ],
)
def test_a_name_is_as_ollama_lists_it(store, weights, listed, others):
    blob = blob_of(store, add_model(store, listed, weights), "model")
    assert rows() == [(listed, "ollama")]
    assert [located(name)["path"] for name in (listed, *others)] == [str(blob)] * (1 + len(others))


def test_the_store_is_in_the_home_folder_by_default(weights, monkeypatch):
    monkeypatch.delenv("OLLAMA_MODELS")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    add_model(Path(".ollama/models"), "tiny", weights)
    assert Path(located("tiny")["path"]).parent == Path.cwd() / ".ollama/models/blobs"


def test_every_command_takes_a_name_and_none_writes_to_the_store(store, weights):
    add_model(store, "tiny:1b", weights)
    before = snapshot(store)
    Path("text").write_text("ab a " * 100)
    for command, *words in [
        ("run", "-p", "ab", "-n", 5, "--temperature", 0),
        ("tokenize", "-p", "ab a"),
        ("eval", "--text", "text", "-c", 32),
    ]:
        assert lacuna(command, "tiny:1b", *words).stdout == lacuna(command, weights, *words).stdout
    lacuna("run", "tiny:1b", "--draft", "tiny:1b", "ab", "-n", 2)
    lacuna("convert", "tiny:1b", "-o", "out.tbm")
    lacuna("inspect", "tiny:1b")
    lacuna("verify", "tiny:1b")
    assert lacuna("pull", "tiny:1b").stdout == lacuna("locate", "tiny:1b").stdout
    lacuna("rm", "tiny:1b")
    assert snapshot(store) == before


def test_rm_removes_only_the_copy(store, weights):
    add_model(store, "tiny", weights)
    lacuna("locate", "tiny")
    assert rows() == [("tiny:latest", "ollama"), ("tiny:latest", "repacked")]
    assert "Ollama's store, which Lacuna never changes" in lacuna("rm", "tiny").stderr
    assert rows() == [("tiny:latest", "ollama")]
    assert "`ollama rm` removes it" in refusal("rm", "tiny")


def test_a_path_outranks_the_store(store, weights):
    add_model(store, "tiny", weights, system="S")
    Path("tiny").write_bytes(DEMO.read_bytes())
    assert located("tiny") == {"path": "tiny"}


@needs_hub
def test_the_cache_outranks_the_store_and_the_store_the_hub(store, weights, hub):
    manifest = add_model(store, NAME, weights)
    assert Path(located(NAME)["path"]).is_relative_to(store)
    assert Path(lacuna("pull", NAME).stdout.strip()).is_relative_to(store)
    assert not hub.requests
    manifest.unlink()
    cached = located(NAME)
    add_model(store, NAME, weights, system="S")
    assert located(NAME) == cached


def test_a_name_that_is_not_there_gets_advice(store, weights):
    add_model(store, "llama3.2:3b", weights)
    for name in ("llama3.2", "llama3.2:1b", "lama3.2:3b"):
        assert 'did you mean "llama3.2:3b"?' in refusal("locate", name)
    assert "nor is it in Ollama's store" in refusal("locate", "mistral:7b")


@pytest.mark.parametrize("name", ["../../x/y:z", "../x/y:z", "x/../y:z", "tiny:../tiny/latest"])
def test_no_name_leads_out_of_the_store(store, weights, name):
    manifest = add_model(store, "tiny", weights)
    for outside in ("x/y/z", "manifests/y/z", "manifests/registry.ollama.ai/y/z"):
        (store / outside).parent.mkdir(parents=True, exist_ok=True)
        (store / outside).write_bytes(manifest.read_bytes())
    assert "No such file" in refusal("locate", name)


def test_no_digest_leads_out_of_the_store(store, weights):
    manifest = add_model(store, "tiny", weights)
    (store / "blobs/sha256-").mkdir()
    digest = "sha256:" + f"/../../../{weights}".rjust(64, "/")
    edit_json(
        manifest, layers=[{"mediaType": "application/vnd.ollama.image.model", "digest": digest}]
    )
    assert "layers[0].digest: expected sha256:" in refusal("locate", "tiny")


def test_what_has_no_gguf_file_is_not_listed_and_says_why(store, weights):
    add_model(store, "big:cloud", None, config={"remote_host": "https://example.org"})
    add_model(store, "painter", None, system="S")
    add_model(store, "tiny", weights)
    assert rows() == [("tiny:latest", "ollama")]
    assert "runs in a cloud" in refusal("run", "big:cloud", "Why?")
    assert "has no GGUF file" in refusal("run", "painter", "Why?")


@pytest.mark.parametrize("part", ["manifest", "params", "messages"])
@pytest.mark.parametrize("damage", [b"", b'{"layers": [', b"7", None])
def test_a_damaged_model_names_its_file_and_spares_the_others(store, weights, part, damage):
    add_model(store, "good", weights)
    manifest = add_model(store, "bad", weights, parameters={"top_k": 1}, messages=EXAMPLES)
    path = manifest if part == "manifest" else blob_of(store, manifest, part)
    if damage is None and part == "manifest":
        edit_json(path, layers=[{}])
    elif damage is None:
        path.unlink()
    else:
        path.write_bytes(damage)
    message = refusal("run", "bad", "Why?")
    assert "Ollama's model bad:latest" in message
    assert str(path) in message
    assert rows() == [("good:latest", "ollama")]


@pytest.mark.parametrize("obstacle", ["rights", "loop"])
def test_a_store_that_cannot_be_read_says_so(store, obstacle):
    if obstacle == "loop":
        store.symlink_to(store)
    elif os.geteuid() == 0:
        pytest.skip("root can read everything")
    else:
        store.mkdir(mode=0)
    for name in ("tiny:1b", "me/tiny"):
        assert f"Ollama's store at {store} cannot be read" in refusal("locate", name)
    assert "cannot be read" in lacuna("list").stderr
    assert located(DEMO) == {"path": str(DEMO)}


def test_run_and_chat_begin_with_the_modelfile(store, weights):
    add_model(store, "tiny", weights, system="S", messages=EXAMPLES)
    assert "|s:S|u:Q|a:A|u:show|" in refusal("run", "tiny", "show")
    assert "|s:T|u:Q|a:A|u:show|" in refusal("run", "tiny", "show", "--system", "T")
    typed = "ab\n/save a\n/clear\nshow\n/set system T\nshow\n"
    errors = lacuna("chat", "tiny", "-n", 1, stdin=typed, status=1).stderr
    assert "|s:S|u:Q|a:A|u:show|" in errors
    assert "|s:T|u:Q|a:A|u:show|" in errors
    messages = json.loads(Path("a").read_text())["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant"]


def test_parameters_rank_between_the_defaults_and_the_flags(store, weights):
    parameters = {"temperature": 1.5, "seed": 7, "num_predict": 12, "num_ctx": 8, "top_k": 100}
    add_model(store, "tiny", weights, parameters=parameters)
    flags = {"--temperature": 1.5, "--seed": 7, "-n": 12, "--top-k": 100}

    def text(model, given, *others):
        words = [word for pair in given.items() for word in pair]
        return lacuna("run", model, "-p", "ab", *words, *others).stdout

    usual = text("tiny", {})
    assert usual == text(weights, flags)
    assert lacuna("chat", "tiny", stdin="ab\n").stdout == text(weights, flags, "--chat")
    for change in ({"--seed": 8}, {"-n": 3}, {"--temperature": 0}):
        assert text("tiny", change) == text(weights, flags | change) != usual


def test_a_parameter_that_lacuna_lacks_gets_a_warning(store, weights):
    add_model(store, "tiny", weights, parameters={"mirostat": 2, "num_predict": 1})
    errors = lacuna("run", "tiny", "-p", "ab", "--temperature", 0).stderr
    assert "a parameter of the Modelfile is not followed: mirostat" in errors
    assert "ended at the num_predict of the Modelfile" in errors


def test_locate_gives_an_app_all_of_it(store, weights):
    parameters = {"temperature": 0.1, "repeat_penalty": 1.5, "stop": ["x"], "num_predict": 9}
    adapter = saved("adapter.gguf", b"GGUF")
    manifest = add_model(
        store,
        "tiny",
        weights,
        system="S",
        messages=EXAMPLES,
        parameters=parameters,
        adapter=adapter,
    )
    found = located("tiny")
    assert Path(found.pop("cache_folder")).is_dir()
    assert found == {
        "path": str(blob_of(store, manifest, "model")),
        "adapter_path": str(blob_of(store, manifest, "adapter")),
        "system": "S",
        "messages": EXAMPLES,
        "sampling": {
            "temperature": 0.1,
            "repetition_penalty": 1.5,
            "repetition_window": 64,
            "max_tokens": 9,
            "stop": ["x"],
        },
    }
    assert located("tiny", "--adapter", adapter)["adapter_path"] == adapter


def test_a_modelfile_from_windows_is_the_same(store, weights):
    add_model(store, "tiny", weights, system="\ufeffS\r\nT")
    assert located("tiny")["system"] == "S\nT"
