import json
import signal
import subprocess
from pathlib import Path

import pytest
from harness import DEMO, PROGRAM, lacuna
from parrot import THINKER, THINKS_THEN_SAYS_OK, make_parrot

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


def questions(typed, status=0):
    lacuna("chat", DEMO, *GREEDY, stdin=typed + "/save a\n", status=status)
    return [message["content"] for message in saved("a") if message["role"] != "assistant"]


def test_clear_keeps_only_the_system_prompt():
    assert questions("/set system Be\nWho?\n/clear\n/clear the way\n") == ["Be", "/clear the way"]


def test_a_new_system_prompt_keeps_the_turns():
    assert questions("Who?\n/set system A\nWhy?\n/SET system B  c\n") == ["B  c", "Who?", "Why?"]


def test_a_new_system_prompt_brings_no_dropped_turn_back():
    turns = "".join(f"Who is the king of the land {i}?\n" for i in range(9))
    words = "chat", DEMO, "-c", 96, "--system", "Be", *GREEDY
    again = lacuna(*words, stdin=turns.replace("?\n", "?\n/set system Be\n"))
    assert again.stdout == lacuna(*words, stdin=turns).stdout


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ('"""A\n\n  B"""', "A\n\n  B"),
        ('"""\r\nA \\\r\n/bye\r\n"""  ', "A \\\n/bye"),
        ('"""/clear"""', "/clear"),
        ('"""A""" is a docstring', '"""A""" is a docstring'),
        ('/set system """A\nB"""', "A\nB"),
        ('/set system """\nA\n"""', "A"),
    ],
)
def test_triple_quotes_hold_several_lines(typed, message):
    assert questions(typed + "\n") == [message]


def test_the_end_of_the_input_closes_triple_quotes():
    texts = [lacuna("chat", DEMO, *GREEDY, stdin=typed).stdout for typed in ('"""Who?\n', "Who?")]
    assert texts[0] == texts[1] != ""


def test_a_parameter_is_like_its_flag():
    typed = "/set parameter temperature 1.5\n/set parameter seed 3\n/set parameter num_predict 9\n"
    flags = "--temperature", 1.5, "--seed", 3, "-n", 9
    expected = lacuna("chat", DEMO, *flags, stdin="Who?\n").stdout
    assert lacuna("chat", DEMO, *GREEDY, stdin=typed + "Who?\n/bye\nWhy?\n").stdout == expected


@pytest.mark.parametrize("words", ["x K", '"a b" "\\u004b"'])
def test_stop_takes_several_words(parrot, words):
    assert lacuna("chat", parrot, stdin=f"A\n/set parameter stop {words}\nB\n").stdout == "OK\nO\n"


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("verbose", 'cannot set "verbose"'),
        ("system", "give the text"),
        ("format yaml", 'cannot set "format yaml"'),
        ("think hard", 'cannot set "think hard"'),
        ("parameter mirostat 2", 'no parameter "mirostat"'),
        ("parameter num_ctx 99", "--context"),
        ("parameter top_p", "give a value"),
        ("parameter top_p 7", "top_p: expected"),
        ("parameter temperature 0,5", "temperature: expected"),
        ('parameter stop "a', "stop: "),
        ('parameter stop "a\\"', "stop: "),
    ],
)
def test_a_wrong_setting_is_named_and_changes_nothing(setting, complaint):
    result = lacuna("chat", DEMO, *GREEDY, stdin=f"Who?\n/set {setting}\nWhy?\n", status=1)
    assert complaint in result.stderr
    assert result.stdout == lacuna("chat", DEMO, *GREEDY, stdin="Who?\nWhy?\n").stdout


@pytest.mark.parametrize("flags", [[], ["--no-thinking"]])
def test_thinking_is_switched(flags):
    model = make_parrot(THINKS_THEN_SAYS_OK, template=THINKER)
    lacuna(
        "chat", model, *flags, stdin="/set think\nA\n/set nothink\nB\n/set think low\nC\n/save a\n"
    )
    answers = [(one["content"], one.get("reasoning_content")) for one in saved("a")[1::2]]
    assert answers == [("OK", "abc"), ("OK", None), ("OK", "abc")]


def test_the_format_is_switched():
    model = make_parrot(["{", "}", "\n", "O", "K", "<|im_end|>"], {"\n": "{", "}": "<|im_end|>"})
    lacuna("chat", model, stdin="/set format json\nA\n/set noformat\nB\n/save a\n")
    assert json.loads(saved("a")[1]["content"]) == {}
    assert saved("a")[3]["content"] == "OK"
    # Only an answer that was cut short under the format fails a script.
    lacuna("chat", model, "-n", 1, stdin="A\n/set format json\n")
    lacuna("chat", model, "-n", 1, stdin="/set format json\nA\n/set noformat\n", status=1)
