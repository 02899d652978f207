"""Against Hugging Face's tokenizers."""

import json
import random
import subprocess

import pytest
from harness import PROGRAM, shared
from tokenizers import Tokenizer

NAMES = ["llama2", "llama3", "qwen2.5", "smollm2"]
SCRIPTS = [
    (0x00, 0x7F),
    (0x61, 0x7A),
    (0x30, 0x39),
    (0x80, 0x24F),
    (0x300, 0x36F),
    (0x370, 0x52F),
    (0x590, 0x6FF),
    (0x900, 0x97F),
    (0xE00, 0xE5B),
    (0x1100, 0x11FF),
    (0x2000, 0x21FF),
    (0x3000, 0x30FF),
    (0x4E00, 0x9FA5),
    (0xAC00, 0xD7A3),
    (0xFB00, 0xFFFD),
    (0x1F300, 0x1F64F),
]
PIECES = [" ", "  ", "\n", "\r\n", "\t", "'s", "'LL", "▁", " the", "</s>", "<s>", "<|im_end|>"]
PITFALLS = ["x</s> y", "x</s>y", "e\u0301", " việc", "", " ", "q" * 100_000 + " " * 100_000]


def random_string(source):
    parts = []
    for _ in range(source.randint(1, 8)):
        script = source.choice(SCRIPTS)
        parts += [chr(source.randint(*script)) for _ in range(source.randint(0, 6))]
        parts += source.choices(PIECES, k=source.randint(0, 2))
    return "".join(parts)


@pytest.mark.parametrize("name", NAMES)
def test_the_ids_are_hugging_faces(name):
    path = shared(f"tokenizers/{name}/tokenizer.json")
    source = random.Random(0)
    texts = [shared("wikitext-2/test.txt").read_text(), *PITFALLS]
    texts += [random_string(source) for _ in range(10_000)]
    helper = PROGRAM.replace("tools/lacuna", "tests/text-probe")
    output = subprocess.check_output([helper, "encode", path], input=json.dumps(texts).encode())

    reference = Tokenizer.from_file(str(path))
    reference.no_padding()
    reference.no_truncation()
    for text, (ids, decoded) in zip(texts, json.loads(output), strict=True):
        is_same = ids == reference.encode(text).ids and decoded == reference.decode(ids)
        assert is_same, ascii(text[:200])
