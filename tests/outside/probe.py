"""Runs text-probe, and makes texts for it."""

import json
import subprocess

from harness import PROGRAM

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


def random_string(source):
    parts = []
    for _ in range(source.randint(1, 8)):
        script = source.choice(SCRIPTS)
        parts += [chr(source.randint(*script)) for _ in range(source.randint(0, 6))]
        parts += source.choices(PIECES, k=source.randint(0, 2))
    return "".join(parts)


def probe(command, argument, given):
    helper = PROGRAM.replace("tools/lacuna", "tests/text-probe")
    return subprocess.check_output([helper, command, argument], input=json.dumps(given).encode())


def encode(tokenizer, texts):
    """For each text, its ids and their decoding."""
    return json.loads(probe("encode", tokenizer, texts))
