"""The chat page's files, and the origins that it may have. tests/outside has it in a browser."""

import re
import subprocess

import pytest
from harness import DEMO, PROGRAM, ROOT
from serving import CHAT, QUESTION, Server, needs_server

pytestmark = needs_server
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class LanServer(Server):
    """Listens on every address, and is asked on loopback."""

    def __init__(self, model):
        command = [PROGRAM, "serve", model, "--port", "0", "--host", "0.0.0.0"]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        greeting = next(line for line in self.process.stderr if "Listening" in line)
        self.port = int(re.search(r":(\d+)/", greeting)[1])


def status_from(server, origin, headers=None):
    own = {"Origin": origin, "Host": origin.partition("//")[2]}
    return server.ask(CHAT, QUESTION | {"max_tokens": 1}, own | (headers or {}))[0]


def test_every_file_is_served_whole_and_without_the_key():
    files = [file for file in (ROOT / "tools/server/page").iterdir() if file.suffix in TYPES]
    assert {file.suffix for file in files} == set(TYPES)
    with Server(DEMO, "--api-key", "k3y") as server:
        for file in files:
            reply = server.send("/" + file.name.removesuffix("index.html")).getresponse()
            assert (reply.status, reply.read()) == (200, file.read_bytes())
            assert reply.headers["Content-Type"] == f"{TYPES[file.suffix]}; charset=utf-8"
            assert reply.headers["X-Content-Type-Options"] == "nosniff"
            policy = reply.headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'none'; script-src 'self';")
            assert "unsafe" not in policy and "frame-ancestors 'none'" in policy
        assert server.ask("/v1/models")[0] == 401


@pytest.mark.parametrize(("path", "body"), [("/", {}), ("/v1/", None), ("/meson.build", None)])
def test_nothing_else_is_the_page(server, path, body):
    assert server.ask(path, body)[0] == 404


def test_own_origins_on_loopback(server):
    for origin in ("http://localhost:1", "http://127.0.0.1:1", "http://[::1]:1", "http://[::1]"):
        assert status_from(server, origin) == 200
    for origin in ("http://pi.local:1", "http://rebound.example:1", "null"):
        assert status_from(server, origin) == 403
    assert status_from(server, "http://localhost:1", {"Host": "localhost:2"}) == 403


def test_own_origins_on_a_lan():
    with LanServer(DEMO) as server:
        for host in ("pi:1", "pi.local:1", "pi.home.arpa", "192.168.1.5:1"):
            assert status_from(server, f"http://{host}") == 200
            assert status_from(server, f"http://{host}", {"Host": "other.local"}) == 403
        for host in ("rebound.example", "pi.local.example", "192.168.1.5.example", "pi.notlocal"):
            assert status_from(server, f"http://{host}", {"Sec-Fetch-Site": "same-origin"}) == 403


def test_with_a_key_any_name_can_be_its_own():
    key = {"Authorization": "Bearer k3y"}
    with Server(DEMO, "--api-key", "k3y") as server:
        assert status_from(server, "https://chat.example") == 401
        assert status_from(server, "https://chat.example", key) == 200
        for site, status in (("same-origin", 200), ("same-site", 403), ("cross-site", 403)):
            proxied = key | {"Host": "upstream", "Sec-Fetch-Site": site}
            assert status_from(server, "https://chat.example", proxied) == status
