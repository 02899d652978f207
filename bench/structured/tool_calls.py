"""tool_calls.py LACUNA MODEL CASES.jsonl [--shaping]: how often a model calls the right tool.

The prompt was shaped on every fourth case, which --shaping runs. The others are reported.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from client import Ask, Json, parse_arguments, serving

SHAPING_STEP = 4
# No tool of any case fits these. The first five are for shaping.
CHATTER = [
    "Hello!",
    "What is the capital of Italy?",
    "Write a short poem about rain.",
    "Thanks, that is all for today.",
    "Why is the sky blue?",
    "Good morning, how are you?",
    "Who wrote Hamlet?",
    "Tell me a joke.",
    "What does the word 'brittle' mean?",
    "Give me a name for a grey cat.",
    "Translate 'good night' into French.",
    "How do bees make honey?",
    "I feel tired today.",
    "What can you do?",
    "Name three kinds of fruit.",
]
RESULT = "7341"


def is_same(given: object, wanted: object) -> bool:
    """As the leaderboard compares: strings without case, spaces and some punctuation."""
    if isinstance(given, str) and isinstance(wanted, str):
        plain = {re.sub(r"[ ,./\-_*^]", "", text).lower() for text in (given, wanted)}
        return len(plain) == 1
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(is_same, given, wanted))
    if isinstance(given, dict) and isinstance(wanted, dict):
        return has_right_arguments(given, wanted)
    return given == wanted


def has_right_arguments(given: Json, accepted: Json) -> bool:
    return given.keys() <= accepted.keys() and all(
        any(is_same(given.get(name, ""), value) for value in values)
        for name, values in accepted.items()
    )


def is_right(message: Json, case: Json) -> bool:
    calls = [call["function"] for call in message.get("tool_calls", [])]
    return len(calls) == len(case["accepted"]) and all(
        any(
            call["name"] == name and has_right_arguments(json.loads(call["arguments"]), arguments)
            for call in calls
        )
        for wanted in case["accepted"]
        for name, arguments in wanted.items()
    )


def try_case(ask: Ask, case: Json, chatter: str, is_verbose: bool) -> dict[str, bool]:
    tools = [t | {"function": t["function"] | {"strict": True}} for t in case["tools"]]

    def answer(messages: list[Json], choice: str) -> Json:
        request = {"messages": messages, "tools": tools, "tool_choice": choice}
        reply = ask(request | {"temperature": 0, "max_tokens": 300 if messages[1:] == [] else 100})
        choice_made = reply["choices"][0]
        if is_verbose:
            print(case["id"], choice, json.dumps(choice_made["message"])[:400], flush=True)
        is_cut = choice_made["finish_reason"] == "length"
        return choice_made["message"] | ({"tool_calls": []} if is_cut else {})

    required = answer(case["messages"], "required")
    automatic = answer(case["messages"], "auto")
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": json.dumps({"result": RESULT})}
        for call in required.get("tool_calls", [])
    ]
    summary = answer([*case["messages"], required, *results], "auto") if results else {}
    words = answer([{"role": "user", "content": chatter}], "auto")
    return {
        "required: the right call": is_right(required, case),
        "auto: a call": bool(automatic.get("tool_calls")),
        "auto: the right call": is_right(automatic, case),
        "auto: words with the result": not summary.get("tool_calls")
        and RESULT in (summary.get("content") or "").replace(",", ""),
        "auto: words, when no tool fits": bool(words["content"]) and not words.get("tool_calls"),
    }


def main() -> None:
    arguments = parse_arguments(__doc__, "cases")
    lines = Path(arguments.cases).read_text().splitlines()
    is_shaping = arguments.shaping
    cases = [json.loads(x) for i, x in enumerate(lines) if (i % SHAPING_STEP == 0) == is_shaping]
    chatter = CHATTER[:5] if is_shaping else CHATTER[5:]
    with serving(arguments.program, arguments.model) as ask, ThreadPoolExecutor(4) as pool:
        jobs = [
            pool.submit(try_case, ask, case, chatter[i % len(chatter)], is_shaping)
            for i, case in enumerate(cases)
        ]
        outcomes = [job.result() for job in jobs]
    for name in outcomes[0]:
        print(f"{name}: {sum(outcome[name] for outcome in outcomes)} of {len(outcomes)}")


if __name__ == "__main__":
    main()
