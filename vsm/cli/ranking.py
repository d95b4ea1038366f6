"""`vsm judge` with many solutions or testcases."""

import csv
import io
import json
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import click

from vsm.cli import terminal
from vsm.cli.main import WRONG_VALUES
from vsm.judge import batch
from vsm.judge.entry import Entry, rank
from vsm.judge.folders import files_below
from vsm.judge.testcase import Options
from vsm.text import limits
from vsm.text.diagnostics import Diagnostic, InputError, counted, printable
from vsm.text.progress import progress

_COLUMNS = ("testcase", "rank", "solution", "status", "score", "bytes", "seconds", "message")
_CONNECT_SECONDS = 10


def _expand(paths: Sequence[str]) -> tuple[list[str], int]:
    """The files to judge, and how many were skipped. Each of those is named on stderr."""
    found: list[str] = []
    named, skipped = set(map(os.path.abspath, paths)), set()
    for path in paths:
        inside = dict(files_below(path)) if os.path.isdir(path) else {path: None}
        for name, reason in sorted(inside.items()):
            if reason is None:
                found.append(name)
            elif name not in skipped and os.path.abspath(name) not in named:
                skipped.add(name)
                terminal.write(f"skipped {printable(name)}: {reason}\n", err=True)
        if None not in inside.values():
            raise InputError(Diagnostic("T1", "the folder holds no .vsm file", path))
    return list(dict.fromkeys(found)), len(skipped)


@contextmanager
def connected(address: str | None) -> Iterator[object]:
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


def print_csv(rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    terminal.write(text.getvalue())


def _print_entries(entries: list[Entry]) -> None:
    rows = ([*(getattr(x, name) for name in _COLUMNS), "; ".join(x.warnings)] for x in entries)
    print_csv([[*_COLUMNS, "warnings"], *rows])


def limits_of(time_limit: float | None, size_limit: int | None) -> tuple[float, int]:
    return time_limit or limits.SUBMISSION_SECONDS, size_limit or limits.SUBMISSION_BYTES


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
    (testcases, no_testcases), (solutions, no_solutions) = _expand([testcase]), _expand(paths)
    total, done = len(testcases) * len(solutions), []
    seconds, size = limits_of(time_limit, size_limit)
    with connected(cluster) as client, progress("judging") as tick:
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
        (_print_entries if form == "csv" else _print_tables)(ranked)
    if skipped := no_testcases + no_solutions:  # their names have scrolled away by now
        terminal.write(f"skipped {counted(skipped, 'path')}, named at the start\n", err=True)
    return 0 if all(entry.accepted for entry in done) else WRONG_VALUES
