"""Which engine runs the ops, and on how many threads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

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


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # Linux only
    return len(affinity(0)) if affinity else os.cpu_count() or 1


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
    if engine is None:
        wanted = os.environ.get("VSM_KERNELS") != "numpy" and native.extension()
        engine = "native" if wanted else "numpy"
    return engine, threads or cores()
