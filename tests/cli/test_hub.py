"""`lacuna pull` against a hub of the test's own, on loopback."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness import PROGRAM, Tbm, character_tokenizer, edit_json, lacuna, refusal

pytestmark = pytest.mark.skipif(
    b"without the hub" in Path(PROGRAM).read_bytes(), reason="built without the hub"
)
WEIGHTS = "model.safetensors"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        name = urlsplit(self.path).path.rsplit("/", 1)[1]
        hub.requests.append((name, self.headers))
        fault = hub.faults.pop(0) if name == WEIGHTS and hub.faults else None
        if isinstance(fault, int) or not (hub.folder / name).exists():
            self.send_error(fault or 404)
            return
        data = (hub.folder / name).read_bytes()
        if fault == "page":
            data = b"<html>Sign in</html>"
        if fault == "changed":
            hub.version = '"2"'
        resumes = "Range" in self.headers and self.headers["If-Range"] == hub.version
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        self.send_response(302 if isinstance(fault, tuple) else 206 if resumes else 200)
        if isinstance(fault, tuple):
            self.send_header("Location", f"http://127.0.0.1:{fault[1]}/{name}")
        if resumes:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.send_header("ETag", hub.version)
        self.send_header("Content-Length", str(len(data) - start))
        self.end_headers()
        self.wfile.write(data[start : start + 5000] if fault == "cut" else data[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def start_hub(folder):
    servers = []

    def start():
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.folder, server.requests, server.faults, server.version = folder, [], [], '"1"'
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def hub(start_hub, folder, monkeypatch):
    (folder / "tokenizer.json").write_text(character_tokenizer(48))
    server = start_hub()
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return server


def pulled_weights():
    return (Path(lacuna("pull", "owner/model").stdout.strip()) / WEIGHTS).read_bytes()


def test_a_name_is_fetched_and_converted_once(hub):
    words = ("run", "owner/model", "-p", "AB", "-n", 3, "--seed", 1)
    first = lacuna(*words).stdout
    hub.requests.clear()
    assert lacuna(*words).stdout == first
    assert hub.requests == []
    converted = Tbm("cache/lacuna/models/owner/model/int8.tbm")
    assert converted.entry("lm_head.weight")["dtype"] == "int8"


def test_retries_and_resumes(hub, folder):
    hub.faults = [503, "cut", "cut"]
    assert pulled_weights() == (folder / WEIGHTS).read_bytes()
    assert hub.requests[-1][1]["Range"] == "bytes=10000-"


def test_a_file_that_changed_starts_again(hub, folder):
    hub.faults = ["cut", "changed"]
    assert pulled_weights() == (folder / WEIGHTS).read_bytes()


def test_a_failed_download_is_continued_by_the_next_command(hub, folder):
    hub.faults = ["cut", 500, 500, 500]
    assert "HTTP status 500" in refusal("pull", "owner/model")
    assert pulled_weights() == (folder / WEIGHTS).read_bytes()
    assert hub.requests[-1][1]["Range"] == "bytes=5000-"


def test_an_error_page_is_not_cached(hub, folder):
    hub.faults = ["page"]
    assert "HTML" in refusal("pull", "owner/model")
    assert pulled_weights() == (folder / WEIGHTS).read_bytes()


def test_the_token_goes_to_the_hub_alone(hub, start_hub, monkeypatch):
    storage = start_hub()
    hub.faults = [("redirect", storage.server_port)]
    monkeypatch.setenv("HF_TOKEN", "secret")
    pulled_weights()
    assert hub.requests[0][1]["Authorization"] == "Bearer secret"
    assert "Authorization" not in storage.requests[0][1]


def test_a_proxy_is_used(hub, start_hub, monkeypatch):
    proxy = start_hub()
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    pulled_weights()
    assert proxy.requests
    assert not hub.requests


def test_hugging_faces_cache_is_reused(hub, folder):
    model = Path("cache/huggingface/hub/models--owner--model")
    shutil.copytree(folder, model / "snapshots/abc")
    (model / "refs").mkdir()
    (model / "refs/main").write_text("abc")
    assert lacuna("pull", "owner/model").stdout.endswith("snapshots/abc\n")
    assert hub.requests == []


def test_refusals(hub, folder):
    hub.faults = [401]
    assert "HF_TOKEN" in refusal("pull", "owner/model")
    assert "not a hub name" in refusal("pull", "../model")
    edit_json(folder / "config.json", model_type="mamba")
    hub.requests.clear()
    assert "mamba" in refusal("pull", "owner/other")
    assert [name for name, _ in hub.requests] == ["config.json"]
