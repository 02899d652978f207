from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p
from typing import Any, TypedDict

from ._library import GenerateOptions, Handle, c_text, check, library


class Sampling(TypedDict, total=False):
    """The keywords of `generate` and `chat`. One left out, or None, is the model's default."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    speculate: bool | None
    exact_logits: bool | None
    cache_salt: str | None


def generate_options(
    model: Handle, modelfile: Mapping[str, Any], sampling: Sampling
) -> GenerateOptions:
    """The keywords outrank a Modelfile's sampling, and that outranks the model's own."""
    if unknown := sampling.keys() - Sampling.__annotations__.keys():
        known = ", ".join(Sampling.__annotations__)
        raise TypeError(f"unexpected keyword {min(unknown)!r}; those for sampling are {known}")
    options = GenerateOptions()
    library.lacuna_default_generate_options(byref(options))
    check(library.lacuna_model_get_generate_options(model, byref(options)))
    given = dict(modelfile)
    given.update({name: value for name, value in sampling.items() if value is not None})
    if "stop" in given:
        stops = [given["stop"]] if isinstance(given["stop"], str) else given["stop"]
        given.update(stop=(c_char_p * len(stops))(*map(c_text, stops)), stop_count=len(stops))
    if "cache_salt" in given:
        given["cache_salt"] = c_text(given["cache_salt"])
    given["skip_logits"] = not given.pop("exact_logits", False)
    options.update(**given)
    return options
