"""Writes small vocabularies as GGUF files and as SentencePiece models."""

import struct
from pathlib import Path

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
# Text, score and type.
PIECES = [
    ("<unk>", 0.0, UNKNOWN),
    ("<s>", 0.0, CONTROL),
    ("</s>", 0.0, CONTROL),
    *((text, -9.0, NORMAL) for text in "▁ab<s>"),
    ("ab", -2.0, NORMAL),
    ("▁a", -1.0, NORMAL),
    ("<s", -3.0, NORMAL),
    ("<b>", 0.0, USER_DEFINED),
]


def gguf_value(value):
    """Its type and its bytes."""
    if isinstance(value, list):
        items = [gguf_value(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        return 8, struct.pack("<Q", len(data)) + data
    kind, layout = {int: (5, "<i"), float: (6, "<f"), bool: (7, "<?")}[type(value)]
    return kind, struct.pack(layout, value)


def vocabulary_keys(pieces=PIECES, **keys):
    """`keys` are those under tokenizer.ggml. None leaves one out."""
    texts, scores, types = map(list, zip(*pieces, strict=True))
    keys = {"model": "llama", "tokens": texts, "scores": scores, "token_type": types} | keys
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items() if value is not None}


def gguf_vocabulary(pieces=PIECES, others=None, **keys):
    return gguf_header(vocabulary_keys(pieces, **keys) | (others or {}))


def gguf_header(metadata, tensor_count=0):
    parts = [b"GGUF", struct.pack("<IQQ", 3, tensor_count, len(metadata))]
    for key, value in metadata.items():
        kind, data = gguf_value(value)
        parts += [gguf_value(key)[1], struct.pack("<I", kind), data]
    return b"".join(parts)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def proto(fields):
    """A protocol buffer with these values for these field numbers."""
    parts = []
    for number, value in fields.items():
        if isinstance(value, float):
            parts += [varint(number << 3 | 5), struct.pack("<f", value)]
        elif isinstance(value, int):
            parts += [varint(number << 3), varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


def sentencepiece_model(pieces=PIECES, trainer=None, normalizer=None):
    listed = b"".join(proto({1: proto(dict(enumerate(piece, 1)))}) for piece in pieces)
    return listed + proto({2: proto(trainer or {3: 2}), 3: proto(normalizer or {1: "identity"})})


def saved(name, data):
    Path(name).write_bytes(data)
    return name
