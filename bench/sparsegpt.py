"""Prunes a model to 2:4 with llm-compressor's SparseGPT, on the tokens that Lacuna calibrates on.

Needs llmcompressor 0.8.1. Score the folder that it writes with `lacuna eval`.
"""

import argparse
import json
import shutil
from pathlib import Path

import torch
from datasets import Dataset
from llmcompressor import oneshot
from llmcompressor.modifiers.pruning import SparseGPTModifier
from transformers import AutoModelForCausalLM

HELD_BACK_CHUNKS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the exact model's folder")
    parser.add_argument("tokens", type=Path, help="a copy of OUTPUT.work/*-text.lacuna-step")
    parser.add_argument("output", type=Path, help="the folder to write")
    arguments = parser.parse_args()

    chunks = json.loads(arguments.tokens.read_text())["chunks"][:-HELD_BACK_CHUNKS]
    masks = [[1] * len(chunk) for chunk in chunks]
    model = AutoModelForCausalLM.from_pretrained(arguments.source, dtype=torch.float32)
    oneshot(
        model=model,
        dataset=Dataset.from_dict({"input_ids": chunks, "attention_mask": masks}),
        recipe=SparseGPTModifier(sparsity=0.5, mask_structure="2:4", ignore=["re:.*lm_head"]),
        num_calibration_samples=len(chunks),
        max_seq_length=len(chunks[0]),
    )
    model.save_pretrained(arguments.output, save_compressed=False)
    for file in arguments.source.glob("*.json"):
        shutil.copy(file, arguments.output)


if __name__ == "__main__":
    main()
