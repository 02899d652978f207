"""many_models.py SECONDS MODEL MODEL MODEL: 30 clients name three models, and two of them fit."""

import random
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from serving import Server, room_for

NAMES = "abc"
OPTIONS = ("--context", 512)
QUESTIONS = [f"Tell me of {n} ships." for n in range(8)]


def answer(server, name, number):
    options = {"seed": number, "num_predict": 16}
    lines = server.lines(
        "/api/generate", {"model": name, "prompt": QUESTIONS[number], "options": options}
    )
    assert lines[-1]["done"], lines[-1]
    return "".join(line["response"] for line in lines)


def mebibytes(server, key):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return round(int(re.search(rf"{key}:\s+(\d+)", status)[1]) / 1024)


def client(server, expected, seed, deadline):
    source, waits = random.Random(seed), []
    while (start := time.monotonic()) < deadline:
        order = source.choice(NAMES), source.randrange(len(QUESTIONS))
        assert answer(server, *order) == expected[order]
        waits.append(time.monotonic() - start)
    return waits


def main(seconds, paths):
    models = [f"{name}={path}" for name, path in zip(NAMES, paths, strict=True)]
    expected = {}
    for name, model in zip(NAMES, models, strict=True):
        with Server(model, *OPTIONS) as alone:
            expected |= {(name, n): answer(alone, name, n) for n in range(len(QUESTIONS))}
    memory = room_for(models, 2, *OPTIONS)
    with Server(*models, *OPTIONS, *memory) as server, ThreadPoolExecutor(30) as pool:
        idle = mebibytes(server, "VmRSS")
        deadline = time.monotonic() + seconds
        clients = [pool.submit(client, server, expected, seed, deadline) for seed in range(30)]
        peaks = []
        for _ in range(10):
            time.sleep(seconds / 10)
            peaks.append(mebibytes(server, "VmHWM") - idle)
        waits = [job.result() for job in clients]
        metrics = server.metrics()
    counts, every = [len(own) for own in waits], sum(waits, [])
    budget = metrics["memory_budget_bytes"] / 2**20
    print(f"{sum(counts)} answers, {min(counts)} to {max(counts)} for each client,", end=" ")
    print(f"in {median(every):.1f} s and at most {max(every):.1f} s,", end=" ")
    print(f"with {metrics['model_loads_total']:.0f} loads")
    print(f"budget {budget:.0f} MiB; the peak so far, beyond {idle} MiB when idle: {peaks}")
    assert 2 * min(counts) >= max(counts)
    assert peaks[-1] <= min(budget, 1.03 * peaks[1])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
