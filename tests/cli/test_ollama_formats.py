"""The formats that Ollama's templates stand for, and its models in Python.

The prompts are those that Ollama 0.24 renders, except where a comment names the family's own.
"""

import ctypes
import json

import pytest
from gguf_files import KEYS, TEXT_KEYS, gguf_model
from harness import lacuna as program
from harness import refusal
from ollama_store import add_model
from parrot import make_parrot
from test_ollama_store import EXAMPLES, SHOWS_CHAT, located
from test_python import _library, lacuna
from vocabularies import saved

pytestmark = pytest.mark.filterwarnings("ignore::lacuna.ModelWarning")
PREPARE, CLOSE_FORM = _library.library.lacuna_chat_prepare, _library.library.lacuna_form_close
PIECES = TEXT_KEYS["tokenizer.ggml.tokens"]
BARE = {key: value for key, value in (KEYS | TEXT_KEYS).items() if "chat_template" not in key} | {
    "tokenizer.ggml.add_space_prefix": False,
    "tokenizer.ggml.add_bos_token": False,
    "tokenizer.ggml.bos_token_id": 1,
    "tokenizer.ggml.eos_token_id": 2,
}


def message(role, content, **fields):
    return {"role": role, "content": content} | fields


def each(turn, opening):
    return "{{ range .Messages }}" + turn + "{{ end }}" + opening


def by_role(system, user, assistant, tool=""):
    return each(
        f'{{{{ if eq .Role "system" }}}}{system}{{{{ else if eq .Role "user" }}}}{user}'
        f'{{{{ else if eq .Role "tool" }}}}{tool}{{{{ else }}}}{assistant}{{{{ end }}}}',
        "",
    ).replace("@", "{{ .Content }}")


def if_tools(text):
    return "{{ if .Tools }}" + text + "{{ end }}"


