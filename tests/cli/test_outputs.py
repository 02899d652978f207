"""No file of the user's is replaced without a word."""

import fcntl
import stat
import subprocess
from pathlib import Path

import pytest
from harness import DEMO, FAMILIES, PROGRAM, lacuna, refusal

SOURCE = FAMILIES / "llama2"


@pytest.mark.parametrize("name", ["notes.txt", "notes.json", "notes"])
@pytest.mark.parametrize("words", [("convert", SOURCE), ("logits", SOURCE, "--tokens", 1)])
def test_an_output_replaces_only_its_own_kind(words, name):
    Path(name).write_text("Buy milk.")
    assert f"{name} exists" in refusal(*words, "-o", name)
    assert Path(name).read_text() == "Buy milk."
    lacuna(*words, "-o", name, "--force")
    assert b"milk" not in Path(name).read_bytes()
    lacuna(*words, "-o", Path(name).rename("earlier"))


def chat(parrot, *lines, status=0):
    text = "".join(f"{line}\n" for line in lines)
    return lacuna("chat", parrot, stdin=text, status=status).stderr


def test_a_chat_replaces_only_its_own_file(parrot):
    chat(parrot, "First?", "/save a", "Second?", "/save a")
    saved = Path("a").read_text()
    assert "Second?" in saved and stat.S_IMODE(Path("a").stat().st_mode) == 0o600
    Path("b").write_text(saved)
    assert "/save --force" in chat(parrot, "Other?", "/save a", status=1)
    assert "/save --force" in chat(parrot, "/load a", "/load b", "Other?", "/save a", status=1)
    assert Path("a").read_text() == saved
    chat(parrot, "/load ./b", "Third?", "/save b")
    assert "Third?" in Path("b").read_text() and stat.S_IMODE(Path("b").stat().st_mode) == 0o600
    chat(parrot, "Other?", "/save --force a")
    assert "First?" not in Path("a").read_text()


def test_a_second_conversion_to_one_output_waits():
    Path("out.tbm.work").mkdir()
    step = Path("out.tbm.work/1-a.lacuna-step")
    step.touch()
    command = [PROGRAM, "convert", SOURCE, "-o", "out.tbm", "--size", "1MB"]
    with Path("out.tbm.work/.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        second = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert any("Waiting for another process" in line for line in second.stderr)
        assert step.exists()
    second.communicate()
    assert (second.returncode, Path("out.tbm.work").exists()) == (0, False)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"\x89PNG\r\n\x1a\n", "a PNG image"),
        (b"%PDF-1.7\n", "a PDF file"),
        (b"RIFF\0", "NUL bytes"),
    ],
)
def test_what_is_no_text_is_refused(data, kind):
    Path("cat").write_bytes(data + b" some more")
    message = refusal("run", DEMO, "What is this?", "-f", "cat")
    assert "cat is not text" in message and kind in message
