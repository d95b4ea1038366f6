"""Transfers between L1BM and the PEs, and the turnaround register (SDM 3.6.8)."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from vsm import isa
from vsm.arith import lanes, reductions
from vsm.arith.floats import narrow_bus, widen_bus
from vsm.arith.lanes import Array
from vsm.engine.ports import Binder
from vsm.engine.state import State
from vsm.isa import COLLECT, EMIT, PLACES
from vsm.isa.chip import BUS_WORDS, CYCLES, MABS, PES
from vsm.isa.formats import HALF, SINGLE
from vsm.isa.statements import NOWRITE, Expression, Operand, Step
from vsm.isa.transfers import LOW_OFFSET, l1bm_rate, l1bm_shape, l1bm_side, l1bm_streams

# A turnaround read with no transfer beside it overwrites the register like this expression.
OVERWRITE = Expression(isa.opcode("l1bmm@"), (Operand("lbf"),), (Operand("bi", 2),))


@lru_cache(maxsize=256)
def slots(streams: int, length: int, shift: int, mabs: tuple[int, ...]) -> Array:
    """[PE, MAB]: where a PE's long word lies within one cycle of a transfer."""
    stream = (np.array(mabs) + shift) % MABS * streams // MABS
    return np.asarray(np.arange(PES)[:, None] + stream * PES * length // 2)


@lru_cache(maxsize=256)
def _word_offsets(rate: int, streams: int, length: int, shift: int, mabs: tuple[int, ...]) -> Array:
    cycle, word = np.ogrid[:CYCLES, :length]
    within = slots(streams, length, shift, mabs) * (rate > 1)
    return np.asarray(
        (2 * (rate * cycle + LOW_OFFSET * (word // 2)) + word % 2)[..., None, None] + 2 * within
    )


def rows(expression: Expression, mabs: tuple[int, ...]) -> Array:
    """[cycle, word, PE, MAB]: the rows of the L1BM array that these MABs read or write."""
    side, (streams, length, shift) = l1bm_side(expression), l1bm_shape(expression)
    rate = l1bm_rate(expression.opcode, side)
    offsets = _word_offsets(
        rate, streams, length, -shift if expression.unit == EMIT else shift, mabs
    )
    return np.asarray((offsets + 2 * side.address) & (2 * PLACES["b"].size - 1))


def _register(state: State) -> Array:
    """[cycle, word, slot, L1B]"""
    return state.array("bi").reshape(CYCLES, BUS_WORDS, PES * MABS, -1)


def bind_emit(binder: Binder, expression: Expression) -> None:
    state, out = binder.state, binder.result(EMIT)
    mabs = state.shape.mabs
    by_mab = out.reshape(CYCLES, BUS_WORDS, PES, len(mabs), -1)
    if expression.turnaround:
        register = _register(state)

        def turn_around() -> None:
            streams, length, shift = state.turnaround
            register.take(slots(streams, length, -shift, mabs), 2, by_mab, "clip")

        binder.reads.append(turn_around)
    else:
        memory, wanted = state.array("b"), rows(expression, mabs)
        words = wanted.shape[1]
        for cycle in range(CYCLES):
            binder.reads.append(
                partial(memory.take, wanted[cycle], 0, by_mab[cycle, :words], "clip")
            )
        if words < BUS_WORDS:
            binder.reads.append(partial(out[:, words:].fill, 0))
    binder.deliver(expression, out)


def hidden_read(step: Step) -> Expression:
    """What a step without a transfer to the PEs reads all the same, into `$lbf`."""
    if COLLECT in step.units:
        return Expression(isa.opcode("l1bmm"), (Operand("bi", 2),), (NOWRITE,))
    return Expression(isa.opcode("l1bmp"), (Operand("b", 2, (0,)),), (NOWRITE,))


def senders(expression: Expression) -> range:
    """The MABs whose data a transfer to L1BM uses."""
    if not expression.opcode.name.endswith("@"):
        return range(MABS)
    spacing = MABS // l1bm_streams(expression.opcode)
    return range(expression.value % spacing, MABS, spacing)


def _reduction(binder: Binder, expression: Expression, bus: Array) -> Callable[[], Array]:
    """A function that gives the reduced bus, with one MAB for each stream."""
    opcode, (source,), (target,) = expression.opcode, expression.inputs, expression.outputs
    name, precision, l1bs = opcode.reduction, opcode.precision, binder.state.shape.l1b_count
    widens, narrows = bool(source.convert) or precision == "h", opcode.rounds or precision == "h"
    if precision == "d" and (widens or narrows):
        binder.fault("R4", "an L1BM reduction of doubles cannot convert with `e` or `r`")
    precision = "f" if precision == "h" else precision
    words = BUS_WORDS if narrows else target.length
    levels = 2 if l1bm_streams(opcode) == 1 else 1

    def level(inputs: Array, last: bool) -> Array:
        if name != "fadd" or precision != "f":
            return reductions.node(name, precision, reductions.in_fours(inputs, l1bs))
        if last and narrows:
            halves = reductions.float_sum(reductions.in_fours(inputs, l1bs), SINGLE, HALF)
            return lanes.join(halves, HALF.width)
        sums = binder.space.scratch("sums", words, inputs.shape[-1] // 4)
        binder.kernels.add_fours(l1bs, inputs, sums)
        return sums

    def reduce() -> Array:
        values = lanes.words(widen_bus(bus, SINGLE, 4, keep=True) if widens else bus, words)
        for remaining in reversed(range(levels)):
            values = level(values, not remaining)
        return narrow_bus(values) if narrows and name != "fadd" else values

    return reduce


def bind_collect(binder: Binder, expression: Expression) -> None:
    state, (source,), (target,) = binder.state, expression.inputs, expression.outputs
    shape = streams, length, _ = l1bm_shape(expression)
    bus, l1bs = binder.read(source), state.shape.l1b_count
    sent = binder.space.scratch("sent", length, PES * streams * l1bs)
    values = sent.reshape(CYCLES, length, PES, streams, l1bs)
    if expression.opcode.reduction:
        reduce = _reduction(binder, expression, bus)
        binder.reads.append(lambda: lanes.put(sent, reduce()))
    else:
        words = min(length, bus.shape[1])
        by_mab = bus[:, :words].reshape(CYCLES, words, PES, -1, l1bs)
        chosen = [state.shape.mabs.index(mab) for mab in senders(expression)]
        if streams == 4:
            binder.reads.append(lambda: np.copyto(values[:, :words], by_mab[:, :, :, chosen]))
        else:
            adjacent = by_mab[:, :, :, chosen[0] : chosen[-1] + 1]
            binder.reads.append(partial(np.copyto, values[:, :words], adjacent))
        if words < length:
            binder.reads.append(partial(values[:, words:].fill, 0))
    firsts = tuple(range(0, MABS, MABS // streams))
    if target.place == "b":
        memory, written = state.array("b"), rows(expression, firsts)
        binder.l1bm_writes.append(
            lambda cycles: memory.__setitem__(written[cycles], values[cycles])
        )
    if binder.step.updates:
        register, taken = _register(state)[:, :length], slots(streams, length, 0, firsts)

        def remember() -> None:
            register[:, :, taken] = values
            state.turnaround = shape

        binder.writes.append(remember)
