import ctypes
import json
import os
from array import array
from collections.abc import Iterable, Mapping
from ctypes import byref, c_int32, c_size_t
from typing import Any, Self, Unpack, overload

from ._answer import Answer
from ._batcher import Batcher
from ._library import (
    CACHE_TYPES,
    PROMPT_CACHES,
    EmbedOptions,
    Handle,
    Mailbox,
    ModelOptions,
    SessionOptions,
    allocated,
    c_text,
    c_tokens,
    check,
    library,
    size_of,
)
from ._program import locate
from ._runtime import Runtime
from ._sampling import Sampling, generate_options

Name = str | os.PathLike[str]
Json = Mapping[str, Any]
BARE, PLAIN = 1, 2


def open_model(
    name: Name,
    warnings: Mailbox,
    adapter: Name | None = None,
    tokenizer: Name | None = None,
    config: Name | None = None,
) -> tuple[Handle, Json]:
    """The model, and what `locate` says of it."""
    adapter, tokenizer, config = (
        None if path is None else os.fspath(path) for path in (adapter, tokenizer, config)
    )
    places = locate(os.fspath(name), adapter, tokenizer)
    options = ModelOptions(
        tokenizer_path=c_text(tokenizer),
        config_path=c_text(config),
        adapter_path=c_text(places.get("adapter_path")),
        cache_folder=c_text(places.get("cache_folder")),
        chat_template=c_text(places.get("chat_template")),
    )
    library.lacuna_mailbox_take_warnings(warnings, byref(options))
    model = Handle(library.lacuna_model_close, warnings)
    check(library.lacuna_model_open(c_text(places["path"]), byref(options), model.slot))
    return model, places


def with_modelfile(modelfile: Json, messages: list[Json]) -> list[Json]:
    """In Ollama's order, as in the server."""
    if not messages:
        return messages
    first = messages[0]
    has_own = isinstance(first, Mapping) and first.get("role") in ("system", "developer")
    if not has_own and modelfile.get("system"):
        messages, has_own = [{"role": "system", "content": modelfile["system"]}, *messages], True
    return [*messages[:has_own], *modelfile.get("messages", []), *messages[has_own:]]


def sized(text: str) -> tuple[bytes, c_size_t]:
    if not isinstance(text, str):
        raise TypeError(f"expected a str, found {type(text).__name__}")
    data = text.encode()
    return data, c_size_t(len(data))


def as_dict(value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return dict(value)


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=as_dict)


def token_list(tokens: Handle, count: c_size_t) -> list[int]:
    size = count.value * ctypes.sizeof(c_int32)
    return array("i", ctypes.string_at(tokens.pointer, size)).tolist()


def choice_of(keyword: str, name: str, choices: Mapping[str, int]) -> int:
    if name not in choices:
        raise ValueError(f"{keyword} must be one of {list(choices)}, not {name!r}")
    return choices[name]


