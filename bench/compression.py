"""Converts a model in several ways, and prints the size, speed, quality and an answer of each."""

import argparse
import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

QUESTION = "What is the capital of France?"
PRUNINGS = {
    "a quarter at 2:4": ["--sparsity", "2:4", "--sparse-fraction", "0.25"],
    "4:8": ["--sparsity", "4:8"],
    "2:4": ["--sparsity", "2:4"],
}


@dataclass
class Row:
    weights: str
    method: str
    choice: str
    file: Path
    scores: dict[str, float] = field(default_factory=dict)
    speeds: list[dict[str, float]] = field(default_factory=list)

    def speed(self, phase: str) -> float:
        return median(figures[f"{phase}_tokens_per_s"] for figures in self.speeds)

    def megabytes(self) -> float:
        return self.file.stat().st_size / 1e6


@dataclass
class Study:
    program: Path
    source: str
    work: Path

    def run(self, *words: object) -> str:
        return subprocess.check_output([self.program, *map(str, words)], text=True)

    def convert(self, weights: str, method: str, choice: str) -> Row:
        """`choice` is a type or a size."""
        file = self.work / f"{weights}-{method}-{choice}.tbm".replace(" ", "-").replace(":", "of")
        if not file.exists():
            options = ["--size" if choice[0].isdigit() else "--dtype", choice, "--method", method]
            self.run("convert", self.source, "-o", file, *options, *PRUNINGS.get(weights, []))
        return Row(weights, method, choice, file)

    def dense_like(self, row: Row, method: str) -> Row:
        size = row.megabytes()
        return self.convert("dense", method, f"{size:.0f}MB" if size > 10 else f"{size:.3f}MB")

    def make_rows(self, prunings: list[str]) -> list[Row]:
        rows = [self.convert("dense", "magnitude", dtype) for dtype in ("bf16", "int8", "int4")]
        plain_int4 = rows[-1]
        rows += [self.convert("dense", "quick", f"int{bits}") for bits in (8, 6, 5, 4, 3)]
        rows += [self.dense_like(plain_int4, method) for method in ("quick", "calibrated")]
        for name in prunings:
            rows += [self.convert(name, method, "int4") for method in ("quick", "calibrated")]
            rows.append(self.dense_like(rows[-1], "quick"))
        return rows

    def score(self, row: Row, text: Path) -> None:
        kept = row.file.with_suffix(".json")
        if not kept.exists():
            options = ["--text", text, "--reference", self.source, "--chunks", 40, "--json"]
            kept.write_text(self.run("eval", row.file, *options))
        row.scores = json.loads(kept.read_text())

    def time(self, row: Row) -> None:
        options = ["-p", 256, "-n", 64, "-r", 1, "--json"]
        row.speeds.append(json.loads(self.run("bench", row.file, *options)))

    def answer(self, row: Row) -> str:
        text = self.run("run", row.file, "--chat", "-p", QUESTION, "--temperature", 0, "-n", 16)
        return " ".join(text.split()).replace("|", "\\|")


def print_table(study: Study, rows: list[Row]) -> None:
    print("| Weights | Method | Type | MB | Prefill | Decode | Perplexity | KL | Top-1 | Answer |")
    print("|---" * 10 + "|")
    for row in rows:
        print(
            f"| {row.weights} | {row.method} | {row.choice} | {row.megabytes():.0f} "
            f"| {row.speed('prefill'):.0f} | {row.speed('decode'):.0f} "
            f"| {row.scores['perplexity']:.1f} | {row.scores['mean_kl']:.4f} "
            f"| {row.scores['top1_agreement']:.0%} | {study.answer(row)} |"
        )


def draw_chart(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(8.4, 3.6), layout="constrained")
    by_size, by_speed = figure.subplots(1, 2, sharey=True)
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if row.choice != "bf16":
            groups.setdefault(f"{row.weights}, {row.method}", []).append(row)
    for name, group in groups.items():
        quality = [row.scores["mean_kl"] for row in group]
        by_size.plot([row.megabytes() for row in group], quality, "o", label=name)
        by_speed.plot([row.speed("prefill") for row in group], quality, "o")
    by_size.set(xlabel="MB", ylabel="KL divergence (lower is better)", yscale="log")
    by_speed.set(xlabel="prefill, tokens/s")
    figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize=8)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="the exact model")
    parser.add_argument("text", type=Path, help="the text to score")
    parser.add_argument("--lacuna", type=Path, default=Path("build/tools/lacuna"))
    parser.add_argument("--work", type=Path, required=True, help="keeps the files and scores")
    parser.add_argument("--pruning", choices=PRUNINGS, action="append", help="default: all")
    parser.add_argument("--chart", type=Path, help="the picture to write")
    arguments = parser.parse_args()

    arguments.work.mkdir(parents=True, exist_ok=True)
    study = Study(arguments.lacuna, arguments.source, arguments.work)
    rows = study.make_rows(arguments.pruning or list(PRUNINGS))
    for row in rows:
        study.score(row, arguments.text)
    for row in rows * 3:
        study.time(row)
    print_table(study, rows)
    if arguments.chart:
        draw_chart(rows, arguments.chart)


if __name__ == "__main__":
    main()
