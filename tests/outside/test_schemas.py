"""Against the JSON Schema Test Suite, jsonschema, pydantic and Python's regular expressions."""

import datetime
import itertools
import json
import random
import re

import pytest
import suite
from harness import PROGRAM, shared
from jsonschema import Draft202012Validator
from probe import probe
from pydantic import TypeAdapter
from schemas import BOUNDED, OPEN
from weak_model import check

PROBE = PROGRAM.replace("tools/lacuna", "tests/text-probe")
FORMATS = {
    *("date", "time", "date-time", "duration", "email", "idn-email", "hostname", "ipv4", "ipv6"),
    *("uuid", "regex", "json-pointer", "relative-json-pointer"),
}
PATTERNS = [
    r"^a*b+$",
    r"ab|^b|a$",
    r"^(a|ab)(1|b1){1,2}?$",
    r"^(?!.*\.\.)(?=.*\d)[\w.]{2,4}$",
    r"^(?!^[-.]*$)-?\d*\.?\d*$",
    r"^[^a-b\d]\x2e?(?:\u0061|[.-])",
    r"(^a|b$)|^(1$)?",
    r"^a{,2}b{2,}$",
]


def samples(schema, count):
    return json.loads(probe("sample", str(count), [schema]))[0]


def matches(schema, values):
    return json.loads(probe("match", "schema", [[schema, list(map(json.dumps, values))]]))[0]


def test_the_suite():
    cases = list(suite.read_cases(shared("json-schema-suite")))
    verdicts = suite.ask_lacuna(PROBE, cases, "lax")
    assert suite.count_accepted(cases, verdicts, False).total() == 0
    for case, verdict in zip(cases, verdicts, strict=True):
        if isinstance(verdict, str) and "no value can fit" in verdict:
            assert not any(case.validity)
        elif isinstance(verdict, str):
            keyword = re.search(r'the keyword "(.*?)"|(\$ref): expected', verdict)
            assert f'"{keyword[1] or keyword[2]}"' in json.dumps(case.schema), verdict
    accepted = suite.count_accepted(cases, verdicts, True)
    # Of 340: two need the metaschema from the web, and one is the integer 1.0.
    assert sum(accepted[file] for file in suite.USUAL) == 337


def test_an_answer_misses_valid_values_only_where_a_schema_has_no_type():
    cases = list(suite.read_cases(shared("json-schema-suite")))
    verdicts = suite.ask_lacuna(PROBE, cases)
    assert suite.count_accepted(cases, verdicts, False).total() == 0
    for case, got, lax in zip(cases, verdicts, suite.ask_lacuna(PROBE, cases, "lax"), strict=True):
        assert got == lax or case.file not in suite.USUAL or "type" not in case.schema


@pytest.mark.parametrize("name", BOUNDED | OPEN)
def test_a_random_text_fits_its_schema(name):
    for text in samples((BOUNDED | OPEN)[name], 100):
        check(name, text)


@pytest.mark.parametrize("name", sorted(FORMATS))
def test_a_random_text_fits_its_format(name):
    checker = Draft202012Validator.FORMAT_CHECKER
    assert name in checker.checkers
    for text in samples({"type": "string", "format": name}, 1000):
        checker.check(json.loads(text), name)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_is_found_where_python_finds_it(pattern):
    texts = ["".join(x) for size in range(6) for x in itertools.product("ab1.-", repeat=size)]
    assert matches({"pattern": pattern}, texts) == [bool(re.search(pattern, x)) for x in texts]


def test_a_class_is_narrow_enough_for_every_validator():
    pattern = r"^\D\W\S[^\w\s](?!\d).$"
    texts = [json.loads(text) for text in samples({"type": "string", "pattern": pattern}, 2000)]
    assert all(re.search(pattern, text, flags) for text in texts for flags in (0, re.ASCII))


def test_number_ranges():
    source = random.Random(1)
    values = [0, *(round(source.uniform(-1, 1) * 10 ** (i % 4), i % 3) for i in range(150))]
    values = [x for x in values + [int(x) for x in values] if str(x) != "-0.0"]
    for _ in range(100):
        low, high = sorted(source.sample(values, 2))
        keys = source.choice(["minimum", "exclusiveMinimum"]), source.choice(["maximum", "title"])
        schema = dict(zip(keys, (low, high), strict=True))
        wanted = list(map(Draft202012Validator(schema).is_valid, values))
        is_empty = low == high and keys == ("exclusiveMinimum", "maximum")
        assert matches(schema, values) == (
            "schema: no value can fit this schema" if is_empty else wanted
        )


def test_every_date_that_pydantic_reads():
    years = (0, 1, 4, 100, 400, 1900, 2000, 2023, 2024, 9999)
    texts = [f"{y:04}-{m:02}-{d:02}" for y in years for m in range(14) for d in range(33)]

    def is_date(text):
        try:
            return bool(TypeAdapter(datetime.date).validate_python(text))
        except ValueError:
            return False

    assert matches({"format": "date"}, texts) == list(map(is_date, texts))