class Model:
    """A model with its threads and its KV cache. Any number of threads may use it.

    `model` is what the program takes: a .tbm or GGUF file, a folder, a name in Ollama's store,
    or a hub name, which is fetched and converted once.
    The keywords mean what the program's flags of the same names do.
    Sizes are in bytes, and prompts are kept on disk only with a `prompt_cache_folder`.
    `parallel` answers advance together, and further ones wait for those.
    With a `runtime`, its threads and its memory count.
    """

    def __init__(
        self,
        model: Name,
        *,
        context: int | None = None,
        threads: int | None = None,
        isa: str | None = None,
        kv_cache: str = "auto",
        parallel: int = 1,
        adapter: Name | None = None,
        tokenizer: Name | None = None,
        config: Name | None = None,
        draft: Name | None = None,
        memory: int | None = None,
        prompt_cache_folder: Name | None = None,
        prompt_cache: str = "system",
        prompt_cache_size: int | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        if prompt_cache == "all" and not prompt_cache_folder:
            raise ValueError("prompt_cache needs a prompt_cache_folder")
        if runtime is not None and not isinstance(runtime, Runtime):
            raise TypeError(f"runtime cannot be {runtime!r}")
        if runtime and (threads or memory):
            raise ValueError("give threads and memory to the Runtime, and not to its models")
        if not 1 <= parallel <= 128:
            raise ValueError(f"parallel must be from 1 to 128, not {parallel}")
        options = SessionOptions(
            context=context or 0,
            threads=threads or 0,
            isa=c_text(isa),
            cache_type=choice_of("kv_cache", kv_cache, CACHE_TYPES),
            memory=size_of("memory", memory),
            prompt_cache_folder=c_text(os.fspath(prompt_cache_folder or "")),
            prompt_cache=choice_of("prompt_cache", prompt_cache, PROMPT_CACHES),
            prompt_cache_bytes=size_of("prompt_cache_size", prompt_cache_size),
        )
        options.runtime = runtime and runtime._handle.pointer
        warnings = Mailbox()
        handle, self._modelfile = open_model(model, warnings, adapter, tokenizer, config)
        drafter = None if draft is None else open_model(draft, warnings)[0]
        options.draft = drafter and drafter.pointer
        self._open: Batcher | None = Batcher(handle, options, parallel, warnings)
        self.context: int = self._open.info.context
        self.threads: int = self._open.info.threads
        self.isa: str = self._open.info.isa.decode()

    def generate(
        self,
        prompt: str | Iterable[int],
        *,
        schema: Json | None = None,
        grammar: str | None = None,
        **sampling: Unpack[Sampling],
    ) -> Answer:
        """Continues a text or token ids. A JSON `schema` or a GBNF `grammar` binds what follows."""
        model = self._batcher.model
        if schema is not None and grammar is not None:
            raise ValueError("give a schema or a grammar, not both")
        if isinstance(prompt, bytes | bytearray):
            raise TypeError("expected a str or token ids, found bytes")
        form = Handle(library.lacuna_form_close)
        if schema is not None:
            check(library.lacuna_form_from_schema(model, *sized(to_json(schema)), form.slot))
        if grammar is not None:
            check(library.lacuna_form_from_grammar(model, *sized(grammar), form.slot))
        tokens = self._tokenize(prompt, 0, self.context) if isinstance(prompt, str) else prompt
        return self._answer(tokens, form, sampling, is_answer=False)

    def infill(self, prefix: str, suffix: str, **sampling: Unpack[Sampling]) -> Answer:
        """Writes what belongs between the two texts, with a model that is trained for that."""
        tokens, count = allocated()
        inputs = self._batcher.model, *sized(prefix), *sized(suffix), c_size_t(self.context)
        check(library.lacuna_infill_tokenize(*inputs, tokens.slot, byref(count)))
        form = Handle(library.lacuna_form_close)
        return self._answer(token_list(tokens, count), form, sampling, is_answer=False)

    def chat(
        self,
        messages: str | Iterable[Json],
        *,
        tools: Iterable[Json] | None = None,
        tool_choice: str | Json | None = None,
        schema: Json | None = None,
        grammar: str | None = None,
        thinking: bool | None = None,
        **sampling: Unpack[Sampling],
    ) -> Answer:
        """Answers a question or a conversation. Messages and tools are as OpenAI has them."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        if isinstance(messages, Mapping) or isinstance(tools, Mapping):
            raise TypeError("messages and tools are lists of dicts; put [] around a single one")
        if thinking not in (None, False, True):
            raise TypeError(f"thinking cannot be {thinking!r}")
        request = {
            "messages": with_modelfile(self._modelfile, list(messages)),
            "tools": None if tools is None else list(tools),
            "tool_choice": tool_choice,
            "json_schema": schema,
            "grammar": grammar,
            "chat_template_kwargs": None if thinking is None else {"enable_thinking": thinking},
        }
        text = to_json({key: value for key, value in request.items() if value is not None})
        (tokens, count), form = allocated(), Handle(library.lacuna_form_close)
        outputs = tokens.slot, byref(count), form.slot
        model = self._batcher.model
        check(library.lacuna_chat_prepare(model, *sized(text), c_size_t(self.context), *outputs))
        return self._answer(token_list(tokens, count), form, sampling, is_answer=True)

    @overload
    def embed(  # type: ignore[overload-overlap]
        self,
        texts: str,
        *,
        dimensions: int | None = None,
        prompt_name: str | None = None,
        truncate: bool = False,
    ) -> list[float]: ...

    @overload
    def embed(
        self,
        texts: Iterable[str],
        *,
        dimensions: int | None = None,
        prompt_name: str | None = None,
        truncate: bool = False,
    ) -> list[list[float]]: ...

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        dimensions: int | None = None,
        prompt_name: str | None = None,
        truncate: bool = False,
    ) -> list[float] | list[list[float]]:
        """A vector of unit length for a text, or a list of them for several.

        A text that is longer than the model reads is an error, unless `truncate` lets it be cut.
        """
        options = EmbedOptions(
            dimensions=dimensions or 0, prompt_name=c_text(prompt_name), truncate=truncate
        )
        if isinstance(texts, str):
            return self._embed([texts], options)[0]
        return self._embed(texts, options)

    def tokenize(self, text: str, *, add_special: bool = True, plain: bool = False) -> list[int]:
        """The ids that Hugging Face's tokenizer gives. `plain` finds no control tokens in it."""
        return self._tokenize(text, (0 if add_special else BARE) | (PLAIN if plain else 0), 0)

    def detokenize(self, tokens: Iterable[int]) -> str:
        """The text of the ids, without control tokens."""
        ids, (text, size) = c_tokens(tokens), allocated()
        model = self._batcher.model
        check(library.lacuna_detokenize(model, ids, c_size_t(len(ids)), text.slot, byref(size)))
        return ctypes.string_at(text.pointer, size.value).decode(errors="replace")

    def close(self) -> None:
        """Frees the memory and the threads, as soon as no unfinished answer needs them."""
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _batcher(self) -> Batcher:
        batcher = self._open
        if batcher is None:
            raise ValueError("the model is closed")
        batcher.handle.require_open()
        return batcher

    def _tokenize(self, text: str, flags: int, context: int) -> list[int]:
        tokens, count = allocated()
        inputs = self._batcher.model, *sized(text), flags, c_size_t(context)
        check(library.lacuna_tokenize_within(*inputs, tokens.slot, byref(count)))
        return token_list(tokens, count)

    def _answer(
        self, tokens: Iterable[int], form: Handle, sampling: Sampling, *, is_answer: bool
    ) -> Answer:
        batcher = self._batcher
        options = generate_options(batcher.model, self._modelfile.get("sampling", {}), sampling)
        options.form, options.is_answer = form.pointer, is_answer
        return Answer(
            batcher, batcher.submit(library.lacuna_mailbox_submit, c_tokens(tokens), options)
        )

    def _embed(self, texts: Iterable[str], options: EmbedOptions) -> list[list[float]]:
        batcher = self._batcher
        mailboxes: list[Mailbox] = []
        try:
            for text in texts:
                tokens, count = allocated()
                inputs = batcher.model, *sized(text), byref(options), c_size_t(self.context)
                check(library.lacuna_embed_tokenize(*inputs, tokens.slot, byref(count)))
                ids = c_tokens(token_list(tokens, count))
                mailboxes.append(
                    batcher.submit(library.lacuna_mailbox_submit_embedding, ids, options)
                )
            vectors = []
            for mailbox in mailboxes:
                _, data = batcher.wait_for(mailbox, reads_prompt=True)
                vectors.append(array("f", data).tolist())
            return vectors
        finally:
            for mailbox in mailboxes:
                mailbox.cancel()
