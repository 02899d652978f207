"""Published shapes, by type, tier, interface and prompt, as shares of the machine's limits.

The weights are random. It needs llama.cpp's llama-quantize, and for Python, Lacuna's package.
"""

import argparse
import json
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import published_shapes
from engines.base import Speeds, Timer, context_for, run, when_warm
from engines.lacuna import GREEDY_WITHOUT_DRAFTS, Lacuna, answer_through_server, time_requests
from engines.server import serving

OWN_TYPES = ["bf16", "int8", "int4", "int8 2:4"]
GGUF_TYPES = ["Q8_0", "Q4_0", "Q4_K_M"]
Figures = dict[str, float]


def bench(engine: Lacuna, model: Path, length: int) -> Figures:
    return engine.bench(model, "-p", length, "--exact-logits")


@contextmanager
def through_server(engine: Lacuna, model: Path, context: int) -> Iterator[Timer]:
    options = ("--port", 0, "--parallel", 1, "--context", context, "--exact-logits")
    with serving(*engine.command("serve", model), *options) as address:
        yield partial(time_requests, partial(answer_through_server, address))


@contextmanager
def through_python(engine: Lacuna, model: Path, context: int) -> Iterator[Timer]:
    import lacuna

    with lacuna.Model(model, context=context, threads=engine.threads, isa=engine.isa) as opened:

        def answer(prompt: list[int], tokens: int, salt: str) -> tuple[int, int]:
            written = opened.generate(
                prompt,
                max_tokens=tokens,
                cache_salt=salt,
                exact_logits=True,
                **GREEDY_WITHOUT_DRAFTS,
            )
            written.read()
            return written.cached_tokens, written.generated_tokens

        yield partial(time_requests, answer)


INTERFACES: dict[str, Callable[[Lacuna, Path, int], AbstractContextManager[Timer]] | None] = {
    "program": None,
    "server": through_server,
    "python": through_python,
}


def shares(engine: Lacuna, model: Path, interface: str, length: int) -> Speeds:
    """`lacuna bench` also gives the limits, and the work in a token, for the other interfaces."""
    figures = bench(engine, model, length)
    own = speeds = Speeds(figures["prefill_tokens_per_s"], figures["decode_tokens_per_s"])
    if start := INTERFACES[interface]:
        with start(engine, model, context_for(max(length, 128))) as timer:
            speeds = when_warm(timer, length)
    return Speeds(
        speeds.prefill / own.prefill * figures["prefill_gmacs_per_s"] / figures["peak_gmacs_per_s"],
        speeds.decode / own.decode * figures["decode_gb_per_s"] / figures["memory_gb_per_s"],
    )


def row(engine: Lacuna, model: Path, interface: str, arguments: argparse.Namespace) -> list[str]:
    """Decoding follows the first prompt, since the bytes of a long cache are not counted."""
    rounds = [
        [shares(engine, model, interface, length) for length in arguments.lengths]
        for _ in range(arguments.rounds)
    ]
    cells = [median(one.prefill for one in column) for column in zip(*rounds, strict=True)]
    cells.append(median(first.decode for first, *_ in rounds))
    return [f"{cell:.0%}" for cell in cells]


@contextmanager
def model_of(source: Path, kind: str, arguments: argparse.Namespace) -> Iterator[Path]:
    """One at a time, with its repacked copy, since all would fill a disk."""
    with TemporaryDirectory(dir=source.parent) as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        model = Path(folder, "model.gguf" if kind in GGUF_TYPES else "model.tbm")
        if kind in GGUF_TYPES:
            run(arguments.llama / "llama-quantize", source, model, kind)
        else:
            Lacuna(arguments.lacuna, arguments.threads, "auto").convert(source, kind, model)
        yield model


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lacuna", type=Path)
    parser.add_argument("--llama", type=Path, required=True, help="llama-quantize's folder")
    parser.add_argument("--work", type=Path, required=True, help="a folder with room for a model")
    for name, choices in {
        "shapes": list(published_shapes.MODELS),
        "types": OWN_TYPES + GGUF_TYPES,
        "interfaces": list(INTERFACES),
    }.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--tiers", nargs="+", help="all of this CPU's but the scalar one")
    parser.add_argument("--lengths", nargs="+", type=int, default=[16, 128, 512, 4096])
    parser.add_argument("--layers", type=int, help="at most so many")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    available = json.loads(run(arguments.lacuna, "cpu", "--json"))["available"]
    heads = ["Shape", "Type", "Tier", "Through", *(f"Prefill of {n}" for n in arguments.lengths)]
    print(f"| {' | '.join(heads)} | Decode |\n" + "|---" * (len(heads) + 1) + "|")
    for shape in arguments.shapes:
        with TemporaryDirectory(dir=arguments.work) as folder:
            source = Path(folder, "source.gguf")
            published_shapes.write(shape, source, arguments.layers)
            for kind in arguments.types:
                with model_of(source, kind, arguments) as model:
                    for tier in arguments.tiers or available[:0:-1]:
                        engine = Lacuna(arguments.lacuna, arguments.threads, tier)
                        for interface in arguments.interfaces:
                            cells = [shape, kind, tier, interface]
                            cells += row(engine, model, interface, arguments)
                            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