CHAT = [message("system", "S"), *EXAMPLES, message("user", "R")]
CHATML = each("<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n", "<|im_start|>assistant\n")
CHATML_TURNS = (
    "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nQ<|im_end|>\n"
    "<|im_start|>assistant\nA<|im_end|>\n<|im_start|>user\nR<|im_end|>\n<|im_start|>assistant\n"
)
QWEN = if_tools('Any words. <tool_call>\n{"name": 1}') + CHATML
QWEN3 = QWEN + "{{ if and .IsThinkSet (not .Think) }}/no_think{{ end }}"
LLAMA = each(
    "<|start_header_id|>{{ .Role }}<|end_header_id|>\n\n{{ .Content }}<|eot_id|>",
    "<|start_header_id|>assistant<|end_header_id|>\n\n",
)
LLAMA_TURNS = (
    "<|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|>"
    "<|start_header_id|>user<|end_header_id|>\n\nQ<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|>"
    "<|start_header_id|>user<|end_header_id|>\n\nR<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n"
)
LLAMA_TOOLS = if_tools('{"parameters": 1}') + LLAMA
DATE = "Cutting Knowledge Date: December 2023\n\n"
MISTRAL = by_role("@\n\n", "[INST] @[/INST]", " @</s>")
NEMO = by_role("@\n\n", "[INST]@[/INST]", "@</s>")
SMALL = by_role("[SYSTEM_PROMPT]@[/SYSTEM_PROMPT]", "[INST]@[/INST]", "@</s>", "[TOOL_RESULTS]@")
SMALL_TURNS = "[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]Q[/INST]A</s>[INST]R[/INST]"
MINISTRAL = (
    "{{ $hasSystemPrompt := true }}{{ if not $hasSystemPrompt }}Stock words.{{ end }}"
    + SMALL
    + if_tools("{{ 1 }}[ARGS]{{ 2 }}")
)
GEMMA4_TURNS = (
    "<s><|turn>system\nS<turn|>\n<|turn>user\nQ<turn|>\n<|turn>model\nA<turn|>\n"
    "<|turn>user\nR<turn|>\n<|turn>model\n"
)
# A dict is a config that names a renderer.
FORMATS = {
    "alpaca": (
        by_role("@\n\n", "### Instruction:\n@\n\n", "### Response:\n@\n\n") + "### Response:\n",
        "S\n\n### Instruction:\nQ\n\n### Response:\nA\n\n### Instruction:\nR\n\n### Response:\n",
    ),
    "chatml": (CHATML, CHATML_TURNS),
    "gemma": (  # The system prompt is where Gemma 3's own template has it.
        "<start_of_turn>user\n{{ .System }} {{ .Prompt }}<end_of_turn>\n<start_of_turn>model\n",
        "<start_of_turn>user\nS\n\nQ<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
        "<start_of_turn>user\nR<end_of_turn>\n<start_of_turn>model\n",
    ),
    "gemma4": ({"renderer": "gemma4", "model_type": "8.0B"}, GEMMA4_TURNS),
    "gemma4-large": (
        {"renderer": "gemma4", "model_type": "31.3B"},
        GEMMA4_TURNS + "<|channel>thought\n<channel|>",
    ),
    "lfm2": ({"renderer": "lfm2"}, "<s>" + CHATML_TURNS),
    "lfm2-thinking": ({"renderer": "lfm2-thinking"}, "<s>" + CHATML_TURNS),
    "llama2-sys": (  # Llama 2's own has the system prompt once.
        "[INST] <<SYS>>{{ .System }}<</SYS>>\n\n{{ .Prompt }} [/INST]",
        "[INST] <<SYS>>\nS\n<</SYS>>\n\nQ [/INST] A</s><s>[INST] R [/INST]",
    ),
    "llama3": (LLAMA, LLAMA_TURNS),
    "llama3.1": (LLAMA_TOOLS, LLAMA_TURNS),
    "llama3.2": (DATE + LLAMA_TOOLS, LLAMA_TURNS.replace("S<", DATE + "S<")),
    "ministral3": (MINISTRAL, SMALL_TURNS),
    "mistral-v1": (  # Mistral's own.
        "[INST] {{ .System }} {{ .Prompt }} [/INST]",
        " [INST] S\n\nQ [/INST] A</s> [INST] R [/INST]",
    ),
    "mistral-v3": (MISTRAL, "[INST] S\n\nQ[/INST] A</s>[INST] R[/INST]"),
    "mistral-v3-tools": (
        MISTRAL + if_tools("[TOOL_CALLS] ["),
        "[INST] S\n\nQ[/INST] A</s>[INST] R[/INST]",
    ),
    "mistral-v3-tekken": (NEMO, "[INST]S\n\nQ[/INST]A</s>[INST]R[/INST]"),
    "mistral-v3-tekken-tools": (
        NEMO + if_tools("[TOOL_CALLS]["),
        "[INST]S\n\nQ[/INST]A</s>[INST]R[/INST]",
    ),
    "mistral-v7": (
        by_role("[SYSTEM_PROMPT] @[/SYSTEM_PROMPT]", "[INST] @[/INST]", " @</s>"),
        "[SYSTEM_PROMPT] S[/SYSTEM_PROMPT][INST] Q[/INST] A</s>[INST] R[/INST]",
    ),
    "mistral-v7-tekken": (SMALL, SMALL_TURNS),
    "mistral-v7-tekken-tools": (SMALL + if_tools("[TOOL_CALLS]["), SMALL_TURNS),
    "phi3": (
        each("<|{{ .Role }}|>\n{{ .Content }}<|end|>\n", "<|assistant|>\n"),
        "<|system|>\nS<|end|>\n<|user|>\nQ<|end|>\n<|assistant|>\nA<|end|>\n"
        "<|user|>\nR<|end|>\n<|assistant|>\n",
    ),
    "phi4": (
        CHATML.replace("|>\n", "|>").replace("\n", "<|im_sep|>"),
        CHATML_TURNS.replace("|>\n", "|>").replace("\n", "<|im_sep|>"),
    ),
    "phi4-mini": (
        by_role("<|system|>@<|end|>", "<|user|>@<|end|><|assistant|>", "@<|end|>"),
        "<|system|>S<|end|><|user|>Q<|end|><|assistant|>A<|end|><|user|>R<|end|><|assistant|>",
    ),
    "qwen2.5": (QWEN, CHATML_TURNS),
    "qwen3": (QWEN3, CHATML_TURNS),
    "qwen3.5": ({"renderer": "qwen3.5"}, CHATML_TURNS + "<think>\n"),
    "vicuna": (
        by_role("@\n\n", "USER: @\n", "ASSISTANT: @</s>\n") + "ASSISTANT:",
        "S\n\nUSER: Q\nASSISTANT: A</s>\nUSER: R\nASSISTANT:",
    ),
    "zephyr": (
        each("<|{{ .Role }}|>\n{{ .Content }}</s>\n", "<|assistant|>\n"),
        "<|system|>\nS</s>\n<|user|>\nQ</s>\n<|assistant|>\nA</s>\n"
        "<|user|>\nR</s>\n<|assistant|>\n",
    ),
}


