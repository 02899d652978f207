"""The default context, a pool that runs out, and progress."""

import json
import re
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import IS_SANITIZED, edit_json, lacuna, refusal, write_safetensors
from parrot import make_parrot
from serving import CHAT, TEXT, Server, needs_server

needs_real_memory = pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer takes memory")


def roomy_parrot(context):
    model = make_parrot()
    edit_json(model / "config.json", max_position_embeddings=context)
    return model


def hungry_model():
    """Tiny weights, and 64 KiB of fp16 cache for each token."""
    model = roomy_parrot(131_072)
    layers, width, hidden = 16, 1024, 16
    shapes = {
        "model.embed_tokens": (104, hidden),
        "lm_head": (104, hidden),
        "model.norm": (hidden,),
    }
    of_layer = {f"self_attn.{x}_proj": (width, hidden) for x in "qkv"}
    of_layer |= {f"mlp.{x}_proj": (hidden, hidden) for x in ("gate", "up", "down")}
    of_layer |= dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (hidden,))
    of_layer["self_attn.o_proj"] = (hidden, width)
    shapes |= {f"model.layers.{i}.{k}": v for i in range(layers) for k, v in of_layer.items()}
    random = np.random.default_rng(1)
    tensors = {
        f"{name}.weight": ("F32", shape, random.normal(0, 0.3, shape).astype("<f4").tobytes())
        for name, shape in shapes.items()
    }
    write_safetensors(model / "model.safetensors", tensors)
    sizes = {"hidden_size": hidden, "intermediate_size": hidden, "head_dim": 128}
    edit_json(model / "config.json", num_hidden_layers=layers, num_attention_heads=8, **sizes)
    return model


def test_a_long_document_needs_no_flag():
    result = lacuna("run", roomy_parrot(8192), "Summarize:", stdin="word " * 1200)
    assert result.stdout == "OK\n"
    assert re.fullmatch(r"\[read 60\d\d at .* context 8192]\n", result.stderr)


@needs_real_memory
def test_with_1_gb_a_prompt_that_cannot_fit_is_refused_with_the_numbers():
    limits = {resource.RLIMIT_DATA: 10**9}
    message = refusal("run", hungry_model(), "-f", "-", stdin="a" * 20_000, limits=limits)
    assert re.search(
        r"131072 tokens needs 8 GiB .* of the 9\d\d(\.\d+)? MiB that this process may take", message
    )
    context = re.search(r"using a context of (\d+)", message)[1]
    assert 10_000 < int(context) < 15_000
    assert re.search(rf"has (at least )?\d{{5}} tokens, but the context holds {context}", message)


def test_a_given_memory_bounds_the_context():
    model = hungry_model()
    result = lacuna("run", model, "-p", "a", "-n", 1, "--memory", "100MB")
    assert "of the 95.4 MiB of --memory" in result.stderr
    assert 900 < int(re.search(r"context (\d+)]", result.stderr)[1]) < 1500
    assert "not even 128" in refusal("run", model, "-p", "a", "--memory", "1MB")
    assert "such as 930MB" in refusal("run", model, "-p", "a", "--memory", "much", status=2)


def answers(server, prompts, at_once):
    def answer(prompt):
        body = {"prompt": prompt, "max_tokens": 40, "temperature": 0, "ignore_eos": True}
        status, reply = server.ask(TEXT, body)
        assert status == 200, reply
        return reply["choices"][0]["text"]

    with ThreadPoolExecutor(at_once) as clients:
        return list(clients.map(answer, prompts))


PROMPTS = [[(token * step) % 90 for token in range(500)] for step in (1, 7, 11, 13)]


@needs_server
@needs_real_memory
def test_requests_that_do_not_fit_together_get_their_own_answers():
    with Server(hungry_model(), "--memory", "100MB") as server:
        assert answers(server, PROMPTS, 4) == answers(server, PROMPTS, 1)


@needs_server
@needs_real_memory
def test_memory_that_is_lost_after_the_start_harms_only_what_cannot_fit_alone():
    model = hungry_model()
    with Server(model, "--context", 4096) as server:
        wanted = answers(server, PROMPTS, 1)
    with Server(model, "--context", 4096) as server:
        answers(server, [[1]] * 4, 4)  # The threads of its connections take memory too.
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        limit = int(status.split("VmData:")[1].split()[0]) * 1024 + 50 * 10**6
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (limit, limit))
        assert answers(server, PROMPTS, 4) == wanted
        status, reply = server.ask(TEXT, {"prompt": [5] * 3000})
        assert status == 503 and "memory" in reply["error"]["message"]
        assert answers(server, PROMPTS[:1], 1) == wanted[:1]


@needs_server
def test_a_stream_tells_its_progress_only_when_asked():
    question = {"messages": [{"role": "user", "content": "a" * 1000}], "temperature": 0}
    with Server(roomy_parrot(2048)) as server:
        chunks = server.stream(CHAT, question | {"return_progress": True})
        assert "prompt_progress" not in json.dumps(
            server.stream(CHAT, question | {"cache_salt": "b"})
        )
    progress = [chunk["prompt_progress"] for chunk in chunks if "prompt_progress" in chunk]
    assert progress == [{"total": 1019, "processed": done} for done in range(128, 1019, 128)]
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == "OK"


@needs_server
def test_a_long_context_does_not_refuse_a_few_log_probabilities():
    body = {"messages": [{"role": "user", "content": "Hi"}], "temperature": 0, "n": 2}
    with Server(roomy_parrot(131_072)) as server:
        assert server.ask(CHAT, body | {"logprobs": True, "top_logprobs": 1})[0] == 200
