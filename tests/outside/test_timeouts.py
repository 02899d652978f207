"""Both sides of the server's limits of time. They only wait, so they run together."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from harness import DEMO
from serving import TEXT, Server

SCALE = 0.25  # The pauses below are in the seconds of the manual.
REQUEST = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def trickle(server, pieces, pause):
    """The start of the answer, which is empty if the server hangs up."""
    with server.connect() as client:
        try:
            client.sendall(pieces[0])
            for piece in pieces[1:]:
                time.sleep(pause * SCALE)
                client.sendall(piece)
            return client.recv(12)
        except ConnectionError:
            return b""


def slowly(server, pauses, pause):
    pieces = [REQUEST[:-pauses], *(bytes([byte]) for byte in REQUEST[-pauses:])]
    return trickle(server, pieces, pause)


def beside_uploads(count, pauses):
    """The status of a large body while `count` others of 4 MiB arrive slowly."""
    start = f"POST {TEXT} HTTP/1.1\r\nContent-Length: {4 << 20}\r\n\r\n".ljust(100_000).encode()
    with Server(DEMO) as server, ThreadPoolExecutor(count) as uploads:
        for _ in range(count):
            uploads.submit(trickle, server, [start] + [b" "] * pauses + [bytes(4 << 20)], 5)
        time.sleep(2 * SCALE)
        return server.ask(TEXT, json.dumps({"prompt": "a"}).ljust(100_000))[0]


def test_silence_slow_requests_and_slow_uploads(monkeypatch):
    monkeypatch.setenv("LACUNA_TIME_SCALE", str(SCALE))
    with Server(DEMO) as server, ThreadPoolExecutor(8) as pool:
        cases = [
            (pool.submit(slowly, server, 1, 7), b"HTTP/1.1 200"),
            (pool.submit(slowly, server, 1, 13), b""),
            (pool.submit(slowly, server, 11, 5), b"HTTP/1.1 200"),
            (pool.submit(slowly, server, 13, 5), b""),
            (pool.submit(beside_uploads, 4, 8), 200),
        ]
        assert [case.result() for case, _ in cases] == [want for _, want in cases]
