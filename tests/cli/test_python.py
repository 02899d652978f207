"""The Python package, as the build assembles it. .ci/slow installs it with pip."""

import ctypes
import inspect
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
from harness import DEMO, FAMILIES, IS_SANITIZED, PROGRAM, ROOT, shared, tokens_of
from harness import lacuna as program
from mock_hub import NAME, needs_hub
from parrot import (
    CALLER,
    CALLS_THEN_SAYS_OK,
    THINKER,
    THINKS_THEN_SAYS_OK,
    make_filler,
    make_parrot,
)
from serving import Server, needs_server

PACKAGE = Path(PROGRAM).with_name("python")
if IS_SANITIZED or not (PACKAGE / "lacuna/liblacuna-python.so").exists():
    pytest.skip("needs a shared library that Python can load", allow_module_level=True)
sys.path.insert(0, str(PACKAGE))
import lacuna  # noqa: E402
from lacuna import _library  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:the model was trained for")
PROMPT = "And the LORD said unto"
GREEDY = {"temperature": 0, "max_tokens": 20}
# Hours of work, so a test ends only if the model is stopped.
SLOW = {"isa": "portable", "context": 200_001, "threads": 1}
LONG_PROMPT = [9] * 200_000


@pytest.fixture(scope="module")
def model():
    with lacuna.Model(DEMO) as opened:
        yield opened


def python(code, **options):
    environment = os.environ | {"PYTHONPATH": str(PACKAGE)}
    return subprocess.Popen([sys.executable, *code], env=environment, text=True, **options)


def output_of(code):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with python(["-Wignore::UserWarning", "-c", code], **options) as process:
        try:
            output = process.communicate(timeout=120)[0]
        finally:
            process.kill()
    assert process.returncode == 0, output
    return output


def test_generates_the_reference_text():
    folder = shared("stories260K")
    text = "".join(lacuna.Model(folder).generate("Once upon a time", max_tokens=160, temperature=0))
    assert text.strip() == (folder / "greedy-160.txt").read_text().strip()


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"temperature": 0}, "--temperature 0"),
        ({"seed": 5, "top_k": None}, "--seed 5"),
        ({"seed": 2**63, "top_k": 3, "top_p": 0.9}, f"--seed {2**63} --top-k 3 --top-p 0.9"),
        ({"seed": 1, "repetition_penalty": 1.5}, "--seed 1 --repetition-penalty 1.5"),
        ({"temperature": 0, "stop": "ing"}, "--temperature 0 --stop ing"),
        ({"temperature": 0, "stop": ["zz", ","]}, "--temperature 0 --stop zz --stop ,"),
    ],
)
def test_writes_what_the_program_does(model, keywords, flags):
    for answer, words in (
        (model.generate(PROMPT, max_tokens=30, **keywords), ["-p", PROMPT]),
        (model.chat("Who é?", max_tokens=30, **keywords), ["Who é?"]),
    ):
        assert (
            "".join(answer) + "\n" == program("run", DEMO, *words, "-n", 30, *flags.split()).stdout
        )


def test_an_answer_streams_and_counts(model):
    answer = model.generate(PROMPT, **GREEDY)
    first = next(answer)
    assert (answer.text, answer.finish) == (first, None)
    assert answer.read().startswith(" Moses,")
    assert (answer.finish, answer.generated_tokens, list(answer)) == ("length", 20, [])
    again = model.generate(model.tokenize(PROMPT), **GREEDY)
    assert again.read() == answer.text
    assert 0 < again.cached_tokens <= again.prompt_tokens == len(tokens_of(DEMO, PROMPT))


def test_tokens(model):
    text = "naïve 模型\0\r\n"
    Path("text").write_bytes(text.encode())
    assert model.tokenize(text) == json.loads(program("tokenize", DEMO, "-f", "text").stdout)
    assert model.detokenize(model.tokenize(text)) == text
    assert model.detokenize(np.array([], dtype=np.int64)) == ""
    parrot = lacuna.Model(make_parrot())
    assert len(parrot.tokenize("<|im_end|>")) == 1
    assert len(parrot.tokenize("<|im_end|>", plain=True)) == 10


def test_schemas_and_grammars(model):
    schema = {
        "type": "object",
        "properties": {"é": MappingProxyType({"enum": [1, 2]})},
        "required": ["é"],
    }
    for start in (model.generate, model.chat):
        assert json.loads(start(PROMPT, schema=schema).read())["é"] in (1, 2)
        assert start(PROMPT, grammar='root ::= "yes" | "no"').read() in ("yes", "no")


