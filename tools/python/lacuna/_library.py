"""lacuna.h and binding.cpp for ctypes, which releases the interpreter's lock during each call."""

import ctypes
import itertools
import operator
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from ctypes import (
    byref,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_size_t,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

library = ctypes.CDLL(str(Path(__file__).with_name("liblacuna-python.so")))
for _name in ("version", "last_error", "status_name", "cache_type_name"):
    getattr(library, f"lacuna_{_name}").restype = c_char_p

_names = (library.lacuna_cache_type_name(c_size_t(row)) for row in itertools.count())
CACHE_TYPES = {"auto": 255} | {
    name.decode(): row for row, name in enumerate(itertools.takewhile(bool, _names))
}
PROMPT_CACHES = {"system": 0, "all": 1, "off": 2}

TEXT, THINKING, CALL, ARGUMENTS = range(4)
NOTHING, FAILURE, EMBEDDING, END = -1, -2, -3, -4


class Error(RuntimeError):
    """A failure, with the library's message.

    `status` is the name of its kind, such as "context full". It is None for a model that could
    not be found or fetched.
    """

    def __init__(self, message: str, status: str | None = None) -> None:
        super().__init__(message)
        self.status = status


class ModelWarning(UserWarning):
    """Something that the library has to say of a model that it runs all the same."""


def with_keywords(message: bytes) -> str:
    """The library's messages name its own options, in backticks."""
    return re.sub("`(adapter|config|tokenizer)_path`", r"`\1`", message.decode(errors="replace"))


def check(status: int, message: bytes | None = None) -> None:
    if status != 0:
        message = message or library.lacuna_last_error()
        raise Error(with_keywords(message), library.lacuna_status_name(status).decode())


def warn(message: str) -> None:
    """As from the line that called this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ModelWarning, stacklevel=level)


def c_text(text: str | None) -> bytes | None:
    if text is None:
        return None
    data = os.fsencode(text)
    if b"\0" in data:
        raise ValueError(f"{text!r} has a null character")
    return data


def c_tokens(tokens: Iterable[int]) -> "ctypes.Array[c_int32]":
    ids = [operator.index(token) for token in tokens]
    if ids and not 0 <= min(ids) <= max(ids) < 2**31:
        raise ValueError(f"expected token ids from 0 on, found {min(ids)} to {max(ids)}")
    return (c_int32 * len(ids))(*ids)


def size_of(keyword: str, size: int | None) -> int:
    if size is not None and not (isinstance(size, int) and 0 < size < 1 << 63):
        raise ValueError(f"{keyword} must be a positive int of bytes, not {size!r}")
    return size or 0


class Handle:
    """Is closed when the last reference to it goes, so never during a call that uses it."""

    def __init__(self, close: Callable[[c_void_p], object], needs: "Handle | None" = None) -> None:
        # No property, since ctypes would turn a Ctrl-C in it into an ArgumentError.
        self.pointer = self._as_parameter_ = c_void_p()
        self._close: Callable[[c_void_p], object] | None = close
        self._needs = needs

    @property
    def slot(self) -> object:
        """For the function that makes the thing."""
        return byref(self.pointer)

    @property
    def is_closed(self) -> bool:
        """In a cycle of garbage, a user's __del__ may run after this one's."""
        return self._close is None or (self._needs is not None and self._needs.is_closed)

    def require_open(self) -> None:
        if self.is_closed:
            raise ValueError("the garbage collector has closed the model")

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        close, self._close = self._close, None
        if close and self.pointer:
            close(self.pointer)

    def __reduce__(self) -> Any:  # noqa: ANN401
        raise TypeError("a model cannot be pickled or copied; open it in each process")


def allocated() -> tuple[Handle, c_size_t]:
    """For an array that the library returns, and its length."""
    return Handle(library.lacuna_free), c_size_t()


class Struct(ctypes.Structure):
    """One of the header's structs, which all begin with their size."""

    def __init__(self, **fields: object) -> None:
        super().__init__(ctypes.sizeof(self))
        self.update(**fields)

    def update(self, **fields: object) -> None:
        """ctypes would wrap a number that does not fit, and name no field in its errors."""
        for name, value in fields.items():
            try:
                setattr(self, name, value)
            except TypeError:
                raise TypeError(f"{name} cannot be {value!r}") from None
            stored = getattr(self, name)
            if isinstance(stored, int) and stored != value:
                raise ValueError(f"{name} is out of range: {value}")


def fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    named = [(name, kind) for kind, names in groups for name in names.split()]
    return [("struct_size", c_size_t), *named]


class ModelOptions(Struct):
    _fields_ = fields(
        (c_char_p, "tokenizer_path config_path"),
        (c_void_p, "log log_data"),
        (c_char_p, "adapter_path cache_folder chat_template"),
    )


class SessionOptions(Struct):
    _fields_ = fields(
        (c_int32, "context threads"),
        (c_char_p, "isa"),
        (c_size_t, "cache_type decode_threads"),
        (c_void_p, "draft"),
        (c_uint64, "memory"),
        (c_char_p, "prompt_cache_folder"),
        (c_size_t, "prompt_cache"),
        (c_uint64, "prompt_cache_bytes"),
        (c_void_p, "runtime"),
    )


class RuntimeOptions(Struct):
    _fields_ = fields((c_size_t, "threads"), (c_uint64, "memory"), (c_size_t, "models"))


class BatcherInfo(Struct):
    _fields_ = fields(
        (c_size_t, "places context threads"),
        (c_char_p, "isa"),
        (c_size_t, "unfinished cache_type"),
        (c_uint64, "cache_bytes cache_budget memory_reserved"),
    )


class GenerateOptions(Struct):
    _fields_ = fields(
        (c_int32, "max_tokens"),
        (c_float, "temperature"),
        (c_int32, "top_k"),
        (c_float, "top_p min_p repetition_penalty presence_penalty frequency_penalty"),
        (c_uint64, "seed"),
        (c_int32, "speculate is_answer"),
        (ctypes.POINTER(c_char_p), "stop"),
        (c_size_t, "stop_count"),
        (c_void_p, "on_piece should_cancel user_data stop_tokens"),
        (c_size_t, "stop_token_count ignore_eos repetition_window"),
        (c_void_p, "form"),
        (c_size_t, "wants_all_logits"),
        (c_void_p, "logit_bias"),
        (c_size_t, "logit_bias_count"),
        (c_char_p, "cache_salt"),
        (c_void_p, "on_progress"),
        (c_size_t, "system_tokens skip_prompt_cache skip_logits"),
    )


class EmbedOptions(Struct):
    _fields_ = fields(
        (c_size_t, "dimensions"),
        (c_char_p, "prompt_name"),
        (c_void_p, "should_cancel user_data"),
        (c_size_t, "truncate"),
        (c_char_p, "cache_salt"),
        (c_size_t, "unnormalized"),
    )


class Result(Struct):
    _fields_ = fields(
        (c_int, "finish"),
        (c_size_t, "prompt_tokens cached_tokens generated_tokens guessed_tokens"),
        (c_double, "prompt_seconds generation_seconds"),
        (c_size_t, "forced_tokens thinking_tokens stop_string"),
    )


class Mailbox(Handle):
    """Gets the pieces of one request, which is cancelled if this is dropped."""

    def __init__(self) -> None:
        super().__init__(library.lacuna_mailbox_close)
        library.lacuna_mailbox_open(self.slot)

    def pull(self) -> tuple[int, bytes]:
        """The kind of the oldest piece, and its bytes. After the last, a failure is raised."""
        data, size, status = c_void_p(), c_size_t(), c_int()
        kind = library.lacuna_mailbox_pull(self, byref(data), byref(size), byref(status))
        piece = ctypes.string_at(data, size.value)
        if kind == FAILURE:
            check(status.value, piece)
        return kind, piece

    def cancel(self) -> None:
        if not self.is_closed:
            library.lacuna_mailbox_cancel(self)
