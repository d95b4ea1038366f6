"""Shows wrong values to a person."""

import shutil
from itertools import islice

from vsm.cli import terminal
from vsm.judge.compare import Checked, comparisons_of

_ROWS, _TENSORS = 16, 4


def show_tensors(checked: Checked) -> None:
    """Each wrong tensor around its first wrong value, with the wrong cells marked."""
    wrong = [(k, each) for k, each in enumerate(comparisons_of(checked)) if each.wrong.any()]
    room = shutil.get_terminal_size().columns
    for output, comparison in wrong[:_TENSORS]:
        for columns in 16, 8, 4, 2:
            header, rows, marked = comparison.window(_ROWS, columns)
            if sum(2 + max(map(len, column)) for column in zip(header, *rows, strict=True)) <= room:
                break
        terminal.write(comparison.caption(output) + "\n", err=True)
        terminal.table(header, rows, marked, err=True)
        first = next(comparison.mismatches(output))
        where = f"{first.location} lane {first.lane}, expected on line {first.line}"
        terminal.write(f"first wrong: {list(first.index)} at {where}\n\n", err=True)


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
