"""For the engines that are timed through HTTP."""

import json
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from engines.base import Settings, start

PATIENCE = 300


@contextmanager
def serving(*command: object, settings: Settings | None = None) -> Iterator[str]:
    """Gives the address of a server that picks a free port and logs it."""
    # A pipe that nobody reads would fill up and stop the server.
    with (
        NamedTemporaryFile() as log,
        start(*command, settings=settings, stdout=log.fileno(), stderr=subprocess.STDOUT) as server,
    ):
        try:
            deadline = time.monotonic() + PATIENCE
            while True:
                text = Path(log.name).read_text(errors="replace")
                if address := re.search(r"127\.0\.0\.1:[1-9]\d*(?=\D)", text):
                    break
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{command[0]} did not start to serve:\n{text[-2000:]}")
                time.sleep(0.05)
            yield f"http://{address[0]}"
        finally:
            server.terminate()


def post(url: str, body: dict[str, object]) -> dict[str, Any]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, json.dumps(body).encode()) as reply:
            return dict(json.load(reply))
    except urllib.error.HTTPError as error:
        sys.exit(f"{url} refused: {error.read().decode(errors='replace')}")
