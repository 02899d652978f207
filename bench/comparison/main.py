"""Makes matching models, runs Lacuna and its peers in turns, and prints the ratios."""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from engines import Lacuna, Peer
from matplotlib.figure import Figure
from models import SHAPES, write_models
from same_files import compare_files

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

    def __init__(self, shape: str, lacuna: Lacuna, peers: list[Peer], work: Path) -> None:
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
            if not self.model("Lacuna", kind).exists():
                self.lacuna.convert(self.folder, kind, self.model("Lacuna", kind))
            for peer in self.peers:
                if not self.model(peer.name, peer_kind).exists():
                    peer.convert(source, peer_kind, self.model(peer.name, peer_kind))

    def play_round(self, is_deep: bool, tokenizer: Path | None) -> None:
        for kind, peer_kind in PEER_TYPES.items():
            engines: list[tuple[str, str, Lacuna | Peer]] = [("Lacuna", kind, self.lacuna)]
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
            f"| **{median(row.ratios):.2f}** | {min(row.ratios):.2f} to {max(row.ratios):.2f} |"
        )


def draw_chart(rows: list[Row], path: Path) -> None:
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    parser.add_argument("--lacuna", type=Path, default=Path("build/tools/lacuna"))
    parser.add_argument("--ik", type=Path, help="ik_llama.cpp's bin folder")
    parser.add_argument("--llama", type=Path, help="llama.cpp's bin folder")
    models = parser.add_mutually_exclusive_group(required=True)
    models.add_argument("--work", type=Path, help="for the models that it makes: 25 GB")
    models.add_argument("--gguf", type=Path, nargs="+", help="files that every engine runs")
    parser.add_argument("--shape", choices=SHAPES, action="append", help="default: all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--isa", default="auto", help="Lacuna's tier")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--deep", action="store_true", help="also decode after 2,048 tokens")
    parser.add_argument("--tokenizer", type=Path, help="LLaMA 2's: also time the first token")
    parser.add_argument("--chart", type=Path, help="the picture to write")
    arguments = parser.parse_args()

    folders = {"ik_llama.cpp": arguments.ik, "llama.cpp": arguments.llama}
    peers = [Peer(name, folder, arguments.threads) for name, folder in folders.items() if folder]
    if not peers or arguments.rounds < 1:
        parser.error("name a peer with --ik or --llama, and at least one round")
    for peer in peers:
        peer.refuse_scalar_build()
    lacuna = Lacuna(arguments.lacuna, arguments.threads, arguments.isa)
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
