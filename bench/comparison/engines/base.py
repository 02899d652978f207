"""What the engines share. The peers' own Pythons import this, so it needs no other package."""

import json
import os
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import ClassVar, NamedTuple

# For `speeds` and `deep_speed`.
PREFILL = 256
DECODE = 32
DEPTH = 2048
# For `time_prompt`: the tokens of the untimed prompt, and the passes of one token after a prompt.
WARM_UP = 128
STEPS = 64

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "OLLAMA_NO_CLOUD": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
Settings = dict[str, str]


class Speeds(NamedTuple):
    """In tokens a second."""

    prefill: float
    decode: float


class Engine(ABC):
    name: ClassVar[str]
    kind: ClassVar[str] = "int4"

    @property
    def label(self) -> str:
        return self.name

    def variants(self) -> Sequence["Engine"]:
        """More than itself if no one setting is the fastest in both phases."""
        return [self]

    @abstractmethod
    def prepare(self, source: Path, work: Path) -> Path:
        """Its 4-bit model of a Hugging Face folder, which is made unless `work` has it."""

    @abstractmethod
    def time_prompt(self, model: Path, length: int) -> Speeds:
        """In a new process, after a warm-up: a prompt from an empty cache, then STEPS tokens."""


@dataclass
class PythonPeer(Engine):
    """A library in a virtual environment of its own, which runs the subclass's file."""

    environment: Path
    threads: int

    def python(self, module: str, *words: object) -> str:
        settings = {"PYTHONPATH": str(Path(__file__).parents[1])}
        return run(self.environment / "bin/python", "-B", "-m", module, *words, settings=settings)

    def time_prompt(self, model: Path, length: int) -> Speeds:
        output = self.python(type(self).__module__, model, self.threads, length)
        return Speeds(*json.loads(output.splitlines()[-1]))


Timer = Callable[[int], Speeds]


def when_warm(timer: Timer, length: int) -> Speeds:
    timer(WARM_UP)
    return timer(length)


def answer_time_prompt(load: Callable[[str, int], Timer]) -> None:
    """The other end of `PythonPeer.time_prompt`."""
    model, threads, length = sys.argv[1:]
    print(json.dumps(when_warm(load(model, int(threads)), int(length))))


def context_for(length: int) -> int:
    """llama.cpp's flash attention reads its cache in blocks of 256 tokens."""
    return ((length + STEPS) // 256 + 1) * 256


def random_tokens(count: int) -> list[int]:
    """Within any vocabulary. A dense model's speed does not depend on which they are."""
    return Random(count).choices(range(20, 48), k=count)


def expect_count(what: str, count: int, wanted: int) -> None:
    if count != wanted:
        sys.exit(f"{what}: {count} tokens instead of {wanted}, so the speeds cannot be compared")


def start(
    *command: object, settings: Settings | None, stdout: int, stderr: int
) -> subprocess.Popen[str]:
    words = [str(word) for word in command]
    environment = os.environ | NO_TELEMETRY | (settings or {})
    try:
        return subprocess.Popen(
            words, env=environment, stdout=stdout, stderr=stderr, text=True, errors="replace"
        )
    except OSError as error:
        sys.exit(f"cannot run {words[0]}: {error.strerror}")


def run(*command: object, settings: Settings | None = None, with_errors: bool = False) -> str:
    errors_to = subprocess.STDOUT if with_errors else subprocess.PIPE
    with start(*command, settings=settings, stdout=subprocess.PIPE, stderr=errors_to) as process:
        output, errors = process.communicate()
    if process.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{(errors or output)[-2000:]}")
    return output


def seconds_of(*command: object) -> float:
    began = time.perf_counter()
    run(*command)
    return time.perf_counter() - began


def made(path: Path, make: Callable[[Path], object]) -> Path:
    """A file or folder that gets its name only when whole, so that a later run can trust it."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix="unfinished-", dir=path.parent) as folder:
            make(Path(folder, path.name))
            Path(folder, path.name).rename(path)
    return path


def megabytes(model: Path) -> int:
    files = [file for file in (model, *model.rglob("*")) if file.is_file()]
    return sum(file.stat().st_size for file in files) // 1_000_000
