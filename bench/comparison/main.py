"""Makes matching models, runs Lacuna and its peers in turns, and prints the ratios."""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from engines.base import Engine, made
from engines.lacuna import Lacuna
from engines.llama_cpp import IkLlamaCpp, LlamaCpp
from engines.ollama import Ollama
from engines.onnx_runtime import OnnxRuntime
from engines.openvino import OpenVino
from models import SHAPES, write_models
from ratios import ratio_cells
from same_files import compare_files
from same_source import SHORT, compare_source

# Each of Lacuna's types, and the peers' of about as many bits.
PEER_TYPES = {
    "bf16": "F16",
    "int8": "Q8_0",
    "int4": "Q4_K_M",
    "int4 plain": "Q4_0",
    "int8 2:4": "Q8_0",
    "int4 2:4": "Q4_0",
}


@dataclass
class Row:
    shape: str
    kind: str
    measure: str
    own: float
    peers: dict[str, float]
    ratios: list[float]


class Contest:
    """All the engines on one shape."""

    def __init__(self, shape: str, lacuna: Lacuna, peers: list[LlamaCpp], work: Path) -> None:
        self.shape, self.lacuna, self.peers, self.folder = shape, lacuna, peers, work / shape
        self.samples: dict[tuple[str, str, str], list[float]] = defaultdict(list)

    def model(self, engine: str, kind: str) -> Path:
        suffix = "tbm" if engine == "Lacuna" else "gguf"
        return self.folder / f"{engine}-{kind.replace(' ', '-').replace(':', 'of')}.{suffix}"

    def prepare(self) -> None:
        source = self.folder / "fp16.gguf"
        if not source.exists():
            write_models(SHAPES[self.shape], self.folder, source)
        for kind, peer_kind in PEER_TYPES.items():
            made(self.model("Lacuna", kind), partial(self.lacuna.convert, self.folder, kind))
            for peer in self.peers:
                made(self.model(peer.name, peer_kind), partial(peer.convert, source, peer_kind))

    def play_round(self, is_deep: bool, tokenizer: Path | None) -> None:
        for kind, peer_kind in PEER_TYPES.items():
            engines: list[tuple[str, str, Lacuna | LlamaCpp]] = [("Lacuna", kind, self.lacuna)]
            if ":" not in kind:
                engines += [(peer.name, peer_kind, peer) for peer in self.peers]
            for name, own_kind, engine in engines:
                model = self.model(name, own_kind)
                figures = dict(zip(("prefill", "decode"), engine.speeds(model), strict=True))
                if is_deep and kind == "int4":
                    figures["decode after 2,048"] = engine.deep_speed(model)
                if tokenizer and kind == "int4":
                    figures["starts a second"] = 1 / (
                        engine.first_token_seconds(model, tokenizer)
                        if isinstance(engine, Lacuna)
                        else engine.first_token_seconds(model)
                    )
                for measure, figure in figures.items():
                    self.samples[name, own_kind, measure].append(figure)

    def rows(self) -> list[Row]:
        rows = []
        for (name, kind, measure), own in self.samples.items():
            if name != "Lacuna":
                continue
            peers = {p.name: self.samples[p.name, PEER_TYPES[kind], measure] for p in self.peers}
            ratios = [mine / max(rest) for mine, *rest in zip(own, *peers.values(), strict=True)]
            medians = {peer: median(figures) for peer, figures in peers.items()}
            rows.append(Row(self.shape, kind, measure, median(own), medians, ratios))
        return rows


def print_table(rows: list[Row]) -> None:
    peers = list(rows[0].peers)
    print("| Shape | Type (peer's) | Measure | Lacuna |", " | ".join(peers), "| Ratio | Range |")
    print("|---" * (6 + len(peers)) + "|")
    for row in rows:
        figures = " | ".join(f"{figure:.1f}" for figure in [row.own, *row.peers.values()])
        print(
            f"| {row.shape} | {row.kind} ({PEER_TYPES[row.kind]}) | {row.measure} | {figures} "
            f"| {ratio_cells(row.ratios)} |"
        )


