"""soak.py MODEL SECONDS: 16 clients, of whom some leave in mid-answer and some send garbage."""

import contextlib
import json
import random
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from serving import Server

CHAT = "/v1/chat/completions"
REQUESTS = [
    {"messages": [{"role": "user", "content": f"Tell me of {n} men."}], "seed": n, "max_tokens": 40}
    for n in range(24)
]


def private_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024


def garbage(source):
    body = bytearray(json.dumps(source.choice(REQUESTS)).encode())
    message = bytearray(
        b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (CHAT.encode(), len(body))
    )
    message += body
    for _ in range(source.randint(1, 6)):
        message[source.randrange(len(message))] = source.randrange(256)
    return source.choice([message, message[: source.randrange(90)], source.randbytes(50_000)])


def client(server, expected, seed, deadline):
    source, counts = random.Random(seed), Counter()
    while time.monotonic() < deadline:
        kind = source.choice(["whole", "streamed", "left", "garbage"])
        number = source.randrange(len(REQUESTS))
        if kind == "whole":
            assert server.ask(CHAT, REQUESTS[number])[1]["choices"] == expected[number]
        elif kind == "streamed":
            deltas = [
                chunk["choices"][0]["delta"] for chunk in server.stream(CHAT, REQUESTS[number])
            ]
            text = "".join(delta.get("content", "") for delta in deltas)
            assert text == expected[number][0]["message"]["content"]
        elif kind == "left":
            with server.send(CHAT, REQUESTS[number] | {"stream": True}).getresponse() as response:
                response.read(source.choice([0, 300]))
        else:
            with server.connect() as connection, contextlib.suppress(ConnectionError):
                connection.sendall(garbage(source))
        counts[kind] += 1
    return counts


def main(model, seconds):
    with Server(model, "--parallel", 4) as server, ThreadPoolExecutor(16) as pool:
        expected = [server.ask(CHAT, request)[1]["choices"] for request in REQUESTS]
        deadline = time.monotonic() + seconds
        clients = [pool.submit(client, server, expected, seed, deadline) for seed in range(16)]
        memory = []
        for _ in range(10):
            time.sleep(seconds / 10)
            memory.append(round(private_mib(server), 1))
        print(sum((job.result() for job in clients), Counter()), "private MiB:", memory)
        assert memory[-1] < memory[1] + 4


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
