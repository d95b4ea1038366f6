"""The blocks of a testcase as tensors, and the checks that its parts agree with each other."""

import re
from collections.abc import Iterator

import numpy as np

from vsm.arith.lanes import Array
from vsm.core.diagnostics import Diagnostic, InputError, Problem
from vsm.core.source import Source
from vsm.core.statements import Statement
from vsm.emu.cells import ALL, Cells
from vsm.judge import reader
from vsm.judge.layout import parse_layout
from vsm.judge.notes import Notes, parse_notes
from vsm.judge.reader import Block
from vsm.judge.writer import Tensor

_HEADER = re.compile(r"# =+ (In|Out)\([0-9]+\):([^=]*)=+")


def notes_of(source: Source, block: Block) -> list[Notes]:
    return parse_notes(block.comments, block.lines, source)


def _first_cells(source: Source, block: Block, is_input: bool) -> Cells:
    if is_input:
        return reader.input_stores(source, block)[0].cells
    return next(reader.outputs(source, block)).cells


def _native(notes: Notes) -> Array | str:
    values = notes.tensor()
    if notes.dtype.kind == "string":
        return "".join(map(chr, values.ravel()))
    return values.astype(notes.dtype.decode(notes.dtype.unpack(np.zeros(2))).dtype)


def _tensor(source: Source, block: Block) -> Tensor | None:
    header = _HEADER.match(source.line(block.header))
    if not header:
        return None
    notes = notes_of(source, block)[0]
    try:
        layout = parse_layout(header[2])
        values = _native(notes)
    except (ValueError, OverflowError) as error:
        raise InputError(source.diagnose(block.header, Problem("J4", str(error)))) from None
    base = int(_first_cells(source, block, header[1] == "In").addresses.min())
    atol, rtol = (float(each.max(initial=0)) for each in (notes.atol, notes.rtol))
    return Tensor(str(layout), values, base=base, dtype=notes.dtype.name, atol=atol, rtol=rtol)


def tensors(source: Source, part: range) -> list[Tensor]:
    found = (_tensor(source, block) for block in reader.blocks(source, part))
    return [tensor for tensor in found if tensor]


def input_statements(source: Source) -> Iterator[Statement]:
    for block in reader.blocks(source, reader.find_parts(source).inputs):
        yield from (statement for statement, _ in reader.statements(source, block) if statement)


def _payload_mismatch(source: Source, block: Block) -> int | None:
    """The first line whose payload is not what its `values=` says."""
    stores = reader.input_stores(source, block)
    if sum(len(store.words) for store in stores) != len(block.lines) or any(
        s.cells.length != 2 for s in stores
    ):
        return None
    words = np.concatenate([store.words for store in stores])
    for notes in notes_of(source, block):
        lanes = np.minimum(notes.lanes, notes.dtype.lanes - 1)
        stored = notes.dtype.decode(notes.dtype.unpack(words)[notes.entries, lanes])
        differs = np.asarray(stored.astype(notes.values.dtype) != notes.values, bool)
        if notes.dtype.kind == "float":  # some generators print six digits only
            differs = ~np.isclose(stored, notes.values, rtol=1e-5, atol=0)
        if differs.any():
            return block.lines[int(notes.entries[differs][0])]
    return None


def _layout_mismatch(source: Source, block: Block, is_input: bool) -> int | None:
    """The first line that does not stand where the block's header puts its elements."""
    tensor = _tensor(source, block)
    if tensor is None:
        return None
    notes, cells = notes_of(source, block)[0], _first_cells(source, block, is_input)
    try:
        wanted, rows, lanes = parse_layout(tensor.layout).placement(
            notes.shape, notes.dtype, tensor.base, is_input
        )
    except ValueError:
        return block.header
    if wanted.place != cells.place or len(cells.addresses) != len(block.lines):
        return block.header
    elements = np.ravel_multi_index(tuple(notes.indices.T), notes.shape)
    ours, theirs = wanted.locations[rows[elements]], cells.locations[notes.entries]
    differs = ((ours != theirs) & (ours != ALL) & (theirs != ALL)).any(axis=1)
    differs |= wanted.addresses[rows[elements]] != cells.addresses[notes.entries]
    differs |= lanes[elements] != notes.lanes
    return block.lines[int(notes.entries[differs][0])] if differs.any() else None


def inconsistencies(source: Source) -> Iterator[Diagnostic]:
    """Warnings about comments and headers, which judging itself never reads."""
    parts = reader.find_parts(source)
    for part in parts.inputs, parts.outputs:
        for block in reader.blocks(source, part):
            is_input = part is parts.inputs
            findings = {
                "the payload is not what `values=` lists": is_input
                and _payload_mismatch(source, block),
                "the data lines are not where the header's layout puts them": _layout_mismatch(
                    source, block, is_input
                ),
            }
            for message, line in findings.items():
                if line:
                    yield source.diagnose(line, Problem("W7", message), "warning")
