"""Tokenizers from GGUF files and from tokenizer.model."""

import json
import time
from pathlib import Path

import pytest
from harness import lacuna, refusal, saved_and_converted, shared, tokens_of
from vocabularies import (
    CONTROL,
    NORMAL,
    PIECES,
    gguf_vocabulary,
    saved,
    sentencepiece_model,
)


def ids(tokenizer, text):
    Path("text").write_bytes(text.encode())
    return json.loads(lacuna("tokenize", "--tokenizer", tokenizer, "-f", "text").stdout)


def complaint(name, data):
    return refusal("tokenize", "--tokenizer", saved(name, data), "-p", "a")


@pytest.mark.parametrize(("name", "bos"), [("gpt-2", []), ("llama-spm", [1])])
def test_the_ids_are_llama_cpps(name, bos):
    path = shared(f"gguf/ggml-vocab-{name}.gguf")
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = Path(f"{path}.out").read_text().splitlines()
    assert len(texts) > 40
    for text, line in zip(texts, lines, strict=True):
        assert ids(path, text) == bos + [int(word) for word in line.split()], ascii(text)


@pytest.mark.parametrize(
    ("keys", "want"),
    [
        ({}, [1, 10, 5, 12, 10, 5]),
        ({"add_space_prefix": False}, [1, 9, 12, 9]),
        ({"add_bos_token": False, "add_eos_token": True}, [10, 5, 12, 10, 5, 2]),
        ({"bos_token_id": 2, "padding_token_id": -1}, [2, 10, 5, 12, 10, 5]),
    ],
)
def test_what_a_gguf_file_adds_to_a_text(keys, want):
    assert ids(saved("v.gguf", gguf_vocabulary(**keys)), "ab<b>ab") == want


def test_odd_pieces_spoil_no_others():
    odd = [(text, 0.0, NORMAL) for text in ("", b"\xff", "", b"\xe2\x96", "<s>", "b")]
    path = saved("v.gguf", gguf_vocabulary([*PIECES, ("\ufffd", 0.0, NORMAL), *odd]))
    assert ids(path, "<s>\ufffdb") == [1, 1, 3, 13, 19]


def test_very_long_pieces_are_quick():
    long_ones = [("a" * 2**power, -float(power), NORMAL) for power in range(1, 22)]
    path = saved("v.gguf", gguf_vocabulary(PIECES + long_ones, add_space_prefix=False))
    start = time.monotonic()
    assert ids(path, "a" * 1024) == [1, len(PIECES) + 9]
    assert time.monotonic() - start < 20


def test_a_gguf_file_is_whole_whatever_its_name():
    Path("tokenizer_config.json").write_text("not JSON")
    assert ids(saved("sha256-0123", gguf_vocabulary()), "a") == [1, 10]


def test_any_part_of_split_files_names_the_first():
    saved("v-00001-of-00002.gguf", gguf_vocabulary())
    assert ids(saved("v-00002-of-00002.gguf", gguf_vocabulary(model=None)), "a") == [1, 10]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model": "bert"}, '"bert" is not implemented'),
        ({"model": "gpt2", "pre": "viking", "merges": ["a b"]}, '"viking" is not implemented'),
        ({"model": "gpt2"}, "tokenizer.ggml.merges is missing"),
        ({"model": "none"}, "holds no tokenizer"),
        ({"tokens": None}, "holds no tokenizer"),
        ({"tokens": [1]}, "tokenizer.ggml.tokens: expected a list of strings"),
        ({"scores": [0.0]}, "an item for each of the 13 tokens"),
        ({"scores": [float("nan")] * 13}, "tokenizer.ggml.scores"),
        ({"token_type": ["a"] * 13}, "tokenizer.ggml.token_type"),
    ],
)
def test_a_gguf_tokenizer_is_refused_by_name(keys, cause):
    message = complaint("v.gguf", gguf_vocabulary(**keys))
    assert "v.gguf" in message
    assert cause in message


@pytest.mark.parametrize("name", ["v.gguf", "tokenizer.model"])
def test_a_conversion_keeps_the_tokenizer(folder, name):
    saved(name, gguf_vocabulary() if name == "v.gguf" else sentencepiece_model())
    Path("alone").mkdir()
    lacuna("convert", folder, "--tokenizer", name, "-o", "alone/model.tbm")
    assert tokens_of("alone/model.tbm", "ab</s>") == [1, 10, 5, 2]


def test_tokenizer_json_outranks_tokenizer_model(parrot):
    want = tokens_of(parrot, "ab")
    saved(Path(parrot) / "tokenizer.model", b"damaged")
    assert tokens_of(parrot, "ab") == want


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (sentencepiece_model(trainer={3: 1}), 'model type "Unigram"'),
        (sentencepiece_model(trainer={3: 2, 24: 1}), "treat_whitespace_as_suffix"),
        (sentencepiece_model(normalizer={1: "nmt_nfkc", 2: "rules"}), 'normalizer "nmt_nfkc"'),
        (sentencepiece_model([("a", 0.0, 9)]), "piece 0 has the type 9"),
        (b"IQ== 0\nIg== 1\n", "tiktoken"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\x0a" + b"\xff" * 20, "more than 10 bytes"),
        (b"\x0a\xff\xff\xff\xff\x7f", "truncated"),
        (b"", "empty"),
    ],
)
def test_a_tokenizer_model_is_refused_by_name(data, cause):
    message = complaint("tokenizer.model", data)
    assert "tokenizer.model" in message
    assert cause in message


def test_a_tokenizer_model_cut_anywhere_is_refused():
    whole = sentencepiece_model([("<s>", 0.0, CONTROL), ("a", -1.0, NORMAL)])
    for size in range(1, len(whole)):
        assert "truncated" in complaint("tokenizer.model", whole[:size])


def test_a_tokenizer_that_is_not_implemented_spoils_only_text(folder):
    saved(folder / "tokenizer.model", sentencepiece_model(trainer={3: 1}))
    for model in saved_and_converted(folder):
        lacuna("logits", model, "--tokens", "1,2", "-o", "out.npy")
        assert "Unigram" in refusal("run", model, "-p", "a")
