"""/v1/embeddings. The parrot's hidden states are unit vectors, so their mean counts letters."""

import base64
import json
import time
from pathlib import Path

import numpy as np
import pytest
from gguf_files import KEYS, TEXT_KEYS, gguf_model
from harness import (
    DEMO,
    edit_json,
    lacuna,
    read_safetensors,
    refusal,
    saved_and_converted,
    write_safetensors,
)
from mock_hub import NAME, files_in, needs_hub, pulled
from parrot import IDS, write_json
from serving import CHAT, ENDLESS, QUESTION, SLOW, TEXT, Server, content, needs_server

pytestmark = needs_server
EMBED = "/v1/embeddings"
LAST = {"pooling_mode": "lasttoken"}


def add_modules(folder, pooling, *more):
    modules = [
        {"path": f"{i}_{name}" if i else "", "type": f"sentence_transformers.models.{name}"}
        for i, name in enumerate(["Transformer", "Pooling", *more])
    ]
    write_json(folder / "modules.json", modules)
    (folder / "1_Pooling").mkdir(exist_ok=True)
    write_json(folder / "1_Pooling/config.json", pooling)


def embed(server, given, **options):
    name = server.ask("/v1/models")[1]["data"][0]["id"]
    status, reply = server.ask(EMBED, {"model": name, "input": given} | options)
    assert status == 200, reply
    return np.array([item["embedding"] for item in reply["data"]], np.float32)


def embed_once(model, given):
    with Server(model) as server:
        return embed(server, given)


def letters(*texts, dimensions=128):
    counts = [np.bincount([IDS[c] for c in text], minlength=128)[:dimensions] for text in texts]
    return pytest.approx(counts / np.linalg.norm(counts, axis=1, keepdims=True), abs=1e-6)


