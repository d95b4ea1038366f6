"""The blocks of a testcase as tensors, and the checks that its parts agree with each other."""

import re
from collections.abc import Iterator
from math import prod

import numpy as np

from vsm.arch.statements import Statement
from vsm.arith.lanes import Array
from vsm.engine.cells import ALL, Cells
from vsm.judge import reader
from vsm.judge.notes import TOLERANCE, Notes, parse_notes, tolerance_text
from vsm.judge.reader import Block
from vsm.judge.writer import Tensor
from vsm.tensors.layout import TensorLayout, parse_layout
from vsm.tensors.placement import Placement
from vsm.text.diagnostics import Diagnostic, InputError, Problem
from vsm.text.source import Source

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


def layout_text(source: Source, block: Block) -> str:
    """As the block's header spells it, if it has one."""
    header = _HEADER.match(source.line(block.header))
    return header[2].strip() if header else ""


def _layout(source: Source, block: Block) -> TensorLayout | None:
    header = _HEADER.match(source.line(block.header))
    try:
        return parse_layout(header[2]) if header else None
    except ValueError as error:
        raise InputError(source.diagnose(block.header, Problem("J4", str(error)))) from None


def _tensor(source: Source, block: Block) -> Tensor | None:
    layout = _layout(source, block)
    if not layout:
        return None
    notes, is_input = notes_of(source, block)[0], " In(" in source.line(block.header)
    try:
        values = _native(notes)
    except (ValueError, OverflowError) as error:
        raise InputError(source.diagnose(block.header, Problem("J4", str(error)))) from None
    base = int(_first_cells(source, block, is_input).addresses.min())
    atol, rtol = (float(each.max(initial=0)) for each in (notes.atol, notes.rtol))
    return Tensor(str(layout), values, base=base, dtype=notes.dtype.name, atol=atol, rtol=rtol)


def tensors(source: Source, part: reader.Stretch) -> list[Tensor]:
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
        placement = Placement(parse_layout(tensor.layout), notes.shape, notes.dtype, tensor.base)
        keys, lanes = placement.locate(np.ravel_multi_index(tuple(notes.indices.T), notes.shape))
    except ValueError:
        return block.header
    wanted = placement.cells(keys, is_input)
    if wanted.place != cells.place or len(cells.addresses) != len(block.lines):
        return block.header
    ours, theirs = wanted.locations, cells.locations[notes.entries]
    differs = ((ours != theirs) & (ours != ALL) & (theirs != ALL)).any(axis=1)
    differs |= wanted.addresses != cells.addresses[notes.entries]
    differs |= lanes != notes.lanes
    return block.lines[int(notes.entries[differs][0])] if differs.any() else None


def _uncovered(source: Source, block: Block) -> str:
    """What the header of an output promises and its lines leave out.

    Spare lanes count as padding. Whole long words do only if the header gives a shape.
    """
    layout = _layout(source, block)
    if not layout:
        return ""
    listed = [e.notes for o in reader.outputs(source, block) for e in o.expectations]
    fitting = [notes for notes in listed if notes.indices.shape[1] == len(layout.axes)]
    indices = np.concatenate([np.zeros((0, len(layout.axes)), int), *(n.indices for n in fitting)])
    shape = layout.shape or tuple((indices.max(axis=0, initial=0) + 1).tolist())
    checked = len(np.unique(indices[(indices < shape).all(axis=1)], axis=0))
    if checked < prod(shape):
        return f"the lines check {checked:,} of the {prod(shape):,} values of shape {list(shape)}"
    lines = sum(len(np.unique(notes.entries)) for notes in fitting)
    if not layout.shape and lines < layout.long_words:
        return f"the lines check {lines:,} of the layout's {layout.long_words:,} long words"
    return ""


def _lost_tolerance(block: Block) -> tuple[int, str] | None:
    """The first line whose tolerances the vendor's judge would not apply as they are written."""
    texts = list(map(tolerance_text, block.comments))
    written = {text: TOLERANCE.findall(text) for text in set(texts)}
    meant = {t: {k: float(v) for k, v in pairs if float(v)} for t, pairs in written.items()}
    for text, line in zip(texts, block.lines, strict=True):
        if [name for name, _ in written[text]] == ["r", "a"]:
            return line, "the vendor's judge drops a tolerance unless `atol` precedes `rtol`"
        if meant[text] != meant[texts[0]]:
            return line, "the vendor's judge applies the first line's tolerances to this one too"
    return None


def _findings(source: Source) -> Iterator[tuple[int, str, str]]:
    """Each with its line, message and code."""
    parts = reader.find_parts(source)
    inputs, outputs = (list(reader.blocks(source, part)) for part in (parts.inputs, parts.outputs))
    for block in inputs:
        if line := _payload_mismatch(source, block):
            yield line, "the payload is not what `values=` lists", "W7"
    for block in inputs + outputs:
        if line := _layout_mismatch(source, block, block.lines[0] < parts.suffix.first):
            yield line, "the data lines are not where the header's layout puts them", "W7"
    for block in outputs:
        if message := _uncovered(source, block):
            yield block.header, message, "J6"
        if lost := _lost_tolerance(block):
            yield *lost, "J7"
    followed = {block.header for block in outputs}
    for line in range(parts.outputs.first, len(source.lines) + 1):
        if line not in followed and _HEADER.match(source.line(line)):
            yield line, "no output line follows this header directly", "J6"


def inconsistencies(source: Source) -> Iterator[Diagnostic]:
    """Warnings about what would mislead a solver, or the vendor's judge."""
    for line, message, code in sorted(_findings(source)):
        yield source.diagnose(line, Problem(code, message), "warning")
