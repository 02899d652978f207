"""make_seeds.py FOLDER: writes inputs for each fuzzer to start from."""

import json
import os
import struct
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "cli"))
from gguf_files import F32, KEYS, gguf_model, random_tensors
from vocabularies import gguf_vocabulary, sentencepiece_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
TEMPLATE = """{%- set n = namespace(a=[1, 2.5, 'x']) %}{% macro f(x, y=1) %}{{ x * y }}
{% endmacro %}
{%- for m in messages[::-1] if m.role is defined and loop is not none %}
{{ loop.index0 % 2 ~ m['content'].split(' ')[-1].strip() | trim | tojson(indent=2) }}{{ f(3) }}
{% else %}{{ raise_exception('a') }}{% endfor %}{{ {'k': n.a}.items() | list | length }}"""
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": True, "use_regex": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}
REPLACE = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
SPLIT = {"type": "Split", "pattern": {"Regex": r"\p{L}+|\s+"}, "behavior": "Isolated"}
OTHER_GGUF_KEYS = {
    "attention.head_count_kv": [2],
    "attention.key_length_swa": 16,
    "attention.sliding_window": 0,
    "rope.dimension_count": 16,
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 2.0,
    "shortconv.l_cache": 3,
} | {
    f"ssm.{key}": 2
    for key in ("time_step_rank", "group_count", "state_size", "inner_size", "conv_kernel")
}


def tokenizers():
    vocabulary = ["a", "b", "ab", "▁", "Ġ", "<0xC3>", "<unk>", "<s>"]
    model = {
        "type": "BPE",
        "vocab": {piece: token for token, piece in enumerate(vocabulary)},
        "merges": ["a b"],
        "unk_token": "<unk>",
        "byte_fallback": True,
    }
    added = [{"id": 7, "content": "<s>", "special": True, "lstrip": True, "normalized": False}]
    for stages in [
        {"pre_tokenizer": BYTE_LEVEL, "decoder": BYTE_LEVEL, "normalizer": {"type": "NFC"}},
        {"pre_tokenizer": METASPACE, "decoder": METASPACE},
        {"pre_tokenizer": SPLIT, "normalizer": REPLACE, "decoder": {"type": "ByteFallback"}},
    ]:
        text = json.dumps({"model": model, "added_tokens": added, **stages})
        yield (text + "\0ab <s> é 12\n").encode()


def safetensors():
    header = {
        "w.compressed": {"dtype": "F16", "shape": [2, 4], "data_offsets": [0, 16]},
        "w.bitmask": {"dtype": "U8", "shape": [2, 1], "data_offsets": [16, 18]},
        "w.shape": {"dtype": "I64", "shape": [2, 1], "data_offsets": [18, 34]},
        "v": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
    }
    text = json.dumps(header).encode()
    yield struct.pack("<Q", len(text)) + text + bytes(16) + b"33" + struct.pack("<2q", 2, 8)


def templates():
    yield TEMPLATE.encode()
    if data := os.environ.get("LACUNA_TEST_DATA"):
        yield from (path.read_bytes() for path in Path(data).glob("chat-templates/*"))


def schemas():
    text = {"type": "string", "pattern": "^(?!a)[a-c]+$", "maxLength": 4, "format": "hostname"}
    number = {"type": "number", "minimum": -1.5, "exclusiveMaximum": 20, "multipleOf": 2}
    items = {"prefixItems": [text, {"enum": [1, [{"a": None}]]}], "items": {"$ref": "#"}}
    properties = {"a": {"oneOf": [text, number]}, "b": {"$ref": "#/$defs/list", "minItems": 1}}
    whole = {"properties": properties, "required": ["a"], "patternProperties": {"^x": number}}
    yield json.dumps(whole | {"$defs": {"list": items}, "propertyNames": {"maxLength": 2}}).encode()
    if data := os.environ.get("LACUNA_TEST_DATA"):
        for path in Path(data).glob("json-schema-suite/*.json"):
            yield from (json.dumps(x["schema"]).encode() for x in json.loads(path.read_text()))


def gguf_models():
    tensors = random_tensors(tokens=4)
    yield gguf_model(KEYS, tensors)
    factors = {"rope_freqs.weight": ([8], F32, struct.pack("<8f", *range(1, 9)))}
    yield gguf_model(KEYS | {"general.alignment": 32}, tensors | factors)
    for architecture in ("gemma3", "gemma4", "lfm2", "mistral3", "phi3", "qwen35"):
        keys = {key.replace("llama", architecture): value for key, value in KEYS.items()}
        keys |= {f"{architecture}.{key}": value for key, value in OTHER_GGUF_KEYS.items()}
        if architecture.startswith("gemma"):
            keys[f"{architecture}.attention.sliding_window_pattern"] = [False]
        if architecture == "mistral3":
            keys["mistral3.attention.temperature_scale"] = 0.1
        yield gguf_model(keys | {"general.architecture": architecture}, tensors)


def gguf_tokenizers():
    others = {"tokenizer.chat_template": "{{ bos_token }}", "general.sampling.temp": 0.5}
    yield gguf_vocabulary(others=others, eot_token_id=2, add_space_prefix=False)
    yield gguf_vocabulary(model="gpt2", pre="llama-bpe", merges=["a b", "< s"], bos_token_id=1)
    yield gguf_vocabulary(model="gemma4", merges=["a b", "▁ a"], add_eos_token=True)


if __name__ == "__main__":
    models = (path.read_bytes() for path in FIXTURES.glob("releases/*.tbm"))
    seeds = {
        "model/tbm": models,
        "model/gguf": gguf_models(),
        "safetensors": safetensors(),
        "tokenizer": tokenizers(),
        "template": templates(),
        "sentencepiece": [sentencepiece_model(), sentencepiece_model(normalizer={3: 0, 4: 0})],
        "gguf_tokenizer": gguf_tokenizers(),
        "schema": schemas(),
        "pattern": [rb"^(?!.*\.\.)(?=.*\d)(?<a>[^\sa-f]{2,4}?|\p{Lu}+|\ud83d\ude00\x41)*(b$|\W)"],
        "gbnf": [b'root ::= (a | [^\\n0-9]{2,3})* "\\u00e9" # c\na ::= "(" root? ")" .+ | ""\n'],
    }
    for name, inputs in seeds.items():
        folder = Path(sys.argv[1]) / name
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(inputs):
            (folder / f"seed-{number}").write_bytes(seed)
