"""Watches the units of a PE during one step. All values come from the emulator's own buffers.

A watcher is a generator: it notes the reads, yields while the step runs, then notes the writes.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from vsm import isa
from vsm.arith.lanes import Array
from vsm.debug.tracing.marks import EVERY_CYCLE, StepView, first_rows, register_rows
from vsm.debug.tracing.records import (
    FLAGS,
    Access,
    Record,
    block_exponents,
    input_type,
    literal_type,
    result_type,
    shown_type,
)
from vsm.engine import l1bm, mau, ports
from vsm.engine.shape import Shape, coordinates, positions
from vsm.isa import COLLECT, EMIT, FORWARDS, PLACES
from vsm.isa.chip import BUS_WORDS, CYCLES, MABS, PES, location_name
from vsm.isa.formats import WIDTHS, lane_count
from vsm.isa.statements import Expression, Mask, Operand
from vsm.isa.transfers import l1bm_shape
from vsm.syntax.printer import mask_text, operand_text

_NAMES = {"mb": "BAR0", "nb": "BAR1", "omr": "MASK", "x": "X", "y": "Y", "bi": "turnaround"}


def memory_name(place: str) -> str:
    bare = PLACES[place].kind in ("forward", "constant")
    return f"${place}" if bare else _NAMES.get(place, PLACES[place].title.removeprefix("the "))


class Pe(NamedTuple):
    at: tuple[int, ...]
    mab: list[int]  # the columns of the four PEs of its MAB
    l1b: int  # the column of its L1B

    @property
    def column(self) -> int:
        return self.mab[self.at[-1]]


def locate(shape: Shape, at: tuple[int, ...]) -> Pe:
    mab = np.flatnonzero(np.equal(coordinates(shape)[:-1].T, at[:-1]).all(axis=1)).tolist()
    indices = [positions(shape)[level, at[level]] for level in range(3)]
    return Pe(at, mab, int(np.ravel_multi_index(indices, [len(each) for each in shape[:3]])))


class Watcher:
    """One expression in one PE."""

    def __init__(self, view: StepView, expression: Expression, pe: Pe) -> None:
        self.view, self.expression, self.pe = view, expression, pe
        self.state, self.shadow, self.origins = view.state, view.shadow, view.origins
        self.unit = expression.unit
        self.records = [Record(self.unit, cycle, pe.at) for cycle in EVERY_CYCLE]
        self.carried = ""  # the type of the first input, which an untyped copy passes on

    def _result_type(self) -> str:
        dtype = shown_type(result_type(self.expression), self.carried, self.unit)
        if self.expression.opcode.name == "imm":
            dtype = literal_type(self.origins.job.text(self.view.position))
        self.origins.note_type(self.view.position, self.unit, dtype)
        return dtype

    def _read(
        self, cycle: int, access: Access, marks: list[int], senders: Array | None = None
    ) -> None:
        shares = self.origins.shares(marks, self.pe.at, senders)
        self.records[cycle].reads.append(access._replace(shares=shares))

    def _type(self, index: int, marks: list[int]) -> str:
        produced = self.origins.type_of(marks) if marks else ""
        dtype = shown_type(input_type(self.expression, index), produced, self.unit)
        if not index:
            self.carried = self.carried or dtype
        return dtype

    def _exponents(self, bus: Array, dtype: str) -> tuple[int, ...]:
        """`bus` is [word, PE]."""
        return tuple(block_exponents(bus[:, self.pe.mab]).tolist()) if dtype == "BlockHalf" else ()

    def _rows(self, operand: Operand) -> list[int]:
        """For each cycle, the first word that an operand reaches in its array."""
        return list(first_rows(self.state, operand)[:, self.pe.column].tolist())

    def _word(self, cycle: int, name: str, place: str, row: int, note: str) -> None:
        """A read that steers the access: an index, a base or the flags of a mask."""
        column, flags = self.pe.column, place == "omr"
        word = int(self.state.array(place)[row, column])
        address = row // CYCLES if flags else row if place == "t" else None
        access = Access(
            name, memory_name(place), address, (word,), FLAGS if flags else "UInt", note=note
        )
        if all(each[:3] != access[:3] for each in self.records[cycle].reads):
            self._read(cycle, access, [int(self.shadow.array(place)[row, column])])

    def _steering(self, operand: Operand) -> None:
        for cycle in EVERY_CYCLE:
            if operand.indirect:
                self._word(cycle, "$t", "t", BUS_WORDS * cycle + 1, "added to the address")
            if operand.place in self.state.based:
                base = operand.place + "b"
                self._word(cycle, f"${base}", base, 0, "added to the address")
        self._mask(operand.mask, "write mask")

    def _mask(self, mask: Mask | None, role: str) -> None:
        for cycle in EVERY_CYCLE if mask and mask.variable else ():
            assert mask
            self._word(cycle, mask_text(mask), "omr", CYCLES * mask.entry + cycle, role)

    def _input(self, index: int, note: str = "") -> None:
        operand, column = self.expression.inputs[index], self.pe.column
        place, kind, name = operand.place, operand.kind, operand_text(operand)
        bus = self.view.bus(operand, WIDTHS[self.expression.opcode.precision or "l"])
        note = "invalid" if place in self.state.invalid else note
        for cycle, row in enumerate(self._rows(operand)):
            words, stored = tuple(bus[cycle, :, column].tolist()), kind in ("grf", "lm", "t")
            marks: list[int] = []  # a constant has no origin
            if stored:
                marks = self.shadow.array(place)[row : row + len(words), column].tolist()
            elif kind == "forward":
                marks = [self.origins.forwarded(place, cycle)] * BUS_WORDS
            dtype = self._type(index, marks)
            access = Access(name, memory_name(place), row if stored else None, words, dtype)
            exponents = self._exponents(bus[cycle], dtype)
            self._read(cycle, access._replace(note=note, exponents=exponents), marks)
        self._steering(operand)

    def _matrix(self, index: int) -> None:
        """The whole rows that give this PE its lanes, in a product as in a transposed read."""
        operand, precision = self.expression.inputs[index], self.expression.opcode.precision
        rows = mau.logical_rows(self.state, operand.place, precision)
        marked = mau.logical_rows(self.shadow, operand.place, precision)
        count = lane_count(precision)
        for row in range(count * self.pe.at[-1], count * (self.pe.at[-1] + 1)):
            words = tuple(rows[row][:, self.pe.mab].T.ravel().tolist())
            marks = marked[row, :, self.pe.column].tolist() * PES
            dtype = self._type(index, marks)
            access = Access(operand_text(operand), memory_name(operand.place), row, words, dtype)
            access = access._replace(exponents=self._exponents(rows[row], dtype) * PES)
            for cycle, columns in enumerate(mau.matrix_lines(operand, precision)):
                note = f"column {' and '.join(map(str, columns))}" * (self.unit == isa.MREAD)
                self._read(cycle, access._replace(note=note), marks)

    def _l1bm_rows(self, shift: int) -> Array:
        """[cycle, word]: this PE's rows in L1BM, or in the turnaround register."""
        mab, pe = self.pe.at[-2:]
        side = self.expression.inputs[0] if self.unit == EMIT else self.expression.outputs[0]
        if side.place == "b":
            return l1bm.rows(self.expression, (mab,))[:, :, pe, 0]
        shape = self.state.turnaround if self.unit == EMIT else l1bm_shape(self.expression)
        return register_rows(*shape[:2], shift * shape[2], (mab,))[:, :, pe, 0]

    def _l1bm_access(self, operand: Operand, rows: Array, dtype: str) -> Access:
        words = tuple(self.state.array(operand.place)[rows, self.pe.l1b].tolist())
        address, note = None, ""
        if operand.place == "b":
            address, note = int(rows[0]) // 2, f"and L1BM[{rows[-1] // 2}]" * (len(rows) > 2)
        memory = memory_name(operand.place)
        return Access(operand_text(operand), memory, address, words, dtype, note=note)

    def _from_l1bm(self, index: int) -> None:
        operand = self.expression.inputs[index]
        for cycle, rows in enumerate(self._l1bm_rows(-1)):
            marks = self.shadow.array(operand.place)[rows, self.pe.l1b].tolist()
            access = self._l1bm_access(operand, rows, self._type(index, marks))
            self._read(cycle, access, marks, self.origins.senders[operand.place][rows])

    def _output(self, output: Operand) -> Callable[[Array, str], None]:
        """Looks at the addresses, masks and old contents. The function notes the writes."""
        column, name, memory = self.pe.column, operand_text(output), memory_name(output.place)
        self._steering(output)
        if output.kind == "flags":
            return lambda bus, dtype: self._flags(output)
        firsts, part = self._rows(output), ports.stored_words(output)
        array = self.state.array(output.place)
        enables = ports.write_enables(self.state, output)[:, :, column].tolist()
        spans = [range(first, first + len(enables[0])) for first in firsts]
        held = {row: int(array[row, column]) for span in spans for row in span}

        def finish(bus: Array, dtype: str) -> None:
            for cycle, (span, enable) in enumerate(zip(spans, enables, strict=True)):
                fresh = bus[cycle, part, column].tolist()
                for row, word, bits in zip(span, fresh, enable, strict=True):
                    held[row] ^= (held[row] ^ word) & bits
                enabled = "".join(f"{bits >> 16 & 1}{bits & 1}" for bits in enable)
                access = Access(name, memory, span[0], tuple(held[row] for row in span), dtype)
                if output.kind == "base":
                    access, enabled = access._replace(address=None, dtype="UInt"), enabled[1] * 2
                exponents = self._exponents(bus[cycle], access.dtype)
                self.records[cycle].writes.append(
                    access._replace(enabled=enabled * bool(output.mask), exponents=exponents)
                )

        return finish

    def _flags(self, output: Operand) -> None:
        flags = self.state.flags(output.address)[:, 0, self.pe.column].tolist()
        for cycle, word in enumerate(flags):
            access = Access(operand_text(output), "MASK", output.address, (word,), FLAGS)
            self.records[cycle].writes.append(access)

    def _producer(self) -> Iterator[None]:
        """ALU, MAU, mread and the transfer from L1BM: a result that goes to the PE's memories."""
        expression = self.expression
        readers = {"matrix": self._matrix, "l1bm": self._from_l1bm, "turnaround": self._from_l1bm}
        for index, operand in enumerate(expression.inputs):
            readers.get(operand.kind, self._input)(index)
        self._mask(expression.flush, "zero flush")
        outputs = [self._output(each) for each in expression.outputs if each.place != "nowrite"]
        yield
        bus, dtype, register = self.view.result(self.unit), self._result_type(), FORWARDS[self.unit]
        updates, notes = self.view.step.updates, []
        if updates and register in self.state.invalid:
            notes.append("invalid")
        if expression.flush:
            notes.append(f"after the zero flush /{mask_text(expression.flush)}")
        for finish in outputs:
            finish(bus, dtype)
        for cycle, record in enumerate(self.records):
            words = tuple(bus[cycle, :, self.pe.column].tolist())
            access = Access("result", f"${register}" if updates else "nowhere", None, words, dtype)
            exponents = self._exponents(bus[cycle], dtype)
            record.writes.append(access._replace(note=", ".join(notes), exponents=exponents))

    def _to_matrix(self) -> Iterator[None]:
        self._input(0)
        yield
        (target,), precision = self.expression.outputs, self.expression.opcode.precision
        rows = mau.logical_rows(self.state, target.place, precision)
        dtype = self._result_type()
        for cycle, lines in enumerate(mau.matrix_lines(target, precision)):
            for row in lines:
                words = tuple(rows[row][:, self.pe.mab].T.ravel().tolist())
                access = Access(operand_text(target), memory_name(target.place), row, words, dtype)
                exponents = self._exponents(rows[row], dtype) * PES
                self.records[cycle].writes.append(access._replace(exponents=exponents))

    def _to_l1bm(self) -> Iterator[None]:
        expression, (*l1b, mab, pe) = self.expression, self.pe.at
        size = MABS // l1bm_shape(expression)[0]
        group = [each for each in l1bm.senders(expression) if each // size == mab // size]
        self._input(0, "not sent" * (mab not in group))
        yield
        note = f"sent by {location_name([*l1b, group[0], pe])}" * (group != [mab])
        if len(group) > 1:
            note = f"reduced over MABs {group[0]} to {group[-1]}"
        (target,), dtype = expression.outputs, self._result_type()
        if target.place == "b" or self.view.step.updates:
            for record, rows in zip(self.records, self._l1bm_rows(0), strict=True):
                access = self._l1bm_access(target, rows[: target.length], dtype)
                notes = ", ".join(filter(None, [access.note, note]))
                record.writes.append(access._replace(note=notes))

    def watch(self) -> Iterator[None]:
        return {isa.MWRITE: self._to_matrix, COLLECT: self._to_l1bm}.get(
            self.unit, self._producer
        )()
