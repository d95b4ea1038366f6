"""Shows checked values, above all the wrong ones, to a person."""

import math
import shutil
from itertools import islice

from vsm.cli import terminal
from vsm.judge.compare import Checked, Comparison, comparisons_of

_ROWS, _TENSORS = 16, 4


def _window(comparison: Comparison) -> tuple[list[str], list[list[str]], set[tuple[int, int]]]:
    """As many columns as fit on the screen."""
    room = shutil.get_terminal_size().columns
    for columns in 16, 8, 4, 2:
        header, rows, marked = comparison.window(_ROWS, columns)
        if sum(2 + max(map(len, column)) for column in zip(header, *rows, strict=True)) <= room:
            break
    return header, rows, marked


def show_tensors(checked: Checked) -> None:
    """Each wrong tensor around its first wrong value, with the wrong cells marked."""
    wrong = [(k, each) for k, each in enumerate(comparisons_of(checked)) if each.wrong.any()]
    for output, comparison in wrong[:_TENSORS]:
        terminal.write(comparison.caption(output) + "\n", err=True)
        terminal.table(*_window(comparison), err=True)
        first = next(comparison.mismatches(output))
        where = f"{first.location} lane {first.lane}, expected on line {first.line}"
        terminal.write(f"first wrong: {list(first.index)} at {where}\n\n", err=True)


def show_all_tensors(checked: Checked) -> None:
    """Each checked tensor, right or wrong, on stdout."""
    for output, comparison in enumerate(comparisons_of(checked)):
        notes = comparison.expected.notes
        header, rows, marked = _window(comparison)
        caption = f"Out({output}) {notes.dtype.name} {list(notes.shape)}"
        part = " (in part)" * (len(rows) * (len(header) - 1) < math.prod(notes.shape))
        terminal.write(f"{comparison.caption(output) if marked else caption}{part}\n")
        terminal.table(header, rows, marked)
        terminal.write("\n")


def list_values(checked: Checked, most: int) -> None:
    """A line for each wrong value, with its place on the chip."""
    every = (m for k, each in enumerate(comparisons_of(checked)) for m in each.mismatches(k))
    lines = [
        f"line {m.line}: {list(m.index)} expected {m.expected!r}, actual {m.actual!r}, "
        f"at {m.location} lane {m.lane}"
        for m in islice(every, most)
    ]
    terminal.write_lines(
        lines + [f"and {checked.wrong - most:,} more"] * (checked.wrong > most), err=True
    )
