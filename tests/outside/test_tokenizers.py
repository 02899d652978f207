"""Against Hugging Face's tokenizers."""

import random

import pytest
from harness import shared
from probe import encode, random_string
from tokenizers import Tokenizer

NAMES = ["llama2", "llama3", "qwen2.5", "smollm2"]
PITFALLS = ["x</s> y", "x</s>y", "e\u0301", " việc", "", " ", "q" * 100_000 + " " * 100_000]


@pytest.mark.parametrize("name", NAMES)
def test_the_ids_are_hugging_faces(name):
    path = shared(f"tokenizers/{name}/tokenizer.json")
    source = random.Random(0)
    texts = [shared("wikitext-2/test.txt").read_text(), *PITFALLS]
    texts += [random_string(source) for _ in range(10_000)]

    reference = Tokenizer.from_file(str(path))
    reference.no_padding()
    reference.no_truncation()
    for text, (ids, decoded) in zip(texts, encode(path, texts), strict=True):
        is_same = ids == reference.encode(text).ids and decoded == reference.decode(ids)
        assert is_same, ascii(text[:200])
