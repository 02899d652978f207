import http.client
import json
import re
import signal
import socket
import subprocess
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
        self.port = int(re.search(r"127\.0\.0\.1:(\d+)", self.greeting)[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(ENDING)
        errors = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, errors

    def send(self, path, body=None, headers=None, address="127.0.0.1"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, 120, (address, 0))
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, headers or {})
        return connection

    def ask(self, path, body=None, headers=None, address="127.0.0.1"):
        response = self.send(path, body, headers, address).getresponse()
        return response.status, json.load(response)

    def stream(self, path, body):
        response = self.send(path, body | {"stream": True}).getresponse()
        *events, done = [line[6:] for line in response.read().decode().split("\n\n") if line]
        assert done == "[DONE]"
        return [json.loads(event) for event in events]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=120)
