"""Output for people: diagnostics and tables. Colour appears on a terminal only."""

import io
import re
import shlex
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

import click

from vsm.text import source as files
from vsm.text.diagnostics import Diagnostic, printable
from vsm.text.output import write_file
from vsm.text.progress import aside

if TYPE_CHECKING:
    from rich.console import Console

_COLOURS = {"error": "red", "warning": "yellow", "frame": "blue", "help": "cyan"}
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "replace").decode(encoding)


def write(text: str, err: bool = False) -> None:
    """Text that may come from a user's file. Only on a terminal is it made harmless."""
    stream = sys.stderr if err else sys.stdout
    if err:
        sys.stdout.flush()  # keeps the order, and claims no success before a write that fails
    if stream.isatty():
        with aside():
            stream.write(_encodable(re.sub(_CONTROL, "\ufffd", text)))
            stream.flush()
    else:
        # A pipe may lead to a pager, which holds the screen for as long as this write waits.
        with nullcontext() if stream.seekable() else aside():
            stream.flush()
            stream.buffer.write(files.encode(text))


def argument(text: str) -> str:
    """For a command that we suggest."""
    return shlex.quote(printable(text))


def write_lines(lines: Sequence[str], err: bool = False) -> None:
    if lines:
        write("\n".join(lines) + "\n", err)


def deliver(chunks: Iterable[str], output: str | None) -> None:
    """To the file of `-o`, whole or not at all, or else to stdout."""
    if output is None or output == "-":
        for chunk in chunks:
            write(chunk)
    else:
        write_file(output, map(files.encode, chunks))


def report(diagnostics: Iterable[Diagnostic], err: bool = True) -> None:
    sys.stdout.flush()
    for diagnostic in diagnostics:
        pieces = (
            click.style(text, fg=_COLOURS[role], bold=True) if role else text
            for text, role in diagnostic.pieces()
        )
        with aside():
            click.echo(_encodable("".join(pieces)), err=err)


def point_to_schedule(diagnostics: Iterable[Diagnostic]) -> None:
    """The last line for a file with several hazards, which are tedious to mend one by one."""
    hazards = Counter(each.file for each in diagnostics if each.code[0] == "H")
    if any(count > 1 for count in hazards.values()):
        write("`vsm schedule` mends all hazards at once, by reordering or with nops\n", err=True)


def report_usage(error: click.ClickException) -> None:
    """click's own message, which may quote an argument as it is."""
    shown = io.StringIO()
    error.show(shown)
    click.echo("\n".join(map(printable, shown.getvalue().split("\n"))), nl=False, err=True)


def report_briefly(diagnostics: Sequence[Diagnostic]) -> None:
    """Every error, but only the first warning of each kind: they must not bury a result."""
    seen: Counter[str] = Counter()
    shown = []
    for each in diagnostics:
        seen[each.code] += each.severity == "warning"
        shown += [each] * (seen[each.code] < 2)
    report(shown)
    for code, count in seen.items():
        if count > 1:
            write(f"and {count - 1:,} more of warning {code}; `vsm check` lists them\n", err=True)


def console(err: bool = False, fits: bool = True) -> "Console":
    from rich.console import Console

    on_terminal = (sys.stderr if err else sys.stdout).isatty()
    return Console(
        stderr=err,
        markup=False,
        emoji=False,
        highlight=False,
        width=None if on_terminal and fits else 10_000,
    )


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    marked: Collection[tuple[int, int]] = (),
    left: Collection[int] = (),
    err: bool = False,
    folds: bool = True,
) -> None:
    """`marked` cells are highlighted. Columns align right, except those in `left`.

    It `folds` the cells of a table that is wider than the terminal.
    """
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for column, name in enumerate(header):
        grid.add_column(Text(name), justify="left" if column in left else "right", overflow="fold")
    for y, row in enumerate(rows):
        cells = ("" if cell is None else printable(str(cell)) for cell in row)
        grid.add_row(
            *(Text(cell, "bold red" if (y, x) in marked else "") for x, cell in enumerate(cells))
        )
    screen = console(err, folds)
    with screen.capture() as captured:
        screen.print(grid)
    click.echo(
        _encodable("\n".join(line.rstrip() for line in captured.get().splitlines())), err=err
    )
