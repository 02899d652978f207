"""Against transformers' apply_chat_template."""

import pytest
from harness import shared
from probe import probe
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

TEMPLATES = [
    "gemma3",
    "gemma4",
    "lfm2.5",
    "llama3.2",
    "ministral3",
    "mistral-nemo",
    "phi3.5",
    "qwen2.5",
    "qwen3",
    "qwen3.5",
    "smollm2",
    "smollm3",
    "tinyllama",
]
SYSTEM = [("system", " Be brief.\n")]
ONE_TURN = [("user", ' Hé "{{ x }}" \\n ')]
TURNS = [
    *ONE_TURN,
    ("assistant", "<think>\nhm\n</think>\n\nYes. "),
    ("user", "<tool_response>a</tool_response>"),
    ("assistant", "No"),
    ("user", "Why?"),
]
CONSTRUCTS = [
    "{{ 7 // 2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 1 + 2 * 3 }} {{ 'a' ~ 1 }} {{ 'ab' * 2 }}",
    "{{ none }} {{ true }} {{ [1, 'a', none] }} {{ {'a': 1.5} }} [{{ missing }}]",
    "{{ 1 < 2 }} {{ 'a' in 'cat' }} {{ 3 not in [1] }} {{ not '' or 0 }} {{ 'x' if 0 else 'y' }}",
    "{{ 'héllo'[1] }} {{ 'héllo'[::-1] }} {{ [1, 2, 3][-2:] }} {{ 'héllo' | length }}",
    "{% for a in [1, 2, 3] if a > 1 %}{{ loop.index }}/{{ loop.length }}{% else %}-{% endfor %}",
    "{% for k, v in {'a': 1}.items() %}{{ k }}{{ v }}{{ loop.last }}{% endfor %}",
    "{% set x = 1 %}{% for i in range(2) %}{% set x = 5 %}{% endfor %}{{ x }}",
    "{% for i in range(5) %}{% if i == 1 %}{% continue %}{% elif i == 3 %}{% break %}{% endif %}"
    "{{ i }}{% endfor %}",
    "{% macro f(a, b='z') %}<{{ a }}{{ b }}>{% endmacro %}{{ f(1) }}{{ f(1, b=2) }}",
    "{% set s %} a {% endset %}[{{ s | trim | upper }}] {{ missing | default('d') }}",
    "  {% if true %}\n  a\n  {% endif %}\n{#- c -#} b {{- ' c' }}\r\n",
    "{{ messages | tojson }} {{ {'a': [1, true]} | tojson(indent=2) }}",
    "{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='role') | join(',') }}",
    "{{ ' a b '.split() }} {{ 'a,b'.split(',', 1) }} {{ 'xxa'.lstrip('x') }} {{ 'ab'.title() }}",
    "{{ 1 is number }} {{ 'a' is string }} {{ {} is mapping }} {{ x is not defined }}",
    "{{ none | selectattr('a') | list }} {{ none | map('upper') | list }} {{ x | reject | list }}",
    "{{ {1: 'a', '1': 'b'}[1] }} {{ {0: 'x'} }} {{ 2 in {2: 0} }} {{ {1: 2} | tojson }}",
    "{{ 'a\\nb\\n\\nc' | indent(2) }} {{ 'a\\nb' | indent(1, true) }} {{ -3 | abs }}",
    "{{ 6 is divisibleby 3 }} {{ [1] | count }} {{ 'ab'.removeprefix('a') }} {{ '12' | int }}",
]


def assert_same_rendering(template, turns, **variables):
    variables = {"add_generation_prompt": True} | variables
    messages = [{"role": role, "content": content} for role, content in turns]
    reference = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>"
    ).apply_chat_template(messages, chat_template=template, tokenize=False, **variables)
    assert probe("render", template, [turns, variables]).decode() == reference


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize("turns", [ONE_TURN, TURNS, SYSTEM + ONE_TURN, SYSTEM + TURNS])
def test_a_real_template(name, turns):
    assert_same_rendering(shared(f"chat-templates/{name}.jinja").read_text(), turns)


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize(
    "variables",
    [{"enable_thinking": True}, {"enable_thinking": False}, {"add_generation_prompt": False}],
)
def test_a_real_template_with_variables(name, variables):
    template = shared(f"chat-templates/{name}.jinja").read_text()
    thought = ("assistant", "<|channel>thought\nhm<channel|>So.")
    for turns in (ONE_TURN, [*SYSTEM, *TURNS, thought]):
        assert_same_rendering(template, turns, **variables)


@pytest.mark.parametrize("template", CONSTRUCTS)
def test_a_construct(template):
    assert_same_rendering(template, ONE_TURN)
