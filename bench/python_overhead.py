"""The time that Python takes to decode a token, against the program's, in turns."""

import argparse
import subprocess
import time
from statistics import median

import lacuna
from latency import decode_rate

PROMPT = "Here is a long story about a lighthouse keeper. Once upon a time"


def rate_in_python(path: str, tokens: int) -> tuple[float, str]:
    with lacuna.Model(path) as model:
        answer = model.generate(PROMPT, max_tokens=tokens, temperature=0, speculate=False)
        next(answer)
        start = time.perf_counter()
        text = answer.read()
        return (answer.generated_tokens - 1) / (time.perf_counter() - start), text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lacuna")
    parser.add_argument("model")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=41)
    arguments = parser.parse_args()

    path = subprocess.check_output([arguments.lacuna, "locate", arguments.model], text=True).strip()
    flags = ("-p", PROMPT, "-n", str(arguments.tokens), "--temperature", "0", "--no-speculation")
    rounds = []
    for _ in range(arguments.rounds):
        own, own_text = decode_rate(arguments.lacuna, path, *flags)
        python, text = rate_in_python(path, arguments.tokens)
        if text.strip() != own_text.strip():
            raise SystemExit("Python wrote another text")
        rounds.append((own, python, own / python))
    own, python, ratio = (median(column) for column in zip(*rounds, strict=True))
    ratios = [ratio for *_, ratio in rounds]
    print("| The program | Python | Python's time | Range |\n" + "|---" * 4 + "|")
    print(f"| {own:.1f} | {python:.1f} | {ratio:.3f} | {min(ratios):.2f} to {max(ratios):.2f} |")


if __name__ == "__main__":
    main()
