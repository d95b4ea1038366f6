"""Reads the text of a testcase. Blocks in the official form are read in bulk."""

from collections.abc import Iterator
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import depth
from vsm.arch.statements import DataLine, DebugGet, DebugSet, HostLine, Statement
from vsm.engine import debug
from vsm.engine.cells import ALL, Cells, Store, location_array
from vsm.judge.compare import Expectation, expectation
from vsm.judge.notes import parse_notes
from vsm.syntax import bulk
from vsm.syntax.parse import parse_line
from vsm.text.diagnostics import Diagnostic, InputError, Problem
from vsm.text.source import INSERTION_MARKER, OUTPUT_MARKER, Source

_MARKERS = INSERTION_MARKER, OUTPUT_MARKER
_MARKER_START = "# ======= "  # of both


class Block(NamedTuple):
    """The data lines between two comment lines: one tensor."""

    header: int  # the line of the comment before it, or 0
    texts: list[str]
    lines: list[int]

    @property
    def comments(self) -> list[str]:
        return [text.partition("#")[2] for text in self.texts]


class OutputLines(NamedTuple):
    """Consecutive output lines that read one memory."""

    block: Block
    cells: Cells
    expectations: list[Expectation]


class Stretch(NamedTuple):
    """Whole lines of a testcase. They are split only on demand, since there can be millions."""

    first: int  # the number of the first
    start: int  # where they stand in the text
    stop: int

    def text(self, source: Source) -> str:
        return source.text[self.start : self.stop].removesuffix("\n")


class Parts(NamedTuple):
    inputs: Stretch
    suffix: Stretch
    outputs: Stretch


def _markers(source: Source) -> dict[str, Stretch]:
    """The line that holds each marker, and after it only blanks."""
    text, stop = source.text, 0
    found: dict[str, Stretch] = {}
    while (start := text.find(_MARKER_START, stop)) >= 0:
        stop = text.find("\n", start) + 1 or len(text)
        if text[start - 1 : start] not in ("", "\n") or text[start:stop].rstrip() not in _MARKERS:
            continue
        line = Stretch(source.line_at(start), start, stop)
        if found.setdefault(line.text(source).rstrip(), line) is not line:
            raise InputError(source.diagnose(line.first, Problem("J1", "this marker occurs twice")))
    return found


def find_parts(source: Source) -> Parts:
    found = _markers(source)
    if INSERTION_MARKER not in found:
        for number, text in enumerate(source.lines, 1):
            if "INSERTED" in text and "=======" in text:
                message = f"this line must read exactly `{INSERTION_MARKER}`"
                raise InputError(source.diagnose(number, Problem("J1", message)))
        message = f"this is not a testcase: it lacks the line `{INSERTION_MARKER}`"
        advice = "the testcase comes first: `vsm judge TESTCASE SOLUTION`"
        if len(source.lines) == 1 and source.text.endswith((".vsm", ".xz")):
            advice = "this looks like a file name, which `vsm.Testcase.load` takes"
        raise InputError(Diagnostic("J1", message, source.name, help=advice))
    insertion = found[INSERTION_MARKER]
    output = found.get(OUTPUT_MARKER, insertion)  # the testcases of 2024 have no such marker
    if output.first < insertion.first:
        problem = Problem("J1", "the Output marker stands before the place of the solution")
        raise InputError(source.diagnose(output.first, problem))
    return Parts(
        Stretch(1, 0, insertion.start),
        Stretch(insertion.first + 1, insertion.stop, output.start),
        Stretch(output.first + 1, output.stop, len(source.text)),
    )