def test_a_tool_is_called_and_its_result_used():
    model = lacuna.Model(make_parrot(CALLS_THEN_SAYS_OK, template=CALLER))
    parameters = {"type": "object", "properties": {"on": {"const": True}}, "required": ["on"]}
    tools = [{"type": "function", "function": {"name": "light", "parameters": parameters}}]
    messages = [{"role": "user", "content": "Light"}]
    answer = model.chat(messages, tools=tools, temperature=0)
    assert list(answer) == []
    (call,) = answer.tool_calls
    assert (call.name, call.arguments) == ("light", {"on": True})
    cut_short = model.chat(messages, tools=tools, temperature=0, max_tokens=38)
    assert (cut_short.read(), cut_short.finish, cut_short.tool_calls) == ("", "length", [])
    messages += [answer.message, {"role": "tool", "tool_call_id": call.id, "content": "done"}]
    assert model.chat(messages, tools=tools, temperature=0).read() == "OK"


def test_thinking_is_kept_apart():
    model = lacuna.Model(make_parrot(THINKS_THEN_SAYS_OK, template=THINKER))
    answer = model.chat("Hi", temperature=0)
    assert (answer.read(), answer.thinking) == ("OK", "abc")
    at_once = model.chat("Hi", temperature=0, thinking=False)
    assert (at_once.read(), at_once.thinking) == ("OK", "")


@needs_server
def test_embeddings_are_the_servers():
    texts = ["In the beginning", "Moses"]
    with Server(DEMO) as server:
        reply = server.ask("/embeddings", {"model": "demo", "input": texts})[1]
    wanted = [one["embedding"] for one in reply["data"]]
    model = lacuna.Model(DEMO)
    with pytest.warns(lacuna.ModelWarning, match="mean") as caught:
        assert np.array_equal(np.float32(model.embed(iter(texts))), np.float32(wanted))
    assert caught[0].filename == __file__
    assert model.embed(texts[1]) == model.embed(texts)[1]
    assert np.linalg.norm(model.embed("Moses", dimensions=3)) == pytest.approx(1)
    assert model.embed([]) == []


@needs_hub
def test_a_hub_name_is_fetched_once(hub, capsys):
    assert lacuna.Model(NAME).chat("Hi", temperature=0).read() == "OK"
    assert "Converting" in capsys.readouterr().err
    hub.requests.clear()
    assert lacuna.Model(NAME).chat("Hi", temperature=0).read() == "OK"
    assert hub.requests == []
    with pytest.raises(lacuna.Error, match=r'^owner/model: the type "int2" is none of'):
        lacuna.Model(NAME + ":int2")
    assert b"curl_easy" not in (PACKAGE / "lacuna/liblacuna-python.so").read_bytes()


@pytest.mark.parametrize("name", ["-modèle 模型", os.fsdecode(b"not \xff UTF-8")])
def test_any_path_will_do(name):
    shutil.copy(DEMO, name + ".tbm")
    assert lacuna.Model(name + ".tbm").generate(PROMPT, **GREEDY).read().startswith(" Moses,")
    make_parrot().rename(name)
    assert lacuna.Model(Path(name)).chat("Hi", temperature=0).read() == "OK"


def test_errors_have_the_librarys_message(model):
    Path("empty.tbm").touch()
    for action, message, status in [
        (lambda: lacuna.Model("empty.tbm"), "empty.tbm: .*an empty file", "malformed"),
        (lambda: lacuna.Model("absent.tbm"), "^absent.tbm: No such file", None),
        (lambda: lacuna.Model(DEMO, isa="none"), "none", "unsupported"),
        (lambda: lacuna.Model(FAMILIES / "llama2").generate("a"), "`tokenizer`", "i/o error"),
        (lambda: model.generate("a " * 9999), "context", "context full"),
        (lambda: model.generate([99999]), "99999", "invalid argument"),
        (lambda: model.generate("a", top_p=7), "top_p", "invalid argument"),
        (lambda: model.chat("a", schema={"not": {"type": "null"}}), "not", "unsupported"),
    ]:
        with pytest.raises(lacuna.Error, match=message) as caught:
            action()
        assert caught.value.status == status, caught.value


