"""How much faster several sequences decode together than one, in turns."""

import argparse
import json
import subprocess
from statistics import median


def decode_rate(arguments: argparse.Namespace, sequences: int) -> float:
    command = [arguments.lacuna, "bench", arguments.model, "--isa", arguments.isa, "--json"]
    command += ["-p", "0", "-n", "64", "-r", "1", "--sequences", str(sequences)]
    return float(json.loads(subprocess.check_output(command))["decode_tokens_per_s"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lacuna")
    parser.add_argument("model")
    parser.add_argument("--isa", default="auto")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()

    counts = (1, 2, 4, 8, 16)
    rounds = [{n: decode_rate(arguments, n) for n in counts} for _ in range(arguments.rounds)]
    print("| Sequences | Tokens a second | Ratio | Range |\n" + "|---" * 4 + "|")
    for count in counts:
        ratios = [rates[count] / rates[1] for rates in rounds]
        print(
            f"| {count} | {median(rates[count] for rates in rounds):.0f} | {median(ratios):.2f} "
            f"| {min(ratios):.2f} to {max(ratios):.2f} |"
        )


if __name__ == "__main__":
    main()
