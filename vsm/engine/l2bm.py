"""Transfers between L2BM and the L1BMs, and the loading of the DAR (SDM 3.6.7)."""

from collections.abc import Callable

import numpy as np

from vsm.arith import reductions
from vsm.arith.lanes import Array
from vsm.engine.ports import Binder
from vsm.engine.state import DAR_BUFFER, State
from vsm.isa import PLACES
from vsm.isa.chip import CYCLES, GROUPS, L1BS, L2BS_PER_GROUP
from vsm.isa.statements import Expression, L1BSet, Operand


def _l1bms(state: State) -> Array:
    """[long word, word, L2B, L1B]"""
    return state.array("b").reshape(PLACES["b"].size, 2, -1, len(state.shape.l1bs))


def _run(operand: Operand, rate: int, count: int) -> Array:
    """[cycle, k]: the first `count` addresses of each cycle."""
    return np.asarray(operand.address + rate * np.arange(CYCLES)[:, None] + np.arange(count))


def _rates(expression: Expression) -> tuple[int, int]:
    row = expression.opcode.row
    return int(row["source_rate"]), int(row["destination_rate"])


def sender_of(l1b: int, senders: L1BSet) -> int:
    """The L1B from which `l2bmi` serves one outside its set."""
    return senders.base & ~senders.free | l1b & senders.free


def _store_in_l1bms(
    binder: Binder, rows: Array, receivers: list[int], fetch: Callable[[], Array]
) -> None:
    """`fetch` gives [cycle, k, receiver, word, L2B]."""
    memory = _l1bms(binder.state)
    columns = [binder.state.shape.l1bs.index(l1b) for l1b in receivers]
    values = np.empty((*rows.shape, len(columns), *memory.shape[1:3]), np.uint32)

    def write(cycles: slice) -> None:
        memory[rows[cycles, :, None], :, :, columns] = values[cycles]

    if receivers:
        binder.reads.append(lambda: np.copyto(values, fetch()))
        binder.l1bm_writes.append(write)


def _down(binder: Binder, expression: Expression) -> None:
    shape, (wide, rate) = binder.state.shape, _rates(expression)
    receivers = [l1b for l1b in expression.l1bs.members if l1b in shape.l1bs]
    streams = np.array(receivers, int) * (wide // rate) // L1BS
    wanted = (_run(expression.inputs[0], wide, rate)[..., None] + rate * streams)[..., None]
    memory, l2bs = binder.state.block("c"), np.array(shape.chip_l2bs)
    rows = _run(expression.outputs[0], rate, rate) % PLACES["b"].size
    _store_in_l1bms(binder, rows, receivers, lambda: memory.read(l2bs, wanted).swapaxes(-1, -2))


def _cast(binder: Binder, expression: Expression) -> None:
    shape, (rate, _) = binder.state.shape, _rates(expression)
    receivers = [l1b for l1b in shape.l1bs if l1b not in expression.l1bs.members]
    columns = [shape.l1bs.index(sender_of(l1b, expression.l1bs)) for l1b in receivers]
    rows = _run(expression.outputs[0], rate, rate)
    rows = rows[rows[:, 0] < PLACES["b"].size]  # this destination does not wrap
    memory, wanted = _l1bms(binder.state), _run(expression.inputs[0], rate, rate)[: len(rows)]
    wanted = wanted[..., None] % PLACES["b"].size
    _store_in_l1bms(binder, rows, receivers, lambda: memory[wanted, :, :, columns])


def _up(binder: Binder, expression: Expression) -> None:
    shape, opcode, (rate, wide) = binder.state.shape, expression.opcode, _rates(expression)
    streams = wide // rate
    # [input of a node, stream]
    columns = (
        np.array([shape.l1bs.index(l1b) for l1b in expression.l1bs.members]).reshape(streams, -1).T
    )
    memory = _l1bms(binder.state)
    wanted = _run(expression.inputs[0], rate, rate)[:, None] % PLACES["b"].size
    # [cycle, stream, k, L2B]
    targets = _run(expression.outputs[0], wide, wide).reshape(CYCLES, streams, rate, 1)
    l2bms, l2bs = binder.state.block("c"), np.array(shape.chip_l2bs)
    values = np.empty((CYCLES, streams, rate, len(l2bs), 2), np.uint32)

    def fetch() -> None:
        inputs = memory[wanted, :, :, columns[:, None, :, None]]
        result = (
            reductions.node(opcode.reduction, opcode.precision, inputs)
            if opcode.reduction
            else inputs[0]
        )
        values[...] = result.swapaxes(-1, -2)

    binder.reads.append(fetch)
    binder.writes.append(lambda: l2bms.write(l2bs, targets, values))


def _send_addresses(binder: Binder, expression: Expression) -> None:
    state, (source,), (entry,) = binder.state, expression.inputs, expression.outputs
    wanted = source.address + np.arange(DAR_BUFFER // 2)

    def send() -> None:
        if state.dar_step != state.steps - 1:  # in a run of these, only the first sets the pointers
            state.dar_write, state.dar_read, state.dar_l2b = entry.address, 0, source.l2b or 0
        state.dar_step = state.steps
        l2bs = L2BS_PER_GROUP * np.arange(GROUPS)[:, None] + state.dar_l2b
        state.array("buffer")[...] = state.block("c").read(l2bs, wanted).reshape(GROUPS, -1)

    binder.writes.append(send)


def bind_dar_write(binder: Binder, expression: Expression) -> None:
    state = binder.state

    def write() -> None:
        for _ in range(CYCLES):
            state.array("dar")[:, state.dar_write] = state.array("buffer")[:, state.dar_read]
            state.dar_write = (state.dar_write + 1) % PLACES["dar"].size
            state.dar_read = (state.dar_read + 1) % DAR_BUFFER

    binder.writes.append(write)


_AGENTS = {"DOWN": _down, "UP": _up, "CAST": _cast, "DARS": _send_addresses}


def bind(binder: Binder, expression: Expression) -> None:
    _AGENTS[expression.opcode.row["agent"]](binder, expression)
