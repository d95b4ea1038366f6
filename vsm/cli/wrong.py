"""Shows checked values, above all the wrong ones, to a person."""

import math
from itertools import islice

import numpy as np

from vsm.cli import terminal
from vsm.judge.compare import Checked, Comparison, comparisons_of

_ROWS, _TENSORS = 16, 4


def _window(comparison: Comparison) -> tuple[list[str], list[list[str]], set[tuple[int, int]]]:
    """As many columns as fit on the screen."""
    from shutil import get_terminal_size

    room = get_terminal_size().columns
    for columns in 16, 8, 4, 2:
        header, rows, marked = comparison.window(_ROWS, columns)
        if sum(2 + max(map(len, column)) for column in zip(header, *rows, strict=True)) <= room:
            break
    return header, rows, marked


def show_tensors(checked: Checked, has_lines: bool = True) -> None:
    """Each wrong tensor around its first wrong value, with the wrong cells marked."""
    from vsm.judge.pattern import pattern

    wrong = [(k, each) for k, each in enumerate(comparisons_of(checked)) if each.wrong.any()]
    for output, comparison in wrong[:_TENSORS]:
        terminal.write(comparison.caption(output) + "\n", err=True)
        terminal.table(*_window(comparison), err=True)
        first = next(comparison.mismatches(output))
        where = f"{first.location} lane {first.lane}"
        where += f", expected on line {first.line}" * has_lines
        lines = [f"first wrong: {list(first.index)} at {where}"]
        terminal.write_lines([*lines, *pattern(comparisons_of(checked), output), ""], err=True)


def show_tensor(comparison: Comparison, title: str) -> None:
    """As much of it as fits, on stdout."""
    header, rows, marked = _window(comparison)
    part = len(rows) * (len(header) - 1) < math.prod(comparison.expected.notes.shape)
    terminal.write(f"{title}{' (in part)' * part}\n")
    terminal.table(header, rows, marked)


def show_all_tensors(checked: Checked) -> None:
    """Each checked tensor, right or wrong."""
    for output, each in enumerate(comparisons_of(checked)):
        title = f"Out({output}) {each.expected.notes.dtype.name} {list(each.expected.notes.shape)}"
        show_tensor(each, each.caption(output) if each.wrong.any() else title)
        terminal.write("\n")


def _worst(output: int, comparison: Comparison) -> tuple[float, str]:
    """Of values that are right but not all exact: the largest share of a tolerance, and where."""
    notes = comparison.expected.notes
    inexact = np.flatnonzero(comparison.actual != notes.values)
    wanted = notes.values[inexact]
    errors = np.abs(comparison.actual[inexact] - wanted).astype(float)
    with np.errstate(all="ignore"):  # a tolerance may be infinite
        allowed = np.fmax(notes.atol[inexact], notes.rtol[inexact] * np.abs(wanted).astype(float))
        shares = np.nan_to_num(errors / allowed)
    k = np.lexsort((errors, shares))[-1]
    where = f"Out({output}){notes.indices[inexact[k]].tolist()}"
    share = f"{100 * shares[k]:.3g}% of the tolerance {allowed[k]:.3g}"
    return float(shares[k]), f"worst error {errors[k]:.3g} at {where}: {share}"


def show_margin(checked: Checked) -> None:
    """How near an accepted result is to being wrong."""
    found = [
        _worst(output, each)
        for output, each in enumerate(comparisons_of(checked))
        if (each.actual != each.expected.notes.values).any()
    ]
    terminal.write(f"{max(found)[1] if found else 'every value is exact'}\n", err=True)


def list_values(checked: Checked, most: int, has_lines: bool = True) -> None:
    """A line for each wrong value, with its place on the chip. A problem has no lines to show."""
    every = (m for k, each in enumerate(comparisons_of(checked)) for m in each.mismatches(k))
    lines = [
        f"line {m.line}: "
        * has_lines
        + f"{list(m.index)} expected {m.expected!r}, actual {m.actual!r}, "
        f"at {m.location} lane {m.lane}"
        for m in islice(every, most)
    ]
    terminal.write_lines(
        lines + [f"and {checked.wrong - most:,} more"] * (checked.wrong > most), err=True
    )
