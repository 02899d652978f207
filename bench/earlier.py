"""The speed of this lacuna against an earlier one, in turns."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

Rates = dict[str, float]


def run_rates(model: str, isa: str, program: str) -> Rates:
    command = [program, "bench", model, "--isa", isa, *"-p 256 -n 64 -r 3 --json".split()]
    figures = json.loads(subprocess.check_output(command))
    return {phase: figures[f"{phase}_tokens_per_s"] for phase in ("prefill", "decode")}


def text_rates(model: str, isa: str, program: str) -> Rates:
    """Starts a calibration, and ends it as soon as its text is written."""
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "convert", model, "--isa", isa, "-o", f"{folder}/out.tbm"]
        start = time.perf_counter()
        with subprocess.Popen([*command, "--sparsity", "2:4"], stderr=subprocess.DEVNULL) as job:
            while not (steps := list(Path(folder).glob("*.work/*-text.lacuna-step"))):
                if job.poll() is not None:
                    sys.exit(f"{program} wrote no calibration text")
                time.sleep(0.01)
            seconds = time.perf_counter() - start
            job.kill()
        tokens = sum(map(len, json.loads(steps[0].read_text())["chunks"]))
    return {"calibration text": tokens / seconds}


def compare(name: str, measure: Callable[[str], Rates], programs: list[str], count: int) -> None:
    rounds = []
    for number in range(count):
        # Each goes first in half of the rounds.
        order = 1 if number % 2 == 0 else -1
        rounds.append([measure(program) for program in programs[::order]][::order])
    for key in rounds[0][0]:
        ratios = [now[key] / then[key] for now, then in rounds]
        rates = " | ".join(f"{median(pair[side][key] for pair in rounds):.0f}" for side in (0, 1))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {key} | {rates} | {median(ratios):.2f} | {spread} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lacuna")
    parser.add_argument("earlier")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--text", action="store_true", help="time the writing of calibration text")
    parser.add_argument("--isa", default="auto")
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()

    print("| Model | Tokens a second of | Now | Earlier | Ratio | Range |\n" + "|---" * 6 + "|")
    for model in arguments.models:
        measure = partial(text_rates if arguments.text else run_rates, model, arguments.isa)
        compare(Path(model).name, measure, [arguments.lacuna, arguments.earlier], arguments.rounds)


if __name__ == "__main__":
    main()
