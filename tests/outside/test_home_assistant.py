"""Home Assistant's own integrations. LACUNA_TEST_HOME_ASSISTANT is the Python that has them."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import ROOT
from parrot_store import ABLE_JINJA, ANSWER, write_parrot
from serving import Server

PYTHON = os.environ.get("LACUNA_TEST_HOME_ASSISTANT")
pytestmark = pytest.mark.skipif(
    not PYTHON, reason="needs Home Assistant: set LACUNA_TEST_HOME_ASSISTANT"
)
TURN_ON = {"name": "intent__HassTurnOn", "arguments": {"name": "Hall lamp"}}


@pytest.mark.parametrize("integration", ["ollama", "llama_cpp"])
def test_it_sets_up_and_switches_a_light(integration):
    butler = write_parrot(Path("butler.gguf"), ABLE_JINJA, call=TURN_ON, context=8192)
    with Server(butler) as server:
        if integration == "ollama":
            model = server.ask("/api/tags")[1]["models"][0]["model"]
        else:
            model = server.ask("/v1/models")[1]["data"][0]["id"]
        script = Path(__file__).with_name("home_assistant.py")
        result = subprocess.run(
            [PYTHON, script, integration, f"http://127.0.0.1:{server.port}", model],
            env=os.environ | {"PYTHONPATH": str(ROOT / "tests/cli")},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {"before": "off", "after": "on", "speech": ANSWER}