def test_wrong_arguments_are_named(model):
    for action, kind, message in [
        (lambda: model.generate("a", max_token=1), TypeError, "max_token'.*max_tokens"),
        (lambda: model.generate("a", max_tokens=2**32 + 1), ValueError, "max_tokens"),
        (lambda: model.generate("a", max_tokens="3"), TypeError, "max_tokens"),
        (lambda: model.generate("a", seed=-2), ValueError, "seed"),
        (lambda: model.generate("a", stop="x\0y"), ValueError, "null"),
        (lambda: model.generate("a", stop=[1]), TypeError, "expected str"),
        (lambda: model.chat("a", thinking="no"), TypeError, "thinking"),
        (lambda: model.generate(b"a"), TypeError, "bytes"),
        (lambda: model.generate([2**32]), ValueError, "token ids"),
        (lambda: model.chat({"role": "user", "content": "a"}), TypeError, "lists"),
        (lambda: model.embed([1]), TypeError, "str"),
        (lambda: lacuna.Model(DEMO, kv_cache="int4"), ValueError, "kv_cache"),
    ]:
        with pytest.raises(kind, match=message):
            action()


def test_an_answer_outlives_its_model():
    with lacuna.Model(DEMO) as model:
        answer = model.generate(PROMPT, **GREEDY)
    assert answer.read().startswith(" Moses,")
    with pytest.raises(ValueError, match="closed"):
        model.generate(PROMPT)


def test_a_dropped_answer_stops():
    model = lacuna.Model(DEMO, **SLOW)
    model.generate(LONG_PROMPT)
    for _ in model.generate(PROMPT, ignore_eos=True):
        break
    with model.generate(PROMPT, ignore_eos=True) as closed:
        next(closed)
    assert (closed.finish, list(closed)) == ("cancelled", [])
    assert model.generate(PROMPT, **GREEDY).read().startswith(" Moses,")


def test_other_threads_run_meanwhile_and_may_close_the_answer():
    answer = lacuna.Model(DEMO, **SLOW).generate(LONG_PROMPT)
    threading.Timer(0.3, answer.close).start()
    assert (answer.read(), answer.finish) == ("", "cancelled")


@pytest.mark.parametrize(
    "work", ["generate([9] * 200_000).read()", "generate('And', ignore_eos=True).read()"]
)
def test_ctrl_c_stops_the_model_and_leaves_it_usable(work):
    code = f"""
import lacuna, os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
model = lacuna.Model({str(DEMO)!r}, **{SLOW})
try:
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    model.{work}
except KeyboardInterrupt as kept_with_its_frames:
    print(model.generate({PROMPT!r}, temperature=0, max_tokens=2).read())
"""
    assert output_of(code) == " Moses,\n"


def test_an_interruption_at_any_line_leaves_the_model_usable(model):
    def interrupt(frame, event, _):
        nonlocal countdown
        countdown -= 1
        if countdown == 0:
            raise KeyboardInterrupt
        is_traced = frame.f_globals.get("__package__") == "lacuna"
        return interrupt if is_traced and frame.f_code.co_name != "__del__" else None

    kept_with_their_frames = []
    for place in range(1, 150):
        with model.generate(PROMPT, **GREEDY) as answer:
            next(answer)
            countdown = place
            with pytest.raises(KeyboardInterrupt) as caught:
                sys.settrace(interrupt)
                answer.read()
            sys.settrace(None)
        kept_with_their_frames.append(caught)
    assert model.generate(PROMPT, **GREEDY).read().startswith(" Moses,")


def test_the_model_answers_at_exit():
    code = f"""
import atexit, lacuna
model = lacuna.Model({str(DEMO)!r})
atexit.register(lambda: print(model.generate({PROMPT!r}, temperature=0, max_tokens=2).read()))
"""
    assert output_of(code) == " Moses,\n"


def test_what_the_garbage_collector_has_closed_is_not_touched():
    code = f"""
import gc, lacuna
class Owner:
    def __del__(self):
        self.answer.close()
        for use in (lambda: self.model.tokenize("a"), self.unread.read):
            try:
                use()
            except ValueError as error:
                print(error)
gc.disable()
model = lacuna.Model({str(DEMO)!r})
answer, unread = model.generate("And"), model.generate("And")
owner = Owner()
owner.model, owner.answer, owner.unread, owner.cycle = model, answer, unread, owner
del model, answer, unread, owner
gc.collect()
"""
    assert output_of(code) == "the garbage collector has closed the model\n" * 2


