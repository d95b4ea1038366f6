"""What each kind of op computes, in numpy. This is the specification of the other engines."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vsm.arch import FORWARDS
from vsm.arch.chip import BUS_WORDS, CYCLES, PES
from vsm.arch.formats import FLOATS, HALF, WIDTHS, lane_count
from vsm.arith import alu, blocks, lanes, mau, reductions
from vsm.arith.floats import narrow_bus, widen_bus
from vsm.arith.lanes import Array
from vsm.arith.masks import enables
from vsm.engine import access
from vsm.engine.access import Write
from vsm.engine.operation import operation_of
from vsm.engine.shape import lanes_by_column
from vsm.engine.state import State
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import FLAGS, SPACES


class Outcome(NamedTuple):
    """What an op has computed. Nothing is written yet."""

    result: Array  # a bus, whose missing words are zero
    flags: Array | None = None  # [cycle, 1, PE], if an output takes them
    malformed: Array | None = None  # [cycle, 1, MAB], if a product met a malformed block


def evaluate(state: State, op: Op) -> Outcome:
    width = WIDTHS[op.precision or "l"]
    inputs = [_converted(access.read(state, each, width), each) for each in op.inputs]
    outcome = _KINDS[op.kind](state, op, inputs)
    if not op.flush:
        return outcome
    kept = enables(op.flush.selectors(), access.flags(state, op.flush), outcome.result.shape[1])
    return outcome._replace(result=outcome.result & kept)


def writes(state: State, op: Op, outcome: Outcome) -> list[Write]:
    """One for each output."""
    found = []
    for output in op.outputs:
        if output.space == FLAGS:
            raised = 0 if outcome.flags is None else outcome.flags
            values = raised & access.flags(state, output.mask)
        else:
            stop = output.first_word + output.width * SPACES[output.space].words
            values = lanes.words(outcome.result, stop)[:, output.first_word :]
        found.append(Write(access.reach(state, output), values, access.enabled(state, output)))
    return found


def commit(state: State, pending: Sequence[Write]) -> None:
    """Cycle by cycle. That matters only under a mask, or where two writes share a space."""
    spaces = [write.where.space for write in pending]
    ordered = [w for w in pending if w.enable is not None or spaces.count(w.where.space) > 1]
    for write in pending:
        if not any(write is each for each in ordered):
            write.apply(state)
    for cycle in range(CYCLES):
        for write in ordered:
            write.apply(state, slice(cycle, cycle + 1))


def _converted(bus: Array, source: Access) -> Array:
    convert = source.convert
    if convert is None:
        return bus
    if convert.target == HALF:
        return narrow_bus(bus)
    return widen_bus(bus, convert.target, convert.lanes, convert.keeps)


def _takes_flags(op: Op) -> bool:
    return any(output.space == FLAGS for output in op.outputs)


def _blank(state: State) -> Array:
    return np.empty((CYCLES, BUS_WORDS, state.shape.pe_count), np.uint32)


def _filled(state: State, words: Sequence[int]) -> Array:
    """The same words in every PE and cycle."""
    shape = CYCLES, len(words), state.shape.pe_count
    return np.broadcast_to(np.array(words, np.uint32)[:, None], shape).copy()


def _in_lanes(state: State, value: int, width: int) -> Array:
    row = np.full((32 * BUS_WORDS // width, 1), value, lanes.UNSIGNED[width])
    return _filled(state, lanes.join(row, width).ravel().tolist())


def _literal(state: State, op: Op, inputs: list[Array]) -> Outcome:
    return Outcome(_filled(state, op.values))


def _lane_wise(state: State, op: Op, inputs: list[Array]) -> Outcome:
    kind, x, y = alu.LaneType(op.precision, op.unsigned), inputs[0], inputs[-1]
    result = lanes.words(x, op.words).copy()  # the second long word passes through
    operands = alu.lane_wise(op.function, kind, x, y, result)
    if not (op.flag and _takes_flags(op)):
        return Outcome(result)
    return Outcome(result, lanes.flag_bits(alu.FLAGS[op.flag](kind, *operands), kind.width // 16))


def _blocks(state: State, op: Op, inputs: list[Array]) -> Outcome:
    result, (keep, extended) = _blank(state), op.values
    blocks.to_blocks(op.precision, keep, bool(extended), inputs[0], result)
    return Outcome(result)


def _multiply_add(state: State, op: Op, inputs: list[Array]) -> Outcome:
    operation, result, malformed = operation_of(op), _blank(state), None
    ports = {"c": result[:, :0]} | dict(zip(op.ports, inputs, strict=True))
    if op.kind == Kind.MATRIX:
        marks = np.empty((CYCLES, 1, result.shape[-1] // PES), np.uint32)
        mau.matrix_fma(operation, ports["M"], ports["a"], ports["c"], result, marks)
        malformed = marks if marks.any() else None
    else:
        form = FLOATS[op.precision]
        b = ports["b"] if "b" in ports else _in_lanes(state, form.one, form.width)
        mau.vector_fma(operation, ports["a"], b, ports["c"], result)
    return Outcome(result, mau.flags(operation, result) if _takes_flags(op) else None, malformed)


def _transpose(state: State, op: Op, inputs: list[Array]) -> Outcome:
    width, count = FLOATS[op.precision].width, lane_count(op.precision)
    pes, within = np.divmod(np.reshape(op.values, (CYCLES, -1)), count)
    # [PE that gets the row, its lane, lane that holds the column, that PE, MAB]
    elements = lanes.split(inputs[0], width, count).reshape(PES, count, count, PES, -1)
    chosen = elements[:, :, within, pes].transpose(2, 3, 1, 0, 4)
    return Outcome(lanes.join(chosen.reshape(CYCLES, -1, state.shape.pe_count), width))


def _copy(state: State, op: Op, inputs: list[Array]) -> Outcome:
    (source,), (bus,) = op.inputs, inputs
    bus = lanes.words(bus, BUS_WORDS if op.rounds else op.words)
    if source.negate:
        width = WIDTHS[op.precision]
        bus = bus ^ _in_lanes(state, 1 << (width - 1), width)[:, : op.words]
    if source.taps and op.tree:
        bus = _reduced(op, bus, len(source.taps.members))
    if source.taps and op.unit in FORWARDS:  # a lane for each PE: into the order of their columns
        bus = bus[..., lanes_by_column(state.shape.l1b_count)]
    return Outcome(bus)


def _reduced(op: Op, bus: Array, count: int) -> Array:
    """`count` lanes pass through the levels of the tree. Only the last one narrows."""
    for level, inputs in enumerate(op.tree, 1):
        count //= inputs
        nodes = np.moveaxis(bus.reshape(*bus.shape[:2], count, inputs, -1), 3, 0)
        nodes = nodes.reshape(inputs, *bus.shape[:2], -1)
        if op.rounds and level == len(op.tree):
            return reductions.narrowing_node(op.function, op.precision, nodes)
        bus = reductions.node(op.function, op.precision, nodes)
    return bus


_KINDS: dict[Kind, Callable[[State, Op, list[Array]], Outcome]] = {
    Kind.LITERAL: _literal,
    Kind.LANES: _lane_wise,
    Kind.BLOCKS: _blocks,
    Kind.VECTOR: _multiply_add,
    Kind.MATRIX: _multiply_add,
    Kind.TRANSPOSE: _transpose,
    Kind.COPY: _copy,
}

# glibc hands large temporaries back to the system after each step, until it has seen a larger
# block freed. Without this, numpy arithmetic spends most of its time in page faults.
np.empty(16 << 20, np.uint8)
