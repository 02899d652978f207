import json
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import DEMO, IS_SANITIZED, PROGRAM, lacuna, logits, refusal

GREEDY = ("-n", 8, "--temperature", 0)
PROMPT = "And the LORD said unto"
COMMANDS = "run chat serve pull convert inspect verify tokenize logits eval bench cpu".split()


def test_run_prints_the_continuation_alone():
    result = lacuna("run", DEMO, "-p", PROMPT, *GREEDY)
    assert result.stdout.startswith(" Moses,")
    assert result.stdout.endswith("\n")
    assert "tokens/s" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_prompt_is_the_same_however_it_is_saved(encoding):
    Path("prompt").write_bytes(f"Café\r\n{PROMPT}\r\n".encode(encoding))
    expected = lacuna("run", DEMO, "-p", f"Café\n{PROMPT}", *GREEDY).stdout
    assert lacuna("run", DEMO, "-f", "prompt", *GREEDY).stdout == expected
    assert lacuna("run", DEMO, *GREEDY, stdin=f"Café\n{PROMPT}\n").stdout == expected


def test_tokenize_keeps_line_ends():
    Path("text").write_bytes(b"a\r\nb\n")
    ids = json.loads(lacuna("tokenize", DEMO, "-f", "text").stdout)
    assert ids == json.loads(lacuna("tokenize", DEMO, "-p", "a\r\nb\n").stdout)
    assert len(ids) == 6


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["run", "missing.tbm", "-p", "a"], 1, "missing.tbm: No such file"),
        (["run", "models/missing.tbm", "-p", "a"], 1, "No such file"),
        (["run", DEMO, "-f", "missing.txt"], 1, "missing.txt"),
        (["run", DEMO, "-p", "a " * 40, "--context", 32], 1, "the context holds 32"),
        (["run", DEMO, "--bogus"], 2, "--bogus"),
        (["run", DEMO, "--top-p", "nan"], 2, "--top-p"),
        (["run", DEMO, "--context", -1], 2, "--context"),
        (["run"], 2, "MODEL"),
        (["tokenize", DEMO, "--prompt=", "extra"], 2, "extra"),
        (["walk"], 2, "unknown command"),
        (["tokenize", "-p", "a"], 2, "--tokenizer"),
        (["logits", DEMO, "--tokens", "1,x", "-o", "o"], 2, "--tokens"),
        (["logits", DEMO, "--tokens", "5000", "-o", "o"], 1, "5000"),
        (["convert", DEMO, "-o", "o", "--sparsity", "4:2"], 2, "N:M"),
        (["convert", DEMO, "-o", "o", "--dtype", "int4", "--format-version", 1], 2, "version 1"),
        (["convert", DEMO, "-o", "o", "--method", "calibrated"], 2, "needs --sparsity"),
        (["convert", DEMO, "-o", "o", "--dtype", "int4", "--tuning-epochs", 1], 2, "--sparsity"),
        (["--model", "missing.tbm"], 1, "missing.tbm"),
        (["--bogus"], 1, "--bogus"),
        ([], 1, "--model"),
    ],
)
def test_a_failure_is_one_message(words, status, cause):
    message = refusal(*words, status=status)
    assert cause in message
    assert message.count("\n") == 1


def test_every_command_has_help():
    overview = lacuna("--help").stdout
    for command in COMMANDS:
        assert command in overview
        assert f"lacuna {command}" in lacuna(command, "--help").stdout


def test_the_flags_of_tb_run():
    expected = lacuna("run", DEMO, "-p", "hello", "-n", 50, "--temperature", 0).stdout
    assert lacuna("--model", DEMO, "--temperature", -1).stdout == expected
    assert lacuna("--version").stdout.startswith("lacuna ")


def test_mock_writes_printable_text_and_cleans_up():
    Path("temporary").mkdir()
    text = lacuna("--mock", "--prompt", "hé\tllo", "--temp-dir", "temporary").stdout
    assert len(text) == 51
    assert text[:-1].isprintable()
    assert not list(Path("temporary").iterdir())


def test_logits_are_the_same_stepwise():
    batched = logits(DEMO)
    assert (batched.shape, batched.dtype) == ((20, 1024), np.float32)
    assert np.array_equal(batched, logits(DEMO, "--step", "--threads", 3))


