import json
import signal
import subprocess
from pathlib import Path

import pytest
from harness import DEMO, PROGRAM, lacuna

GREEDY = ("-n", 8, "--temperature", 0)


def saved(name):
    return json.loads(Path(name).read_text())["messages"]


def test_chat_saves_loads_and_resets():
    lacuna("chat", DEMO, "--system", "Be", *GREEDY, stdin="Who?\n/save a\n/reset\n/save b\n")
    lacuna("chat", DEMO, *GREEDY, stdin="/load a\nWhy?\n/save c\n")
    first, reset, second = (saved(name) for name in "abc")
    assert [message["role"] for message in first] == ["system", "user", "assistant"]
    assert reset == first[:1]
    assert second[:4] == [*first, {"role": "user", "content": "Why?"}]


def test_chat_drops_the_oldest_turns_and_says_so():
    turns = "".join(f"Who is the king of the land {i}?\n" for i in range(9))
    result = lacuna("chat", DEMO, "--system", "Be", "-c", 96, *GREEDY, stdin=turns + "/save a\n")
    messages = saved("a")
    assert "dropped the oldest" in result.stderr
    assert [message["role"] for message in messages[:2]] == ["system", "user"]
    assert messages[-2]["content"].endswith("8?")


def test_chat_outlives_mistakes_and_tells_a_script_of_them():
    Path("notes").write_text("mine")
    mistakes = "/load missing\n/save notes\n" + "a " * 400 + "\nWho?\n"
    result = lacuna("chat", DEMO, *GREEDY, stdin=mistakes, status=1)
    assert result.stderr.count("lacuna: ") == 3 + 1
    assert result.stdout.strip()
    assert Path("notes").read_text() == "mine"


def test_save_typed_for_load_loses_nothing():
    lacuna("chat", DEMO, *GREEDY, stdin="Who?\n/save a\n")
    assert "use /load" in lacuna("chat", DEMO, stdin="/save a\n", status=1).stderr
    assert len(saved("a")) == 2


def test_a_conversation_after_a_reset_is_another_one():
    lacuna("chat", DEMO, *GREEDY, stdin="Who?\n/save a\n/reset\n/save a\n", status=1)
    assert len(saved("a")) == 2
    lacuna("chat", DEMO, stdin="/save a --force\n")
    assert saved("a") == []


def test_ctrl_c_does_not_end_the_chat():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([PROGRAM, "chat", DEMO, "--isa", "portable"], **pipes) as chat:
        chat.stdin.write(b"Who?\n")
        chat.stdin.flush()
        chat.stdout.read(1)
        chat.send_signal(signal.SIGINT)
        chat.communicate(b"\n/save a\n")
    assert chat.returncode == 0
    assert len(saved("a")) == 2


@pytest.mark.parametrize("count", [100, 2000])
def test_messages_that_outgrow_the_context_are_all_saved(count):
    roles = ["user", "assistant"]
    messages = [{"role": roles[i % 2], "content": f"The king of land {i}"} for i in range(count)]
    Path("a").write_text(json.dumps({"messages": messages}))
    lacuna("chat", DEMO, *GREEDY, stdin="/load a\nWho?\nWhy?\n/save a\n")
    assert saved("a")[:-4] == messages
    assert [message["content"] for message in saved("a")[-4::2]] == ["Who?", "Why?"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_chat_from_another_program_loads_and_loses_nothing(encoding):
    messages = [
        {"role": "developer", "content": "Sois brève"},
        {"role": "user", "content": [{"type": "text", "text": "Who?"}], "name": "Ann"},
        {"role": "assistant", "content": "He", "tool_calls": [{"id": "1"}]},
    ]
    text = json.dumps({"title": "Mine", "messages": messages}, indent=1, ensure_ascii=False)
    Path("a").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    lacuna("chat", DEMO, *GREEDY, stdin="/load a\r\nWhy?\r\n/save b\r\n")
    assert saved("b")[:4] == [*messages, {"role": "user", "content": "Why?"}]
    assert json.loads(Path("b").read_text())["title"] == "Mine"


def test_what_is_a_command():
    lines = "/laod x\n/load2 x\n/exit strategy?\n/etc/hosts is?\n//load\n/save a\n/exit\n/save b\n"
    errors = lacuna("chat", DEMO, *GREEDY, stdin=lines).stderr
    assert 'Unknown command "/laod"; did you mean "/load"?' in errors
    questions = [message["content"] for message in saved("a")[::2]]
    assert questions == ["/exit strategy?", "/etc/hosts is?", "/load"]
    assert not Path("b").exists()
