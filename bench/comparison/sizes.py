"""Lacuna's --size against ik_llama.cpp's best types of the same sizes: divergence and speed."""

import argparse
import json
import re
import resource
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from engines.base import made, megabytes, run
from engines.lacuna import Lacuna
from engines.llama_cpp import IkLlamaCpp
from matplotlib.figure import Figure
from ratios import ratio_cells
from real_model import write_real_gguf

PEER_TYPES = ("IQ3_K", "IQ4_KS", "Q4_K_M")
# This one is also scored on the other texts, and timed against the earlier build's int4.
MAIN_TYPE = "IQ4_KS"
CHUNKS = 8
PRIVATE_MEMORY = 3_000_000_000


def kept(path: Path, measure: Callable[[], float]) -> float:
    """A result of an earlier run, if there is one."""
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return float(path.read_text())


@dataclass
class Study:
    source: Path
    lacuna: Lacuna
    peer: IkLlamaCpp
    work: Path

    def run_peer(self, program: str, model: Path, text: Path, *options: object) -> str:
        amount = ("-c", 512, "--chunks", CHUNKS, "-t", self.peer.threads, "--no-escape")
        return run(self.peer.folder / program, "-m", model, "-f", text, *amount, *options)

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        return made(self.work / name, make)

    def exact_gguf(self) -> Path:
        return self.made("fp16.gguf", partial(write_real_gguf, self.source))

    def peer_file(self, kind: str, text: Path) -> Path:
        exact = self.exact_gguf()
        matrix = self.made("imatrix", partial(self.run_peer, "llama-imatrix", exact, text, "-o"))
        quantize = (self.peer.folder / "llama-quantize", "--imatrix", matrix, exact)
        return self.made(f"{kind}.gguf", lambda path: run(*quantize, path, kind))

    def peer_divergence(self, file: Path, text: Path) -> float:
        base = "--kl-divergence-base"
        write_logits = partial(self.run_peer, "llama-perplexity", self.exact_gguf(), text, base)
        logits = self.made(f"{text.stem}.logits", write_logits)
        report = self.run_peer("llama-perplexity", file, text, base, logits, "--kl-divergence")
        return float(re.findall(r"Mean +KLD: +([\d.]+)", report)[0])

    def convert(self, size: int, file: Path) -> float:
        """Under the cap on memory. It gives the seconds."""
        command = [self.lacuna.program, "convert", self.source, "-o", file, "--size", f"{size}MB"]
        cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (PRIVATE_MEMORY, PRIVATE_MEMORY))
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, preexec_fn=cap)
        return time.perf_counter() - start

    def own_divergence(self, file: Path, text: Path) -> float:
        options = ("--text", text, "--reference", self.source, "--chunks", CHUNKS, "--json")
        return float(json.loads(run(self.lacuna.program, "eval", file, *options))["mean_kl"])


@dataclass
class Pair:
    """A file of the peer's, and Lacuna's of at most its size."""

    kind: str
    theirs: Path
    own: Path
    seconds: float

    def divergences(self, study: Study, text: Path) -> tuple[float, float]:
        def of(file: Path, measure: Callable[[Path, Path], float]) -> float:
            return kept(file.with_suffix(f".{text.stem}.kl"), partial(measure, file, text))

        return of(self.own, study.own_divergence), of(self.theirs, study.peer_divergence)


def make_pair(study: Study, kind: str, peer_text: Path) -> Pair:
    theirs = study.peer_file(kind, peer_text)
    own = study.work / f"{megabytes(theirs)}MB.tbm"
    seconds = kept(own.with_suffix(".seconds"), partial(study.convert, megabytes(theirs), own))
    return Pair(kind, theirs, own, seconds)


