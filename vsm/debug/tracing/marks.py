"""Marks what a step writes, for all traced PEs at once. This runs outside the range too."""

from collections.abc import Callable
from functools import partial

import numpy as np

from vsm.arith.lanes import Array
from vsm.debug.tracing.origins import Origins, mark
from vsm.engine import l1bm, mau, ports
from vsm.engine.engine import Engine
from vsm.engine.state import State
from vsm.isa import COLLECT, EMIT, FORWARDS, MWRITE
from vsm.isa.chip import BUS_WORDS, CYCLES, MABS, PES
from vsm.isa.statements import Operand, Step
from vsm.isa.transfers import l1bm_shape

EVERY_CYCLE = range(CYCLES)


class StepView:
    """One step, as its watchers share it."""

    def __init__(self, engine: Engine, origins: Origins, position: int, step: Step) -> None:
        self.space, self.state, self.step = engine.space, engine.state, step
        self.origins, self.shadow, self.position = origins, origins.shadow, position
        self.l1bm_marks: list[tuple[int, Callable[[], object]]] = []  # applied in cycle order

    def bus(self, operand: Operand, width: int) -> Array:
        """[cycle, word, PE]: an input, before the step."""
        binder = ports.Binder(self.space, self.step)
        bus = binder.read(operand, width)
        for action in binder.reads:
            action()
        return bus

    def result(self, unit: str) -> Array:
        """[cycle, word, PE]: after the step."""
        return ports.Binder(self.space, self.step).result(unit)


def first_rows(state: State, operand: Operand) -> Array:
    """[cycle, PE]: the first word that an operand of a PE reaches in its array, now."""
    if operand.kind in ("grf", "lm"):
        return ports.addresses(state, operand)
    first, stride = {"flags": (CYCLES * operand.address, 1), "base": (0, 0)}.get(
        operand.kind, (0, BUS_WORDS)
    )
    rows = first + stride * np.arange(CYCLES)[:, None]
    return np.broadcast_to(rows, (CYCLES, state.shape.pe_count))


def _mark_output(view: StepView, unit: str, output: Operand, columns: Array) -> None:
    words = 1 if output.kind == "base" else output.length
    rows = first_rows(view.state, output)[:, None, columns] + np.arange(words)[:, None]
    marked, first = view.shadow.array(output.place), mark(view.position, unit)
    if not output.mask or output.kind == "flags":  # a mask entry is always written whole
        marked[rows, columns] = first + np.arange(CYCLES)[:, None, None]
        return
    for cycle, enable in enumerate(ports.write_enables(view.state, output)[:, :, columns]):
        enable = enable * 0x10001 if output.kind == "base" else enable  # it has no halves
        old = marked[rows[cycle], columns]
        marked[rows[cycle], columns] = view.origins.blended(old, first + cycle, enable)


def mark_pes(view: StepView, columns: Array) -> None:
    """Call it after the reads are noted but before the step, whose addresses and masks it needs."""
    for expression in view.step.expressions:
        unit = expression.unit
        for output in expression.outputs:
            if unit == MWRITE:
                precision = expression.opcode.precision
                marked = mau.logical_rows(view.shadow, output.place, precision)
                for cycle, lines in enumerate(mau.matrix_lines(output, precision)):
                    marked[lines] = mark(view.position, unit, cycle)
            elif unit in FORWARDS and output.place != "nowrite":
                _mark_output(view, unit, output, columns)


def register_rows(streams: int, length: int, shift: int, mabs: tuple[int, ...]) -> Array:
    """[cycle, word, PE, MAB]: rows of the turnaround register's array."""
    firsts = PES * MABS * np.arange(CYCLES * BUS_WORDS).reshape(CYCLES, BUS_WORDS, 1, 1)
    return np.asarray(firsts + l1bm.slots(streams, length, shift, mabs))


def mark_collected(view: StepView) -> None:
    """Marks what the step sends to L1BM and the turnaround register, from all PEs."""
    step, origins = view.step, view.origins
    expression = step.units.get(COLLECT)
    if expression is None:
        if EMIT not in step.units or not step.units[EMIT].turnaround:
            return
        expression = l1bm.OVERWRITE
    streams, length, _ = l1bm_shape(expression)
    firsts = tuple(range(0, MABS, MABS // streams))
    mabs = [-1] * streams if expression.opcode.reduction else l1bm.senders(expression)
    senders = np.stack(np.broadcast_arrays(mabs, np.arange(PES)[:, None]), axis=-1)

    def put(place: str, rows: Array, cycle: int) -> None:
        view.shadow.array(place)[rows] = mark(view.position, COLLECT, cycle)
        origins.senders[place][rows] = senders

    targets = {"b": l1bm.rows(expression, firsts)} if expression.outputs[0].place == "b" else {}
    if step.updates:
        targets["bi"] = register_rows(streams, length, 0, firsts)[:, :length]
    view.l1bm_marks += [
        (cycle, partial(put, place, rows[cycle], cycle))
        for place, rows in targets.items()
        for cycle in EVERY_CYCLE
    ]
