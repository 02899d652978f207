"""The default model against transformers. LACUNA_TEST_MODEL is its Hugging Face folder."""

import json
import os

import numpy as np
import pytest
import torch
from harness import distance, lacuna, logits, shared
from transformers import AutoModelForCausalLM

FOLDER = os.environ.get("LACUNA_TEST_MODEL")
pytestmark = pytest.mark.skipif(not FOLDER, reason="needs SmolLM2: set LACUNA_TEST_MODEL")


def test_logits_over_real_text(tmp_path, monkeypatch):
    text = shared("wikitext-2/test.txt").read_text()[:4000]
    monkeypatch.chdir(tmp_path)
    lacuna("convert", FOLDER, "-o", "model.tbm")
    tokens = json.loads(lacuna("tokenize", "model.tbm", "-p", text).stdout)[:512]
    reference = AutoModelForCausalLM.from_pretrained(FOLDER, dtype=torch.float32)
    with torch.no_grad():
        expected = reference(torch.tensor([tokens])).logits[0].numpy()
    batched = logits("model.tbm", tokens=tokens)
    print("distance:", distance(batched, expected))
    assert distance(batched, expected) < 0.003
    assert np.array_equal(batched, logits("model.tbm", "--step", "--threads", 3, tokens=tokens))


def test_int8_answers_a_question(tmp_path):
    lacuna("convert", FOLDER, "-o", tmp_path / "int8.tbm", "--dtype", "int8")
    question = ("--chat", "-p", "What is the capital of France?", "--temperature", 0, "-n", 12)
    assert "Paris" in lacuna("run", tmp_path / "int8.tbm", *question).stdout
