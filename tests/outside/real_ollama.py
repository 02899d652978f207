"""The real Ollama, whose program LACUNA_TEST_OLLAMA names."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from ports import free_port, wait_until_listening

OLLAMA = os.environ.get("LACUNA_TEST_OLLAMA")
needs_ollama = pytest.mark.skipif(not OLLAMA, reason="needs Ollama: set LACUNA_TEST_OLLAMA")


class Ollama:
    """`ollama serve` on a free port of loopback. Its home and its `store` are in the folder."""

    def __init__(self, folder):
        if not OLLAMA:
            pytest.skip(needs_ollama.kwargs["reason"])
        self.home = Path(folder).resolve()
        self.store = self.home / "models"
        self.port = free_port()

    def environment(self, port):
        return {
            "HOME": str(self.home),
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_MODELS": str(self.store),
            "OLLAMA_NO_CLOUD": "1",
            # `ollama run` pulls a model that is missing. With itself as the proxy, it cannot.
            "HTTPS_PROXY": f"http://127.0.0.1:{self.port}",
        }

    def __enter__(self):
        self.store.mkdir(parents=True, exist_ok=True)
        with (self.home / "ollama.log").open("w") as log:
            self.process = subprocess.Popen(
                [OLLAMA, "serve"], env=self.environment(self.port), stdout=log, stderr=log
            )
        wait_until_listening(self.process, self.port)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(timeout=60)

    def command(self, *words, port=None):
        """What its command line prints. With a `port`, it asks that server instead."""
        result = subprocess.run(
            [OLLAMA, *map(str, words)],
            env=self.environment(port or self.port),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
            check=False,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    def create(self, name, modelfile, *options):
        """Paths in the Modelfile's text must be absolute."""
        path = self.home / "Modelfile"
        path.write_text(modelfile)
        self.command("create", name, "--file", path, *options)

    def blob(self, name, kind="model"):
        """The file of a layer, such as `model`, `template` or `adapter`."""
        model, _, tag = name.partition(":")
        (manifest,) = self.store.glob(f"manifests/**/{model}/{tag or 'latest'}")
        layers = json.loads(manifest.read_text())["layers"]
        digest = next(layer["digest"] for layer in layers if layer["mediaType"].endswith(kind))
        return self.store / "blobs" / digest.replace(":", "-")
