"""What is typed at a terminal is read as a file is, and what is shown there stays text."""

import contextlib
import json
import os
import pty
import subprocess
import termios
import threading

import pytest
from harness import DEMO, PROGRAM, lacuna, refusal, tokens_of
from mock_hub import needs_hub
from parrot import THINKER, make_parrot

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


def shown(*words, until=None):
    """What a command writes to a terminal. It is ended once it has written `until`."""
    screen, terminal = pty.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
    text = b""
    with subprocess.Popen([PROGRAM, *map(str, words)], **streams) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):
            while not (until and until in text) and (more := os.read(screen, 4096)):
                text += more
        process.kill()
    os.close(screen)
    return text.replace(b"\r\x1b[K", b"").decode()


def test_escape_codes_are_shown_as_text_and_left_alone_in_a_pipe():
    code = "\x1b]0;x\x07\x9b2J\ry"
    model = make_parrot(["\n", "<think>", code + "1", "</think>", code + "2"], template=THINKER)
    text = shown("run", model, "Why?")
    assert all(rf"\x1b]0;x\x07\x9b2J\x0dy{part}" in text for part in (1, 2))
    assert lacuna("run", model, "Why?").stdout == code.replace("\r", "\n") + "2\n"
    assert r"a\x1b[2J.tbm" in shown("run", "a\x1b[2J.tbm", "Why?")
    assert "a\x1b[2J.tbm" in refusal("run", "a\x1b[2J.tbm", "Why?")


def test_a_long_prompt_shows_its_progress():
    slow = "--isa", "portable", "--context", 200_000, "--threads", 1
    assert "Reading the prompt [" in shown("run", DEMO, "-p", "ab " * 40_000, *slow, until=b" left")


@needs_hub
def test_a_first_start_shows_its_progress(hub):
    has_shown = threading.Event()
    hub.on_each = lambda _: has_shown.wait(60)
    try:
        assert "Preparing the model" in shown("run", "a/b", "Why?", until=b" s")
    finally:
        has_shown.set()
