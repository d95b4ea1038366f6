"""Expected against actual values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import EVERYWHERE, depth
from vsm.arch.statements import Target
from vsm.arith.lanes import Array
from vsm.engine.cells import Cells
from vsm.judge.notes import Notes
from vsm.syntax.datalines import target_text
from vsm.text import markup
from vsm.text.diagnostics import InputError, Problem
from vsm.text.source import Source

Value = int | float | str


@dataclass(frozen=True)
class Mismatch:
    """One wrong value. `str()` gives the contest's line for it."""

    index: tuple[int, ...]
    """Its index in the tensor."""
    expected: Value
    actual: Value
    location: str
    """Its place on the chip, as `d get` takes it."""
    lane: int
    """Its lane there, 0 being the most significant."""
    line: int
    """The line that expects it."""
    output: int = 0
    """Which of the tensors it belongs to."""

    def __str__(self) -> str:
        start = f"RESULT MISMATCH: pos={self.index[0] if len(self.index) == 1 else self.index}"
        if isinstance(self.actual, str) or isinstance(self.expected, str):
            return f"{start} actual='{self.actual}' expected='{self.expected}'"
        error = self.actual - self.expected
        return f"{start} actual={self.actual} expected={self.expected} error={error}"


class Expectation(NamedTuple):
    """A tensor of expected values, and where each is read."""

    notes: Notes
    cells: Cells
    rows: Array  # for each value, its unit among the cells
    lanes: Array
    lines: Array


def expectation(
    notes: Notes, cells: Cells, firsts: Array, units: Array, lines: Sequence[int], source: Source
) -> Expectation:
    """Comment k of the notes describes `units[k]` of the cells, from `firsts[k]` on."""
    per_unit = 32 * cells.length // notes.dtype.width
    rows, lanes = np.divmod(notes.lanes, max(per_unit, 1))
    numbers = np.asarray(lines)[notes.entries]
    surplus = rows >= units[notes.entries] * bool(per_unit)
    if surplus.any():
        problem = Problem("J2", f"this line lists more values of {notes.dtype.name} than it reads")
        raise InputError(source.diagnose(int(numbers[surplus][0]), problem))
    return Expectation(notes, cells, firsts[notes.entries] + rows, lanes, numbers)


class Comparison:
    """An expectation with the values that a run gave."""

    def __init__(self, expected: Expectation, words: Array) -> None:
        notes = expected.notes
        self.expected = expected
        decoded = notes.dtype.decode(notes.dtype.unpack(words)[expected.rows, expected.lanes])
        self.actual = decoded.astype(notes.values.dtype)
        self.wrong = np.asarray(self.actual != notes.values, bool)
        doubtful = np.flatnonzero(self.wrong)
        if notes.dtype.kind != "string" and len(doubtful):
            # An infinity is matched by itself alone.
            wanted = notes.values[doubtful]
            with np.errstate(all="ignore"):
                error, size = np.abs(self.actual[doubtful] - wanted), np.abs(wanted)
                within = (error <= notes.atol[doubtful]) | (error <= notes.rtol[doubtful] * size)
            self.wrong[doubtful] = ~(within & (size != np.inf)).astype(bool)

    def value(self, number: object) -> Value:
        """An element of `actual` or of the expected values, as Python prints it."""
        kind = self.expected.notes.dtype.kind
        assert isinstance(number, int | float)
        return (
            chr(int(number)) if kind == "string" else float(number) if kind == "float" else number
        )

    def short(self, number: object) -> str:
        value = self.value(number)
        return f"{value:.7g}" if isinstance(value, float) else ascii(value)

    def location(self, number: int) -> str:
        """Of a value, as `d get` takes it. An input that has copies is read from member 0."""
        cells, row = self.expected.cells, self.expected.rows[number]
        levels = depth(PLACES[cells.place].level)
        location = (*cells.locations[row, :levels].clip(0).tolist(), *EVERYWHERE[levels:])
        return target_text(
            Target(cells.place, cells.length, int(cells.addresses[row]), location, 1)
        )

    def mismatches(self, output: int) -> Iterator[Mismatch]:
        """In row-major order."""
        notes, _, _, lanes, lines = self.expected
        wrong = np.flatnonzero(self.wrong)
        for k in wrong[np.lexsort(notes.indices[wrong].T[::-1])].tolist():
            yield Mismatch(
                tuple(notes.indices[k].tolist()),
                self.value(notes.values[k]),
                self.value(self.actual[k]),
                self.location(k),
                int(lanes[k]),
                int(lines[k]),
                output,
            )

    def window(
        self, most_rows: int, most_columns: int
    ) -> tuple[list[str], list[list[str]], set[tuple[int, int]]]:
        """A part of the tensor around its first wrong value: header, rows and the wrong cells.

        A row starts with its index. A wrong cell reads `actual (expected)`.
        """
        notes = self.expected.notes
        width = notes.shape[-1] if len(notes.shape) > 1 else min(most_columns, notes.shape[0])
        row_of, column_of = np.divmod(
            np.ravel_multi_index(tuple(notes.indices.T), notes.shape), width
        )
        first = min(
            zip(row_of[self.wrong].tolist(), column_of[self.wrong].tolist(), strict=True),
            default=(0, 0),
        )
        top, left = first[0] // most_rows * most_rows, first[1] // most_columns * most_columns
        columns = range(left, min(left + most_columns, width))
        shown = range(top, min(top + most_rows, int(row_of.max(initial=0)) + 1))

        def label(row: int) -> str:
            index = np.unravel_index(row * width, notes.shape)
            return f"[{','.join(map(str, index[:-1] or index))}]"

        rows, marked = [[label(row), *[""] * len(columns)] for row in shown], set()
        inside = np.flatnonzero(np.isin(row_of, shown) & np.isin(column_of, columns))
        for k in inside[np.argsort(self.wrong[inside], kind="stable")].tolist():
            y, x = int(row_of[k]) - top, int(column_of[k]) - left + 1
            rows[y][x] = self.short(self.actual[k])
            if self.wrong[k]:
                rows[y][x] += f" ({self.short(notes.values[k])})"
                marked.add((y, x))
        prefix = "" if len(notes.shape) > 1 else "+"
        return ["", *(f"{prefix}{column}" for column in columns)], rows, marked

    def caption(self, output: int) -> str:
        notes = self.expected.notes
        wrong = f"{self.wrong.sum():,} of {len(self.wrong):,} values wrong"
        tensor = f"Out({output}) {notes.dtype.name} {list(notes.shape)}"
        return f"{tensor}: {wrong}, shown as actual (expected)"


class Checked:
    """What a verdict and the result of a run have in common."""

    def __init__(self, comparisons: Sequence[Comparison]) -> None:
        self._comparisons = comparisons
        self.wrong = sum(int(each.wrong.sum()) for each in comparisons)
        """How many values are wrong."""
        self.correct = sum(len(each.wrong) for each in comparisons) - self.wrong
        """How many values are right."""

    @property
    def mismatches(self) -> list[Mismatch]:
        """The wrong values, tensor by tensor in row-major order."""
        return [m for output, each in enumerate(self._comparisons) for m in each.mismatches(output)]

    def _tensors_html(self) -> str:
        wrong = [(k, each) for k, each in enumerate(self._comparisons) if each.wrong.any()]
        return "".join(markup.table(each.caption(k), *each.window(32, 8)) for k, each in wrong[:8])


def comparisons_of(checked: Checked) -> Sequence[Comparison]:
    return checked._comparisons
