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
MARKERS = {"bf16": "s", "int8": "o", "int4": "^"}


@dataclass
class Row:
    weights: str
    dtype: str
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

    def convert(self, source: object, weights: str, dtype: str, *options: str) -> Row:
        file = self.work / f"{weights}-{dtype}.tbm".replace(" ", "-").replace(":", "of")
        if not file.exists():
            self.run("convert", source, "-o", file, "--dtype", dtype, *options)
        return Row(weights, dtype, file)

    def make_rows(self, prunings: list[str]) -> list[Row]:
        rows = [self.convert(self.source, "dense", dtype) for dtype in MARKERS]
        rows.append(self.convert(self.source, "dense calibrated", "int4", "--method", "calibrated"))
        for name in prunings:
            pruned = self.convert(self.source, name, "bf16", *PRUNINGS[name])
            # Plain rounding to int8 costs little, and saves a calibration.
            rows += [pruned, self.convert(pruned.file, name, "int8")]
            rows.append(self.convert(self.source, name, "int4", *PRUNINGS[name]))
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
    print("| Weights | Type | MB | Prefill | Decode | Perplexity | KL | Top-1 | Answer |")
    print("|---" * 9 + "|")
    for row in rows:
        print(
            f"| {row.weights} | {row.dtype} | {row.megabytes():.0f} | {row.speed('prefill'):.0f} "
            f"| {row.speed('decode'):.0f} | {row.scores['perplexity']:.1f} "
            f"| {row.scores['mean_kl']:.3f} | {row.scores['top1_agreement']:.0%} "
            f"| {study.answer(row)} |"
        )


def draw_chart(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(8.4, 3.6), layout="constrained")
    by_size, by_speed = figure.subplots(1, 2, sharey=True)
    for weights in dict.fromkeys(row.weights for row in rows):
        group = [row for row in rows if row.weights == weights]
        quality = [row.scores["perplexity"] for row in group]
        sizes = [row.megabytes() for row in group]
        speeds = [row.speed("decode") for row in group]
        for axes, places in ((by_size, sizes), (by_speed, speeds)):
            (line,) = axes.plot(places, quality, label=weights if axes is by_size else None)
            for row, place, score in zip(group, places, quality, strict=True):
                axes.plot(place, score, MARKERS[row.dtype], color=line.get_color())
    for dtype, marker in MARKERS.items():
        by_size.plot([], [], marker, color="gray", label=dtype)
    by_size.set(xlabel="MB", ylabel="perplexity (lower is better)")
    by_size.margins(0.08)
    by_speed.set(xlabel="decode, tokens/s")
    figure.legend(loc="outside upper center", ncols=8, frameon=False, fontsize=8)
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
