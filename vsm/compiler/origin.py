"""The Python line or the model's node behind each operation, for comments and for errors."""

import contextlib
import inspect
import linecache
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import NamedTuple

import numpy as np

from vsm.text.diagnostics import Diagnostic, Error, Label, printable, quoted

_LIBRARIES = (
    *(os.path.dirname(path) + os.sep for path in (os.path.dirname(__file__), np.__file__)),
    contextlib.__file__,  # which wraps `compile`
)
REFERENCE = "docs/numpy.md lists what can be compiled"


class CompileError(Error):
    """A function cannot be compiled."""


class FormError(Exception):
    """A verifier has found that a pass broke its form. That is a fault of the compiler."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise FormError(message)


class PythonLine(NamedTuple):
    file: str
    line: int
    columns: tuple[int, int] | None = None

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).rstrip()

    def __str__(self) -> str:
        text = f"{os.path.basename(self.file)}:{self.line}: {self.text.strip()[:200]}"
        return printable(text.removesuffix(": "))

    def error(self, code: str, message: str, help: str = "") -> CompileError:
        text = self.text
        span = self.columns or (0, len(text.encode()))
        # Python counts bytes.
        start, end = (len(text.encode()[:each].decode(errors="ignore")) for each in span)
        label = Label(self.line, start, end, "", text)
        return CompileError(Diagnostic(code, message, self.file, (label,), help))

    def too_large(self, cause: object) -> CompileError:
        advice = "compile the function for a part of the data, and call it for each part"
        return self.error("C3", f"this is too large: {cause}", advice)


class ModelNode(NamedTuple):
    file: str
    layer: str
    operator: str
    name: str

    def __str__(self) -> str:
        return printable(f"{self.layer[:200]}: {self.operator}")

    @property
    def where(self) -> str:
        return quoted(self.name) + f" in {quoted(self.layer)}" * (self.layer != self.name)

    def error(self, code: str, message: str, help: str = "") -> CompileError:
        message = f"{self.operator} {self.where}: {message}"
        return CompileError(Diagnostic(code, message, self.file, help=help))

    def too_large(self, cause: object) -> CompileError:
        advice = "take smaller inputs, or compile the model in parts"
        return self.error("C3", f"this is too large: {cause}", advice)


Origin = PythonLine | ModelNode
_node: ContextVar[ModelNode | None] = ContextVar("node", default=None)


@contextmanager
def importing(node: ModelNode) -> Iterator[None]:
    token = _node.set(node)
    try:
        yield
    finally:
        _node.reset(token)


def here() -> Origin:
    """The node that is being imported, or else the innermost line that is not vsm's or numpy's."""
    if node := _node.get():
        return node
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    first, last, start, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    columns = (start, end) if first == last and start is not None and end is not None else None
    return PythonLine(frame.f_code.co_filename, frame.f_lineno, columns)


def unsupported(message: str, help: str = REFERENCE) -> CompileError:
    return here().error("C1", message, help)
