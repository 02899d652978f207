"""The speed of this lacuna against an earlier one, in turns, and against the machine's limits."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

Rates = dict[str, float]
LIMITS = {
    "prefill": ("prefill_gmacs_per_s", "peak_gmacs_per_s"),
    "decode": ("decode_gb_per_s", "memory_gb_per_s"),
}


def run_rates(arguments: argparse.Namespace, caches: Path, program: str, model: str) -> Rates:
    command = [program, "bench", model, "--isa", arguments.isa, "--json", *arguments.bench.split()]
    # In one cache, each would replace the other's repacked copy of a GGUF file.
    cache = caches / ("now" if program == arguments.lacuna else "earlier")
    figures = json.loads(
        subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": str(cache)})
    )
    rates = {phase: figures[f"{phase}_tokens_per_s"] for phase in LIMITS}
    for phase, (reached, limit) in LIMITS.items():
        if limit in figures:
            rates[f"{phase} of its limit"] = figures[reached] / figures[limit]
    return rates


def text_rates(arguments: argparse.Namespace, program: str, model: str) -> Rates:
    """Starts a calibration, and ends it as soon as its text is written."""
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "convert", model, "--isa", arguments.isa, "-o", f"{folder}/out.tbm"]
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


def compare(measure: Callable[[str, str], Rates], sides: list[tuple[str, str]], count: int) -> None:
    rounds = []
    for number in range(count):
        # Each goes first in half of the rounds.
        order = 1 if number % 2 == 0 else -1
        rounds.append([measure(*side) for side in sides[::order]][::order])
    name = ", ".join(dict.fromkeys(Path(model).name for _, model in sides))
    for key, first in rounds[0][0].items():
        if key.endswith("limit") or first == 0:
            continue
        ratios = [now[key] / then[key] for now, then in rounds]
        rates = " | ".join(f"{median(pair[side][key] for pair in rounds):.1f}" for side in (0, 1))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        parts = [now[limit] for now, _ in rounds if (limit := f"{key} of its limit") in now]
        part = f"{median(parts):.0%}" if parts else ""
        print(
            f"| {name} | {key} | {rates} | {median(ratios):.2f} | {spread} | {part} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lacuna")
    parser.add_argument("earlier")
    parser.add_argument("models", nargs="+", help="MODEL, or NOW,EARLIER if each has its own")
    parser.add_argument("--bench", default="-p 256 -n 32 -r 2", help="the options of lacuna bench")
    parser.add_argument("--text", action="store_true", help="time the writing of calibration text")
    parser.add_argument("--isa", default="auto")
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()

    print("| Model | Tokens a second of | Now | Earlier | Ratio | Range | Of the limit |")
    print("|---" * 7 + "|")
    for pair in arguments.models:
        now, _, then = pair.partition(",")
        sides = [(arguments.lacuna, now), (arguments.earlier, then or now)]
        with tempfile.TemporaryDirectory() as caches:
            running = partial(run_rates, arguments, Path(caches))
            measure = partial(text_rates, arguments) if arguments.text else running
            compare(measure, sides, arguments.rounds)


if __name__ == "__main__":
    main()
