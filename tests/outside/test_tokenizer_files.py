"""Tokenizers that are spread over several files, against transformers' AutoTokenizer."""

import json
import shutil

import pytest
from harness import lacuna, shared
from transformers import AutoTokenizer

TEXT = "Hi <new> there<pad>, e\u0301 12345 <|im_end|>\n<extra>x<|endoftext|> it's  <new>"
NEW = {"content": "<new>", "special": False, "lstrip": True, "rstrip": False, "normalized": False}
CONFIGS = [
    {},
    {"pad_token": "<pad>"},
    {"additional_special_tokens": ["<extra>", "<new>"]},
    {"added_tokens_decoder": {"160000": NEW}, "pad_token": "<pad>"},
]


def assert_same_ids(folder, config):
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    ids = json.loads(lacuna("tokenize", "--tokenizer", folder, "-p", TEXT).stdout)
    assert ids == AutoTokenizer.from_pretrained(folder).encode(TEXT)


@pytest.mark.parametrize("config", CONFIGS)
def test_tokens_that_the_config_adds(tmp_path, config):
    shutil.copy(shared("tokenizers/smollm2/tokenizer.json"), tmp_path)
    assert_same_ids(tmp_path, config | {"tokenizer_class": "PreTrainedTokenizerFast"})


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize(("name", "kind"), [("smollm2", "GPT2"), ("qwen2.5", "Qwen2")])
def test_a_vocabulary_and_merges(tmp_path, name, kind, config):
    model = json.loads(shared(f"tokenizers/{name}/tokenizer.json").read_text())["model"]
    merges = [pair if isinstance(pair, str) else " ".join(pair) for pair in model["merges"]]
    (tmp_path / "vocab.json").write_text(json.dumps(model["vocab"]))
    (tmp_path / "merges.txt").write_text("\n".join(["#version: 0.2", *merges, ""]))
    assert_same_ids(tmp_path, config | {"tokenizer_class": f"{kind}Tokenizer"})