def test_every_form_of_input(parrot):
    tokens = [IDS[letter] for letter in "abb"]
    with Server(parrot) as server:
        assert embed(server, "abb") == letters("abb")
        assert embed(server, tokens) == letters("abb")
        assert embed(server, [tokens, tokens[:1]]) == letters("abb", "a")
        assert embed(server, "0112222", dimensions=2) == letters("011", dimensions=2)
        texts = ["z" * 300 + "y", *"abcdefg"]
        assert embed(server, texts) == letters(*texts)
        reply = server.ask("/embeddings", {"model": "parrot", "input": ["ab", "cde"]})[1]
    assert (reply["object"], reply["model"]) == ("list", "parrot")
    assert [(x["object"], x["index"]) for x in reply["data"]] == [("embedding", i) for i in (0, 1)]
    assert reply["usage"] == {"prompt_tokens": 5, "total_tokens": 5}


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_base64_has_the_same_floats(server, dimensions):
    request = {"input": "And he said", "dimensions": dimensions, "encoding_format": "base64"}
    floats = embed(server, "And he said", dimensions=dimensions)
    encoded = server.ask(EMBED, request | {"model": "demo"})[1]["data"][0]["embedding"]
    assert encoded == base64.b64encode(floats.tobytes()).decode()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("input", None, "missing or empty"),
        ("input", [], "missing or empty"),
        ("input", ["a", ""], "input[1]: expected a text that is not empty"),
        ("input", [[1], []], "input[1]: expected at least one token"),
        ("input", ["a", [1]], "input[1]: expected a string"),
        ("input", [1, 10**6], "found 1000000"),
        ("input", ["a"] * 2049, "2048"),
        ("input", ["in the beginning " * 25] * 2048, "300000 tokens"),
        ("dimensions", 0, "from 1"),
        ("dimensions", 10**5, "at most the model's"),
        ("encoding_format", "hex", "base64"),
        ("normalize", False, "unit length"),
        ("input_type", "query", "prompt_name"),
        ("prompt_name", "query", "no prompt named"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_names_its_field(server, key, value, message):
    status, reply = server.ask(EMBED, {"input": "a", key: value})
    assert (status, reply["error"]["param"]) == (400, key)
    assert message in reply["error"]["message"]


def test_an_input_may_fill_the_context_but_not_exceed_it(parrot):
    with Server(parrot, "--context", 8) as server:
        assert embed(server, "a" * 8) == letters("a")
        for given in (["a", "a" * 9], [[1], [1] * 9]):
            status, reply = server.ask(EMBED, {"input": given})
            assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")
            assert "input[1]" in reply["error"]["message"]
        assert server.ask(EMBED)[0] == 405


def test_the_files_are_followed_in_a_folder_and_its_conversion(parrot):
    add_modules(parrot, {"pooling_mode_mean_tokens": True}, "Normalize")
    write_json(parrot / "sentence_bert_config.json", {"max_seq_length": 4})
    prompts = {"prompts": {"query": "Q", "document": "D"}, "default_prompt_name": "document"}
    write_json(parrot / "config_sentence_transformers.json", prompts)
    for model in saved_and_converted(parrot):
        with Server(model) as server:
            assert embed(server, ["a", "abcdef"], truncate=True) == letters("Da", "Dabc")
            assert embed(server, "a", prompt_name="query") == letters("Qa")
            assert embed(server, "a", prompt_name="") == letters("a")
            assert embed(server, [IDS["a"]]) == letters("a")


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("modules.json", None, "models.Dense"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("1_Pooling/config.json", {"pooling_mode": 3}, "pooling_mode"),
        ("sentence_bert_config.json", {"do_lower_case": True}, "do_lower_case"),
        ("sentence_bert_config.json", {"config_args": {"is_causal": False}}, "is_causal"),
        ("config.json", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("config.json", {"auto_map": {"AutoModel": "own.BiModel"}}, "own.BiModel"),
    ],
)
def test_what_is_not_implemented_spoils_only_embeddings(parrot, file, change, named):
    add_modules(parrot, LAST, *([] if change else ["Dense"]))
    write_json(parrot / "sentence_bert_config.json", {})
    if change:
        edit_json(parrot / file, **change)
    with Server(saved_and_converted(parrot)[1]) as server:
        status, reply = server.ask(EMBED, {"input": "a"})
        assert (status, reply["error"]["param"]) == (400, "model")
        assert named in reply["error"]["message"]
        assert content(server.ask(CHAT, QUESTION)[1]) == "OK"


def test_a_missing_pooling_file_is_named(parrot):
    add_modules(parrot, LAST)
    (parrot / "1_Pooling/config.json").unlink()
    with Server(parrot) as server:
        assert "1_Pooling/config.json" in server.ask(EMBED, {"input": "a"})[1]["error"]["message"]


def test_a_model_without_a_head_embeds_but_does_not_write(parrot):
    tensors = read_safetensors(parrot / "model.safetensors")
    del tensors["lm_head.weight"]
    bare = {name.removeprefix("model."): tensor for name, tensor in tensors.items()}
    write_safetensors(parrot / "model.safetensors", bare)
    add_modules(parrot, LAST)
    Path("text").write_text("abc")
    calibrate = ("--dtype", "int4", "--calibration", "text", "-o", "out.tbm")
    assert "calibration needs the output head" in refusal("convert", parrot, *calibrate)
    for model in saved_and_converted(parrot):
        assert "lm_head" in refusal("logits", model, "--tokens", "1", "-o", "out.npy")
        with Server(model) as server:
            assert embed(server, "abc") == letters("c")
            status, reply = server.ask(CHAT, QUESTION)
            assert (status, "lm_head" in reply["error"]["message"]) == (400, True)


def test_the_pooling_type_of_a_gguf_file():
    def model(code):
        path = Path(f"{code}.gguf")
        path.write_bytes(gguf_model(KEYS | TEXT_KEYS | {"llama.pooling_type": code}))
        return path

    # A decoder's state for a token does not depend on the later ones.
    with Server(model(3)) as server:
        first, second = embed(server, [[5], [5, 9]])
    assert np.array_equal(embed_once(model(2), [5, 9])[0], first)
    mean = embed_once(model(1), [5, 9])[0]
    assert mean == pytest.approx((first + second) / np.linalg.norm(first + second), abs=1e-4)
    lacuna("convert", "3.gguf", "-o", "last.tbm")
    assert np.array_equal(embed_once("last.tbm", [5, 9])[0], second)
    with Server(model(4)) as server:
        assert "rank" in server.ask(EMBED, {"input": "a"})[1]["error"]["message"]


@needs_hub
def test_the_files_come_from_the_hub_also_for_an_earlier_download(hub, parrot):
    assert embed_once(NAME, "ab") == letters("ab")
    add_modules(parrot, LAST, "Normalize")
    write_json(parrot / "config_sentence_transformers.json", {"truncate_dim": 64})
    hub.commits[hub.main] = files_in(parrot)
    assert pulled() == files_in(parrot)
    assert embed_once(NAME, "ab") == letters("b", dimensions=64)


def test_many_texts_leave_a_conversation_in_its_cache():
    with Server(DEMO, "--parallel", 4) as server:
        prompt = {"prompt": list(range(5, 45)), "max_tokens": 1}
        server.ask(TEXT, prompt)
        embed(server, [[100 + i, 7, 8] for i in range(20)])
        assert server.ask(TEXT, prompt)[1]["usage"]["prompt_tokens_details"]["cached_tokens"] == 39


@pytest.mark.parametrize("slots", [1, 2])
def test_a_chat_runs_beside_a_long_text_or_once_its_client_has_left(slots):
    with Server(DEMO, *SLOW, "--parallel", slots) as server:
        leaving = server.connect()
        body = json.dumps({"input": ENDLESS["prompt"]})
        leaving.sendall(f"POST {EMBED} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        leaving.sendall(body.encode())
        time.sleep(0.3)  # For it to take a slot.
        if slots == 1:
            leaving.close()
        for _ in range(3):
            assert server.ask(CHAT, QUESTION | {"max_tokens": 2})[0] == 200
        leaving.close()


def test_a_chat_model_embeds_only_under_its_own_name(parrot):
    with Server(parrot) as server:
        for named in ({"model": "all-MiniLM-L6-v2"}, {}):
            status, reply = server.ask(EMBED, {"input": "a"} | named)
            assert (status, reply["error"]["code"]) == (404, "model_not_found")
    add_modules(parrot, LAST)
    with Server(parrot) as server:
        assert embed(server, "ab", model="all-MiniLM-L6-v2") == letters("b")


@pytest.mark.parametrize(("limit", "context"), [(3, 100), (100, 3)])
def test_a_long_input_is_cut_only_on_request(parrot, limit, context):
    add_modules(parrot, {"pooling_mode": "mean"})
    write_json(parrot / "sentence_bert_config.json", {"max_seq_length": limit})
    with Server(parrot, "--context", context) as server:
        assert embed(server, "abc") == letters("abc")
        for given in ("abcd", [IDS[letter] for letter in "abcd"]):
            status, reply = server.ask(EMBED, {"input": given})
            assert (status, reply["error"]["code"]) == (400, "context_length_exceeded")
            assert embed(server, given, truncate=True) == letters("abc")
