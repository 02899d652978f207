import shutil

import pytest
from harness import FAMILIES


@pytest.fixture(autouse=True)
def no_hub(tmp_path, monkeypatch):
    """No test sees the user's caches or reaches the real hub."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for name in ("HF_HOME", "HF_HUB_CACHE", "HF_TOKEN", "HF_ENDPOINT", "LACUNA_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def folder(tmp_path):
    """A Hugging Face folder that the test may change."""
    return shutil.copytree(FAMILIES / "llama2", tmp_path / "source")
