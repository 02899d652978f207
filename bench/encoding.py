"""encoding.py LACUNA TEXT TOKENIZER.json...: against Hugging Face's tokenizers, in turns."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from tokenizers import Tokenizer

ROUNDS = 5


def speed_ratio(program: str, text: Path, tokenizer: str) -> float:
    """Lacuna's time includes its start and reading the tokenizer; the peer's does not."""
    peer, content = Tokenizer.from_file(tokenizer), text.read_text()
    start = time.perf_counter()
    subprocess.check_output([program, "tokenize", "--tokenizer", tokenizer, "-f", text])
    middle = time.perf_counter()
    peer.encode(content)
    return (time.perf_counter() - middle) / (middle - start)


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    for path in sys.argv[3:]:
        ratio = median(speed_ratio(sys.argv[1], Path(sys.argv[2]), path) for _ in range(ROUNDS))
        print(f"{path}: {ratio:.1f} times as fast")
