"""Tiny random models, made by transformers."""

import copy
import sys

import torch
from harness import ROOT
from transformers import AutoConfig, AutoModelForCausalLM

sys.path.append(str(ROOT / "tests/fixtures"))
from make_families import FAMILIES, LONGER_FAMILIES, SHAPE, randomize

SETTINGS = FAMILIES | LONGER_FAMILIES
TOKENS = [i * i % 47 for i in range(300)]


def tiny_config(family, **changes):
    settings = SHAPE | {"max_position_embeddings": 512} | SETTINGS[family] | changes
    return AutoConfig.for_model(**copy.deepcopy(settings))


def tiny_model(config, spread=0.25, kind=AutoModelForCausalLM):
    torch.manual_seed(0)
    model = kind.from_config(config, attn_implementation="eager").float().eval()
    randomize(model, spread)
    return model


def logits_by(model, tokens=TOKENS):
    with torch.no_grad():
        return model(input_ids=torch.tensor([tokens])).logits[0].numpy()
