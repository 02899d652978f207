"""Trains the demo model: a 2:4-sparse LLaMA of 0.9M weights. See README.md beside this file."""

import argparse
import math
import re
import subprocess
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

CONTROL_TOKENS = ["<s>", "</s>", "<|system|>", "<|user|>", "<|assistant|>"]
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{{ '<|' + message.role + '|>' + message.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
VOCABULARY = 1024
CONTEXT = 256
BATCH = 8
VERSES_PER_PASSAGE = 6
PEAK_LEARNING_RATE = 3e-3


def read_verses() -> list[str]:
    """The King James Bible, from Debian's bible-kjv, without verse numbers."""
    listing = subprocess.run(
        ["bible", "-f", "Gen1:1-Rev22:21"], check=True, capture_output=True, text=True
    ).stdout
    return [re.sub(r"^\S+ ", "", line) for line in listing.splitlines() if line]


def train_tokenizer(verses: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=CONTROL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(verses, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 0)]
    )
    return tokenizer


def make_passages(verses: list[str]) -> list[str]:
    """Every third passage is a conversation, so that the model learns to end its turn."""
    passages = []
    for number, start in enumerate(range(0, len(verses), VERSES_PER_PASSAGE)):
        part = verses[start : start + VERSES_PER_PASSAGE]
        if number % 3 == 0:
            roles = ("user", "assistant")
            passages.append("".join(f"<|{roles[i % 2]}|>{v}</s>" for i, v in enumerate(part)))
        else:
            passages.append(" ".join(part) + "</s>")
    return passages


def two_of_four_mask(weight: torch.Tensor) -> torch.Tensor:
    groups = weight.detach().abs().reshape(-1, 4)
    kept = groups.topk(2, dim=1).indices
    return torch.zeros_like(groups).scatter(1, kept, 1.0).reshape(weight.shape)


def train(model: LlamaForCausalLM, tokens: torch.Tensor, steps: int) -> None:
    """Dense for the first third of the steps, then under fixed 2:4 masks."""
    projections = [p for name, p in model.named_parameters() if "_proj" in name]
    masks: list[torch.Tensor] = []
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0.05)
    for step in range(steps):
        decay = 0.5 + 0.5 * math.cos(math.pi * step / steps)
        optimizer.param_groups[0]["lr"] = PEAK_LEARNING_RATE * min((step + 1) / 50, decay)
        starts = torch.randint(len(tokens) - CONTEXT, (BATCH,))
        batch = torch.stack([tokens[start : start + CONTEXT] for start in starts])
        loss = model(input_ids=batch, labels=batch).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step == steps // 3:
            masks = [two_of_four_mask(weight) for weight in projections]
        for weight, mask in zip(projections, masks, strict=False):
            weight.data *= mask
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the Hugging Face folder to write")
    parser.add_argument("--steps", type=int, default=2000)
    arguments = parser.parse_args()
    torch.manual_seed(0)

    verses = read_verses()
    tokenizer = train_tokenizer(verses)
    encoded = tokenizer.encode_batch(make_passages(verses))
    tokens = torch.tensor([token for passage in encoded for token in passage.ids])
    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=128,
            intermediate_size=352,
            num_hidden_layers=4,
            num_attention_heads=4,
            num_key_value_heads=2,
            max_position_embeddings=CONTEXT,
            rms_norm_eps=1e-5,
            tie_word_embeddings=True,
            bos_token_id=0,
            eos_token_id=1,
        )
    )
    train(model, tokens, arguments.steps)

    model.half().save_pretrained(arguments.output)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=CHAT_TEMPLATE
    ).save_pretrained(arguments.output)


if __name__ == "__main__":
    main()
