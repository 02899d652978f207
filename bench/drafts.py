"""How much faster a model writes with a draft than without one, in turns."""

import argparse
import sys
from pathlib import Path
from statistics import median

from latency import decode_rate

TASKS = {
    "an explanation": "Explain in detail how vaccines work.",
    "code": "Write a Python class for a queue of limited size, with docstrings.",
    "a letter": "Write a letter to my landlord, who has not repaired the heating for a month.",
}


def write(arguments: argparse.Namespace, question: str, *options: str) -> tuple[float, str]:
    sampling = f"--seed 1 -n {arguments.tokens} --temperature {arguments.temperature}".split()
    return decode_rate(arguments.lacuna, arguments.model, question, *sampling, *options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lacuna")
    parser.add_argument("model")
    parser.add_argument("drafts", nargs="+")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    print("| Draft | Task | With it | Without | Ratio | Range |\n" + "|---" * 6 + "|")
    ways = [(), *(("--draft", draft) for draft in arguments.drafts)]
    for task, question in TASKS.items():
        rounds = [
            [write(arguments, question, *way) for way in ways] for _ in range(arguments.rounds)
        ]
        if len({answer for turn in rounds for _, answer in turn}) != 1:
            sys.exit("a draft changed the answer")
        plain, *drafted = ([rate for rate, _ in way] for way in zip(*rounds, strict=True))
        for draft, rates in zip(arguments.drafts, drafted, strict=True):
            ratios = [a / b for a, b in zip(rates, plain, strict=True)]
            print(
                f"| {Path(draft).name} | {task} | {median(rates):.1f} | {median(plain):.1f} "
                f"| {median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
