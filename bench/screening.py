"""Whether a screened head gives the exact head's answers, and how much sooner, in turns.

The questions are in several languages, and some answers follow a schema.
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import lacuna

TOPICS = ["Paris", "Mozart", "DNA", "Python", "Tokyo", "Mars", "pizza", "jazz", "Linux", "Everest"]
QUESTIONS = [
    "Write a long story about {}.",
    "Write a program that has to do with {}, and explain it.",
    "Schreibe einen langen Aufsatz über {}.",
    "Raconte longuement l'histoire de {}.",
    "Explica con detalle qué sabes de {}.",
    "Подробно расскажи о теме: {}.",
    "请详细介绍一下{}。",
    "{}について詳しく説明してください。",
    "اكتب مقالا طويلا عن {}.",
]
FACT = {
    "type": "object",
    "properties": {"claim": {"type": "string"}, "year": {"type": "integer"}},
    "required": ["claim", "year"],
}
SCHEMAS = [None, None, None, {"type": "array", "items": FACT, "minItems": 6}]
SAMPLERS: dict[str, dict[str, Any]] = {
    "greedy": {"temperature": 0},
    "default": {},
    "penalties": {"repetition_penalty": 1.15, "frequency_penalty": 0.3},
    "top-k alone": {"temperature": 1.2, "top_p": 1, "min_p": 0},
    "min-p alone": {"top_k": 0, "top_p": 1, "min_p": 0.1},
}


def requests() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The lists' lengths have no common factor, so each question meets each schema and sampler."""
    lists = itertools.cycle(QUESTIONS), itertools.cycle(SCHEMAS), itertools.cycle(SAMPLERS)
    for seed, (question, schema, sampler) in enumerate(zip(*lists, strict=False)):
        topic = TOPICS[seed // len(QUESTIONS) % len(TOPICS)]
        yield sampler, question.format(topic), SAMPLERS[sampler] | {"schema": schema, "seed": seed}


def answer(model: lacuna.Model, question: str, options: dict[str, Any]) -> tuple[str, int, float]:
    """Its text, its tokens, and the seconds after its first piece."""
    pieces = model.chat(question, **options)
    next(pieces, None)
    start = time.perf_counter()
    text = pieces.read()
    return text, pieces.generated_tokens, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--tokens", type=int, default=35000, help="at least so many in all")
    parser.add_argument("--length", type=int, default=256, help="the most in one answer")
    parser.add_argument("--speculate", action="store_true")
    arguments = parser.parse_args()

    ratios: dict[str, list[float]] = {}
    tokens = different = 0
    with lacuna.Model(arguments.model) as model:
        for sampler, question, options in requests():
            if tokens >= arguments.tokens:
                break
            options |= {"max_tokens": arguments.length, "speculate": arguments.speculate}
            # Each goes first in half of the rounds.
            order = [False, True][:: 1 if options["seed"] % 2 else -1]
            found = {e: answer(model, question, options | {"exact_logits": e}) for e in order}
            (*screened, fast), (*exact, slow) = found[False], found[True]
            tokens += found[True][1]
            different += screened != exact
            ratios.setdefault(sampler, []).append(slow / fast)
    print(f"{tokens} tokens; {different} of {sum(map(len, ratios.values()))} answers differ\n")
    print("| Sampling | Answers | Times as fast |\n" + "|---" * 3 + "|")
    for sampler, own in ratios.items():
        print(f"| {sampler} | {len(own)} | {median(own):.2f} |")


if __name__ == "__main__":
    main()
