from ctypes import byref

from ._library import Handle, RuntimeOptions, check, library, size_of


class Runtime:
    """One set of threads and one budget of memory, in bytes, for the models that are given it.

    They take turns, and get equal time. A default context leaves room for about `models` of them.
    A model that does not fit beside the others raises an Error of the status "no room".
    """

    def __init__(
        self, *, threads: int | None = None, memory: int | None = None, models: int = 4
    ) -> None:
        options = RuntimeOptions(
            threads=threads or 0, memory=size_of("memory", memory), models=models
        )
        self._handle = Handle(library.lacuna_runtime_close)
        check(library.lacuna_runtime_open(byref(options), self._handle.slot))
