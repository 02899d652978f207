"""needle.py LACUNA MODEL TEXT TOKENS: how many planted facts a model finds with each cache type.

The facts lie evenly spread in one long text, which is read once for all the questions.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# With fewer facts, one answer that could go either way decides the comparison.
PLACES = [
    start + end
    for end in ("moor", "wick", "bury")
    for start in (
        "Ald Bright Cor Dun Elder Fox Glen Hollow Ivor Juniper Kestrel Lark Moss Nettle Oak Pine "
        "Quill Raven Stone Thorn"
    ).split()
]


def start_of(program: str, model: str, text: str, tokens: int) -> str:
    """About so many tokens of the text."""
    sample = text[: 4 * tokens]
    ids = subprocess.check_output([program, "tokenize", model], input=sample, text=True)
    return text[: len(sample) * tokens // len(json.loads(ids))]


def plant(text: str, codes: dict[str, int]) -> str:
    words = text.split(" ")
    for index, (place, code) in reversed(list(enumerate(codes.items()))):
        at = (2 * index + 1) * len(words) // (2 * len(codes))
        words.insert(at, f"\nThe secret code of {place} is {code}.\n")
    return " ".join(words)


def main(program: str, model: str, text: Path, tokens: int) -> None:
    numbers = random.Random(0).sample(range(100_000, 1_000_000), len(PLACES))
    codes = dict(zip(PLACES, numbers, strict=True))
    haystack = plant(start_of(program, model, text.read_text(), tokens), codes)
    question = "What is the secret code of {}?\n/reset\n"
    with tempfile.TemporaryDirectory() as folder:
        grammar = Path(folder, "code.gbnf")
        # A model that must start with the number often takes the text's first.
        grammar.write_text('root ::= "The secret code of " [A-Za-z]{1,12} " is " [0-9]{6}')
        command = [program, "chat", model, "--system", haystack, "--grammar", str(grammar)]
        command += ["--temperature", "0", "--no-thinking", "--prompt-cache", "off"]
        for cache in ("int8", "fp16"):
            answers = subprocess.check_output(
                [*command, "--context", str(tokens + 2000), "--kv-cache", cache],
                input="".join(map(question.format, codes)),
                text=True,
            )
            given = zip(PLACES, re.findall(r"\d{6}", answers), strict=True)
            missed = [place for place, code in given if int(code) != codes[place]]
            found = len(codes) - len(missed)
            print(f"{cache}: {found} of {len(codes)} facts found; missed {missed}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4]))
