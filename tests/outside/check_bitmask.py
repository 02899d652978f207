"""Imports what compressed-tensors itself writes. Needs a version that has the format: 0.12.2."""

import os
import tempfile

import numpy as np
import torch
from compressed_tensors import ModelCompressor
from harness import FAMILIES, lacuna, logits
from transformers import AutoModelForCausalLM

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    model = AutoModelForCausalLM.from_pretrained(FAMILIES / "tinyllama", dtype=torch.bfloat16)
    for name, weights in model.named_parameters():
        if "_proj" in name:
            groups = weights.data.view(-1, 4)
            groups.scatter_(1, groups.abs().topk(2, largest=False).indices, 0)
    model.save_pretrained("zeros")

    compressor = ModelCompressor.from_pretrained_model(model, "sparse-24-bitmask")
    compressor.sparsity_config.targets = ["Linear"]
    compressor.sparsity_config.ignore = ["lm_head"]
    tensors = compressor.compress(model)
    assert "model.layers.0.mlp.up_proj.bitmask" in tensors
    model.save_pretrained("bitmask", state_dict=tensors)
    compressor.update_config("bitmask")

    lacuna("convert", "zeros", "-o", "zeros.tbm")
    lacuna("convert", "bitmask", "-o", "bitmask.tbm")
    assert np.array_equal(logits("bitmask.tbm"), logits("zeros.tbm"))
    print("The bitmask form gives the logits of the model with zeros.")
