"""restart.py LACUNA MODEL SYSTEM [OPTION...]: what the prompt cache gains at a start, in turns.

It times whole processes, up to their first token. SYSTEM is a file with the system prompt.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROUNDS = 3


def first_token(command: list[str], cache: str) -> tuple[float, bytes, int]:
    """The seconds to it, the whole answer, and the tokens that were read."""
    start = time.perf_counter()
    environment = os.environ | {"XDG_CACHE_HOME": cache}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, bufsize=0, env=environment) as process:
        first = process.stdout.read(1) if process.stdout else b""
        seconds = time.perf_counter() - start
        rest, errors = process.communicate()
    if process.returncode != 0:
        sys.exit(errors.decode())
    return seconds, first + rest, int(re.findall(rb"\[read (\d+)", errors)[0])


def main(program: str, model: str, system: Path, options: list[str]) -> None:
    command = [program, "run", model, "What is this about?", "--system", system.read_text()]
    command += ["--seed", "1", "-n", "16", *options]
    rounds = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as cache:
            read, answer, whole = first_token(command, cache)
            kept, again, rest = first_token(command, cache)
        if again != answer:
            sys.exit("the prompt cache changed the answer")
        rounds.append((read, kept, read / kept))
    read, kept, ratio = map(median, zip(*rounds, strict=True))
    print(f"{whole} tokens take {read:.2f} s. With {whole - rest} of them kept, they take", end=" ")
    print(f"{kept:.2f} s, which is {ratio:.0f} times sooner.")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), sys.argv[4:])
