"""Tokenizers with the steps, the markers and the files of each family's, and few tokens."""

import io
import json
import random

import sentencepiece
from harness import ROOT
from probe import random_string
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from tokenizers.trainers import BpeTrainer

SIZE = 600
SOURCE = random.Random(0)
TEXTS = (ROOT / "LICENSE").read_text().splitlines()[:60] + [
    "It's 2025, isn't it? 12345 camelCase and/or\n\nPascalCase'S  <b>bold</b>.\n/ [PAD0]"
] * 20
SAMPLE = "\n".join([*TEXTS[:12], TEXTS[-1], *(random_string(SOURCE) for _ in range(5))])
SAMPLE = SAMPLE.replace("<", "(").replace("▁", "") + " <b>a\n\n\n\nb"


def save_config(folder, bos, eos, **more):
    config = {"bos_token": bos, "eos_token": eos} | more
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def finish(folder, tokenizer, bos, eos, adds_bos):
    """Returns what encodes a text."""
    if adds_bos:
        named = [(bos, tokenizer.token_to_id(bos))]
        tokenizer.post_processor = processors.TemplateProcessing(f"{bos} $A", special_tokens=named)
    tokenizer.save(str(folder / "tokenizer.json"))
    save_config(folder, bos, eos)
    return lambda text: tokenizer.encode(text).ids


def on_bytes(words, *markers, adds_bos=False, whole_words=False, composes=False):
    """The first two markers are the BOS and the EOS. Without `words`, it is SmolLM2's."""

    def save(folder):
        tokenizer = Tokenizer(models.BPE(ignore_merges=whole_words))
        # Merges that cross the words, so that a wrong pattern shows.
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = BpeTrainer(
            vocab_size=SIZE - 8, special_tokens=list(markers), initial_alphabet=alphabet
        )
        tokenizer.train_from_iterator(TEXTS, trainer)
        first = (
            pre_tokenizers.Split(Regex(words), "isolated")
            if words
            else pre_tokenizers.Digits(individual_digits=True)
        )
        last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not words)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([first, last])
        tokenizer.decoder = decoders.ByteLevel()
        if composes:
            tokenizer.normalizer = normalizers.NFC()
        return finish(folder, tokenizer, *markers[:2], adds_bos)

    return save


def on_pieces(*markers, adds_space=False):
    """Only a tokenizer.json, which falls back to bytes."""

    def save(folder):
        tokenizer = Tokenizer(models.BPE(byte_fallback=True))
        prefix = [normalizers.Prepend("▁")] if adds_space else []
        tokenizer.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
        reserved = [*markers, *(f"<0x{byte:02X}>" for byte in range(256))]
        tokenizer.train_from_iterator(
            TEXTS, BpeTrainer(vocab_size=SIZE - 8, special_tokens=reserved)
        )
        description = json.loads(tokenizer.to_str())
        del description["added_tokens"][len(markers) :]
        return finish(folder, Tokenizer.from_str(json.dumps(description)), *markers[:2], True)

    return save


def as_gemma_3(folder):
    """The tokenizer.json only names the markers. It has one more than the embedding has rows."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=model,
        model_type="bpe",
        vocab_size=SIZE,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=False,
        **{f"{name}_id": at for at, name in enumerate(["pad", "eos", "bos", "unk"])},
        **{f"{name}_piece": f"<{name}>" for name in ["pad", "eos", "bos"]},
        user_defined_symbols=["<start_of_turn>", "<end_of_turn>", "<b>", "\n", "\n\n", "\n\n\n"],
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    (folder / "added_tokens.json").write_text(json.dumps({"<image_soft_token>": SIZE}))
    names = ["<pad>", "<eos>", "<bos>", "<unk>"]
    added = [{"id": at, "content": name, "special": True} for at, name in enumerate(names)]
    (folder / "tokenizer.json").write_text(json.dumps({"added_tokens": added}))
    save_config(folder, "<bos>", "<eos>", pad_token="<pad>", add_bos_token=True)
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return lambda text: processor.encode(text, add_bos=True)
