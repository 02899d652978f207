"""A chat model whose answers a test dictates: each token is followed by the one that it is told."""

import json
import string
from pathlib import Path

import numpy as np
from harness import write_safetensors

MARKERS = [
    "<|endoftext|>",
    "<|im_start|>",
    "<|im_end|>",
    "<tool_call>",
    "<pad>",
    "<think>",
    "</think>",
]
SPELLINGS = [*string.printable[:97], *MARKERS]
IDS = {spelling: token for token, spelling in enumerate(SPELLINGS)}
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SAYS_OK = ["\n", "O", "K", "<|im_end|>", "x", "y", "x"]
THINKER = CHATML + "{% if enable_thinking is false %}<think></think>{% endif %}"
THINKS_THEN_SAYS_OK = ["\n", "<think>", *"abc", "</think>", "O", "K", "<|im_end|>"]
# It ends the prompt with ? before a call, and with ! after a result.
CALLER = (
    "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for call in m.tool_calls %}"
    "<tool_call>{{ call | tojson }}{% endfor %}{% endfor %}"
    "{{ '!' if messages[-1].role == 'tool' else '?' }}"
)
CALLS_THEN_SAYS_OK = ["?", "<tool_call>", "!", "O", "K", "<|im_end|>"]


CALL = '<tool_call>\n{"name": "lamp", "arguments": {"level": 7}}\n</tool_call>'
INFILL = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|fim_pad|>"]


def added_token(spelling, special=True):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": IDS[spelling], "content": spelling, "special": special} | flags


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1))


def write_weights(folder, chain, second_choices, ids=IDS, gap=2):
    size, width = len(ids), 128
    head = np.zeros((size, width))
    head[IDS["<|endoftext|>"]] = 2
    first_choices = zip(chain, chain[1:], strict=False)
    for pairs, strength in ((first_choices, 6), (second_choices.items(), 6 - gap)):
        for before, after in pairs:
            head[ids[after], ids[before]] = strength
    tensors = {
        "model.embed_tokens": np.eye(size, width),
        "model.norm": np.ones(width),
        "lm_head": head,
    }
    for name in ("input_layernorm", "post_attention_layernorm"):
        tensors[f"model.layers.0.{name}"] = np.ones(width)
    for name in [f"self_attn.{x}" for x in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]:
        tensors[f"model.layers.0.{name}_proj"] = np.zeros((width, width))
    write_safetensors(
        folder / "model.safetensors",
        {f"{k}.weight": ("F32", v.shape, v.astype("<f4").tobytes()) for k, v in tensors.items()},
    )


def make_parrot(chain=SAYS_OK, second_choices=None, template=CHATML, gap=2, **generation_config):
    """After a token that `chain` does not continue, it writes <|endoftext|>.

    A longer text in `chain` becomes a token of its own, which no prompt has. A `gap` of 1 puts
    the second choices 11 nats behind.
    """
    folder = Path("parrot")
    folder.mkdir(exist_ok=True)
    second_choices = second_choices or {}
    spellings = dict.fromkeys([*SPELLINGS, *chain, *second_choices.values()])
    ids = {spelling: token for token, spelling in enumerate(spellings)}
    write_weights(folder, chain, second_choices, ids, gap)
    sizes = {"hidden_size": 128, "intermediate_size": 128, "vocab_size": len(ids)}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 512}
    write_json(folder / "config.json", {"model_type": "llama"} | sizes | counts)
    vocabulary = ids if ids != IDS else {k: v for k, v in ids.items() if k not in MARKERS}
    tokenizer = {
        "added_tokens": [added_token(marker, "think" not in marker) for marker in MARKERS],
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        "decoder": {"type": "Fuse"},
    }
    write_json(folder / "tokenizer.json", tokenizer)
    write_json(folder / "tokenizer_config.json", {"eos_token": "<|endoftext|>"})
    write_json(folder / "generation_config.json", generation_config)
    (folder / "chat_template.jinja").write_text(template)
    return folder


def make_filler(middle="mid"):
    """It writes that in the middle. As in Granite, its markers are not special."""
    folder = make_parrot([*INFILL[:3], *middle, INFILL[3], "x"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    plain = added_token(MARKERS[0], special=False)
    tokenizer["added_tokens"] += [plain | {"id": ids[text], "content": text} for text in INFILL]
    write_json(folder / "tokenizer.json", tokenizer)
    return folder
