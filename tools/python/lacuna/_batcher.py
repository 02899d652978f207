"""The library's batcher, stepped by whoever waits for a piece. Nothing runs in the background."""

import threading
from collections.abc import Callable, Sized
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t

from ._library import (
    NOTHING,
    BatcherInfo,
    Handle,
    Mailbox,
    SessionOptions,
    Struct,
    check,
    library,
    warn,
    with_keywords,
)


class Batcher:
    def __init__(
        self, model: Handle, options: SessionOptions, slots: int, warnings: Mailbox
    ) -> None:
        self.model = model
        self.handle = Handle(library.lacuna_shared_batcher_close, model)
        self._warnings = warnings
        self.info = BatcherInfo()
        inputs = model, byref(options), c_size_t(slots)
        check(library.lacuna_shared_batcher_open(*inputs, byref(self.info), self.handle.slot))
        self._pass_on_warnings()

    def __del__(self) -> None:
        self.handle.close()  # It waits for the prompt cache, which may then have a warning.
        if not self._warnings.is_closed:
            self._pass_on_warnings()

    def submit(self, submit: Callable[..., int], tokens: Sized, options: Struct) -> Mailbox:
        mailbox = Mailbox()
        check(submit(mailbox, self.handle, tokens, c_size_t(len(tokens)), byref(options)))
        self._pass_on_warnings()
        return mailbox

    def wait_for(self, mailbox: Mailbox, *, reads_prompt: bool) -> tuple[int, bytes]:
        """Its next item. Ctrl-C cancels its request."""
        self.handle.require_open()
        mailbox.require_open()
        main = threading.main_thread()
        # At exit it counts as ended, and Python would refuse to start a helper.
        if not (reads_prompt and threading.current_thread() is main and main.is_alive()):
            return self._step_until_news(mailbox)
        # Python hears of Ctrl-C only between calls, and a prompt can keep one for a minute.
        with ThreadPoolExecutor(1) as helper:
            try:
                return helper.submit(self._step_until_news, mailbox).result()
            except BaseException:
                mailbox.cancel()
                raise

    def _step_until_news(self, mailbox: Mailbox) -> tuple[int, bytes]:
        while (item := mailbox.pull())[0] == NOTHING:
            check(library.lacuna_mailbox_step(mailbox, self.handle))
        return item

    def _pass_on_warnings(self) -> None:
        for _, message in iter(self._warnings.pull, (NOTHING, b"")):
            warn(with_keywords(message))
