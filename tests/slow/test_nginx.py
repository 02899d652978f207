"""The manual's nginx block, before two servers, one of which is killed midway."""

import copy
import json
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from harness import DEMO, ROOT
from ports import free_port, wait_until_listening
from serving import TEXT, Server

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
KEY = {"Authorization": "Bearer secret"}
# nginx chooses a board by the client's address. With so many, each board gets some.
CLIENTS = [f"127.0.0.{number}" for number in range(2, 26)]
SURROUNDINGS = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    log_format boards "$remote_addr $upstream_addr";
    access_log access.log boards;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include manual.conf;
}
"""


@contextmanager
def nginx(folder, boards):
    """Gives its port."""
    manual = (ROOT / "docs/server.md").read_text()
    block = re.search(r"(?s)## Several boards behind nginx.*?```nginx\n(.*?)```", manual)[1]
    port = free_port()
    addresses = {"pi1.local:8080": boards[0].port, "pi2.local:8080": boards[1].port, "80": port}
    for address, local in addresses.items():
        assert block.count(f" {address};") == 1
        block = block.replace(f" {address};", f" 127.0.0.1:{local};")
    (folder / "manual.conf").write_text(block)
    (folder / "nginx.conf").write_text(SURROUNDINGS)
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as process:
        wait_until_listening(process, port)
        try:
            yield port
        finally:
            process.send_signal(signal.SIGQUIT)


def send(server, client, is_streamed):
    """Each client has a question of its own, and streams through Ollama's API."""
    question = {"model": "demo", "prompt": "And the LORD said unto"}
    sampling = {"seed": CLIENTS.index(client), "temperature": 1}
    if not is_streamed:
        return server.send(TEXT, question | sampling | {"max_tokens": 20}, KEY, client)
    options = sampling | {"num_predict": 20}
    return server.send("/api/generate", question | {"raw": True, "options": options}, KEY, client)


def answer(connection):
    response = connection.getresponse()
    assert response.status == 200, response.read()
    pieces = [json.loads(line) for line in response.readlines()]
    if "choices" in pieces[0]:
        return pieces[0]["choices"][0]["text"]
    assert pieces[-1]["done"]
    return "".join(piece["response"] for piece in pieces)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_clients_get_their_answers_when_a_board_dies(tmp_path, monkeypatch, is_streamed):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("LACUNA_API_KEY", "secret")
    with ExitStack() as stack:
        survivor = stack.enter_context(Server(DEMO, "--threads", 1))
        victim = Server(DEMO, "--threads", 1)
        stack.callback(victim.process.communicate)
        stack.callback(victim.process.kill)
        proxy = copy.copy(survivor)
        proxy.port = stack.enter_context(nginx(tmp_path, [survivor, victim]))

        def send_all():
            return [send(proxy, client, is_streamed) for client in CLIENTS]

        alone = [answer(send(survivor, client, is_streamed)) for client in CLIENTS]
        assert len(set(alone)) > len(CLIENTS) / 2
        for _ in range(2):
            assert [answer(connection) for connection in send_all()] == alone
        # Stopped first, so that it surely dies with requests in hand.
        victim.process.send_signal(signal.SIGSTOP)
        waiting = send_all()
        assert proxy.send("/", b"", {"Content-Length": "5000000"}).getresponse().status == 413
        victim.process.kill()
        assert [answer(connection) for connection in waiting] == alone
        assert [answer(connection) for connection in send_all()] == alone

    log = (tmp_path / "access.log").read_text().splitlines()
    routes = [tuple(line.split(" ", 1)) for line in log if line.split()[0] in CLIENTS]
    alive, dead = (f"127.0.0.1:{board.port}" for board in (survivor, victim))
    before = set(routes[: 2 * len(CLIENTS)])
    assert len(before) == len(CLIENTS), "A client keeps its board"
    assert {board for _, board in before} == {alive, dead}
    assert f"{dead}, {alive}" in {boards for _, boards in routes}
