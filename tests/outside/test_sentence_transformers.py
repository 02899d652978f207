"""Embeddings, through the official client, against sentence-transformers on its own folders."""

import contextlib
import json
from pathlib import Path

import numpy as np
import openai
import pytest
from harness import edit_json, lacuna
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
)
from serving import Server
from tiny_models import tiny_config, tiny_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoModel, PreTrainedTokenizerFast

END = "<|endoftext|>"
# The last takes several passes, and outgrows a sliding window.
TEXTS = ["a", "What is a lacuna?", " spaces, and Ünïcode\n", f"an {END} within", "so on, " * 55]
PROMPTS = {"query": "Find this: ", "document": "Text: "}
TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)


def save_decoder(family, template=None):
    """Without a head, and with a tokenizer that appends an end token, like Qwen3-Embedding."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([END])
    tokenizer.post_processor = processors.TemplateProcessing(f"$A {END}", None, [(END, 256)])
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=END, pad_token=END, chat_template=template
    ).save_pretrained("decoder")
    config = tiny_config(family, vocab_size=257, tie_word_embeddings=False)
    tiny_model(config, kind=AutoModel).save_pretrained("decoder")
    return "decoder"


def saved(mode, family="qwen3", after=(), include_prompt=True, decoder=None, **settings):
    """Writes the folder `model`, and reads it back."""
    decoder = decoder or Transformer(save_decoder(family))
    pooling = Pooling(decoder.get_embedding_dimension(), mode, include_prompt)
    whole = SentenceTransformer(modules=[decoder, pooling, *after], device="cpu", **settings)
    whole.save("model", create_model_card=False)
    return SentenceTransformer("model", device="cpu")


@contextlib.contextmanager
def client_of(model):
    with Server(model, "--threads", 1) as server:
        yield openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="any")


def embed(client, texts, model="any", **options):
    reply = client.embeddings.create(model=model, input=texts, **options)
    return np.array([item.embedding for item in reply.data])


def assert_close(got, want):
    assert got.shape == want.shape
    assert np.linalg.norm(got, axis=1) == pytest.approx(1, abs=1e-6)
    cosine = ((got * want).sum(axis=1) / np.linalg.norm(want, axis=1)).min()
    print(f"cosine {cosine:.8f}")
    assert cosine > 0.9999


def assert_agrees(reference, model="model", **fields):
    with client_of(model) as client:
        assert_close(embed(client, TEXTS, model, extra_body=fields), reference.encode(TEXTS))


@pytest.mark.parametrize("mode", [*Pooling.POOLING_MODES, Pooling.POOLING_MODES[::-1]], ids=str)
def test_each_pooling_mode(mode):
    assert_agrees(saved(mode))


@pytest.mark.parametrize("family", ["llama3", "gemma3", "lfm2", "qwen3.5"])
def test_other_families(family):
    assert_agrees(saved(("lasttoken", "mean"), family))


def test_the_files_of_earlier_versions():
    saved("mean", after=[Normalize()])
    modules = json.loads(Path("model/modules.json").read_text())
    for module in modules:
        module["type"] = "sentence_transformers.models." + module["type"].split(".")[-1]
    flags = {"mean_tokens": False, "lasttoken": True, "max_tokens": True, "cls_token": False}
    for name, value in {
        "modules.json": modules,
        "1_Pooling/config.json": {"word_embedding_dimension": 1}
        | {f"pooling_mode_{mode}": flag for mode, flag in flags.items()},
        "sentence_bert_config.json": {"max_seq_length": 20, "do_lower_case": False},
    }.items():
        Path("model", name).write_text(json.dumps(value))
    assert_agrees(SentenceTransformer("model", device="cpu"), truncate=True)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_long_text_is_cut_as_the_files_say(side):
    saved("mean", decoder=Transformer(save_decoder("qwen3"), max_seq_length=12), truncate_dim=9)
    edit_json(Path("model/tokenizer_config.json"), truncation_side=side)
    assert_agrees(SentenceTransformer("model", device="cpu"), truncate=True)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_prompts_survive_a_conversion(include_prompt):
    modes = ("cls", "mean", "weightedmean")
    reference = saved(
        modes, include_prompt=include_prompt, prompts=PROMPTS, default_prompt_name="document"
    )
    lacuna("convert", "model", "-o", "alone.tbm")
    with client_of("alone.tbm") as client:
        assert_close(embed(client, TEXTS), reference.encode(TEXTS))
        queries = embed(client, TEXTS, extra_body={"prompt_name": "query"})
        assert_close(queries, reference.encode(TEXTS, prompt_name="query"))


@pytest.mark.parametrize("opens_answer", [False, True])
def test_a_model_that_embeds_through_its_chat_template(opens_answer):
    settings = {"chat_template": {"add_generation_prompt": True}} if opens_answer else None
    decoder = Transformer(save_decoder("qwen3", TEMPLATE), processing_kwargs=settings)
    reference = saved("lasttoken", decoder=decoder, prompts=PROMPTS, default_prompt_name="query")
    texts = [text for text in TEXTS if END not in text]
    with client_of("model") as client:
        assert_close(embed(client, texts), reference.encode(texts))


def test_without_its_files_a_model_is_pooled_by_the_mean():
    assert_agrees(saved("mean"), "decoder")


def test_dimensions_formats_tokens_and_usage():
    reference = saved("lasttoken", after=[Normalize()])
    tokens = reference.tokenizer(TEXTS)["input_ids"]
    with client_of("model") as client:
        short = embed(client, TEXTS, dimensions=7)
        assert_close(short, reference.encode(TEXTS, truncate_dim=7))
        floats = embed(client, tokens, dimensions=7, encoding_format="float")
        assert np.array_equal(floats.astype(np.float32), short)
        usage = client.embeddings.create(model="any", input=TEXTS).usage
        assert usage.prompt_tokens == usage.total_tokens == sum(map(len, tokens))


def test_a_dense_module_is_refused_by_name():
    saved("mean", after=[Dense(tiny_config("qwen3").hidden_size, 4)])
    with client_of("model") as client, pytest.raises(openai.BadRequestError, match="Dense"):
        embed(client, "a")
