from functools import partial
from pathlib import Path

from engines.base import (
    STEPS,
    PythonPeer,
    Speeds,
    Timer,
    answer_time_prompt,
    expect_count,
    made,
    random_tokens,
)

EXPORT = (
    "export openvino --task text-generation-with-past --weight-format int4 --sym --ratio 1 "
    "--group-size 128 --group-size-fallback adjust"
).split()
FASTEST = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 128, "KV_CACHE_PRECISION": "u8"}
# Of the prompt, in one pass. Fewer are slower, and more are no faster.
BATCH = 512


class OpenVino(PythonPeer):
    name = "OpenVINO GenAI"

    def prepare(self, source: Path, work: Path) -> Path:
        export = partial(self.python, "optimum.commands.optimum_cli", *EXPORT, "--model", source)
        return made(work / f"OpenVINO-{self.kind}", export)


def load(model: str, threads: int) -> Timer:
    import numpy as np
    import openvino
    import openvino_genai

    scheduler = openvino_genai.SchedulerConfig()
    scheduler.enable_prefix_caching = False
    scheduler.max_num_batched_tokens = BATCH
    pipeline = openvino_genai.LLMPipeline(
        model, "CPU", scheduler_config=scheduler, INFERENCE_NUM_THREADS=threads, **FASTEST
    )

    def timer(length: int) -> Speeds:
        prompt = openvino.Tensor(np.array([random_tokens(length)], np.int64))
        answer = pipeline.generate(
            prompt, max_new_tokens=STEPS + 1, ignore_eos=True, do_sample=False
        )
        expect_count("OpenVINO's answer", len(answer.tokens[0]), STEPS + 1)
        times = answer.perf_metrics
        return Speeds(1000 * length / times.get_ttft().mean, 1000 / times.get_tpot().mean)

    return timer


if __name__ == "__main__":
    answer_time_prompt(load)
