"""llama.cpp, and its fork."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from real_model import write_real_gguf

from engines.base import (
    DECODE,
    DEPTH,
    PREFILL,
    STEPS,
    WARM_UP,
    Engine,
    Speeds,
    context_for,
    made,
    run,
    seconds_of,
)

Options = tuple[object, ...]


@dataclass
class LlamaCpp(Engine):
    name = "llama.cpp"
    kind = "Q4_0"
    # For llama-bench.
    always: ClassVar[Options] = ()
    deep: ClassVar[Options] = ("-n", DECODE, "-d", DEPTH)
    cold: ClassVar[Options] = ("--no-warmup",)
    # For llama-batched-bench.
    repacking: ClassVar[Options] = ()
    cache: ClassVar[str] = "f16"

    folder: Path
    threads: int
    has_flash_attention: bool = True

    @property
    def label(self) -> str:
        return self.name if self.has_flash_attention else f"{self.name} without flash attention"

    def variants(self) -> list["LlamaCpp"]:
        """Flash attention reads a long prompt faster, but can be slower to decode after it."""
        return [replace(self, has_flash_attention=choice) for choice in (True, False)]

    def refuse_scalar_build(self) -> None:
        """By its code, since llama-bench does not say what it was built for."""
        files = [self.folder / "llama-bench", *self.folder.parent.rglob("libggml*.so")]
        for file in files:
            code = run("objdump", "-d", "--no-show-raw-insn", file)
            if any(name in code for name in ("vpmaddubsw", "vpdpbusd", "\tsdot\t", "\tsmlal2\t")):
                return
        sys.exit(f"{self.name} was built without vector instructions; use -DGGML_NATIVE=ON")

    def convert(self, gguf: Path, kind: str, output: Path) -> None:
        run(self.folder / "llama-quantize", gguf, output, kind)

    def command(self, model: Path) -> list[object]:
        return [self.folder / "llama-bench", "-m", model, "-t", self.threads, *self.always]

    def can_run(self, model: Path) -> bool:
        words = [str(word) for word in (*self.command(model), "-p", 1, "-n", 0, "-r", 1)]
        return subprocess.run(words, capture_output=True, check=False).returncode == 0

    def bench(self, model: Path, *options: object) -> list[float]:
        output = run(*self.command(model), "-o", "json", *options)
        return [test["avg_ts"] for test in json.loads(output[output.index("[\n") :])]

    def speeds(self, model: Path) -> Speeds:
        return Speeds(*self.bench(model, "-p", PREFILL, "-n", DECODE, "-r", 2))

    def deep_speed(self, model: Path) -> float:
        return self.bench(model, "-p", 0, "-r", 1, *self.deep)[0]

    def first_token_seconds(self, model: Path) -> float:
        return seconds_of(*self.command(model), "-p", 5, "-n", 0, "-r", 1, *self.cold)

    def prepare(self, source: Path, work: Path) -> Path:
        def make(output: Path) -> None:
            exact = output.with_name("fp16.gguf")
            write_real_gguf(source, exact)
            self.convert(exact, self.kind, output)

        return made(work / f"{self.name}-{self.kind}.gguf", make)

    def time_prompt(self, model: Path, length: int) -> Speeds:
        # Unlike llama-bench, this times both phases on one reading of the prompt.
        program = self.folder / "llama-batched-bench"
        machine = ("-t", self.threads, "-tb", self.threads, "-c", context_for(length))
        tests = ("-npp", f"{WARM_UP},{length}", "-ntg", STEPS, "-npl", 1)
        # Only flash attention can read values of 8 bits.
        attention = (
            ("-fa", "on", "-ctv", self.cache) if self.has_flash_attention else ("-fa", "off")
        )
        fastest = (*self.repacking, "-ctk", self.cache, *attention)
        report = run(program, "-m", model, *machine, *tests, *fastest, with_errors=True)
        rows = re.findall(rf"^\| *{length} \|.*", report, re.MULTILINE)
        if not rows:
            sys.exit(f"{program} did not time {length} tokens:\n{report[-2000:]}")
        cells = rows[-1].split("|")
        return Speeds(prefill=float(cells[6]), decode=float(cells[8]))


class IkLlamaCpp(LlamaCpp):
    name = "ik_llama.cpp"
    always = ("-rtr", 1)
    deep = ("-n", 0, "-gp", f"{DEPTH},{DECODE}")
    cold = ("-w", 0)
    repacking = ("-rtr",)
    cache = "q8_0"
