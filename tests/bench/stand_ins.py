"""What the tests of bench/compare have in place of the peers and of a real model."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import FAMILIES, PROGRAM, ROOT, character_tokenizer, edit_json

# The comparison refuses a peer whose code has no vector instruction.
PEER = r"""
#include <stdio.h>
int main(int count, char** words) {
  if (count == 0) __asm__("vpmaddubsw %ymm0, %ymm0, %ymm0");
  return printf("[\n{\"avg_ts\": %d}, {\"avg_ts\": %d}]", PREFILL, DECODE) < 0;
}
"""
PEER_SCRIPTS = {
    "llama-quantize": 'truncate -s 1000000 "${@: -2:1}"',
    "llama-imatrix": 'touch "${@: -1}"',
    "llama-perplexity": 'touch -- "${@: -1}"; echo "Mean    KLD:   0.500000"',
}


def stand_in_for_a_peer(name="peer", prefill=100, decode=10):
    if platform.machine() != "x86_64":
        pytest.skip("the stand-in for a peer is for x86")
    peer = Path(name, "bin")
    peer.mkdir(parents=True)
    compile_c = [
        "cc",
        f"-DPREFILL={prefill}",
        f"-DDECODE={decode}",
        "-x",
        "c",
        "-",
        "-o",
        peer / "llama-bench",
    ]
    subprocess.run(compile_c, input=PEER, text=True, check=True)
    for name, script in PEER_SCRIPTS.items():
        (peer / name).write_text(f"#!/bin/bash\n{script}\n")
        (peer / name).chmod(0o755)
    return peer


def tiny_source(context):
    source = shutil.copytree(FAMILIES / "llama2", Path("source"))
    edit_json(
        source / "config.json",
        tie_word_embeddings=False,
        rope_theta=1e4,
        max_position_embeddings=context,
    )
    (source / "tokenizer.json").write_text(character_tokenizer(48))
    edit_json(source / "tokenizer.json", added_tokens=[])
    return source


def run_compare(*words, status=0):
    command = [ROOT / "bench/compare", "--lacuna", PROGRAM, *map(str, words)]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings = os.environ | {"PATH": path, "XDG_CACHE_HOME": str(Path("cache").resolve())}
    result = subprocess.run(command, capture_output=True, text=True, env=settings, check=False)
    assert result.returncode == status, result.stderr
    return result
