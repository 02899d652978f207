"""Runs the program, and takes model files apart without its help."""

import json
import os
import resource
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = os.environ.get("LACUNA", str(ROOT / "build/tools/lacuna"))
DEMO = ROOT / "tools/demo/demo.tbm"
FAMILIES = ROOT / "tests/fixtures/families"
# A sanitizer's shadow memory fits under no cap.
IS_SANITIZED = b"san_init" in Path(PROGRAM).read_bytes()


def shared(relative):
    if not os.environ.get("LACUNA_TEST_DATA"):
        pytest.skip("needs the test data: set LACUNA_TEST_DATA")
    return Path(os.environ["LACUNA_TEST_DATA"]) / relative


def lacuna(*words, status=0, stdin="", limits=None):
    def apply_limits():
        for name, value in limits.items():
            if name == resource.RLIMIT_FSIZE or not IS_SANITIZED:
                resource.setrlimit(name, (value, value))

    result = subprocess.run(
        [PROGRAM, *map(str, words)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        preexec_fn=apply_limits if limits else None,
        timeout=600,
        check=False,
    )
    assert result.returncode == status, result.stderr
    return result


def refusal(*words, status=1, **options):
    """The one message of a command that fails."""
    result = lacuna(*words, status=status, **options)
    assert result.stdout == ""
    return result.stderr


def logits(model, *options, tokens=tuple(range(3, 23))):
    lacuna("logits", model, "--tokens", ",".join(map(str, tokens)), "-o", "out.npy", *options)
    return np.load("out.npy")


def distance(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


class Tbm:
    def __init__(self, path):
        data = Path(path).read_bytes()
        start = len(data) - 4 - struct.unpack("<I", data[-4:])[0]
        self.blobs = bytearray(data[:start])
        self.index = json.loads(data[start:-4])

    def entry(self, name):
        return next(entry for entry in self.index["tensors"] if entry["name"] == name)

    def poke(self, name, offset, layout, value):
        struct.pack_into(layout, self.blobs, self.entry(name)["offset"] + offset, value)

    def blob(self, entry):
        masks_offset = struct.unpack_from("<Q", self.blobs, entry["offset"] + 40)[0]
        return self.blobs[entry["offset"] :][: masks_offset + entry["num_mask_bytes"]]

    def save(self, path):
        """Without the checksums of the index and the headers, which would catch any edit first."""
        self.index.pop("index_xxh3", None)
        for entry in self.index["tensors"]:
            entry.pop("header_xxh3", None)
        text = json.dumps(self.index).encode()
        Path(path).write_bytes(self.blobs + text + struct.pack("<I", len(text)))
        return path


def read_safetensors(path):
    """By name: the dtype, the shape and the bytes."""
    data = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", data)[0]
    return {
        name: (entry["dtype"], entry["shape"], data[end:][slice(*entry["data_offsets"])])
        for name, entry in json.loads(data[8:end]).items()
        if name != "__metadata__"
    }


def write_safetensors(path, tensors):
    header, body = {}, b""
    for name, (dtype, shape, data) in tensors.items():
        offsets = [len(body), len(body) + len(data)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        body += data
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


def character_tokenizer(size):
    vocabulary = {chr(ord("A") + token): token for token in range(size)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    return json.dumps({"model": model, "decoder": {"type": "Fuse"}})


def tokens_of(model, text):
    return json.loads(lacuna("tokenize", model, "-p", text).stdout)


def saved_and_converted(folder):
    """What holds for a folder must hold for its conversion, with nothing beside it."""
    Path("alone").mkdir(exist_ok=True)
    lacuna("convert", folder, "-o", "alone/model.tbm")
    return folder, "alone/model.tbm"


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
