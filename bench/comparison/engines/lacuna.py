import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from engines.base import (
    DECODE,
    DEPTH,
    PREFILL,
    STEPS,
    Engine,
    Speeds,
    context_for,
    expect_count,
    made,
    random_tokens,
    run,
    seconds_of,
    when_warm,
)
from engines.server import post, serving

# If no token comes twice, prompt lookup has nothing to draft, and each token takes a pass.
GREEDY_WITHOUT_DRAFTS: dict[str, Any] = {
    "temperature": 0,
    "ignore_eos": True,
    "repetition_penalty": 100,
}
# From a prompt, the tokens to write and a salt, to the tokens that were cached and written.
Answering = Callable[[list[int], int, str], tuple[int, int]]


@dataclass
class Lacuna(Engine):
    name = "Lacuna"

    program: Path
    threads: int
    isa: str
    kv_cache: str | None = None

    def command(self, verb: str, model: Path) -> list[object]:
        cache = ["--kv-cache", self.kv_cache] if self.kv_cache else []
        return [self.program, verb, model, "--threads", self.threads, "--isa", self.isa, *cache]

    def convert(self, folder: Path, kind: str, output: Path) -> None:
        dtype, _, form = kind.partition(" ")
        options: list[object] = ["--method", "magnitude", *(["--sparsity", form] * (":" in form))]
        if not form and dtype.startswith("int"):
            # The speed does not depend on how well the weights were rounded.
            options = ["--method", "quick", "--calibration-tokens", 256]
        run(self.program, "convert", folder, "-o", output, "--dtype", dtype, *options)

    def bench(self, model: Path, *options: object) -> dict[str, float]:
        output = run(*self.command("bench", model), "-n", DECODE, "-r", 2, "--json", *options)
        return dict(json.loads(output))

    def speeds(self, model: Path) -> Speeds:
        figures = self.bench(model, "-p", PREFILL)
        return Speeds(figures["prefill_tokens_per_s"], figures["decode_tokens_per_s"])

    def deep_speed(self, model: Path) -> float:
        return self.bench(model, "-p", 0, "--depth", DEPTH)["decode_tokens_per_s"]

    def first_token_seconds(self, model: Path, tokenizer: Path) -> float:
        options = ("-p", "Once upon a time", "-n", 1, "--tokenizer", tokenizer)
        return seconds_of(*self.command("run", model), *options)

    def prepare(self, source: Path, work: Path) -> Path:
        return made(work / f"Lacuna-{self.kind}.tbm", partial(self.convert, source, self.kind))

    def time_prompt(self, model: Path, length: int) -> Speeds:
        # `lacuna bench` would read the prompt once for each phase, and `lacuna run` is cold.
        options = ("--port", 0, "--parallel", 1, "--context", context_for(length))
        with serving(*self.command("serve", model), *options) as address:
            return when_warm(
                partial(time_requests, partial(answer_through_server, address)), length
            )


def time_requests(answer: Answering, length: int) -> Speeds:
    """The second request goes on from the cache that the first has left."""
    *start, following = random_tokens(length + 1)
    # With a new salt, nothing of any earlier prompt is reused.
    salt = uuid4().hex

    def seconds_to_answer(prompt: list[int], cached: int, tokens: int) -> float:
        began = time.perf_counter()
        found_cached, written = answer(prompt, tokens, salt)
        seconds = time.perf_counter() - began
        expect_count("Lacuna's cache", found_cached, cached)
        expect_count("Lacuna's answer", written, tokens)
        return seconds

    prefill = seconds_to_answer(start, cached=0, tokens=1)
    decode = seconds_to_answer([*start, following], cached=length, tokens=STEPS)
    return Speeds(length / prefill, STEPS / decode)


def answer_through_server(
    address: str, prompt: list[int], tokens: int, salt: str
) -> tuple[int, int]:
    request = {"prompt": prompt, "max_tokens": tokens, "cache_salt": salt}
    usage = post(f"{address}/v1/completions", request | GREEDY_WITHOUT_DRAFTS)["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"], usage["completion_tokens"]
