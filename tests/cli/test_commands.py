import json
import math
import re
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import (
    DEMO,
    FAMILIES,
    IS_SANITIZED,
    PROGRAM,
    character_tokenizer,
    edit_json,
    lacuna,
    logits,
    read_safetensors,
    refusal,
    write_safetensors,
)
from parrot import make_parrot
from serving import Server, needs_server

GREEDY = ("-n", 8, "--temperature", 0)
PROMPT = "And the LORD said unto"
COMMANDS = (
    "run chat serve pull list rm convert inspect verify tokenize logits eval bench cpu".split()
)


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
    assert figures.pop("decode_threads") <= figures.pop("threads") == cpu["threads"]
    rates = {"prefill_tokens_per_s", "decode_tokens_per_s", "decode_gb_per_s", "memory_gb_per_s"}
    assert set(figures) == rates | {
        "prefill_gmacs_per_s",
        "peak_gmacs_per_s",
        "sampled_tokens_per_s",
    }
    assert figures["memory_gb_per_s"] >= figures["decode_gb_per_s"]


def test_bench_names_the_flags_that_overfill_its_context():
    message = refusal("bench", DEMO, "-c", 16, "-d", 10, "-p", 4, "-n", 7)
    assert "--depth and the larger of --prefill and --decode make 17 tokens" in message


def test_bench_counts_the_multiply_adds_that_ran():
    tensors = read_safetensors(FAMILIES / "llama2/model.safetensors")
    last = json.loads((FAMILIES / "llama2/config.json").read_text())["num_hidden_layers"] - 1
    expected = 0
    for name, (_, shape, _) in tensors.items():
        # Only the last token needs more of the last layer than its queries, keys and values.
        is_once = re.search(rf"lm_head|\.{last}\..*(mlp|o_proj)", name)
        if re.search("_proj|lm_head", name):
            expected += math.prod(shape) * (1 if is_once else 10)
    words = ("bench", FAMILIES / "llama2", "-p", 10, "-n", 0, "-r", 1, "--json")
    figures = json.loads(lacuna(*words).stdout)
    seconds = 10 / figures["prefill_tokens_per_s"]
    assert figures["prefill_gmacs_per_s"] * 1e9 * seconds == pytest.approx(expected)


def test_a_report_has_a_row_for_each_number_of_threads_and_no_folder():
    report = lacuna("bench", DEMO, "--report", "-t", 2, "-p", 8, "-n", 4, "-r", 1).stdout
    assert re.findall(r"^\| (\d)(?: \| \d+\.\d){6} \|$", report, re.MULTILINE) == ["1", "2"]
    assert "`demo.tbm`" in report
    assert str(DEMO.parent) not in report


def test_decoding_may_take_fewer_threads_than_the_prompt():
    words = ("run", DEMO, "-p", "And", *GREEDY, "--threads", 3)
    assert lacuna(*words, "--decode-threads", 2).stdout == lacuna(*words).stdout
    assert "--decode-threads is 4, but" in refusal(*words, "--decode-threads", 4)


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


@pytest.mark.parametrize("way", ["pipe", "file"])
def test_a_question_takes_a_text_after_it(way):
    want = lacuna("run", DEMO, "--chat", "-p", "Who?\n\nThe king", *GREEDY)
    Path("text").write_text("The king\n")
    words, stdin = (["-f", "text"], "") if way == "file" else ([], "The king\n")
    got = lacuna("run", DEMO, "Who?", *words, *GREEDY, stdin=stdin)
    assert (got.stdout, got.stderr.split(" at ")[0]) == (want.stdout, want.stderr.split(" at ")[0])


def test_a_prompt_takes_a_file_but_leaves_stdin_with_a_warning():
    want = lacuna("run", DEMO, "-p", f"So\n\n{PROMPT}", *GREEDY)
    assert "standard input" not in want.stderr
    Path("text").write_text(PROMPT)
    with open("text") as stdin:
        words = [PROGRAM, "run", DEMO, "-p", "So", "-f", "text", *map(str, GREEDY)]
        got = subprocess.run(words, stdin=stdin, capture_output=True, text=True, check=True)
        assert stdin.read() == PROMPT
    assert got.stdout == want.stdout
    assert 'lacuna run MODEL "question"' in got.stderr


def test_an_empty_continuation_of_a_chat_model_gets_a_hint():
    folder = make_parrot()
    result = lacuna("run", folder, "-p", "Well?")
    assert result.stdout == "\n"
    assert "--chat" in result.stderr
    (folder / "chat_template.jinja").unlink()
    assert "--chat" not in lacuna("run", folder, "-p", "Well?").stderr
    assert "with -p" in refusal("run", folder, "Well?")


def test_a_prompt_that_is_not_utf8_gets_a_warning():
    Path("prompt").write_bytes("Café".encode("latin-1"))
    assert "prompt is not UTF-8" in lacuna("run", DEMO, "-f", "prompt", *GREEDY).stderr


@pytest.mark.parametrize("words", [[], ["--chat"], ["Well?"]])
@pytest.mark.parametrize("size", [4 << 20, 60_000_000])
def test_a_huge_prompt_is_refused_in_little_memory(words, size):
    Path("huge").write_text("ab  " * (size // 4))
    cap = {resource.RLIMIT_DATA: 200_000_000}
    assert "context" in refusal("run", DEMO, *words, "-f", "huge", "--threads", 1, limits=cap)


def test_a_typo_gets_a_suggestion():
    assert 'did you mean "serve"' in refusal("sevre", DEMO, status=2)
    assert 'did you mean "--top-k"' in refusal("run", DEMO, "Who?", "--top_k", 1, status=2)
    assert 'did you mean "--temperature"' in refusal("run", DEMO, "Who?", "--temp", 0, status=2)
    assert "in quotes" in refusal("run", DEMO, "Who", "is", "he", status=2)
    assert f'did you mean "{DEMO}"' in refusal("run", DEMO.with_name("dmeo.tbm"), "Who?")


@needs_server
@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux")
def test_a_table_that_is_read_by_the_row_gets_no_read_ahead():
    model = Path(shutil.copytree(FAMILIES / "gemma4", "gemma4"))
    tensors = read_safetensors(model / "model.safetensors")
    name = next(name for name in tensors if "embed_tokens_per_layer" in name)
    dtype, (rows, width), data = tensors[name]
    tensors[name] = dtype, (rows * 1000, width), data * 1000
    write_safetensors(model / "model.safetensors", tensors)
    edit_json(model / "config.json", vocab_size_per_layer_input=rows * 1000)
    (model / "tokenizer.json").write_text(character_tokenizer(48))
    with Server(model) as server:
        maps = Path(f"/proc/{server.process.pid}/smaps").read_text()
    parts = re.findall(r"model\.safetensors\nSize: +(\d+) kB(?s:.*?)VmFlags:(.*)", maps)
    random_bytes = sum(int(size) << 10 for size, flags in parts if " rr" in flags)
    assert len(data) * 1000 - (80 << 10) < random_bytes <= len(data) * 1000
