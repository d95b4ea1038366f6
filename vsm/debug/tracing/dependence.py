"""Which lanes of an op's inputs make a lane of its result: each kind of op, run backward on labels.

`vsm why` and the trace both ask here. A conversion to block floats counts lane by lane,
though its exponent is that of the whole block.
"""

from collections.abc import Callable
from math import prod

import numpy as np

from vsm.arch import FORWARDS, MAU
from vsm.arch.chip import CYCLES, L1B_PES, PES
from vsm.arch.formats import FLOATS, WIDTHS, lane_count
from vsm.arch.statements import Mask
from vsm.arith.lanes import Array
from vsm.engine.operation import operation_of
from vsm.engine.shape import columns
from vsm.ir.flow import lane_bits
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.ports import NARROW
from vsm.ir.spaces import SPACES

_HALF, _LONG = 16, 64


def fitted(labels: Array, parts: int) -> Array:
    """The first parts of a bus, in which missing ones have no labels."""
    if labels.shape[1] >= parts:
        return labels[:, :parts]
    found = np.zeros((len(labels), parts, labels.shape[2]), np.uint16)
    found[:, : labels.shape[1]] = labels
    return found


def _lanes(labels: Array, width: int, count: int) -> Array:
    """[beat, lane, column]"""
    grouped = fitted(labels, count * width // _HALF).reshape(len(labels), count, width // _HALF, -1)
    return np.asarray(np.bitwise_or.reduce(grouped, axis=2))


def _halves(lanes: Array, width: int) -> Array:
    return lanes.repeat(width // _HALF, axis=1)


def _whole_lanes(labels: Array, width: int, bits: int) -> Array:
    return _halves(_lanes(labels, width, bits // width), width)


def _lane_wise(op: Op, result: Array) -> list[Array]:
    computed = _whole_lanes(result, max(lane_bits(op), _HALF), _LONG)
    passed = fitted(result, 2 * op.words)[:, _LONG // _HALF :]
    return [np.concatenate([computed, passed], axis=1), *[computed] * (len(op.inputs) - 1)]


def _blocks(op: Op, result: Array) -> list[Array]:
    return [_whole_lanes(result, WIDTHS[op.precision], 32 * op.words)]


def _multiply_add(op: Op, result: Array) -> list[Array]:
    (addend, form), count = operation_of(op).forms, lane_count(op.precision)
    lanes, width = _lanes(result, form.width, count), FLOATS[op.precision].width
    by_pe = lanes.reshape(CYCLES, count, PES, -1) * np.isin(range(PES), op.pes)[:, None]
    ports = {"c": _halves(lanes, addend.width)}
    if op.kind == Kind.VECTOR:
        ports["a"] = ports["b"] = _halves(by_pe.reshape(lanes.shape), width)
    else:  # a lane is one row times the vector, and both lie across the PEs of the MAB
        parts = (width if op.precision == "f" else _LONG) // _HALF
        vector = np.bitwise_or.reduce(by_pe, axis=(1, 2))
        rows = np.bitwise_or.reduce(by_pe, axis=0).swapaxes(0, 1).reshape(PES * count, -1)
        ports["a"], ports["M"] = (np.tile(each[:, None], (parts, PES)) for each in (vector, rows))
    return [ports[port] for port in op.ports]


def _transpose(op: Op, result: Array) -> list[Array]:
    width, count = FLOATS[op.precision].width, lane_count(op.precision)
    lanes = _lanes(result, width, count * len(op.values) // CYCLES)
    lanes = lanes.reshape(len(op.values), count, PES, -1)  # [column, lane, PE, MAB]
    elements = np.zeros((PES, count, count, PES, lanes.shape[-1]), np.uint16)
    for column, own in zip(op.values, lanes, strict=True):
        elements[:, :, column % count, column // count] |= own.swapaxes(0, 1)
    return [_halves(elements.reshape(PES * count, count, -1), width)]


def _copy(op: Op, result: Array) -> list[Array]:
    (source,) = op.inputs
    if source.taps and op.unit in FORWARDS:  # from the order of the PEs' columns into the lanes'
        result = result[..., columns(result.shape[-1] // L1B_PES).ravel()]
    if op.rounds:
        result = _halves(_lanes(result, NARROW.target.width, NARROW.lanes), NARROW.source.width)
    else:
        result = _whole_lanes(result, WIDTHS[op.precision] if op.tree else _HALF, 32 * op.words)
    if source.taps and op.tree:
        nodes = result.reshape(*result.shape[:2], len(source.taps.members) // prod(op.tree), -1)
        result = nodes.repeat(prod(op.tree), axis=2).reshape(*result.shape[:2], -1)
    return [result]


_KINDS: dict[Kind, Callable[[Op, Array], list[Array]]] = {
    Kind.LITERAL: lambda op, result: [],
    Kind.LANES: _lane_wise,
    Kind.BLOCKS: _blocks,
    Kind.VECTOR: _multiply_add,
    Kind.MATRIX: _multiply_add,
    Kind.TRANSPOSE: _transpose,
    Kind.COPY: _copy,
}


def _unconverted(labels: Array, source: Access) -> Array:
    if convert := source.convert:
        labels = _halves(_lanes(labels, convert.target.width, convert.lanes), convert.source.width)
    words = SPACES[source.space].words if source.space in SPACES else 1
    return fitted(labels, 2 * source.width * words)


def of_inputs(op: Op, result: Array) -> list[Array]:
    """The labels of each input's bus, from those of the result."""
    return list(map(_unconverted, _KINDS[op.kind](op, result), op.inputs))


def behind_flags(op: Op, flags: Array) -> Array:
    """The labels of the result, from those of the flags that it raises."""
    if op.unit == MAU and op.precision == "h":
        return _halves(flags, operation_of(op).forms[1].width)
    if op.unit == MAU:
        return flags
    return _whole_lanes(flags, WIDTHS[op.precision], _LONG) if op.flag else 0 * flags


def of_mask(mask: Mask, space: str, labels: Array, first_word: int = 0) -> Array:
    """The labels of a mask's flags, from those of the half words that it enables or not."""
    selectors = np.frombuffer(mask.selectors(space), np.uint8)[2 * first_word :]
    labels = fitted(labels, len(selectors))
    flags = [np.bitwise_or.reduce(labels[:, selectors & bit != 0], axis=1) for bit in (8, 4, 2, 1)]
    return np.stack(flags, axis=1)
