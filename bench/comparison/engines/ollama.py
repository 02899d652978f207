from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from engines.base import (
    STEPS,
    WARM_UP,
    Engine,
    Speeds,
    context_for,
    expect_count,
    made,
    run,
    when_warm,
)
from engines.llama_cpp import LlamaCpp
from engines.server import post, serving

# Its flash attention is slower in both phases, and a cache of 8 bits needs that.
FASTEST = {"OLLAMA_FLASH_ATTENTION": "0", "OLLAMA_KV_CACHE_TYPE": "f16"}
MODEL = "compared"
# It takes only text. Each of these is one token after a space.
WORDS = "the of and to in is it that for on with as at by from or".split()


@dataclass
class Ollama(Engine):
    name = "Ollama"
    kind = "Q4_0"

    program: Path
    threads: int
    # Ollama runs Q4_0, but cannot write it.
    quantizer: LlamaCpp

    @contextmanager
    def server(self, store: Path) -> Iterator[str]:
        """Its own port, models and home leave the user's Ollama alone."""
        with TemporaryDirectory() as home:
            own = {
                "HOME": home,
                "OLLAMA_HOST": "127.0.0.1:0",
                "OLLAMA_MODELS": str(store.resolve()),
            }
            settings = FASTEST | own | {"OLLAMA_NUM_PARALLEL": "1"}
            with serving(self.program, "serve", settings=settings) as address:
                yield address

    def prepare(self, source: Path, work: Path) -> Path:
        def make(store: Path) -> None:
            recipe = store.with_name("Modelfile")
            recipe.write_text(f'FROM "{self.quantizer.prepare(source, work).resolve()}"\n')
            with self.server(store) as address:
                run(self.program, "create", MODEL, "-f", recipe, settings={"OLLAMA_HOST": address})

        return made(work / f"Ollama-{self.kind}", make)

    def time_prompt(self, model: Path, length: int) -> Speeds:
        with self.server(model) as address:
            return when_warm(partial(self.generate, address, context_for(length)), length)

    def generate(self, address: str, context: int, length: int) -> Speeds:
        # Its prefix cache has no switch, so the warm-up starts with another word.
        first = "one" if length == WARM_UP else "two"
        # It cannot ignore the end of a text, but a model goes on with a cycle for ever.
        prompt = " ".join([first, *islice(cycle(WORDS), length - 1)])
        options = {
            "num_thread": self.threads,
            "num_gpu": 0,
            "num_ctx": context,
            "num_predict": STEPS + 1,
            "temperature": 0,
            "repeat_penalty": 1,
        }
        request = {"model": MODEL, "prompt": prompt, "raw": True, "stream": False}
        reply = post(f"{address}/api/generate", request | {"options": options})
        # The first token comes of the prompt's pass, and is in the prompt's time.
        expect_count("Ollama's answer", reply.get("eval_count", 0), STEPS + 1)
        expect_count("Ollama's prompt", reply["prompt_eval_count"], length)
        return Speeds(
            length / reply["prompt_eval_duration"] * 1e9, STEPS / reply["eval_duration"] * 1e9
        )
