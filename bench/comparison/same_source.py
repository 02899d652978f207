"""Runs Lacuna and its peers in turns, each on its own 4-bit form of one Hugging Face folder."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from engines.base import Engine, context_for, megabytes
from ratios import spread

SHORT = 512
# The speeds of one phase: for each engine's label, a figure for each round. Lacuna is the first.
Phase = dict[str, list[float]]


def refuse_unfit(source: Path, length: int) -> None:
    if not (source / "config.json").is_file():
        sys.exit(f"{source} is no Hugging Face folder: it has no config.json")
    limit = json.loads((source / "config.json").read_text())["max_position_embeddings"]
    if context_for(length) > limit:
        sys.exit(f"the prompt and answer need {context_for(length)} tokens; the model has {limit}")


def play(players: list[tuple[Engine, Path]], long: int, rounds: int) -> dict[str, Phase]:
    phases: dict[str, Phase] = defaultdict(lambda: defaultdict(list))
    for number in range(1, rounds + 1):
        # A machine's speed drifts, so the figures of one ratio are taken close together.
        for length in (SHORT, long):
            for engine, model in players:
                prefill, decode = engine.time_prompt(model, length)
                phases[f"Prefill of {length:,}"][engine.label].append(prefill)
                phases[f"Decode after {length:,}"][engine.label].append(decode)
                progress = f"round {number} of {rounds}, {length:,} tokens, {engine.label}"
                print(f"{progress}: {prefill:.1f} and {decode:.1f}", file=sys.stderr)
    return phases


def against_the_fastest(phase: Phase) -> tuple[str, str, str]:
    """The peer with the best median; and the median and range of Lacuna's ratios to it."""
    own, *peers = phase
    fastest = max(peers, key=lambda name: median(phase[name]))
    ratios = [a / b for a, b in zip(phase[own], phase[fastest], strict=True)]
    return fastest, f"**{median(ratios):.2f}**", spread(ratios)


def compare_source(source: Path, engines: list[Engine], work: Path, long: int, rounds: int) -> None:
    """`engines` starts with Lacuna."""
    refuse_unfit(source, long)
    players = []
    for engine in engines:
        print(f"preparing {engine.name}", file=sys.stderr)
        model = engine.prepare(source, work / source.resolve().name)
        players += [(variant, model) for variant in engine.variants()]
    phases = play(players, long, rounds)
    print("| Engine and type | MB |", " | ".join(phases), "|")
    print("|---" * (2 + len(phases)) + "|")
    for engine, model in players:
        figures = " | ".join(f"{median(phase[engine.label]):.1f}" for phase in phases.values())
        print(f"| {engine.label}, {engine.kind} | {megabytes(model):,} | {figures} |")
    verdicts = zip(*map(against_the_fastest, phases.values()), strict=True)
    for label, cells in zip(("Fastest peer", "Lacuna's ratio", "Range"), verdicts, strict=True):
        print(f"| {label} | | {' | '.join(cells)} |")
