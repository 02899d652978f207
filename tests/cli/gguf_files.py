"""Writes a small model as GGUF, soundly or not."""

import struct

import numpy as np
from vocabularies import BYTE, NORMAL, PIECES, gguf_header, vocabulary_keys

F32, Q4_0, Q8_0 = 0, 2, 8
WIDTH = 32
BYTES = [(f"<0x{byte:02X}>", 0.0, BYTE) for byte in range(256)]
KEYS = {
    "general.architecture": "llama",
    "llama.block_count": 1,
    "llama.context_length": 256,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": WIDTH,
    "llama.attention.head_count": 2,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
}
TEXT_KEYS = vocabulary_keys([*PIECES, *BYTES, ("c", -9.0, NORMAL)]) | {
    "tokenizer.chat_template": "{% for m in messages %}{{ m.content }}{% endfor %}"
}
PROJECTIONS = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]


def random_tensors(seed=0, tokens=None):
    """By name: the dimensions, the type and the bytes."""
    random = np.random.default_rng(seed)

    def matrix(rows, kind):
        unit, size = {Q4_0: (0.04, 16), Q8_0: (0.003, 32)}[kind]
        blocks = [struct.pack("<e", unit) + random.bytes(size) for _ in range(rows)]
        return [WIDTH, rows], kind, b"".join(blocks)

    tensors = {"token_embd": matrix(tokens or len(TEXT_KEYS["tokenizer.ggml.tokens"]), Q8_0)}
    for name in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"):
        tensors[name] = [WIDTH], F32, np.ones(WIDTH, "<f4").tobytes()
    tensors |= {f"blk.0.{name}": matrix(WIDTH, Q4_0) for name in PROJECTIONS}
    return {f"{name}.weight": tensor for name, tensor in tensors.items()}


def padded(data):
    return data + bytes(-len(data) % 32)


def gguf_model(keys=KEYS | TEXT_KEYS, tensors=None, offsets=None):
    """`offsets` are stated in place of the true ones."""
    tensors = random_tensors() if tensors is None else tensors
    header, body = gguf_header(keys, len(tensors)), b""
    for name, (dimensions, kind, data) in tensors.items():
        offset = (offsets or {}).get(name, len(body))
        layout = f"<Q{len(name)}sI{len(dimensions)}QIQ"
        header += struct.pack(
            layout, len(name), name.encode(), len(dimensions), *dimensions, kind, offset
        )
        body += padded(data)
    return padded(header) + body
