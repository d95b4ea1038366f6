"""Which engine runs the ops, and on how many threads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

from vsm.engine.cores import cores
from vsm.text.diagnostics import Diagnostic, InputError

ENGINES = ("native", "numpy", "cuda")


class Choice(NamedTuple):
    """None leaves it to the surrounding `using`, and in the end to what this machine has."""

    engine: str | None = None
    threads: int | None = None

    def over(self, other: "Choice") -> "Choice":
        return Choice(self.engine or other.engine, self.threads or other.threads)


_surrounding = ContextVar("choice", default=Choice())


def surrounding() -> Choice:
    return _surrounding.get()


@contextmanager
def using(choice: Choice) -> Iterator[None]:
    """For every run within, such as those that a verdict or a trace makes."""
    token = _surrounding.set(choice.over(surrounding()))
    try:
        yield
    finally:
        _surrounding.reset(token)


@cache
def _explain_slowness() -> None:
    """Once in a process. pip hides the output of a failed optional build."""
    import logging

    logging.getLogger("vsm").warning(
        "vsm: running many times slower on numpy, because the native engine is not built. Install"
        " vsm again with a C compiler and Python's headers (`pip install -v` shows the build), or"
        " set VSM_KERNELS=numpy to silence this."
    )


def _missing(message: str) -> InputError:
    return InputError(Diagnostic("T6", message, ""))


def settled(choice: Choice = Choice()) -> tuple[str, int]:
    """The engine and its most threads. Raises InputError for an engine that is missing."""
    from vsm.engine import native

    engine, threads = choice.over(surrounding())
    if engine == "native" and not native.extension():
        raise _missing("the native engine is not built; install vsm again, with a C compiler")
    if engine == "cuda":
        from vsm.engine import cuda

        if lack := cuda.lack():
            raise _missing(lack)
    if engine is None and os.environ.get("VSM_KERNELS") == "numpy":
        engine = "numpy"
    elif engine is None:
        engine = "native" if native.extension() else "numpy"
        if engine == "numpy":
            _explain_slowness()
    return engine, threads or cores()
