"""Standard streams on which no write is lost in silence."""

import io
import os
import sys
from collections.abc import Callable
from typing import Any, TextIO


class _Output(io.BufferedWriter):
    """Finishes short writes, which Python's unbuffered streams drop, and names itself in errors."""

    def __init__(self, raw: Any, label: str, eager: bool) -> None:
        super().__init__(raw)
        self.label, self.eager = label, eager
        self.failure: OSError | None = None

    def _attempt(self, action: Callable[..., object], *arguments: object) -> None:
        if self.failure:  # once is enough, and Python flushes again at exit
            return
        try:
            action(*arguments)
        except OSError as error:
            self.failure = OSError(error.errno, f"cannot write to {self.label}: {error.strerror}")
            raise self.failure from None

    def write(self, data: Any) -> int:
        self._attempt(super().write, data)
        if self.eager:
            self.flush()
        return len(data)

    def flush(self) -> None:
        self._attempt(super().flush)


def _guarded(stream: Any, label: str, eager: bool) -> TextIO:
    raw = getattr(stream.buffer, "raw", stream.buffer)
    return io.TextIOWrapper(
        _Output(raw, label, eager),
        stream.encoding,
        stream.errors,
        line_buffering=stream.line_buffering,
        write_through=eager,
    )


def install() -> None:
    """Replaces the streams of this process."""
    # For a stream that the caller closed, as with `>&-`. Results must not vanish, so that
    # stand-in is not writable.
    for name, mode, access in (
        ("stdin", "r", os.O_RDONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            null = open(os.open(os.devnull, access), mode, encoding="utf-8")  # noqa: SIM115
            setattr(sys, name, null)
            setattr(sys, f"__{name}__", null)  # keeps it open
    unbuffered = getattr(sys.stdout, "write_through", False)
    sys.stdout = _guarded(sys.stdout, "stdout", unbuffered)
    sys.stderr = _guarded(sys.stderr, "stderr", True)


def flush() -> None:
    """Raises if any write has failed, even one whose error a library swallowed."""
    for stream in sys.stdout, sys.stderr:
        stream.flush()
        if failure := getattr(stream.buffer, "failure", None):
            raise failure
