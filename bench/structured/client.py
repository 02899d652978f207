"""Starts `lacuna serve`, and asks it."""

import argparse
import json
import re
import subprocess
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Json = dict[str, Any]
Ask = Callable[[Json], Json]


def parse_arguments(usage: str | None, *others: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(usage=usage)
    for name in ("program", "model", *others):
        parser.add_argument(name)
    parser.add_argument("--shaping", action="store_true")
    return parser.parse_args()


@contextmanager
def serving(program: str, model: str) -> Iterator[Ask]:
    """Gives a function from a chat request to its reply."""
    command = [program, "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        greeting = next(line for line in server.stderr or [] if "Listening" in line)
        address = re.findall(r"http\S+", greeting)[0] + "/chat/completions"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            yield lambda request: json.load(opener.open(address, json.dumps(request).encode()))
        finally:
            server.terminate()