def blocks(source: Source, part: Stretch) -> Iterator[Block]:
    texts = part.text(source).split("\n")
    header, start = 0, 0
    gaps: set[int] = set()
    for index in [*(k for k, text in enumerate(texts) if text[:1] not in ("d", "r")), len(texts)]:
        rest = texts[index].strip() if index < len(texts) else "#"
        if not rest:
            gaps.add(index)
        elif rest[0] == "#":
            kept = (
                [k for k in range(start, index) if k not in gaps] if gaps else range(start, index)
            )
            if kept:
                yield Block(header, [texts[k] for k in kept], [part.first + k for k in kept])
            header, start = part.first + index, index + 1
            gaps.clear()


def _bulk(block: Block) -> Store | None:
    """The cells of a block that takes the fast path as a whole, with any words that it writes."""
    runs = list(bulk.runs("\n".join(block.texts)))
    heads, lines = {run.head for run in runs}, sum(len(run.addresses) for run in runs)
    if len(heads) != 1 or lines != len(block.texts):
        return None
    cells, words = zip(*map(debug.run_store, runs), strict=True)
    addresses = np.concatenate([each.addresses for each in cells])
    locations = np.concatenate([each.locations for each in cells])
    return Store(Cells(runs[0].place, 2, addresses, locations), np.concatenate(words))


def statements(source: Source, block: Block) -> Iterator[tuple[Statement | None, int]]:
    for text, number in zip(block.texts, block.lines, strict=True):
        content, problems = parse_line(text)
        if problems and content is None:
            raise InputError(source.diagnose(number, problems[0]))
        yield content if isinstance(content, DataLine) else None, number


def input_stores(source: Source, block: Block) -> list[Store]:
    if (store := _bulk(block)) and store.words.size:
        return [store]
    writes = []
    for statement, number in statements(source, block):
        if not (
            isinstance(statement, DebugSet)
            or (isinstance(statement, HostLine) and statement.letter == "r")
        ):
            problem = Problem("J3", "the input part of a testcase holds `d set` and `r` lines only")
            raise InputError(source.diagnose(number, problem))
        writes.append(statement)
    return list(debug.stores(writes))


def inputs(source: Source, part: Stretch) -> Iterator[Store]:
    """What all blocks of the part write. Only the lines between the runs are split."""
    number, position = part.first, part.start
    writing = (run for run in bulk.runs(source.text, part.start, part.stop) if run.payload)
    for run in chain(writing, [None]):
        between = Stretch(number, position, run.start if run else part.stop)
        for block in blocks(source, between):
            yield from input_stores(source, block)
        if run:
            yield debug.run_store(run)
            number += source.text.count("\n", position, run.start) + len(run.addresses)
            position = run.stop


def _output_cells(source: Source, block: Block) -> Iterator[Cells]:
    store = _bulk(block)
    cells = store.cells if store and not store.words.size else None
    if cells and (cells.locations[:, : depth(PLACES[cells.place].level)] != ALL).all():
        yield cells
        return
    targets = []
    for statement, number in statements(source, block):
        if not (
            isinstance(statement, DebugGet)
            and statement.dump_lines == 1
            and statement.target.length == 2
            and PLACES[statement.target.place].kind != "matrix"
        ):
            advice = (
                "a solution goes in a file of its own, and suffix code before the Output marker"
            )
            message = (
                "each output line of a testcase is a `d getd` of one long word at one location"
            )
            raise InputError(source.diagnose(number, Problem("J3", message, help=advice)))
        targets.append(statement.target)
    for place, group in groupby(targets, lambda target: target.place):
        run = list(group)
        yield Cells(
            place, 2, np.array([t.address for t in run]), location_array([t.location for t in run])
        )


def outputs(source: Source, block: Block) -> Iterator[OutputLines]:
    start = 0
    for cells in _output_cells(source, block):
        count = len(cells.addresses)
        part = Block(
            block.header, block.texts[start : start + count], block.lines[start : start + count]
        )
        rows, units = np.arange(count), np.ones(count, int)
        tensors = parse_notes(part.comments, part.lines, source)
        yield OutputLines(
            part, cells, [expectation(n, cells, rows, units, part.lines, source) for n in tensors]
        )
        start += count