def add_bare(store, template):
    if isinstance(template, dict):
        fields = {"template": "{{ .Prompt }}", "config": template}
    else:
        fields = {"template": template}
    add_model(store, "tiny", saved("bare.gguf", gguf_model(BARE)), **fields)


def prompt_tokens(**request):
    with lacuna.Model("tiny", threads=1) as model:
        text = json.dumps(request).encode()
        (tokens, count), form = _library.allocated(), _library.Handle(CLOSE_FORM)
        inputs = model._batcher.model, text, ctypes.c_size_t(len(text)), ctypes.c_size_t(0)
        _library.check(PREPARE(*inputs, tokens.slot, ctypes.byref(count), form.slot))
        return lacuna._model.token_list(tokens, count)


def prompt(**request):
    pieces = [PIECES[token] for token in prompt_tokens(**request)]
    spelled = [chr(int(piece[3:5], 16)) if piece[:3] == "<0x" else piece for piece in pieces]
    return "".join(spelled).replace("▁", " ")


def tool_round(text):
    properties = {"x": {"type": "string", "description": text}, "y": {"type": "array"}}
    parameters = {"type": "object", "properties": properties, "required": ["x"]}
    call = {"id": "abcdefghi", "function": {"name": "f", "arguments": {"x": text, "y": [1, 2]}}}
    function = {"name": "f", "description": text, "parameters": parameters}
    return {
        "tools": [{"type": "function", "function": function}],
        "messages": [
            message("system", text),
            message("user", text),
            message("assistant", "", thinking=text, tool_calls=[call]),
            message("tool", text, tool_call_id="abcdefghi"),
        ],
    }


@pytest.mark.parametrize("name", FORMATS)
def test_a_template_stands_for_its_format(store, name):
    template, expected = FORMATS[name]
    add_bare(store, template)
    assert located("tiny")["chat_template"] == name
    assert prompt(messages=CHAT) == expected
    # No text of a request becomes a control token.
    ends = [prompt_tokens(**tool_round(text)).count(2) for text in ("T", "</s>")]
    assert ends[0] == ends[1]


QWEN_RESULT = "<|im_end|>\n<|im_start|>user\n<tool_response>\nT\n</tool_response><|im_end|>\n"
QWEN_CALL = '<tool_call>\n{"name": "f", "arguments": {"x": "T", "y": [1, 2]}}\n</tool_call>'
LISTED = '[{"name": "f", "arguments": {"x": "T", "y": [1, 2]}, "id": "abcdefghi"}]</s>'
RESULT = '{"content": T, "call_id": "abcdefghi"}[/TOOL_RESULTS]'


