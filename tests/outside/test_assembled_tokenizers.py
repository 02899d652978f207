"""GGUF vocabularies against the tokenizers that they were made of, and tokenizer.model."""

import io
import json
import random

import pytest
import sentencepiece
from harness import shared
from probe import encode, random_string
from tokenizers import Tokenizer
from transformers import AutoTokenizer
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX
from vocabularies import CONTROL, NORMAL, USER_DEFINED, gguf_vocabulary

MARKED = ["<s>a b</s> c</s>d", " a  b ", "a<sep>b <sep> c", "x <new>y<new> <ctl>", "", " ", "é\n龍"]
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LEAD, SHORT = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SIGNS, SPACES = r" ?[^\s\p{L}\p{N}]+[\r\n/]*", r"\s*[\r\n]+|\s+(?!\S)|\s+"
CASED = [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*"]
WORDS = {
    "gpt-4o": "|".join([*(f"{word}{SHORT}?" for word in CASED), r"\p{N}{1,3}", SIGNS, SPACES]),
    "tekken": "|".join([*CASED, r"\p{N}", SIGNS, SPACES]),
    "qwen35": PRETOKENIZE_REGEX,
}


def some_texts(count):
    source = random.Random(1)
    lines = shared("wikitext-2/test.txt").read_text().splitlines()[:300]
    return lines + [random_string(source) for _ in range(count)]


def as_gguf(description, **keys):
    """What llama.cpp's converter keeps of a tokenizer.json."""
    pieces = {token: (text, 0.0, NORMAL) for text, token in description["model"]["vocab"].items()}
    for added in description["added_tokens"]:
        pieces[added["id"]] = (added["content"], 0.0, CONTROL if added["special"] else USER_DEFINED)
    merges = [m if isinstance(m, str) else " ".join(m) for m in description["model"]["merges"]]
    return gguf_vocabulary([pieces[token] for token in sorted(pieces)], merges=merges, **keys)


def assert_same_tokens(path, description):
    reference = Tokenizer.from_str(json.dumps(description | {"padding": None, "truncation": None}))
    texts = some_texts(3000)
    for text, (ids, decoded) in zip(texts, encode(path, texts), strict=True):
        assert ids == reference.encode(text).ids, ascii(text)
        assert decoded == reference.decode(ids), ascii(text)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("llama3", {"pre": "llama-bpe", "bos_token_id": 128000}),
        ("qwen2.5", {"pre": "qwen2"}),
        ("smollm2", {"pre": "smollm"}),
    ],
)
def test_a_byte_level_gguf_vocabulary(tmp_path, name, keys):
    description = json.loads(shared(f"tokenizers/{name}/tokenizer.json").read_text())
    (tmp_path / "v.gguf").write_bytes(as_gguf(description, model="gpt2", **keys))
    assert_same_tokens(tmp_path / "v.gguf", description)


@pytest.mark.parametrize("pre", ["gpt-4o", "qwen35", "tekken"])
def test_the_words_of_other_families(tmp_path, pre):
    """Over Llama 3's vocabulary. Phi-4-mini removes what is between its words."""
    description = json.loads(shared("tokenizers/llama3/tokenizer.json").read_text())
    split = description["pre_tokenizer"]["pretokenizers"][0]
    split["pattern"] = {"Regex": WORDS[pre]}
    description["model"]["ignore_merges"] = pre == "tekken"
    if pre == "gpt-4o":
        split |= {"behavior": "Removed", "invert": True}
    if pre == "qwen35":
        description["normalizer"] = {"type": "NFC"}
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    keys = {"model": "gpt2", "pre": pre, "bos_token_id": 128000, "add_bos_token": True}
    (tmp_path / "v.gguf").write_bytes(as_gguf(description, **keys))
    for name in ("tokenizer.json", "v.gguf"):
        assert_same_tokens(tmp_path / name, description)


def test_the_steps_of_gemma(tmp_path):
    """As GemmaTokenizer has them, over Llama 2's vocabulary."""
    description = json.loads(shared("tokenizers/llama2/tokenizer.json").read_text())
    space = {"String": " "}
    description["normalizer"] = {"type": "Replace", "pattern": space, "content": "▁"}
    split = {"type": "Split", "pattern": space, "behavior": "MergedWithPrevious", "invert": False}
    description["pre_tokenizer"] = split
    del description["decoder"]["decoders"][3:]
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    (tmp_path / "v.gguf").write_bytes(as_gguf(description, model="gemma4", bos_token_id=1))
    for name in ("tokenizer.json", "v.gguf"):
        assert_same_tokens(tmp_path / name, description)


@pytest.fixture(scope="module")
def trained():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(some_texts(0)),
        model_writer=model,
        model_type="bpe",
        vocab_size=1200,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        user_defined_symbols=["<sep>"],
        control_symbols=["<ctl>"],
        minloglevel=2,
    )
    return model.getvalue()


NEW = {"content": "<new>", "special": False, "rstrip": True, "normalized": False}
GEMMA_NAMES = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<unk>", "mask_token": "<unk>"}


@pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("llama", {}),
        ("llama", {"legacy": True}),
        ("llama", {"legacy": False, "add_bos_token": False, "add_eos_token": True}),
        ("llama", {"add_prefix_space": False}),
        ("llama", {"added_tokens_decoder": {"1200": NEW}, "pad_token": "<pad>"}),
        ("gemma3_text", {"tokenizer_class": "GemmaTokenizer", **GEMMA_NAMES}),
        ("mistral", {"legacy": True}),
        ("mistral", {"legacy": False}),
        ("phi3", {"legacy": False, "added_tokens_decoder": {"3": NEW | {"special": True}}}),
    ],
)
def test_a_tokenizer_model_gives_transformers_ids(tmp_path, trained, model_type, config):
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True} | config
    (tmp_path / "tokenizer.model").write_bytes(trained)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    reference = AutoTokenizer.from_pretrained(tmp_path)
    # For these two, transformers 4 and 5 differ on the pieces that the model file reserves.
    reserved = {"mistral": "<sep>", "phi3": "<ctl>"}.get(model_type, "<none>")
    texts = [text.replace(reserved, "") for text in MARKED] + some_texts(500)
    for text, (ids, _) in zip(texts, encode(tmp_path, texts), strict=True):
        assert ids == reference.encode(text), ascii(text)
