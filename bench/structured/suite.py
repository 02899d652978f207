"""suite.py TEXT_PROBE FOLDER: the JSON Schema Test Suite, for Lacuna, xgrammar and llguidance."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The files on what pydantic and zod write.
USUAL = {
    *("type", "properties", "required", "additionalProperties", "items", "prefixItems"),
    *("minItems", "maxItems", "enum", "const", "anyOf", "ref", "defs", "minimum", "maximum"),
    *("exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern", "format"),
}


@dataclass
class Case:
    file: str
    schema: Any
    texts: list[str]
    validity: list[bool]


# Whether each text is accepted, or why the schema is refused.
Verdicts = list[bool] | str


def in_order(data: object, schema_text: str) -> object:
    """Keys come in the order in which the schema first names them, and the others last."""
    if isinstance(data, list):
        return [in_order(item, schema_text) for item in data]
    if not isinstance(data, dict):
        return data

    def place(key: str) -> int:
        places = (schema_text.find(json.dumps(key) + end) for end in (":", ""))
        return next((found for found in places if found >= 0), len(schema_text))

    return {key: in_order(data[key], schema_text) for key in sorted(data, key=place)}


def read_cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*.json")):
        for group in json.loads(path.read_text()):
            tests = [t for t in group["tests"] if "only an annotation" not in t["description"]]
            data = [in_order(test["data"], json.dumps(group["schema"])) for test in tests]
            texts = [json.dumps(item, ensure_ascii=False) for item in data]
            yield Case(path.stem, group["schema"], texts, [test["valid"] for test in tests])


def ask_lacuna(probe: str, cases: list[Case], kind: str = "schema") -> list[Verdicts]:
    pairs = json.dumps([[case.schema, case.texts] for case in cases])
    return json.loads(subprocess.check_output([probe, "match", kind], input=pairs.encode()))


def ask_xgrammar(case: Case) -> Verdicts:
    import xgrammar

    vocabulary = xgrammar.TokenizerInfo([b"a", b"</s>"], stop_token_ids=[1])
    try:
        compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1)
        grammar = compiler.compile_json_schema(json.dumps(case.schema), strict_mode=False)
    except RuntimeError as error:
        return str(error)
    matchers = (xgrammar.GrammarMatcher(grammar) for _ in case.texts)
    return [
        m.accept_string(t) and m.accept_token(1) for m, t in zip(matchers, case.texts, strict=True)
    ]


def ask_llguidance(case: Case) -> Verdicts:
    from llguidance import LLMatcher, LLTokenizer

    tokenizer = LLTokenizer("byte")
    grammar = json.dumps({"grammars": [{"json_schema": case.schema}]})
    if error := LLMatcher.validate_grammar(grammar, tokenizer):
        return error
    matchers = (LLMatcher(tokenizer, grammar, log_level=0) for _ in case.texts)
    return [
        m.consume_tokens(tokenizer.tokenize_str(t)) and m.is_accepting()
        for m, t in zip(matchers, case.texts, strict=True)
    ]


def count_accepted(cases: list[Case], verdicts: list[Verdicts], validity: bool) -> Counter[str]:
    """For each file."""
    counts: Counter[str] = Counter()
    for case, accepted in zip(cases, verdicts, strict=True):
        if isinstance(accepted, list):
            counts[case.file] += list(zip(accepted, case.validity, strict=True)).count(
                (True, validity)
            )
    return counts


def main(probe: str, folder: str) -> None:
    cases = list(read_cases(Path(folder)))
    engines: dict[str, list[Verdicts]] = {
        "The suite": [[True] * len(case.texts) for case in cases],
        "Lacuna, with all that it can enforce": ask_lacuna(probe, cases, "lax"),
        "Lacuna, as it writes an answer": ask_lacuna(probe, cases),
        "xgrammar": list(map(ask_xgrammar, cases)),
        "llguidance": list(map(ask_llguidance, cases)),
    }
    valid = {name: count_accepted(cases, found, True) for name, found in engines.items()}
    print("| | Valid, on the usual keywords | Valid, in all | Invalid |\n|---|---|---|---|")
    for name, found in engines.items():
        usual = sum(valid[name][file] for file in USUAL)
        invalid = count_accepted(cases, found, False).total()
        print(f"| {name} | {usual} | {valid[name].total()} | {invalid} |")
    for file in sorted(valid["The suite"]):
        print(file + "*" * (file in USUAL), *(counts[file] for counts in valid.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
