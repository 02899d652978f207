"""Folders that real tools saved, and what transformers makes of them."""

import json

import numpy as np
import pytest
from harness import distance, logits, saved_and_converted, shared, tokens_of
from serving import Server, needs_server


def case(name):
    folder = shared(f"as-saved/{name}")
    given, want = (json.loads((folder / file).read_text()) for file in ("input.json", "want.json"))
    return folder / "model", given, want["want"]


@pytest.mark.parametrize(
    "name",
    [
        "adapter-beside-weights",
        "adapter-only",
        "extra-head",
        "no-model-prefix",
        "stale-index",
        "tied-head-only",
        "yarn",
    ],
)
def test_logits(name):
    folder, given, _ = case(name)
    want = np.load(folder.parent / "want-logits.npy")
    for model in saved_and_converted(folder):
        assert distance(logits(model, tokens=given["tokens"]), want) < 0.003


@pytest.mark.parametrize(
    "name",
    ["added-tokens-in-config", "infinity-in-json", "tokenizer-model-only", "vocab-merges-only"],
)
def test_tokens(name):
    folder, given, want = case(name)
    for model in saved_and_converted(folder):
        assert tokens_of(model, given["text"]) == want


@needs_server
@pytest.mark.parametrize(
    "name",
    [
        "continue-final-message",
        "generation-config",
        "max-tokens-minus-one",
        "repeat-penalty",
        "stale-config-eos",
        "stop-special-token",
        "template-kwargs",
        "turn-end-not-eos",
    ],
)
def test_answers(name):
    folder, given, want = case(name)
    for model in saved_and_converted(folder):
        with Server(model) as server:
            reply = server.ask("/v1/chat/completions", given["request"])[1]
        assert reply["choices"][0]["message"]["content"] == want