def print_quality(study: Study, pairs: list[Pair], texts: list[Path]) -> None:
    print(
        "| MB | Minutes | Text | Lacuna's KL | Peer's type | Its KL | Ratio |\n" + "|---" * 7 + "|"
    )
    for pair in pairs:
        for text in texts if pair.kind == MAIN_TYPE else texts[:1]:
            own, theirs = pair.divergences(study, text)
            print(
                f"| {megabytes(pair.theirs)} | {pair.seconds / 60:.1f} | {text.stem} | {own:.4f} "
                f"| {pair.kind} | {theirs:.4f} | **{own / theirs:.2f}** |",
                flush=True,
            )


def print_speeds(study: Study, pairs: list[Pair], earlier: Lacuna | None, rounds: int) -> None:
    print("\n| MB | Against | Measure | Lacuna | The other | Ratio | Range |\n" + "|---" * 7 + "|")
    for pair in pairs:
        rivals = {pair.kind: partial(study.peer.speeds, pair.theirs)}
        if earlier and pair.kind == MAIN_TYPE:
            convert = (earlier.program, "convert", study.source, "--dtype", "int4", "-o")
            file = study.made("earlier.tbm", partial(run, *convert))
            rivals["The earlier build's int4"] = partial(earlier.speeds, file)
        contestants = [partial(study.lacuna.speeds, pair.own), *rivals.values()]
        turns = [[speeds() for speeds in contestants] for _ in range(rounds)]
        for place, name in enumerate(rivals, 1):
            for index, measure in enumerate(("prefill", "decode")):
                own, theirs = ([turn[side][index] for turn in turns] for side in (0, place))
                ratios = [a / b for a, b in zip(own, theirs, strict=True)]
                print(
                    f"| {megabytes(pair.theirs)} | {name} | {measure} | {median(own):.1f} "
                    f"| {median(theirs):.1f} | {ratio_cells(ratios)} |",
                    flush=True,
                )


def draw_chart(study: Study, pairs: list[Pair], text: Path, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    sizes = [megabytes(pair.theirs) for pair in pairs]
    own, theirs = zip(*(pair.divergences(study, text) for pair in pairs), strict=True)
    axes.plot(sizes, own, "o-", label="Lacuna, by --size")
    axes.plot(sizes, theirs, "s-", color="gray", label="ik_llama.cpp, with an importance matrix")
    for pair, size, mine, its in zip(pairs, sizes, own, theirs, strict=True):
        for label, value, shift in [
            (f"{mine:.3f}", mine, (-30, -10)),
            (f"{pair.kind}, {its:.3f}", its, (4, 5)),
        ]:
            axes.annotate(label, (size, value), shift, textcoords="offset points", fontsize=8)
    axes.set(title=study.source.name, xlabel="MB", ylabel="KL divergence (lower is better)")
    axes.margins(x=0.25, y=0.12)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder of a SmolLM2")
    parser.add_argument("texts", type=Path, nargs="+", help="to score; the first is for the chart")
    parser.add_argument("--peer-text", type=Path, required=True, help="for its importance matrix")
    parser.add_argument("--ik", type=Path, required=True, help="ik_llama.cpp's bin folder")
    parser.add_argument("--work", type=Path, required=True, help="keeps the files and scores")
    parser.add_argument("--lacuna", type=Path, default=Path("build/tools/lacuna"))
    parser.add_argument("--earlier", type=Path, help="an earlier lacuna, to time its int4")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="the picture to write")
    arguments = parser.parse_args()

    arguments.work.mkdir(parents=True, exist_ok=True)
    peer = IkLlamaCpp(arguments.ik, arguments.threads)
    peer.refuse_scalar_build()
    lacuna = Lacuna(arguments.lacuna, arguments.threads, "auto")
    earlier = Lacuna(arguments.earlier, arguments.threads, "auto") if arguments.earlier else None
    study = Study(arguments.source, lacuna, peer, arguments.work)
    pairs = [make_pair(study, kind, arguments.peer_text) for kind in PEER_TYPES]
    print_quality(study, pairs, arguments.texts)
    if arguments.chart:
        draw_chart(study, pairs, arguments.texts[0], arguments.chart)
    print_speeds(study, pairs, earlier, arguments.rounds)


if __name__ == "__main__":
    main()