def test_eval_agrees_with_the_logits():
    text = "And God said, Let there be light: and there was light. " * 4
    Path("text").write_text(text)
    lacuna("convert", DEMO, "-o", "int4.tbm", "--dtype", "int4")
    options = ("--text", "text", "--context", 32, "--chunks", 1, "--reference", DEMO, "--json")
    scores = json.loads(lacuna("eval", "int4.tbm", *options).stdout)

    tokens = json.loads(lacuna("tokenize", DEMO, "-f", "text").stdout)[:32]
    own, exact = (logits(model, tokens=tokens)[16:31].astype(float) for model in ("int4.tbm", DEMO))
    own, exact = (x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in (own, exact))
    assert scores["perplexity"] == pytest.approx(np.exp(-own[range(15), tokens[17:]].mean()), 1e-4)
    assert scores["mean_kl"] == pytest.approx((np.exp(exact) * (exact - own)).sum(1).mean(), 1e-3)
    assert scores["top1_agreement"] == pytest.approx((own.argmax(1) == exact.argmax(1)).mean())


def test_bench_and_cpu_report_their_keys():
    cpu = json.loads(lacuna("cpu", "--json").stdout)
    figures = json.loads(lacuna("bench", DEMO, "-p", 8, "-n", 4, "-r", 1, "--json").stdout)
    assert figures.pop("isa") == cpu["isa"] == cpu["available"][-1]
    assert figures.pop("threads") == cpu["threads"]
    rates = {"prefill_tokens_per_s", "decode_tokens_per_s", "decode_gb_per_s", "memory_gb_per_s"}
    assert set(figures) == rates


def test_bench_sums_the_sequences_and_counts_the_weights_once():
    def bytes_for_each_token(sequences):
        words = ("-p", 0, "-n", 4, "-d", 3, "-r", 2, "--sequences", sequences, "--json")
        figures = json.loads(lacuna("bench", DEMO, *words).stdout)
        return figures["decode_gb_per_s"] / figures["decode_tokens_per_s"]

    assert bytes_for_each_token(1) == pytest.approx(5 * bytes_for_each_token(5))


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer fits under no cap")
def test_a_context_that_does_not_fit_says_what_would():
    cap = {resource.RLIMIT_DATA: 100 << 20}
    assert "would fit" in refusal("run", DEMO, "-p", "a", "--context", 1_000_000, limits=cap)


def test_chat_saves_loads_and_resets():
    lacuna("chat", DEMO, "--system", "Be", *GREEDY, stdin="Who?\n/save a\n/reset\n/save b\n")
    lacuna("chat", DEMO, *GREEDY, stdin="/load a\nWhy?\n/save c\n")
    first, reset, second = (json.loads(Path(name).read_text())["messages"] for name in "abc")
    assert [message["role"] for message in first] == ["system", "user", "assistant"]
    assert reset == first[:1]
    assert second[:4] == [*first, {"role": "user", "content": "Why?"}]


def test_chat_drops_the_oldest_turns_and_says_so():
    turns = "".join(f"Who is the king of the land {i}?\n" for i in range(9))
    result = lacuna("chat", DEMO, "--system", "Be", "-c", 96, *GREEDY, stdin=turns + "/save a\n")
    messages = json.loads(Path("a").read_text())["messages"]
    assert "dropped the oldest" in result.stderr
    assert [message["role"] for message in messages[:2]] == ["system", "user"]
    assert messages[-2]["content"].endswith("8?")


def test_chat_outlives_mistakes():
    Path("notes").write_text("mine")
    mistakes = "/load missing\n/save notes\n" + "a " * 400 + "\nWho?\n"
    result = lacuna("chat", DEMO, *GREEDY, stdin=mistakes)
    assert result.stderr.count("lacuna: ") == 3
    assert result.stdout.strip()
    assert Path("notes").read_text() == "mine"


def test_ctrl_c_does_not_end_the_chat():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([PROGRAM, "chat", DEMO, "--isa", "portable"], **pipes) as chat:
        chat.stdin.write(b"Who?\n")
        chat.stdin.flush()
        chat.stdout.read(1)
        chat.send_signal(signal.SIGINT)
        chat.communicate(b"\n/save a\n")
    assert chat.returncode == 0
    assert len(json.loads(Path("a").read_text())["messages"]) == 2
