"""The tensors of a testcase under the names that messages give them, with their places."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vsm.arch.statements import DataLine
from vsm.engine.cells import Cells
from vsm.judge import reader
from vsm.judge.blocks import layout_text, notes_of
from vsm.judge.compare import Expectation, expectation
from vsm.judge.notes import Notes
from vsm.judge.reader import Block
from vsm.judge.testcase import Testcase, sections_of
from vsm.text.diagnostics import InputError
from vsm.text.source import Source

_MOST_TENSORS = 64  # in one block


class Content(NamedTuple):
    name: str  # such as `In(0)`
    layout: str  # from its header, if it has one
    listed: Expectation  # the values, and where each lies


def _apart(notes: Notes) -> Iterator[Notes]:
    """With no header between them, a tensor starts where the indices return to zero."""
    zero = np.asarray(~notes.indices.any(axis=1))
    cuts = np.flatnonzero(zero[1:] & ~zero[:-1]) + 1
    if len(cuts) >= _MOST_TENSORS:  # some files start again on each line, so their values count up
        cuts, notes = cuts[:0], notes._replace(indices=np.arange(len(zero))[:, None])
    for arrays in zip(*(np.split(each, cuts) for each in notes[1:]), strict=True):
        yield Notes(notes.dtype, *arrays)


def _listed(source: Source, block: Block, has_header: bool) -> Iterator[Expectation]:
    """Lines that list no values, or that fill several memories at once, make no tensor."""
    every = [store.cells for store in reader.input_stores(source, block)]
    if len({each[:2] for each in every}) > 1:
        return
    arrays = map(np.concatenate, list(zip(*every, strict=True))[2:])
    cells, units = Cells(every[0].place, every[0].length, *arrays), np.ones(len(block.lines), int)
    if len(cells.addresses) != len(units):
        lines = (each for each, _ in reader.statements(source, block))
        units = np.array([each.target.count for each in lines if isinstance(each, DataLine)])
    for notes in notes_of(source, block):
        for tensor in [notes] if has_header else _apart(notes):
            if len(tensor.values):
                yield expectation(tensor, cells, units.cumsum() - units, units, block.lines, source)


def inputs_of(testcase: Testcase) -> list[Content]:
    source, parts, _ = sections_of(testcase)
    found: list[Content] = []
    for block in reader.blocks(source, parts.inputs):
        layout = layout_text(source, block)
        try:
            listed = list(_listed(source, block, bool(layout)))
        except InputError:  # the judge does not read these comments, so they may say anything
            continue
        found += [Content(f"In({k})", layout, each) for k, each in enumerate(listed, len(found))]
    return found


def outputs_of(testcase: Testcase) -> list[Content]:
    """In the order of a verdict's comparisons."""
    source, _, outputs = sections_of(testcase)
    pairs = [(layout_text(source, o.block), each) for o in outputs for each in o.expectations]
    return [Content(f"Out({k})", *pair) for k, pair in enumerate(pairs)]
