"""Which tokens stop an answer, and whose settings count."""

import pytest
from harness import edit_json, lacuna, saved_and_converted
from parrot import CHATML, IDS, make_parrot

# Greedy and with no penalty, it repeats "ab" for ever.
LOOP = {"chain": ["\n", "a", "b", "a"], "second_choices": {"b": "."}}


def assert_answers(folder, want, *options):
    for model in saved_and_converted(folder):
        assert lacuna("run", model, "Hm", *options).stdout == want + "\n"


def test_the_generation_config_outranks_a_stale_eos():
    folder = make_parrot(["\n", "C", "#", "!"], eos_token_id=[IDS["<|endoftext|>"]])
    edit_json(folder / "config.json", eos_token_id=IDS["#"])
    assert_answers(folder, "C#!")
    assert_answers(folder, "C#!", "--config", folder / "config.json")
    (folder / "generation_config.json").unlink()
    assert_answers(folder, "C")


@pytest.mark.parametrize(
    "template",
    [
        CHATML,
        CHATML.replace("m.content", "m.content | upper"),
        "{% if messages[0].role != 'system' %}{{ raise_exception('No') }}{% endif %}" + CHATML,
    ],
)
def test_the_end_of_a_turn_stops_though_no_file_lists_it(template):
    assert_answers(make_parrot(template=template), "OK", "-n", 9, "--system", "Be")


@pytest.mark.parametrize(
    ("settings", "want", "flag", "outranked"),
    [
        ({"repetition_penalty": 2}, "ab.", ("--repetition-penalty", 1), "ababab"),
        ({"stop_strings": ["ba"]}, "a", ("--stop", "z"), "ababab"),
    ],
)
def test_a_flag_outranks_the_generation_config(settings, want, flag, outranked):
    template = "{{ messages[0].content }}\n\n"
    folder = make_parrot(**LOOP, template=template, **settings)
    assert_answers(folder, want, "-n", 6)
    assert_answers(folder, outranked, "-n", 6, *flag)


def test_the_generation_configs_sampling():
    folder = make_parrot(**LOOP, temperature=900, top_k=0, top_p=1, max_new_tokens=4)
    assert lacuna("run", folder, "Hm", "--seed", 1).stdout != "abab\n"
    assert_answers(folder, "abab", "--temperature", 0)
    edit_json(folder / "generation_config.json", do_sample=False)
    assert_answers(folder, "abab")
    assert_answers(folder, "ab", "-n", 2)


@pytest.mark.parametrize("setting", [{"top_p": "high"}, {"num_beams": 4}])
def test_a_setting_that_cannot_be_honoured_is_named(setting):
    result = lacuna("run", make_parrot(**setting), "Hm")
    assert result.stdout == "OK\n"
    assert next(iter(setting)) in result.stderr
