"""A store that the real Ollama makes, of GGUF models whose answers are dictated.

Ollama reads a Modelfile's template and Lacuna the file's, so each has the same in both languages.
"""

import json

import gguf
import numpy as np

ANSWER, THOUGHT = "Hello world", "Let me see"
CALL = {"name": "light", "arguments": {"room": "hall"}}
ROOM = {"type": "object", "properties": {"room": {"type": "string"}}, "required": ["room"]}
LIGHT = {"name": "light", "description": "Switches a light on.", "parameters": ROOM}
MARKERS = ["<|im_start|>", "<|im_end|>", "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
CHAINS = [
    ["<0x0A>", "Hello", "▁world", "<|im_end|>"],
    ["<0x7E>", "<think>", "Let", "▁me", "▁see", "</think>", "Hello"],
    ["<0x23>", "la", "la"],
    ["<|fim_middle|>", "Hello"],
]
# The prompt ends with ? before a call, and with ~ before thinking. After # it sings for ever.
PLAIN_JINJA = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PLAIN_GO = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n"
)
ABLE_JINJA = (
    "{% for t in tools or [] %}{{ t.function.name }}\n{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}{% for c in m.tool_calls %}<tool_call>"
    '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}'
    "</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if tools and messages[-1].role != 'tool' %}?"
    "{% elif enable_thinking is not false %}~{% endif %}{% endif %}"
)
ABLE_GO = (
    "{{ if .Suffix }}<|fim_prefix|>{{ .Prompt }}<|fim_suffix|>{{ .Suffix }}<|fim_middle|>{{ else }}"
    '{{ $last := "" }}{{ range .Tools }}{{ .Function.Name }}\n{{ end }}'
    "{{ range .Messages }}{{ $last = .Role }}<|im_start|>{{ .Role }}\n"
    "{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}"
    "{{ .Content }}{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}"
    '{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}'
    "{{ end }}</tool_call>{{ end }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
    '{{ if and .Tools (ne $last "tool") }}?{{ else if .Think }}~{{ end }}{{ end }}'
)
CONTEXT, WIDTH = 1024, 320


def add_vocabulary(writer, chains, markers):
    kinds = dict.fromkeys(["<unk>"], gguf.TokenType.UNKNOWN)
    kinds |= dict.fromkeys(["<s>", "</s>", *markers], gguf.TokenType.CONTROL)
    kinds |= dict.fromkeys([f"<0x{byte:02X}>" for byte in range(256)], gguf.TokenType.BYTE)
    for token in (token for chain in chains for token in chain if token not in MARKERS):
        is_tag = token.startswith("<")
        kinds.setdefault(token, gguf.TokenType.USER_DEFINED if is_tag else gguf.TokenType.NORMAL)
    kinds["▁"] = gguf.TokenType.NORMAL
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(kinds))
    writer.add_token_types(list(kinds.values()))
    writer.add_token_scores([0.0] * len(kinds))
    writer.add_add_space_prefix(False)
    writer.add_add_bos_token(False)
    ids = {token: number for number, token in enumerate(kinds)}
    writer.add_bos_token_id(ids["<s>"])
    writer.add_eos_token_id(ids["<|im_end|>"])
    return ids


def add_weights(writer, chains, ids):
    """The layer adds nothing, so the head alone says which token follows which."""
    head = np.zeros((len(ids), WIDTH))
    head[ids["<|im_end|>"]] = 1
    for chain in chains:
        for before, after in zip(chain, chain[1:], strict=False):
            if before in ids:
                head[ids[after], ids[before]] = 2
    tensors = {"token_embd": np.eye(len(ids), WIDTH), "output": head}
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}"] = np.zeros((WIDTH, WIDTH))
    for name, tensor in tensors.items():
        writer.add_tensor(f"{name}.weight", tensor.astype(np.float16))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))


def write_parrot(path, template=None, markers=MARKERS[:2], call=CALL, context=CONTEXT):
    """Without a template, it is a model for embeddings."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(1)
    writer.add_context_length(context)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(5)
    writer.add_head_count_kv(5)
    writer.add_layer_norm_rms_eps(1e-5)
    if template:
        writer.add_chat_template(template)
    else:
        # Ollama takes this architecture's last token, whatever the file says.
        writer.add_pooling_type(gguf.PoolingType.LAST)
    calling = ["<0x3F>", "<tool_call>", json.dumps(call).replace(" ", "▁"), "</tool_call>"]
    chains = [*CHAINS, calling]
    add_weights(writer, chains, add_vocabulary(writer, chains, markers))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def fill_store(ollama):
    """`plain` only chats, and `able` also calls, thinks and fills in the middle."""
    plain = write_parrot(ollama.home / "plain.gguf", PLAIN_JINJA)
    able = write_parrot(ollama.home / "able.gguf", ABLE_JINJA, MARKERS)
    ollama.create("plain", f'FROM {plain}\nTEMPLATE """{PLAIN_GO}"""')
    ollama.create("able", f'FROM {able}\nTEMPLATE """{ABLE_GO}"""')
    ollama.create("embedder", f"FROM {write_parrot(ollama.home / 'embedder.gguf')}")
    ollama.create(
        "someone/pirate:small",
        """
        FROM plain
        SYSTEM You are a pirate.
        PARAMETER temperature 0.5
        PARAMETER num_predict 6
        PARAMETER stop world
        PARAMETER stop "the end"
        MESSAGE user Who are you?
        MESSAGE assistant A pirate.
        LICENSE Free for all.
        """,
    )
