"""How each engine converts a model and reports its speed."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

PREFILL = 256
DECODE = 32
DEPTH = 2048


def run(*command: object) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def seconds_of(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


@dataclass
class Lacuna:
    program: Path
    threads: int
    isa: str

    def convert(self, folder: Path, kind: str, output: Path) -> None:
        dtype, _, form = kind.partition(" ")
        options: list[object] = ["--method", "magnitude", *(["--sparsity", form] * (":" in form))]
        if not form and dtype.startswith("int"):
            # The speed does not depend on how well the weights were rounded.
            options = ["--method", "quick", "--calibration-tokens", 256]
        run(self.program, "convert", folder, "-o", output, "--dtype", dtype, *options)

    def bench(self, model: Path, *options: object) -> dict[str, float]:
        machine = ["--threads", self.threads, "--isa", self.isa]
        command = [self.program, "bench", model, "-n", DECODE, "-r", 2, "--json"]
        figures: dict[str, float] = json.loads(run(*command, *machine, *options))
        return figures

    def speeds(self, model: Path) -> tuple[float, float]:
        figures = self.bench(model, "-p", PREFILL)
        return figures["prefill_tokens_per_s"], figures["decode_tokens_per_s"]

    def deep_speed(self, model: Path) -> float:
        return self.bench(model, "-p", 0, "--depth", DEPTH)["decode_tokens_per_s"]

    def first_token_seconds(self, model: Path, tokenizer: Path) -> float:
        options = ["--tokenizer", tokenizer, "--threads", self.threads, "--isa", self.isa]
        return seconds_of(self.program, "run", model, "-p", "Once upon a time", "-n", 1, *options)


@dataclass
class Peer:
    name: str
    folder: Path
    threads: int

    @property
    def is_ik(self) -> bool:
        return self.name == "ik_llama.cpp"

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
        repacking = ["-rtr", 1] if self.is_ik else []
        return [self.folder / "llama-bench", "-m", model, "-t", self.threads, *repacking]

    def can_run(self, model: Path) -> bool:
        words = [str(word) for word in (*self.command(model), "-p", 1, "-n", 0, "-r", 1)]
        return subprocess.run(words, capture_output=True, check=False).returncode == 0

    def bench(self, model: Path, *options: object) -> list[float]:
        output = run(*self.command(model), "-o", "json", *options)
        return [test["avg_ts"] for test in json.loads(output[output.index("[\n") :])]

    def speeds(self, model: Path) -> tuple[float, float]:
        prefill, decode = self.bench(model, "-p", PREFILL, "-n", DECODE, "-r", 2)
        return prefill, decode

    def deep_speed(self, model: Path) -> float:
        depth = ["-n", 0, "-gp", f"{DEPTH},{DECODE}"] if self.is_ik else ["-n", DECODE, "-d", DEPTH]
        return self.bench(model, "-p", 0, "-r", 1, *depth)[0]

    def first_token_seconds(self, model: Path) -> float:
        cold = ["-w", 0] if self.is_ik else ["--no-warmup"]
        return seconds_of(*self.command(model), "-p", 5, "-n", 0, "-r", 1, *cold)
