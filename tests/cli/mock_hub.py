"""A Hugging Face hub on loopback: the `resolve` route, its headers, and faults on demand."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from harness import PROGRAM, lacuna

needs_hub = pytest.mark.skipif(
    b"without the hub" in Path(PROGRAM).read_bytes(), reason="built without the hub"
)
NAME = "owner/model"
WEIGHTS = "model.safetensors"
DOWNLOAD = Path("cache/lacuna/hub") / NAME
CONVERSIONS = Path("cache/lacuna/models") / NAME


class Request(NamedTuple):
    method: str
    file: str
    headers: dict


class Reply:
    """What the hub would send. A fault is a function that changes it."""

    def __init__(self, status, headers, body=b""):
        self.status, self.headers, self.body = status, headers, body
        self.bytes_sent = None
        self.afterwards = lambda: None


def status(code, headers=None):
    return lambda reply: reply.__init__(code, headers or {})


def cut(reply):
    reply.bytes_sent = min(5000, len(reply.body) // 2)


def flipped(reply):
    """Leaves a file that looks sound: the last digit or letter of a text, or a weight."""
    body = bytearray(reply.body)
    body[next(i for i in reversed(range(len(body))) if body[i] == 0 or chr(body[i]).isalnum())] ^= 1
    reply.body = bytes(body)


def page(reply):
    reply.__init__(200, {}, b"<!DOCTYPE html><html>Sign in</html>")


def hash_of(name, data):
    if name.endswith((".safetensors", ".gguf")):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        reply = self.server.answer(self.command, urlsplit(self.path).path, self.headers)
        with contextlib.suppress(ConnectionError):
            self.send_response(reply.status)
            for header in (reply.headers | {"Content-Length": len(reply.body)}).items():
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(reply.body[: reply.bytes_sent])
        reply.afterwards()

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.requests = {}, []
        self.faults = {}  # For a file, those of its next downloads.
        self.on_each = lambda reply: None
        self.knows_commits = True
        self.lists_files = self.refuses_tokens = False
        self.describes_on = {"GET", "HEAD"}
        self.publish(folder)
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def publish(self, folder):
        self.main = f"{len(self.commits):040x}"
        self.commits[self.main] = files_in(folder)

    def downloads(self):
        files = self.commits[self.main]
        return [one.file for one in self.requests if one.method == "GET" and one.file in files]

    def answer(self, method, path, headers):
        if self.refuses_tokens and "Authorization" in headers:
            return Reply(401, {"X-Error-Message": "Token expired"})
        if self.lists_files and path.startswith("/api/models/"):
            files = [{"rfilename": name} for name in self.commits[self.main]]
            return Reply(200, {}, json.dumps({"siblings": files}).encode())
        revision, name = path.split("/resolve")[-1][1:].split("/", 1)
        self.requests.append(Request(method, name, headers))
        commit = self.main if revision == "main" else revision if self.knows_commits else None
        reply = Reply(404, {"X-Repo-Commit": commit} if commit else {})
        if (data := self.commits.get(commit, {}).get(name)) is not None:
            tag = f'"{hash_of(name, data)}"'
            reply = Reply(200, reply.headers | {"ETag": tag}, data)
            if headers["Range"] and headers["If-Range"] == tag:
                start = int(headers["Range"][6:-1])
                reply.headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
                reply.status, reply.body = 206, data[start:]
        if method not in self.describes_on:
            reply.headers.pop("X-Repo-Commit", None)
            reply.headers.pop("ETag", None)
        if method == "GET" and self.faults.get(name):
            self.faults[name].pop(0)(reply)
        self.on_each(reply)
        return reply


def files_in(folder):
    files = (path for path in Path(folder).rglob("[!.]*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def fill_hugging_faces_cache(folder):
    model = Path("cache/huggingface/hub/models--owner--model")
    for inner in ("refs", "blobs", "snapshots/abc"):
        (model / inner).mkdir(parents=True)
    (model / "refs/main").write_text("abc")
    for name, data in files_in(folder).items():
        (model / "blobs" / hash_of(name, data)).write_bytes(data)
        link = model / "snapshots/abc" / name
        link.parent.mkdir(exist_ok=True)
        link.symlink_to("../" * name.count("/") + f"../../blobs/{hash_of(name, data)}")
    return model / "snapshots/abc"


def listed():
    return [(one["name"], one["type"]) for one in json.loads(lacuna("list", "--json").stdout)]


def pulled():
    return files_in(lacuna("pull", NAME).stdout.strip())
