"""Runs Lacuna and its peers in turns on the same GGUF files."""

import sys
from pathlib import Path
from statistics import median

from engines.lacuna import Lacuna
from engines.llama_cpp import LlamaCpp
from ratios import ratio_cells


def compare_files(files: list[Path], lacuna: Lacuna, peers: list[LlamaCpp], rounds: int) -> None:
    print("| File | Measure | Lacuna |", " | ".join(p.name for p in peers), "| Ratio | Range |")
    print("|---" * (5 + len(peers)) + "|")
    for file in files:
        able = [peer for peer in peers if peer.can_run(file)]
        if not able:
            sys.exit(f"no peer runs {file}")
        engines: list[Lacuna | LlamaCpp] = [lacuna, *able]
        speeds = [[engine.speeds(file) for engine in engines] for _ in range(rounds)]
        for index, measure in enumerate(("prefill", "decode")):
            figures = [[both[index] for both in turn] for turn in speeds]
            ratios = [own / max(theirs) for own, *theirs in figures]
            own, *theirs = (f"{median(column):.1f}" for column in zip(*figures, strict=True))
            cells = [theirs[able.index(peer)] if peer in able else "" for peer in peers]
            print(
                f"| {file.stem} | {measure} | {own} | {' | '.join(cells)} "
                f"| {ratio_cells(ratios)} |",
                flush=True,
            )
