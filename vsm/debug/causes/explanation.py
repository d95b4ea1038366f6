"""What `vsm why` says, as data and as plain text."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from vsm.text import markup
from vsm.text.diagnostics import Diagnostic, printable

RIGHT, WRONG, FAULT = "right", "wrong", "fault"


@dataclass(frozen=True)
class Read:
    """The part of an operand on which the value depends."""

    operand: str
    values: str
    place: str  # without what the operand or its row says already
    origin: str  # such as `line 8`, `In(0)[3]` or `NEVER WRITTEN`; nothing for a constant
    lines: tuple[int, ...]  # those that `origin` names

    def __str__(self) -> str:
        text = f"{self.operand} = {self.values}" + f" in {self.place}" * bool(self.place)
        return text + f" <- {self.origin}" * bool(self.origin)


@dataclass(frozen=True)
class Row:
    """One expression, MV or data line that has a share in the value."""

    line: int | None  # None for a debugger's `set`
    in_suffix: bool  # then the line is the testcase's
    statement: str
    gives: tuple[str, ...]
    reads: tuple[Read, ...]
    suspect: bool  # it leads to each sampled wrong value, and to no sampled right one
    position: int  # among the statements that run
    unit: str
    cycle: int | None  # the first in which it has a share
    at: tuple[str, ...]  # the first few PEs, or else L1Bs, in which it has one

    @property
    def label(self) -> str:
        return (
            "" if self.line is None else f"{'! ' * self.suspect}{'s' * self.in_suffix}{self.line}"
        )


@dataclass(frozen=True)
class Clue:
    text: str
    lines: tuple[int, ...] = ()  # those of the program at which it points


def table_lines(rows: Sequence[Row]) -> list[str]:
    cells: list[tuple[str, ...]] = [("line", "statement", "gives")]
    for row in rows:
        cells.append((row.label, row.statement, row.gives[0]))
        cells += [("", "", each) for each in row.gives[1:]]
        cells += [("", f"  {each}") for each in row.reads]
    left = max(len(each[0]) for each in cells)
    middle = max(len(each[1]) for each in cells if len(each) > 2)
    lines = (f"{each[0]:>{left}}  {each[1]:<{middle}}  {''.join(each[2:])}" for each in cells)
    return [line.rstrip() for line in lines] if rows else []


@dataclass(frozen=True, repr=False)
class Explanation:
    """The lines that produced a value. `str()` gives the text of `vsm why`."""

    summary: tuple[str, ...] = ()
    """The value in question, and the pattern of the wrong ones."""
    rows: tuple[Row, ...] = ()
    """The latest first: each one's `line`, `statement`, what it `gives`, its `reads`, and whether
    it is a `suspect`."""
    left_out: str = ""
    """Says how many more rows there are, if any."""
    clues: tuple[Clue, ...] = ()
    """Each one's `text`, and the `lines` at which it points."""
    status: str = WRONG
    """`wrong`; `right` if no value is; or `fault`."""
    verdict: str = ""
    """The line of `vsm judge`, or of `vsm run`. After a fault there is none."""
    diagnostics: tuple[Diagnostic, ...] = ()
    """Those of the run, such as the fault."""

    def text_lines(self) -> list[str]:
        """All but the diagnostics."""
        head = [f"no value is wrong: {self.verdict}"] * (self.status == RIGHT) + [*self.summary]
        table = table_lines(self.rows) + [self.left_out] * bool(self.left_out)
        parts = filter(None, (head, table, [each.text for each in self.clues]))
        return [printable(line) for part in parts for line in ("", *part)][1:]

    def to_dict(self) -> dict[str, Any]:
        """The form that `vsm why --json` prints."""
        return asdict(self) | {"diagnostics": [each.to_dict() for each in self.diagnostics]}

    def __str__(self) -> str:
        return "\n".join([*(f"{each}\n" for each in self.diagnostics), *self.text_lines()])

    def __repr__(self) -> str:
        return f"<Explanation {printable(self.summary[0]) if self.summary else self.status}>"

    def _repr_html_(self) -> str:
        text = "\n".join(map(markup.text, self.text_lines()))
        return f"{markup.notes(self.diagnostics)}<pre>{text}</pre>"
