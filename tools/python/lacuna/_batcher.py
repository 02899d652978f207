"""The library's batcher, stepped by whoever waits for a piece. Nothing runs in the background."""

import threading
from collections.abc import Callable, Sized
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t

from ._library import (
    NOTHING,
    BatcherInfo,
    Handle,
    Inbox,
    SessionOptions,
    Struct,
    check,
    library,
    warn,
    with_keywords,
)


class Batcher:
    def __init__(
        self, model: Handle, options: SessionOptions, slots: int, warnings: Inbox
    ) -> None:
        self.model = model
        self.handle = Handle(library.lacuna_shared_batcher_close, model)
        self._warnings = warnings
        self.info = BatcherInfo()
        inputs = model, byref(options), c_size_t(slots)
        check(library.lacuna_shared_batcher_open(*inputs, byref(self.info), self.handle.slot))
        self._pass_on_warnings()

    def submit(self, submit: Callable[..., int], tokens: Sized, options: Struct) -> Inbox:
        inbox = Inbox()
        check(submit(inbox, self.handle, tokens, c_size_t(len(tokens)), byref(options)))
        self._pass_on_warnings()
        return inbox

    def wait_for(self, inbox: Inbox, *, reads_prompt: bool) -> tuple[int, bytes]:
        """Its next item. Ctrl-C cancels its request."""
        self.handle.require_open()
        inbox.require_open()
        main = threading.main_thread()
        # At exit it counts as ended, and Python would refuse to start a helper.
        if not (reads_prompt and threading.current_thread() is main and main.is_alive()):
            return self._step_until_news(inbox)
        # Python hears of Ctrl-C only between calls, and a prompt can keep one for a minute.
        with ThreadPoolExecutor(1) as helper:
            try:
                return helper.submit(self._step_until_news, inbox).result()
            except BaseException:
                inbox.cancel()
                raise

    def _step_until_news(self, inbox: Inbox) -> tuple[int, bytes]:
        while (item := inbox.take())[0] == NOTHING:
            check(library.lacuna_inbox_step(inbox, self.handle))
        return item

    def _pass_on_warnings(self) -> None:
        for _, message in iter(self._warnings.take, (NOTHING, b"")):
            warn(with_keywords(message))
