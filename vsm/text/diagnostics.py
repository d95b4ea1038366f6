"""Errors and warnings as data, and their plain-text form."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

_EXCERPT = 160  # characters of a source line that a message shows
_COLOURS = {"error": "#d33", "warning": "#b80", "frame": "#38c", "help": "#299"}


def printable(text: str) -> str:
    """Text that is safe on a terminal. Each character stays one character."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def quoted(text: str) -> str:
    """A piece of the user's text, for use inside a message."""
    return f"`{printable(text if len(text) <= 60 else text[:57] + '...')}`"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """'did you mean ...?', or nothing if no known word is close."""
    from difflib import get_close_matches

    close = get_close_matches(word[:40], list(known), n=3, cutoff=0.7)
    return f"did you mean {' or '.join(map(quoted, close))}?" if close else ""


@dataclass(frozen=True)
class Label:
    """A marked part of a source line. Lines count from 1, columns from 0."""

    line: int
    start: int
    end: int
    message: str
    text: str
    """The source line."""


@dataclass(frozen=True)
class Fix:
    """A suggested edit: `replacement` takes the place of columns `start` to `end` of `line`."""

    message: str
    line: int
    start: int
    end: int
    replacement: str

    def apply(self, source: str) -> str:
        """The source text with this edit made."""
        lines = source.split("\n")
        old = lines[self.line - 1]
        lines[self.line - 1] = old[: self.start] + self.replacement + old[self.end :]
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class Diagnostic:
    """One error or warning. `str()` gives the text that the command line prints."""

    code: str
    """Stable; `vsm explain CODE` describes it."""
    message: str
    file: str
    labels: tuple[Label, ...] = ()
    """The first marks the problem itself, the others its causes."""
    help: str = ""
    fixes: tuple[Fix, ...] = ()
    """Alternatives, the cheapest first."""
    severity: str = "error"

    @property
    def line(self) -> int:
        """The line of the problem, or 0 if it concerns the whole file."""
        return self.labels[0].line if self.labels else 0

    def to_dict(self) -> dict[str, Any]:
        """The form that `vsm check --json` prints."""
        return {"line": self.line, **asdict(self)}

    def pieces(self) -> Iterator[tuple[str, str]]:
        """The text in pieces, each with its role: error, warning, frame, help or none."""
        margin = " " * max((len(str(label.line)) for label in self.labels), default=1)
        position = f":{self.line}:{self.labels[0].start + 1}" if self.labels else ""
        yield f"{self.severity}[{self.code}]", self.severity
        yield f": {printable(self.message)}\n", ""
        if self.file:
            yield f"{margin}--> ", "frame"
            yield f"{printable(self.file)}{position}\n", ""
        shown = None
        for label in sorted(self.labels, key=lambda label: (label.line, label.start)):
            text, indent, width = _excerpt(label)
            if shown != (label.line, text):
                yield f"{label.line:>{len(margin)}} | ", "frame"
                yield f"{text}\n", ""
            shown = label.line, text
            mark, role = ("^", self.severity) if label is self.labels[0] else ("-", "frame")
            yield f"{margin} | {' ' * indent}", "frame"
            yield f"{mark * width} {printable(label.message)}".rstrip() + "\n", role
        for advice in (*(fix.message for fix in self.fixes), self.help):
            if advice:
                yield f"{margin} = help: ", "help"
                yield f"{printable(advice)}\n", ""

    def __str__(self) -> str:
        return "".join(text for text, _ in self.pieces()).rstrip("\n")

    def __repr__(self) -> str:
        return f"<{self.severity}[{self.code}] {self.file}:{self.line}: {self.message}>"

    def _repr_html_(self) -> str:
        from html import escape

        pieces = (
            f'<b style="color:{_COLOURS[role]}">{escape(text)}</b>' if role else escape(text)
            for text, role in self.pieces()
        )
        return f"<pre>{''.join(pieces)}</pre>"


def _excerpt(label: Label) -> tuple[str, int, int]:
    """The part of the line to show, and the indent and width of the mark under it."""
    from unicodedata import east_asian_width

    def cells(text: str) -> int:
        return sum(2 if east_asian_width(c) in "WF" else 1 for c in text)

    first = 0 if label.start < _EXCERPT - 20 else label.start - _EXCERPT // 2
    text = printable(label.text[first : first + _EXCERPT])
    start, end = label.start - first, label.end - first
    more = "..." if len(label.text) > first + _EXCERPT else ""
    return text.rstrip() + more, cells(text[:start]), max(1, cells(text[start:end]))


class Error(Exception):
    """The base of vsm's exceptions. `diagnostics` holds what went wrong."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class InputError(Error):
    """A file cannot be read or written, or a testcase is broken."""


class AssemblyError(Error):
    """The program is rejected."""


class RunError(Error):
    """The program faulted while it ran."""


class Mark(NamedTuple):
    span: tuple[int, int]
    message: str


@dataclass(eq=False)
class Problem(Exception):
    """What is wrong within one line, before it is known which line that is."""

    code: str
    message: str
    span: tuple[int, int] | None = None  # None for the whole statement
    help: str = ""
    note: str = ""  # beside the mark
    other: Mark | None = None  # a second mark in the same line
    swap: Mark | None = None  # a fix: this earlier span and `span` change places

    def __str__(self) -> str:
        return "; ".join(filter(None, (self.message, self.help)))


@contextmanager
def blaming(file: str) -> Iterator[None]:
    """A Problem that is raised within it, and has no line, is an `InputError` of the file."""
    try:
        yield
    except Problem as problem:
        raise InputError(Diagnostic(problem.code, problem.message, file)) from None


class At(NamedTuple):
    """Places a Problem that is raised within it at `span`, if it has no place yet."""

    span: tuple[int, int]

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, Problem):
            error.span = error.span or self.span