def draw_chart(rows: list[Row], path: Path) -> None:
    # It is slow to import, and only this needs it.
    from matplotlib.figure import Figure

    shapes = list(dict.fromkeys(row.shape for row in rows))
    figure = Figure(figsize=(4.2 * len(shapes), 3), layout="constrained")
    panels = figure.subplots(1, len(shapes), sharey=True, squeeze=False)[0]
    for shape, axes in zip(shapes, panels, strict=True):
        for shift, measure in ((-0.2, "prefill"), (0.2, "decode")):
            ratios = [median(r.ratios) for r in rows if (r.shape, r.measure) == (shape, measure)]
            bars = axes.bar([i + shift for i in range(len(ratios))], ratios, 0.4, label=measure)
            axes.bar_label(bars, fmt="%.2f", fontsize=8)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_xticks(range(len(PEER_TYPES)), [kind.replace(" ", "\n") for kind in PEER_TYPES])
        axes.set_title(shape)
        axes.margins(y=0.25)
    figure.axes[0].set_ylabel("speed, against the faster peer")
    figure.axes[0].legend(ncols=2, loc="upper left", frameon=False)
    figure.savefig(path, dpi=110)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    parser.add_argument("--lacuna", type=Path, default=Path("build/tools/lacuna"))
    parser.add_argument("--ik", type=Path, help="ik_llama.cpp's bin folder")
    parser.add_argument("--llama", type=Path, help="llama.cpp's bin folder")
    models = parser.add_mutually_exclusive_group(required=True)
    models.add_argument("--work", type=Path, help="keeps the models: 25 GB for all the shapes")
    models.add_argument("--gguf", type=Path, nargs="+", help="files that every engine runs")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--isa", default="auto", help="Lacuna's tier")
    parser.add_argument("--kv-cache", help="Lacuna's type of cache")
    parser.add_argument("--rounds", type=int, default=5)
    real = parser.add_argument_group("a real model in 4 bits, with --work")
    real.add_argument("--model", type=Path, help="the Hugging Face folder of a SmolLM2")
    real.add_argument("--long", type=int, default=4096, help="the long prompt's tokens: 4096")
    real.add_argument("--openvino", type=Path, help="a venv with openvino-genai and optimum-intel")
    real.add_argument("--onnx", type=Path, help="a venv with onnxruntime-genai and its builder")
    real.add_argument("--ollama", type=Path, help="the program; it runs --llama's or --ik's file")
    shapes = parser.add_argument_group("random weights in every type, with --work but no --model")
    shapes.add_argument("--shape", choices=SHAPES, action="append", help="default: all")
    shapes.add_argument("--deep", action="store_true", help="also decode after 2,048 tokens")
    shapes.add_argument("--tokenizer", type=Path, help="LLaMA 2's: also time the first token")
    shapes.add_argument("--chart", type=Path, help="the picture to write")
    given = parser.parse_args()

    if not (given.ik or given.llama or given.openvino or given.onnx) or given.rounds < 1:
        parser.error("name a peer with --ik, --llama, --openvino or --onnx, and at least one round")
    if given.ollama and not (given.ik or given.llama):
        parser.error("--ollama needs --ik or --llama, to write its model")
    if not given.model and (given.openvino or given.onnx or given.ollama):
        parser.error("--openvino, --onnx and --ollama need --model")
    if given.model and any((given.gguf, given.shape, given.deep, given.tokenizer, given.chart)):
        parser.error("--model excludes --gguf, --shape, --deep, --tokenizer and --chart")
    if given.long <= SHORT:
        parser.error(f"--long must be more than the short prompt's {SHORT} tokens")
    return given


def main() -> None:
    arguments = parse_arguments()
    threads = arguments.threads
    lacuna = Lacuna(arguments.lacuna, threads, arguments.isa, arguments.kv_cache)
    forks = {IkLlamaCpp: arguments.ik, LlamaCpp: arguments.llama}
    peers = [fork(folder, threads) for fork, folder in forks.items() if folder]
    for peer in peers:
        peer.refuse_scalar_build()
    if arguments.model:
        libraries = ((OpenVino, arguments.openvino), (OnnxRuntime, arguments.onnx))
        engines: list[Engine] = [lacuna, *peers]
        engines += [library(folder, threads) for library, folder in libraries if folder]
        if arguments.ollama:
            engines.append(Ollama(arguments.ollama, threads, quantizer=peers[-1]))
        return compare_source(
            arguments.model, engines, arguments.work, arguments.long, arguments.rounds
        )
    if arguments.gguf:
        return compare_files(arguments.gguf, lacuna, peers, arguments.rounds)
    rows = []
    for shape in arguments.shape or SHAPES:
        contest = Contest(shape, lacuna, peers, arguments.work)
        contest.prepare()
        for number in range(arguments.rounds):
            print(f"{shape}: round {number + 1} of {arguments.rounds}", file=sys.stderr)
            contest.play_round(arguments.deep, arguments.tokenizer)
        rows += contest.rows()
    print_table(rows)
    if arguments.chart:
        draw_chart(rows, arguments.chart)


if __name__ == "__main__":
    main()
