"""Runs each page's examples in order, as a reader would, on a hub that has one small model."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from gguf_models import VOCABULARY, add_byte_vocabulary, write_gguf
from harness import PROGRAM, ROOT, shared
from mock_hub import Hub
from parrot import CHATML
from peft import LoraConfig, get_peft_model
from tiny_models import tiny_config, tiny_model
from transformers import AutoModelForCausalLM

BUILD = Path(PROGRAM).parents[1]
BLOCK = re.compile(r"^```(sh|python|cpp)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {page.stem: page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
PAGES = {name: page for name, page in sorted(PAGES.items()) if BLOCK.search(page.read_text())}
# These convert or measure, which would take minutes with SmolLM2-135M.
WITH_A_TINY_MODEL = {"boards", "commands", "compression", "gguf", "hub", "models"}
# A page must print these. Whatever a small model may get wrong is left out.
PRINTS = {
    "README": "Paris",
    "apps": "Paris",
    "gguf": "repacked",
    "json": r'(?s)"quantity".*name=.* age=',
    "library": r"(?s)(spam|ham)\".*switch_on\{",
    "python": r"(?s)(true|false)\n.*Hello, world\n.*cancelled\ncontext full",
    "server": r'(?s)"chat.completion".*"embedding"',
    "structured-output": r"[a-z]+ (on|off)\n",
}
# A reader leaves the server running in another terminal, and types into a chat.
READER = r"""
set -euo pipefail
server=
end_server() { if [[ $server ]]; then kill $server; wait $server; server=; fi; }
trap end_server EXIT
lacuna() {
  case $1 in
    serve)
      end_server
      "$LACUNA" "$@" --port $PORT &
      server=$!
      until curl 127.0.0.1:$PORT/health &>/dev/null; do kill -0 $server; sleep 0.2; done
      ;;
    chat) echo Hello | "$LACUNA" "$@" -n 20 ;;
    run) "$LACUNA" run $([[ $* == *" -n "* ]] || echo --max-tokens 100) "${@:2}" ;;
    *) "$LACUNA" "$@" ;;
  esac
}
curl() { command curl --silent --show-error --fail "$@"; }
"""


@pytest.fixture(scope="module")
def brought(tmp_path_factory):
    """The files that the pages expect a reader to have."""
    folder = tmp_path_factory.mktemp("brought")
    base = shutil.copytree(shared("stories260K"), folder / "base-model")
    (base / "chat_template.jinja").write_text(CHATML)
    shutil.copy(base / "stories.txt", folder / "my-text.txt")
    shutil.copy(ROOT / "LICENSE", folder)
    tuned = get_peft_model(AutoModelForCausalLM.from_pretrained(base), LoraConfig(r=2))
    tuned.save_pretrained(folder / "my-adapter")

    def add_text(writer):
        add_byte_vocabulary(writer)
        writer.add_chat_template(CHATML)

    model = tiny_model(tiny_config("llama2", vocab_size=VOCABULARY, max_position_embeddings=512))
    write_gguf(model, folder / "model-Q4_K_M.gguf", add_text)
    shutil.copy(folder / "model-Q4_K_M.gguf", base)
    return folder


def install_library(monkeypatch):
    root = Path("root").absolute()
    install = ["meson", "install", "-C", BUILD, "--destdir", root, "--no-rebuild", "--quiet"]
    subprocess.run(install, check=True)
    for file in root.rglob("*.pc"):
        file.write_text(file.read_text().replace("prefix=/", f"prefix={root}/", 1))
        monkeypatch.setenv("PKG_CONFIG_PATH", str(file.parent))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(file.parents[1]))


def script_for(blocks):
    """The page's Python is one program, which runs last. So are its fragments of C++."""
    code = {kind: [text for own, text in blocks if own == kind] for kind in ("sh", "python", "cpp")}
    if code["cpp"] and "int main" in code["cpp"][0]:
        Path("app.cpp").write_text(code["cpp"][0])
    elif code["cpp"]:
        start, *fragments = code["cpp"]
        body = start + "".join("{" + fragment + "}" for fragment in fragments)
        headers = "#include <iostream>\n#include <lacuna/lacuna.hpp>\n"
        Path("app.cpp").write_text(headers + "int main() {" + body + "}")
        code["sh"] += re.findall(r"```sh\n(.*?)```", PAGES["apps"].read_text(), re.DOTALL)[:2]
    if code["python"]:
        Path("script.py").write_text("\n".join(code["python"]))
        code["sh"].append(f"echo 'Turn on the kitchen light.' | {sys.executable} script.py")
    return READER + "\n".join(code["sh"])


@pytest.mark.parametrize("name", PAGES)
def test_a_page(name, brought, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    text = PAGES[name].read_text().replace(":8080", f":{port}")
    text = text.replace("--host 0.0.0.0", "--host 127.0.0.1")
    model = os.environ.get("LACUNA_TEST_MODEL")
    if name in WITH_A_TINY_MODEL:
        model, text = brought / "base-model", re.sub(r"--size \d+MB", "--size 400KB", text)
    if not model:
        pytest.skip("needs SmolLM2-135M-Instruct: set LACUNA_TEST_MODEL")
    shutil.copytree(brought, ".", dirs_exist_ok=True)
    if "```cpp" in text:
        install_library(monkeypatch)
    with Hub(model) as hub:
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        environment |= {
            "HF_ENDPOINT": hub.url,
            "no_proxy": "127.0.0.1",
            "PORT": str(port),
        }
        environment |= {"LACUNA": PROGRAM, "PYTHONPATH": str(BUILD / "tools/python")}
        result = subprocess.run(
            ["bash", "-c", script_for(BLOCK.findall(text))],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=900,
        )
    shutil.rmtree("cache", ignore_errors=True)
    assert result.returncode == 0, result.stderr[-3000:]
    assert re.search(PRINTS.get(name, r"\w"), result.stdout), result.stdout