# JSON is spaced, and Mistral's calls have ids, as in the families' own templates.
@pytest.mark.parametrize(
    ("name", "offer", "ending"),
    [
        (
            "gemma4",
            '<|tool>declaration:f{description:<|"|>T<|"|>,parameters:{properties:{x:{description:'
            '<|"|>T<|"|>,type:<|"|>STRING<|"|>},y:{type:<|"|>ARRAY<|"|>}},required:[<|"|>x<|"|>],'
            'type:<|"|>OBJECT<|"|>}}<tool|><turn|>\n',
            '<|turn>model\n<|channel>thought\nT\n<channel|><|tool_call>call:f{x:<|"|>T<|"|>,y:[1,2]}'
            '<tool_call|><|tool_response>response:f{value:<|"|>T<|"|>}<tool_response|>',
        ),
        (
            "lfm2",
            'T\nList of tools: <|tool_list_start|>[{"name": "f"',
            '<|tool_call_start|>[f(x="T", y=[1, 2])]<|tool_call_end|><|im_end|>\n<|im_start|>tool\n'
            "<|tool_response_start|>T<|tool_response_end|><|im_end|>\n<|im_start|>assistant\n",
        ),
        (
            "llama3.1",
            '\n\n{"type": "function", "function": {"name": "f"',
            '{"name": "f", "parameters": {"x": "T", "y": [1, 2]}}<|eot_id|>'
            "<|start_header_id|>ipython<|end_header_id|>\n\nT<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
        ),
        (
            "ministral3",
            '[/SYSTEM_PROMPT][AVAILABLE_TOOLS][{"type": "function"',
            '[/INST][TOOL_CALLS]f[ARGS]{"x": "T", "y": [1, 2]}</s>[TOOL_RESULTS]T[/TOOL_RESULTS]',
        ),
        (
            "mistral-v3-tools",
            '[AVAILABLE_TOOLS] [{"type": "function"',
            f"[/INST][TOOL_CALLS] {LISTED}[TOOL_RESULTS] {RESULT}",
        ),
        (
            "mistral-v3-tekken-tools",
            '[AVAILABLE_TOOLS][{"type": "function"',
            f"[/INST][TOOL_CALLS]{LISTED}[TOOL_RESULTS]{RESULT}",
        ),
        (
            "qwen2.5",
            '<tools>\n{"type": "function"',
            f"assistant\n{QWEN_CALL}{QWEN_RESULT}<|im_start|>assistant\n",
        ),
        (
            "qwen3",
            '<tools>\n{"type": "function"',
            f"assistant\n<think>\nT\n</think>\n\n{QWEN_CALL}{QWEN_RESULT}<|im_start|>assistant\n",
        ),
        (
            "qwen3.5",
            '<tools>\n{"type": "function"',
            "<think>\nT\n</think>\n\n<tool_call>\n<function=f>\n<parameter=x>\nT\n</parameter>\n"
            "<parameter=y>\n[1, 2]\n</parameter>\n</function>\n</tool_call>"
            f"{QWEN_RESULT}<|im_start|>assistant\n<think>\n",
        ),
    ],
)
def test_tools_are_in_the_familys_own_format(store, name, offer, ending):
    add_bare(store, FORMATS[name][0])
    request = tool_round("T")
    text = prompt(**request)
    assert offer in text
    assert text.endswith(ending)
    # The answer is read in that format too.
    request["tools"][0]["function"]["parameters"] = {}
    with lacuna.Model("tiny", context=2048) as model:
        answer = model.chat("Q", tools=request["tools"], tool_choice="required", thinking=False)
        next(iter(answer), None)
        assert answer.tool_calls[0].name == "f"


@pytest.mark.parametrize(
    ("name", "thinks", "expected"),
    [
        ("qwen3", False, CHATML_TURNS + "<think>\n\n</think>\n\n"),
        ("qwen3.5", False, CHATML_TURNS + "<think>\n\n</think>\n\n"),
        ("gemma4-large", True, GEMMA4_TURNS.replace("S<", "<|think|>\nS<")),
    ],
)
def test_thinking_can_be_switched(store, name, thinks, expected):
    add_bare(store, FORMATS[name][0])
    assert prompt(messages=CHAT, think=thinks) == expected


