"""The `lacuna` program that this package carries. It fetches models; the library cannot."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

from ._library import Error, warn

PROGRAM = Path(__file__).with_name("lacuna")


def become_program() -> NoReturn:
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(PROGRAM, [str(PROGRAM), *sys.argv[1:]])


def locate(model: str, adapter: str | None, tokenizer: str | None) -> dict[str, Any]:
    """The `path` to open, and what else `lacuna locate --json` says of the model."""
    if model.endswith(".tbm") and os.path.isfile(model) and adapter is None:
        return {"path": model}
    command = [str(PROGRAM), "locate", "--json"]
    command += [] if adapter is None else ["--adapter", adapter]
    command += [] if tokenizer is None else ["--tokenizer", tokenizer]
    with subprocess.Popen(
        [*command, "--", model],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        assert process.stdout and process.stderr
        try:
            complaint = ""
            for line in process.stderr:
                if line.startswith("lacuna: warning: "):
                    warn(line.removeprefix("lacuna: warning: ").rstrip())
                elif complaint or line.startswith("lacuna: "):
                    complaint += line.removeprefix("lacuna: ")
                else:
                    print(line, end="", file=sys.stderr)
            places = process.stdout.read()
        except BaseException:
            process.terminate()
            raise
    if process.returncode != 0:
        raise Error(complaint.rstrip() or f"{PROGRAM} ended with the status {process.returncode}")
    found: dict[str, Any] = json.loads(places)
    if os.path.exists(model) and not os.path.exists(found["path"]):
        found["path"] = model  # JSON cannot hold a name that is not UTF-8.
    return found
