import http.client
import json
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import PROGRAM

needs_server = pytest.mark.skipif(
    b"without the server" in Path(PROGRAM).read_bytes(), reason="built without the server"
)
COMMAND, ENDING = [PROGRAM], signal.SIGTERM
CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
QUESTION = {"model": "any", "messages": [{"role": "user", "content": "Who?"}], "temperature": 0}
# Hours of work on the scalar tier, so a test ends only if the server gives it up.
ENDLESS = {"prompt": [9] * 200_000, "max_tokens": 1}
SLOW = ("--isa", "portable", "--context", 200_001, "--threads", 1)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def content(reply):
    return reply["choices"][0]["message"]["content"]


def calls_of(message):
    calls = [call["function"] for call in message.get("tool_calls", [])]
    return [(call["name"], json.loads(call["arguments"])) for call in calls]


def gather(chunks):
    """The message that a stream adds up to, and why it ended."""
    message = {"content": "", "reasoning_content": "", "tool_calls": []}
    for chunk in chunks:
        delta = chunk["choices"][0]["delta"]
        for key in ("content", "reasoning_content"):
            message[key] += delta.get(key) or ""
        for call in delta.get("tool_calls", []):
            if "id" in call:
                message["tool_calls"].append(call["function"])
            else:
                message["tool_calls"][call["index"]]["arguments"] += call["function"]["arguments"]
    return message, chunks[-1]["choices"][0]["finish_reason"]


class Server:
    """`lacuna serve` on a free port of loopback. It must end cleanly on SIGTERM."""

    def __init__(self, model, *options, **process_options):
        models = [] if model is None else [model]
        command = [*COMMAND, "serve", *models, "--port", "0", *map(str, options)]
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, **process_options
        )
        self.greeting = ""
        while "Listening" not in self.greeting:
            self.greeting += next(self.process.stderr)
        self.port = int(re.search(r"http://[\d.]+:(\d+)", self.greeting)[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(ENDING)
        self.log = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, self.log

    def send(self, path, body=None, headers=None, address="127.0.0.1", method=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, 120, (address, 0))
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def ask(self, path, body=None, headers=None, address="127.0.0.1"):
        response = self.send(path, body, headers, address).getresponse()
        return response.status, json.load(response)

    def stream(self, path, body):
        response = self.send(path, body | {"stream": True}).getresponse()
        *events, done = [line[6:] for line in response.read().decode().split("\n\n") if line]
        assert done == "[DONE]"
        return [json.loads(event) for event in events]

    def lines(self, path, body):
        """The objects of one of Ollama's streams."""
        response = self.send(path, body).getresponse()
        assert response.headers["Content-Type"] == "application/x-ndjson", response.read()
        return [json.loads(line) for line in response]

    def events(self, path, body):
        """The objects of a stream whose events have names."""
        text = self.send(path, body | {"stream": True}).getresponse().read().decode()
        named = [
            (name, json.loads(data)) for name, data in re.findall("event: (.*)\ndata: (.*)", text)
        ]
        assert named and all(name == data["type"] for name, data in named), text
        return [data for _, data in named]

    def loaded(self):
        return sorted(
            model["name"].removesuffix(":latest") for model in self.ask("/api/ps")[1]["models"]
        )

    def metrics(self):
        text = self.send("/metrics").getresponse().read().decode()
        pairs = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
        return {name.removeprefix("lacuna_"): float(value) for name, value in pairs}

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=120)


def room_for(models, count, *options):
    """The --memory that holds any `count` of the models, and no more."""
    sizes = []
    with Server(*models, *options) as server:
        for model in server.ask("/v1/models")[1]["data"]:
            assert server.ask("/api/chat", {"model": model["id"]})[0] == 200
            sizes.append(int(server.metrics()["memory_taken_bytes"]) - sum(sizes))
    sizes.sort()
    assert sum(sizes[-count:]) < sum(sizes[: count + 1])
    return "--memory", f"{sum(sizes[-count:])}B"
