import os
import shutil

import pytest
from harness import DEMO, FAMILIES
from mock_hub import Hub
from parrot import make_parrot
from serving import Server


@pytest.fixture(autouse=True, scope="session")
def no_ollama_store(tmp_path_factory):
    """Not even a server that outlives a test sees the user's models."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OLLAMA_MODELS", str(tmp_path_factory.mktemp("no-ollama")))
        yield


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Ollama's, for `add_model` to fill."""
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    return tmp_path / "ollama"


@pytest.fixture(autouse=True)
def no_hub(tmp_path, monkeypatch):
    """No test sees the user's caches or reaches the real hub."""
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_", "LACUNA_API_KEY")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def folder(tmp_path):
    """A Hugging Face folder that the test may change."""
    return shutil.copytree(FAMILIES / "llama2", tmp_path / "source")


@pytest.fixture(scope="module")
def server():
    with Server(DEMO) as running:
        yield running


@pytest.fixture
def parrot():
    return make_parrot()


@pytest.fixture
def hub(parrot, monkeypatch):
    """It has the parrot under every name."""
    with Hub(parrot) as running:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", f"{running.url}/")
        monkeypatch.setenv("LACUNA_TIME_SCALE", "0.1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield running
