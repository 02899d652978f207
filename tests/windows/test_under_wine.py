"""The zip of `tools/package windows`, in a folder whose name is not ASCII."""

import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import termios
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import serving
from harness import DEMO, FAMILIES, ROOT, logits, shared
from harness import lacuna as native
from mock_hub import NAME, WEIGHTS, Hub, cut, flipped
from parrot import make_parrot
from serving import CHAT, ENDLESS, QUESTION, SLOW, TEXT, content

GREEDY = ("-p", "And the LORD said unto", "-n", 2, "--temperature", 0)
PROGRAM = ["wine", "lacuna.exe"]


@pytest.fixture(scope="session")
def unzipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wine")
    (archive,) = ROOT.glob("dist/*windows*.zip")
    zipfile.ZipFile(archive).extractall(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WINEPREFIX", str(folder / "prefix"))
        patch.setenv("WINEDEBUG", "-all")
        patch.setenv("WINEDLLOVERRIDES", "winedbg.exe,winemenubuilder.exe,mscoree,mshtml=d")
        patch.setenv("LC_ALL", "C.UTF-8")
        for name in list(os.environ):
            if name.startswith(("HF_", "XDG_CACHE", "LACUNA_API_KEY")):
                patch.delenv(name)
        patch.setenv("HF_HUB_OFFLINE", "1")
        (folder / "prefix").mkdir()
        # Wine's services would otherwise hold the pipes of the first command open.
        for command in (["wineserver", "-p"], ["wine", "wineboot"]):
            subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        yield next(folder.glob("*/lacuna.exe"))
        subprocess.run(["wineserver", "-k"])  # Only that of this prefix.
        subprocess.run(["wineserver", "-w"])
        shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def folder(unzipped, tmp_path, monkeypatch):
    path = tmp_path / "modèle 模型"
    path.mkdir()
    shutil.copy(unzipped, path)
    monkeypatch.chdir(path)
    monkeypatch.setattr(serving, "COMMAND", PROGRAM)
    monkeypatch.setattr(serving, "ENDING", signal.SIGINT)  # Wine makes a Ctrl-C of it.
    return path


def lacuna(*words, status=0, stdin=b""):
    command = [*PROGRAM, *map(str, words)]
    result = subprocess.run(command, input=stdin, capture_output=True, timeout=300)
    assert result.returncode == status, result.stderr.decode()
    return (result.stdout if status == 0 else result.stderr).decode()


def on_windows(path):
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def tiers():
    return json.loads(native("cpu", "--json").stdout)["available"]


def test_needs_only_the_dlls_of_windows():
    headers = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", "lacuna.exe"], text=True)
    names = set(re.findall(r"dll name: (\w+)", headers.lower()))
    assert (
        {"kernel32"}
        < names
        <= set("advapi32 bcrypt crypt32 kernel32 msvcrt mswsock ws2_32".split())
    )


def test_no_tier_counts_on_an_aligned_stack():
    """Those that this CPU lacks are covered too."""
    archives = ROOT.glob("build-windows/kernels/liblacuna-avx*.a.p/*.obj")
    code = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-d", *archives], text=True)
    assert re.search(r"vmovup.*%zmm", code)
    assert not re.findall(r"vmov(?:ap|dqa|nt).*(?:\(.*%[yz]mm|%[yz]mm.*\().*", code)


def test_unit_tests_pass_on_each_tier():
    assert json.loads(lacuna("cpu", "--json"))["available"] == tiers()
    command = ["wine", ROOT / "build-windows/tests/unit-tests.exe"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    assert result.returncode == 0, result.stdout[-5000:]
    for tier in tiers():
        assert re.search(rf"OK \] Tiers/.*/{tier.replace('-', '')} ", result.stdout), tier


def test_writes_the_published_story():
    shutil.copytree(shared("stories260K"), "récit")
    options = ("-p", "Once upon a time", "-n", 160, "--temperature", 0)
    wanted = Path("récit/greedy-160.txt").read_text().strip()
    for tier in tiers():
        assert lacuna("run", on_windows("récit"), *options, "--isa", tier).strip() == wanted


def test_arguments_and_streams_keep_their_bytes():
    Path("found by a star").touch()
    for text in ("é 模型 🙂", "*", "/?", 'a "b" \\'):
        assert lacuna("tokenize", DEMO, "-p", text) == native("tokenize", DEMO, "-p", text).stdout
    data = "a\r\nb\x1aé".encode()
    Path("text").write_bytes(data)
    assert lacuna("tokenize", DEMO, stdin=data) == native("tokenize", DEMO, "-f", "text").stdout
    assert lacuna("run", DEMO, *GREEDY) == " Moses,\n"
    assert "ü.tbm: No such file" in lacuna("run", "ü.tbm", status=1)


def test_every_path_may_be_of_any_script(folder, monkeypatch):
    def here(name, text=None):
        if text is not None:
            Path(name).write_text(text)
        return on_windows(name)

    make_parrot().rename("鸚鵡")
    extras = ("--tokenizer", here("鸚鵡"), "--config", here("鸚鵡/config.json"))
    text = here("é.txt", "In the beginning God created the heaven and the earth. " * 40)
    lacuna("convert", here("鸚鵡"), "-o", here("🦜.tbm"), *extras)
    lacuna("verify", here("🦜.tbm"), *extras)
    assert (
        lacuna("run", "🦜.tbm", "Hi", "-f", here("ö", "a"), "--temperature", 0, *extras) == "OK\n"
    )
    assert lacuna("run", DEMO, "?", "--json-schema", here("é.json", '{"const": true}')) == "true\n"
    assert lacuna("run", DEMO, "?", "--grammar", here("é.gbnf", 'root ::= "ü"')) == "ü\n"
    calibration = ("--calibration", text, "--calibration-tokens", 256)
    lacuna("convert", DEMO, "-o", here("四.tbm"), "--dtype", "int4", *calibration)
    assert lacuna("run", DEMO, "--draft", here("四.tbm"), *GREEDY) == " Moses,\n"
    assert "mean_kl" in lacuna("eval", "四.tbm", "--text", text, "--reference", DEMO, "-c", 32)
    lacuna(
        "chat", "🦜.tbm", stdin="Hi\r\n/save 話.json\r\n/load 話.json\r\n/save 話.json\r\n".encode()
    )
    assert json.loads(Path("話.json").read_text())["messages"][0]["content"] == "Hi"
    assert lacuna("--mock", "--temp-dir", on_windows(folder), "--max-tokens", 3)
    assert not list(folder.glob("*lacuna-*"))

    monkeypatch.setenv("XDG_CACHE_HOME", here("缓存"))
    shutil.copy(shared("gguf/stories260K.gguf"), "é.gguf")
    lacuna("run", here("é.gguf"), "-p", "Once", "-n", 1)
    (copy,) = json.loads(lacuna("list", "--json"))
    assert (copy["name"], copy["type"]) == (here("é.gguf"), "repacked")
    lacuna("rm", "é.gguf")
    assert not list(Path("缓存").rglob("*.tbm"))


@pytest.mark.parametrize(
    "recipe", ["", "--size 0.7MB", "--dtype int8 --sparsity 2:4 --method quick"]
)
def test_what_it_converts_runs_on_linux(recipe):
    lacuna("convert", DEMO, "-o", "out.tbm", *recipe.split())
    native("verify", "out.tbm")
    assert native("run", "out.tbm", *GREEDY).stdout == " Moses,\n"


def test_logits_are_those_of_linux():
    lacuna("logits", FAMILIES / "llama2", "--tokens", "3,4,5", "-o", "é.npy")
    wanted = logits(FAMILIES / "llama2", tokens=(3, 4, 5))
    assert np.allclose(np.load("é.npy"), wanted, atol=1e-4)


def test_serves_a_chat_while_its_model_is_replaced():
    make_parrot()
    lacuna("convert", "parrot", "-o", "é.tbm")
    with serving.Server("é.tbm") as server:
        assert content(server.ask(CHAT, QUESTION)[1]) == "OK"
        assert server.ask("/models")[1]["data"][0]["id"] == "é"
        assert "cannot listen" in lacuna("serve", DEMO, "--port", server.port, status=1)
        lacuna("convert", DEMO, "-o", "é.tbm")
        assert lacuna("run", "é.tbm", *GREEDY) == " Moses,\n"
        deltas = [event["choices"][0]["delta"] for event in server.stream(CHAT, QUESTION)]
        assert "".join(delta.get("content", "") for delta in deltas) == "OK"
    assert not list(Path().glob(".lacuna-*"))


def test_the_server_stops_work_for_a_client_that_left():
    with serving.Server(DEMO, *SLOW, "--parallel", 1) as server:
        with server.connect() as client:
            body = json.dumps(ENDLESS).encode()
            head = f"POST {TEXT} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
            client.sendall(head.encode() + body)
            assert server.ask("/health")[0] == 200
        assert server.ask(TEXT, {"prompt": "And", "max_tokens": 1})[0] == 200


def test_downloads_go_to_the_local_application_data(monkeypatch):
    with Hub(make_parrot()) as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        hub.faults = {WEIGHTS: [flipped, cut], "config.json": [flipped]}
        assert lacuna("run", NAME, "Hi", "--temperature", 0) == "OK\n"
        assert hub.downloads().count(WEIGHTS) == 3
    path = lacuna("locate", NAME).strip()
    assert re.fullmatch(r"C:\\.*\\AppData\\Local\\lacuna\\models\\owner\\model\\int8.tbm", path)
    assert {one["name"] for one in json.loads(lacuna("list", "--json"))} == {NAME}
    lacuna("rm", NAME)
    assert not list(Path(os.environ["WINEPREFIX"]).glob("drive_c/users/*/*/Local/lacuna/*/*"))


def test_the_console_takes_any_script_and_ctrl_c():
    make_parrot(["\n", "x", "y", "x"])
    child, terminal = pty.fork()
    if child == 0:
        words = "chat parrot --temperature 0 --context 100000 --isa portable".split()
        os.execvp("wine", PROGRAM + words)

    def type_and_await(keys, wanted):
        os.write(terminal, keys.encode())
        shown = b""
        while wanted.encode() not in re.sub(rb"\x1b\[[?\d;]*\w|\s", b"", shown):
            assert select.select([terminal], [], [], 60)[0], shown[-1000:]
            shown += os.read(terminal, 65536)

    try:
        type_and_await("", ">")
        # Wine takes the terminal over only at the first read.
        while termios.tcgetattr(terminal)[3] & termios.ICANON:
            time.sleep(0.05)
        type_and_await("Hi\r", "xyxyxy")
        type_and_await("\x03", "tokens/s")
        type_and_await("/save 話é.json\r", "to話é.json.")
        os.write(terminal, b"\x04")
        with pytest.raises(OSError):
            type_and_await("", "the end")
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    assert os.waitpid(child, 0)[1] == 0
    assert Path("話é.json").exists()
