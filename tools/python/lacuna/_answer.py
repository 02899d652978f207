import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

from ._batcher import Batcher
from ._library import ARGUMENTS, CALL, END, TEXT, THINKING, Mailbox, Result

Finish = Literal["stop", "length", "context_full", "cancelled"]
FINISHES: tuple[Finish, ...] = ("stop", "length", "context_full", "cancelled")


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


class Answer(Iterator[str]):
    """Yields the text in pieces, each computed when it is asked for.

    Dropping it, closing it or pressing Ctrl-C while it computes stops the model. The attributes
    hold what has been read so far; `finish` and the counts are set at the end.
    """

    def __init__(self, batcher: Batcher, mailbox: Mailbox) -> None:
        self.finish: Finish | None = None
        self._request: tuple[Batcher, Mailbox] | None = (batcher, mailbox)
        self._parts: dict[int, list[str]] = {TEXT: [], THINKING: []}
        self._calls: list[list[str]] = []
        self._has_begun = False
        self._result = Result()

    def __next__(self) -> str:
        while self._request:
            batcher, mailbox = self._request
            try:
                kind, data = batcher.wait_for(mailbox, reads_prompt=not self._has_begun)
                if kind == END:
                    self._result = Result.from_buffer_copy(data)
            except BaseException:
                self.close()
                raise
            self._has_begun = True
            text = data.decode(errors="replace")
            if kind == END:
                self.finish, self._request = FINISHES[self._result.finish], None
            elif kind == CALL:
                # Mistral's templates demand nine letters or digits.
                self._calls.append([secrets.token_hex(5)[:9], text])
            elif kind == ARGUMENTS:
                self._calls[-1].append(text)
            else:
                self._parts[kind].append(text)
                if kind == TEXT:
                    return text
        raise StopIteration

    def read(self) -> str:
        """Runs to the end, and returns the whole text."""
        for _ in self:
            pass
        return self.text

    def close(self) -> None:
        """Stops the model. Any thread may call this."""
        request, self._request = self._request, None
        if request:
            request[1].cancel()
            self.finish = "cancelled"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = f"finish={self.finish!r}" if self.finish else "unfinished: loop over it, or read()"
        return f"<lacuna.Answer {self.text!r}, {state}>"

    @property
    def text(self) -> str:
        return "".join(self._parts[TEXT])

    @property
    def thinking(self) -> str:
        """What a model that thinks wrote before its answer."""
        return "".join(self._parts[THINKING])

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Without a last one that was cut short."""
        calls = []
        for call_id, name, *arguments in self._calls:
            try:
                calls.append(ToolCall(call_id, name, json.loads("".join(arguments))))
            except json.JSONDecodeError:
                break
        return calls

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's turn, to be appended to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.thinking:
            message["reasoning_content"] = self.thinking
        if calls := self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
                }
                for call in calls
            ]
        return message

    @property
    def prompt_tokens(self) -> int:
        return int(self._result.prompt_tokens)

    @property
    def cached_tokens(self) -> int:
        """Those of the prompt that an earlier request had already computed."""
        return int(self._result.cached_tokens)

    @property
    def generated_tokens(self) -> int:
        return int(self._result.generated_tokens)