@pytest.mark.parametrize(
    "template",
    [
        "Question: {{ .Prompt }}\nAnswer:",
        "{{ .System }} {{ .Prompt }}",
        each("{{ .Content }}", ""),
        "Talk like a pirate. " + CHATML,
        CHATML + "<think>",
        '{{ "Talk like a pirate." }}' + CHATML,
        "{{ if .Tools }}{{ else }}Talk like a pirate.{{ end }}" + CHATML,
        "{{ if or .Tools .System }}Talk like a pirate.{{ end }}" + CHATML,
        "{{ if and .System (not .Tools) }}Talk like a pirate.{{ end }}" + CHATML,
        CHATML + LLAMA,
        CHATML + "{{ end }}{{ else }}{{ if",
        {"renderer": "another"},
    ],
)
def test_an_unknown_format_is_not_guessed(store, template):
    add_bare(store, template)
    for words in (["run", "tiny", "Why?"], ["chat", "tiny"]):
        assert "tiny:latest has only one of Ollama's, in no format that" in refusal(*words)
    with lacuna.Model("tiny") as model:
        answer = model.generate("ab", max_tokens=2, ignore_eos=True)
        answer.read()
        assert answer.generated_tokens == 2
        assert len(model.embed("ab")) == KEYS["llama.embedding_length"]


def test_a_tokenizer_is_the_remedy_for_an_unknown_format(store):
    add_bare(store, "Question: {{ .Prompt }}")
    folder = make_parrot(template=SHOWS_CHAT)
    assert "|u:show|" in refusal("run", "tiny", "show", "--tokenizer", folder)


@pytest.mark.parametrize(
    "template", [None, "{{ .Prompt }}", "{{ if .Suffix }}<PRE>{{ else }}{{ .Prompt }}{{ end }}\n"]
)
def test_a_base_model_has_no_template(store, template):
    add_bare(store, template)
    assert "the model has no chat template" in refusal("run", "tiny", "Why?")


def test_the_files_own_template_comes_first(store):
    weights = saved("own.gguf", gguf_model(BARE | {"tokenizer.chat_template": SHOWS_CHAT}))
    for fields in ({"template": CHATML}, {"template": "?"}, {"config": {"renderer": "lfm2"}}):
        add_model(store, "tiny", weights, **fields)
        assert prompt(messages=CHAT) == "SQAR"


def test_a_template_from_windows_is_the_same(store):
    add_bare(store, CHATML.replace("\n", "\r\n"))
    assert prompt(messages=CHAT) == CHATML_TURNS


def test_a_conversion_keeps_the_format(store):
    add_bare(store, CHATML)
    program("convert", "tiny", "-o", "tiny")
    assert located("tiny") == {"path": "tiny"}
    assert prompt(messages=CHAT) == CHATML_TURNS


def test_python_follows_the_modelfile(store):
    weights = saved("own.gguf", gguf_model(BARE | {"tokenizer.chat_template": SHOWS_CHAT}))
    parameters = {"temperature": 1.5, "seed": 7, "num_predict": 12, "stop": ["zz"]}
    add_model(store, "tiny", weights, system="S", messages=EXAMPLES, parameters=parameters)
    with lacuna.Model("tiny") as model, lacuna.Model(weights) as plain:
        with pytest.raises(lacuna.Error, match=r"\|s:S\|u:Q\|a:A\|u:show\|"):
            model.chat("show")
        with pytest.raises(lacuna.Error, match=r" \|s:T\|u:Q\|a:A\|u:show\|"):
            model.chat([message("system", "T"), message("user", "show")])
        stated = {"temperature": 1.5, "max_tokens": 12}
        usual = model.generate("ab").read()
        assert usual == plain.generate("ab", seed=7, **stated).read()
        assert model.generate("ab", seed=8).read() == plain.generate("ab", seed=8, **stated).read()
        assert model.generate("ab", seed=8).read() != usual
