import json
import time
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

# Level 4 multiplies in int8, and a pruned head makes logits only for the last token.
EXPORT = (
    "--precision int4 --execution_provider cpu "
    "--extra_options accuracy_level=4 block_size=128 prune_lm_head=true hf_token=false"
).split()


class OnnxRuntime(PythonPeer):
    name = "ONNX Runtime GenAI"

    def prepare(self, source: Path, work: Path) -> Path:
        def export(output: Path) -> None:
            folders = ("-i", source, "-o", output, "--cache_dir", output.with_name("cache"))
            self.python("onnxruntime_genai.models.builder", *folders, *EXPORT)

        return made(work / f"ONNX-{self.kind}", export)


def load(folder: str, threads: int) -> Timer:
    import onnxruntime_genai as genai

    config = genai.Config(folder)
    decoder = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": decoder}}))
    model = genai.Model(config)

    def timer(length: int) -> Speeds:
        total = length + 1 + STEPS
        options = genai.GeneratorParams(model)
        options.set_search_options(do_sample=False, min_length=total, max_length=total)
        generator = genai.Generator(model, options)
        prompt = random_tokens(length)
        began = time.perf_counter()
        generator.append_tokens(prompt)
        generator.generate_next_token()
        first = time.perf_counter()
        for _ in range(STEPS):
            generator.generate_next_token()
        last = time.perf_counter()
        expect_count("ONNX Runtime's text", len(generator.get_sequence(0)), total)
        return Speeds(length / (first - began), STEPS / (last - first))

    return timer


if __name__ == "__main__":
    answer_time_prompt(load)
