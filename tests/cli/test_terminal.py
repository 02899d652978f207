"""What is typed at a terminal is read as a file is."""

import json
import os
import pty
import subprocess
import termios

import pytest
from harness import DEMO, PROGRAM, tokens_of

CTRL_D = b"\x04"
RUN_LIMIT = 4 << 20


def with_typed_input(data, *words):
    keyboard, terminal = pty.openpty()
    settings = termios.tcgetattr(terminal)
    settings[3] &= ~termios.ECHO
    termios.tcsetattr(terminal, termios.TCSANOW, settings)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        subprocess.Popen([PROGRAM, *words], stdin=terminal, text=True, **pipes) as process,
        open(keyboard, "wb") as keys,
    ):
        os.close(terminal)
        keys.write(data + CTRL_D)
        keys.flush()
        return process.communicate(timeout=300)


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_typed_text_ends_at_ctrl_d(start):
    output, _ = with_typed_input(f"{start}Moses é\n".encode(), "tokenize", DEMO)
    assert json.loads(output) == tokens_of(DEMO, "Moses é\n")


def test_typed_text_has_the_limit_of_a_file():
    _, errors = with_typed_input((b"a" * 1023 + b"\n") * (RUN_LIMIT // 1024) + b"\n", "run", DEMO)
    assert "standard input: larger than the limit of 4" in errors
