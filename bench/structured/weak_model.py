"""weak_model.py LACUNA MODEL [SEEDS]: whether a weak model's answers end, and fit their schemas."""

import json
import sys
from collections import Counter

from client import serving
from jsonschema import Draft202012Validator
from schemas import BOUNDED, MODELS, OPEN

# The model's own distribution, with no token cut off.
SAMPLING = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 0, "max_tokens": 600}


def check(name: str, text: str) -> None:
    """Raises unless both jsonschema and pydantic accept the text."""
    checker = Draft202012Validator.FORMAT_CHECKER
    Draft202012Validator((BOUNDED | OPEN)[name], format_checker=checker).validate(json.loads(text))
    if name in MODELS:
        MODELS[name].model_validate_json(text)


def main(program: str, model: str, seeds: str = "10") -> None:
    ended: Counter[str] = Counter()
    with serving(program, model) as ask:
        for name, schema in (BOUNDED | OPEN).items():
            messages = [{"role": "user", "content": f"Make up one {name}, as JSON."}]
            request = {"messages": messages, "json_schema": schema, "n": int(seeds)}
            for choice in ask(request | SAMPLING)["choices"]:
                if choice["finish_reason"] == "stop":
                    check(name, choice["message"]["content"])
                    ended[name] += 1
            print(f"{name}: {ended[name]} ended", file=sys.stderr)
    for kind, schemas in (("bounded", BOUNDED), ("open", OPEN)):
        count = sum(ended[name] for name in schemas)
        print(f"{kind}: {count} of {len(schemas) * int(seeds)} ended, all valid")


if __name__ == "__main__":
    main(*sys.argv[1:])
