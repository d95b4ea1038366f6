"""`vsm judge` with many solutions or testcases."""

import csv
import io
import json
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from vsm.cli import terminal
from vsm.cli.main import WRONG_VALUES
from vsm.judge import batch
from vsm.judge.entry import Entry, rank
from vsm.judge.testcase import Options
from vsm.text import limits
from vsm.text.diagnostics import Diagnostic, InputError, printable
from vsm.text.progress import progress

_COLUMNS = ("testcase", "rank", "solution", "status", "score", "bytes", "seconds", "message")
_CONNECT_SECONDS = 10


def _below(top: str) -> Iterator[str]:
    """The .vsm and .vsm.xz files anywhere below a folder, except hidden ones."""
    folders = [top]
    for folder in folders:
        try:
            with os.scandir(folder) as listing:
                # A link or a device among strangers' files could lead anywhere.
                shown = [e for e in listing if not (e.name.startswith(".") or e.is_symlink())]
            folders += [each.path for each in shown if each.is_dir()]
            for each in shown:
                if each.is_file() and each.name.lower().endswith((".vsm", ".vsm.xz")):
                    yield str(Path(each))
        except OSError as error:  # to pass over it would drop its solutions from the contest
            message = f"cannot read the folder: {error.strerror}"
            raise InputError(Diagnostic("T1", message, folder)) from None


def _expand(paths: Sequence[str]) -> list[str]:
    found: list[str] = []
    for path in paths:
        inside = sorted(_below(path)) if os.path.isdir(path) else [path]
        if not inside:
            raise InputError(Diagnostic("T1", "the folder holds no .vsm file", path))
        found += inside
    return list(dict.fromkeys(found))


@contextmanager
def _client(address: str | None) -> Iterator[object]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise click.UsageError(
            "--cluster needs Dask: install vsm with its `cluster` extra"
        ) from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs tracebacks
    connect: Any = Client
    try:
        client = connect(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            Diagnostic("T1", f"cannot reach the Dask scheduler: {error}", address)
        ) from None
    with client:
        yield client


def _cell(value: object) -> object:
    """Marks text that a spreadsheet would take for a formula, a number or a date."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return "'" + text if re.match(r" *([=+@-]|[0-9.,:/eE -]+$)", text) else text


def _print_csv(entries: list[Entry]) -> None:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow([*_COLUMNS, "warnings"])
    for entry in entries:
        cells = [*(getattr(entry, name) for name in _COLUMNS), "; ".join(entry.warnings)]
        table.writerow(map(_cell, cells))
    terminal.write(text.getvalue())


def _with_warnings(message: str, entry: Entry) -> str:
    return "; ".join(filter(None, [message, *(f"warning: {each}" for each in entry.warnings)]))


def _why(entry: Entry) -> str:
    failure = "" if entry.accepted else entry.message.removeprefix(entry.status + ": ")
    return _with_warnings(failure, entry)


def _print_tables(entries: list[Entry]) -> None:
    testcases = list(dict.fromkeys(entry.testcase for entry in entries))
    for testcase in testcases:
        terminal.write(printable(testcase) + "\n")
        rows = [
            (e.rank, e.solution, e.status, e.score, e.bytes, _why(e))
            for e in entries
            if e.testcase == testcase
        ]
        terminal.table(
            ("rank", "solution", "verdict", "score", "bytes", "why"), rows, left=(1, 2, 5)
        )
        terminal.write("\n" * (len(testcases) > 1))
    if len(testcases) > 1:
        passed = Counter(entry.solution for entry in entries if entry.accepted)
        sizes = {entry.solution: (entry.score, entry.bytes) for entry in entries if entry.accepted}
        best = sorted(passed, key=lambda name: (-passed[name], sizes[name], name))
        terminal.write("all testcases\n")
        warned = Counter(entry.solution for entry in entries if entry.warnings)
        totals = [
            (name, f"{passed[name]}/{len(testcases)}", *sizes[name], warned.get(name))
            for name in best
        ]
        terminal.table(("solution", "passed", "score", "bytes", "warned"), totals, left=(0,))


def rank_all(
    testcase: str,
    paths: Sequence[str],
    flags: Options,
    form: str | None,
    jobs: int,
    cluster: str | None,
    time_limit: float | None,
    size_limit: int | None,
) -> int:
    """Returns the exit status: 0 only if every solution is accepted on every testcase."""
    testcases, solutions = _expand([testcase]), _expand(paths)
    total, done = len(testcases) * len(solutions), []
    seconds, size = time_limit or limits.SUBMISSION_SECONDS, size_limit or limits.SUBMISSION_BYTES
    with _client(cluster) as client, progress("judging") as tick:
        for entry in batch.entries(testcases, solutions, client, jobs, seconds, size, flags):
            done.append(entry)
            if tick:
                tick(len(done), total)
            if form == "jsonl":
                terminal.write(json.dumps(asdict(entry)) + "\n")
                sys.stdout.flush()
            else:
                on = f" on {entry.testcase}" * (len(testcases) > 1)
                news = f"{entry.solution}{on}: {_with_warnings(entry.message, entry)}"
                terminal.write(f"[{len(done)}/{total}] {printable(news)}\n", err=True)
                sys.stderr.flush()
    ranked = rank(done)
    if form == "json":
        click.echo(json.dumps([asdict(entry) for entry in ranked], indent=1))
    elif form != "jsonl":
        (_print_csv if form == "csv" else _print_tables)(ranked)
    return 0 if all(entry.accepted for entry in done) else WRONG_VALUES