@pytest.mark.parametrize("parallel", [1, 3])
def test_answers_are_the_same_side_by_side(model, parallel):
    def write(writer, seed):
        return writer.generate(PROMPT, seed=seed, max_tokens=40)

    wanted = [write(model, seed).read() for seed in range(6)]
    shared_model = lacuna.Model(DEMO, parallel=parallel)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda seed: write(shared_model, seed).read(), range(6))) == wanted
    answers = [write(shared_model, seed) for seed in range(6)]
    assert [answer.read() for answer in reversed(answers)] == wanted[::-1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_the_model(model):
    def check():
        sys.exit(not model.generate(PROMPT, **GREEDY).read().startswith(" Moses,"))

    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_the_package_runs_the_program():
    with python(["-m", "lacuna", "--version"], stdout=subprocess.PIPE) as process:
        assert process.stdout.read() == f"lacuna {lacuna.__version__}\n"
    endless = ["-m", "lacuna", "run", DEMO, "-p", "And", "--temperature", "0"]
    reader, writer = os.pipe()
    os.close(reader)
    assert python(endless, stdout=writer).wait() == -signal.SIGPIPE
    os.close(writer)


def test_the_structs_are_those_of_the_header():
    lines = ["#include <lacuna/lacuna.h>"]
    for struct in _library.Struct.__subclasses__():
        name = "lacuna" + "".join(f"_{c.lower()}" if c.isupper() else c for c in struct.__name__)
        lines.append(f'_Static_assert(sizeof({name}) == {ctypes.sizeof(struct)}, "{name}");')
        for field, kind in struct._fields_:
            place = f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
            size = f"sizeof((({name}*)0)->{field}) == {ctypes.sizeof(kind)}"
            lines.append(f'_Static_assert({place} && {size}, "{field}");')
    command = ["cc", "-fsyntax-only", "-I", ROOT / "engine/include", "-xc", "-"]
    assert len(lines) > 50
    assert subprocess.run(command, input="\n".join(lines), text=True).returncode == 0


def test_every_released_name_is_still_there():
    for name, members in json.loads(
        (ROOT / "tests/release/76c74a5/python.json").read_text()
    ).items():
        kind = getattr(lacuna, name)
        for member, parameters in members.items():
            assert hasattr(kind, member) or member in kind.__annotations__
            if parameters:
                found = inspect.signature(getattr(kind, member)).parameters
                assert [key for key in found if key in parameters.split()] == parameters.split()


def test_prompts_are_kept_only_in_a_folder_that_is_given(parrot):
    chat = [{"role": "system", "content": "Be brief. " * 30}, {"role": "user", "content": "Hi"}]

    def cached(**options):
        with lacuna.Model(parrot, **options) as model:
            answer = model.chat(chat, temperature=0)
            assert answer.read() == "OK"
        return answer.cached_tokens

    assert [cached(), cached()] == [0, 0]
    assert [cached(prompt_cache_folder=Path("kept")) for _ in "ab"] == [0, 310]
    assert cached(prompt_cache_folder="kept", prompt_cache="off") == 0
    with pytest.warns(Warning, match="the prompt is not kept"):
        cached(prompt_cache_folder=parrot / "config.json")
    for wrong in ({"prompt_cache": "all"}, {"memory": "2GB"}, {"prompt_cache_size": -1}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            lacuna.Model(parrot, **wrong)


def test_models_share_a_runtime(model):
    runtime = lacuna.Runtime(threads=2)
    sharers = [lacuna.Model(DEMO, runtime=runtime) for _ in range(3)]
    del runtime
    with ThreadPoolExecutor(3) as threads:
        texts = threads.map(lambda own: "".join(own.generate(PROMPT, **GREEDY)), sharers)
        assert list(texts) == ["".join(model.generate(PROMPT, **GREEDY))] * 3


def test_a_runtime_has_one_budget():
    runtime = lacuna.Runtime(memory=20_000_000)
    kept = []
    with pytest.raises(lacuna.Error) as refusal:
        while len(kept) < 20:
            kept.append(lacuna.Model(DEMO, runtime=runtime))
    assert refusal.value.status == "no room"
    kept.pop().close()
    assert lacuna.Model(DEMO, runtime=runtime).context == kept[0].context


def test_filling_in_the_middle(model):
    assert "".join(lacuna.Model(make_filler()).infill("a", "b", temperature=0)) == "mid"
    with pytest.raises(lacuna.Error, match="cannot fill in the middle"):
        model.infill("a", "b")
