"""beside_ollama.py LACUNA OLLAMA GGUF TEXT [ROUNDS]: /api/chat of both, on one store, in turns.

Each server starts anew, answers a short question, and then one about the start of TEXT.
"""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).with_name("comparison")))
from engines.base import Settings, run
from engines.ollama import FASTEST
from engines.server import post, serving
from ratios import ratio_cells

COLUMNS = (
    "Seconds from the start to a first token",
    "Prefill",
    "Decode",
    "Seconds for the request",
)
OPTIONS = {"temperature": 0, "repeat_penalty": 1, "num_thread": os.cpu_count(), "num_ctx": 2048}


def measure(command: Sequence[object], settings: Settings, text: str) -> list[float]:
    def ask(question: str, tokens: int) -> dict[str, float]:
        request = {"model": "compared", "messages": [{"role": "user", "content": question}]}
        options = OPTIONS | {"num_predict": tokens}
        return post(f"{address}/api/chat", request | {"options": options, "stream": False})

    start = time.perf_counter()
    with serving(*command, settings=settings) as address:
        ask("Hello", 1)
        ready = time.perf_counter()
        reply = ask(f"{text}\n\nWrite a long story that this text brings to mind.", 64)
        return [
            ready - start,
            1e9 * reply["prompt_eval_count"] / reply["prompt_eval_duration"],
            1e9 * (reply["eval_count"] - 1) / reply["eval_duration"],
            time.perf_counter() - ready,
        ]


def main(lacuna: str, ollama: str, gguf: str, text: str, rounds: str = "5") -> None:
    with TemporaryDirectory() as home:
        own = {"HOME": home, "XDG_CACHE_HOME": home, "OLLAMA_MODELS": f"{home}/models"}
        settings = FASTEST | own | {"OLLAMA_HOST": "127.0.0.1:0"}
        recipe = Path(home, "Modelfile")
        recipe.write_text(f'FROM "{Path(gguf).resolve()}"\n')
        with serving(ollama, "serve", settings=settings) as address:
            run(ollama, "create", "compared", "-f", recipe, settings={"OLLAMA_HOST": address})
        ours = [lacuna, "serve", "--port", "0", "--no-speculation"]
        passage = Path(text).read_text()[:2000]
        first = measure(ours, settings, passage)[0]
        print(f"Lacuna's very first start, which repacks the file, takes {first:.2f} s.")
        pairs = [
            [measure(command, settings, passage) for command in (ours, [ollama, "serve"])]
            for _ in range(int(rounds))
        ]
    print("| | Lacuna | Ollama | Times as fast | Range |\n|---|---|---|---|---|")
    for column, name in enumerate(COLUMNS):
        figures = [(own[column], peer[column]) for own, peer in pairs]
        ratios = [b / a if name.startswith("Seconds") else a / b for a, b in figures]
        medians = " | ".join(f"{median(side):.3g}" for side in zip(*figures, strict=True))
        print(f"| {name} | {medians} | {ratio_cells(ratios)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
