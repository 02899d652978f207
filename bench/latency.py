"""latency.py LACUNA MODEL TEXT: what speculation and the cached prefix gain, in turns."""

import json
import re
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from statistics import median

ROUNDS = 7


def decode_rate(program: str, model: str, *options: str) -> tuple[float, str]:
    """The tokens a second of `lacuna run`, and its answer."""
    result = subprocess.run(
        [program, "run", model, *options], capture_output=True, text=True, check=True
    )
    return float(re.findall(r"at ([\d.]+) tokens/s", result.stderr)[-1]), result.stdout


def compare_speculation(program: str, model: str, text: str) -> None:
    passage = text[:1200]
    tasks = {
        "copying a passage": ["-p", f"{passage}\n\nThe same again:\n\n{passage[:100]}"],
        "a story": ["--chat", "-p", "Write a story about a lighthouse keeper."],
        "an explanation": ["--chat", "-p", "Explain in detail how vaccines work."],
    }
    for name, options in tasks.items():
        ratios = []
        for _ in range(ROUNDS):
            words = (program, model, "--temperature", "0", "-n", "200", *options)
            rate, answer = decode_rate(*words)
            plain_rate, plain_answer = decode_rate(*words, "--no-speculation")
            if answer != plain_answer:
                sys.exit("speculation changed the answer")
            ratios.append(rate / plain_rate)
        print(f"speculation, {name}: {median(ratios):.2f} times as fast")


def compare_second_turn(program: str, model: str, text: str) -> None:
    # With one slot, another request drives the conversation out of the cache.
    command = [program, "serve", model, "--port", "0", "--parallel", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        address = re.findall(r"http\S+", next(iter(server.stderr or [])))[0]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(turns: list[str], tokens: int) -> tuple[float, str, int]:
            roles = ("user", "assistant")
            messages = [{"role": roles[i % 2], "content": turn} for i, turn in enumerate(turns)]
            body = json.dumps({"messages": messages, "max_tokens": tokens, "temperature": 0})
            start = time.perf_counter()
            reply = json.load(opener.open(f"{address}/chat/completions", body.encode()))
            answer = reply["choices"][0]["message"]["content"]
            return time.perf_counter() - start, answer, reply["usage"]["prompt_tokens"]

        ratios = []
        for _ in range(ROUNDS):
            question = f"Summarize this:\n{text[:3600]}"
            turns = [question, ask([question], 40)[1], "Shorter, please."]
            cached, _, length = ask(turns, 1)
            ask(["Something else."], 1)
            ratios.append(ask(turns, 1)[0] / cached)
        server.terminate()
    print(f"the second turn of {length} tokens starts {median(ratios):.0f} times sooner")


if __name__ == "__main__":
    for compare in (compare_speculation, compare_second_turn):
        compare(sys.argv[1], sys.argv[2], Path(sys.argv[3]).read_text())
