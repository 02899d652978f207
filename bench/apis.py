"""apis.py LACUNA MODEL OTHER [ROUNDS]: what each API costs, and what two models lose together."""

import http.client
import json
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).with_name("comparison")))
from engines.server import serving
from ratios import spread

QUESTION = "Write a long story about a lighthouse keeper."
TOKENS = 200
Body = dict[str, object]


def bodies(tokens: int) -> dict[str, Body]:
    """One request, as each API spells it."""
    messages = [{"role": "user", "content": QUESTION}]
    options = {"num_predict": tokens}
    return {
        "/v1/chat/completions": {"messages": messages, "max_tokens": tokens},
        "/v1/responses": {"input": QUESTION, "max_output_tokens": tokens},
        "/v1/messages": {"messages": messages, "max_tokens": tokens},
        "/api/chat": {"messages": messages, "options": options},
        "/api/generate": {"prompt": QUESTION, "options": options},
    }


class Client:
    """It keeps its connection, and reads a stream line by line, as apps do."""

    def __init__(self, address: str) -> None:
        self.connection = http.client.HTTPConnection(address.removeprefix("http://"))

    def seconds(self, route: str, body: Body, model: str = "a", *, stream: bool = False) -> float:
        data = json.dumps(body | {"model": model, "stream": stream}).encode()
        start = time.perf_counter()
        self.connection.request("POST", route, data)
        response = self.connection.getresponse()
        lines = [*response, response.read()]
        if response.status != 200:
            sys.exit(f"{route} refused: {lines}")
        return time.perf_counter() - start

    def work(self) -> float:
        """All the seconds that the models have spent on requests."""
        self.connection.request("GET", "/metrics")
        text = self.connection.getresponse().read().decode()
        return sum(map(float, re.findall(r"(?m)^lacuna_\w+_seconds_total\S+ (\S+)", text)))

    def overhead(self, route: str, body: Body) -> float:
        before = self.work()
        return self.seconds(route, body) - (self.work() - before)


def in_turns(first: Callable[[], float], second: Callable[[], float], rounds: int) -> str:
    """The first's seconds over the second's. Each goes first in every other round."""
    ratios = []
    for number in range(rounds):
        order = (first, second) if number % 2 else (second, first)
        seconds = {side: side() for side in order}
        ratios.append(seconds[first] / seconds[second])
    return f"{median(ratios):.3f} ({spread(ratios)})"


def compare_apis(address: str, rounds: int) -> None:
    client = Client(address)
    for (route, brief), long in zip(bodies(1).items(), bodies(TOKENS).values(), strict=True):
        client.seconds(route, brief)
        cost = median(client.overhead(route, brief) for _ in range(10 * rounds))
        whole = partial(client.seconds, route, long)
        speed = in_turns(whole, partial(whole, stream=True), rounds)
        print(f"{route}: {1000 * cost:.2f} ms beyond the model's work;", end=" ")
        print(f"streamed, {speed} times as fast")


def compare_two_models(address: str, rounds: int) -> None:
    def answer(model: str) -> float:
        return Client(address).seconds("/api/chat", bodies(TOKENS)["/api/chat"], model)

    def together() -> float:
        with ThreadPoolExecutor(2) as clients:
            return max(clients.map(answer, "ab"))

    together()
    speed = in_turns(lambda: answer("a") + answer("b"), together, rounds)
    print(f"two models at once: {speed} times as fast as one after the other")


def compare_reloading(address: str, rounds: int) -> None:
    client, brief = Client(address), bodies(1)["/api/chat"] | {"keep_alive": 0}
    for model in "ab":
        seconds = [client.seconds("/api/chat", brief, model) for _ in range(rounds + 1)]
        print(f"model {model}, unloaded: its first token after {median(seconds[1:]):.2f} s")


def main(program: str, model: str, other: str, rounds: str = "11") -> None:
    # Every answer is then the same, and has a pass for each token.
    options = ("--port", 0, "--temperature", 0, "--no-speculation", "--prompt-cache", "off")
    with serving(program, "serve", f"a={model}", f"b={other}", *options) as address:
        for compare in (compare_apis, compare_two_models, compare_reloading):
            compare(address, int(rounds))


if __name__ == "__main__":
    main(*sys.argv[1:])
