"""The records of one op: a walk over its inputs, the reads that steer them, and its outputs.

They are made before the op runs, since the interpreter can tell what it will write.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from vsm.arch import COLLECT, FORWARDS, L2BM, MREAD, MV, MWRITE, PRODUCERS
from vsm.arch.chip import BUS_WORDS, CYCLES, L1B_PES, PES, depth, location_name, number
from vsm.arch.formats import WIDTHS
from vsm.arith import lanes
from vsm.arith.lanes import Array
from vsm.debug.tracing import dependence, records
from vsm.debug.tracing.origins import Origins, enabled_halves
from vsm.debug.tracing.records import Record, Value, block_exponents, memory_name, shown_type
from vsm.debug.tracing.views import DEPTHS, MATRICES, At, Portion, View, locations
from vsm.engine import interpreter, validity
from vsm.engine.access import ABSENT, Write, reach, read
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.ports import matrix_rows
from vsm.ir.spaces import BASES, BUS, CONSTANTS, DAR, DAR_BUFFER, FLAGS, SPACES, TURNAROUND
from vsm.syntax.printer import mask_text, operand_text
from vsm.text.diagnostics import RunError

_SHOWN = 32  # words of a longer transfer whose values a record holds
_NO_ADDRESS = {*PRODUCERS, *CONSTANTS, *BASES.values(), TURNAROUND}
_TYPES = {FLAGS: records.FLAGS} | dict.fromkeys((*BASES.values(), DAR, DAR_BUFFER), "UInt")


def _joined(*notes: str) -> str:
    return ", ".join(filter(None, notes))


def _runs(addresses: Array) -> tuple[tuple[int, int], ...]:
    if len(addresses) > _SHOWN:
        own = np.unique(addresses)
        parts = np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
        return tuple((int(each[0]), int(each[-1]) + 1) for each in parts)
    held = set(addresses.tolist())  # far quicker for the few words of a PE
    starts, lasts = (sorted(x for x in held if x + way not in held) for way in (-1, 1))
    return tuple((start, last + 1) for start, last in zip(starts, lasts, strict=True))


def _exponents(bus: Array, part: Portion, dtype: str) -> tuple[int, ...]:
    """A block of halves spans the PEs of a MAB."""
    if dtype != "BlockHalf" or not len(part.mab):
        return ()
    beat, words, columns = part.pick
    return tuple(block_exponents(bus[beat][words][:, part.mab]).tolist()) * np.size(columns)


class Recorder:
    """`pes` are the traced PEs. Each of them, or each L1B or group above them, gets records."""

    def __init__(self, origins: Origins, position: int, op: Op, pes: Sequence[At]) -> None:
        self.origins, self.state, self.position = origins, origins.state, position
        self.op, self.pes = origins.job.spelled(position, op), pes
        self.owners = list(dict.fromkeys(at[: DEPTHS.get(op.unit)] for at in pes))
        self.records: dict[tuple[At, int | None], Record] = {}
        self._combined: dict[tuple[int, At], list[At]] = {}

    def _view(self, access: Access) -> View:
        return View(self.state, self.op, access, self.pes)

    def _typed(self, index: int, view: View, at: At) -> Iterator[tuple[Portion, str]]:
        """The parts of an input. A transfer above the PEs keeps the first type that it meets."""
        own = records.input_type(self.op, index)
        own = "UInt" if any(each.space in (DAR, DAR_BUFFER) for each in self.op.outputs) else own
        for part in view.parts([at]):
            produced = self.origins.type_of(view.reach(part), part.cycle)
            yield part, (dtype := shown_type(own, produced, self.op.unit))
            own = dtype if self.op.unit in DEPTHS else own

    def result_type(self, at: At) -> str:
        """Its own, or else that of what it copies."""
        op, own = self.op, records.result_type(self.op)
        if op.hidden:
            return ""
        if op.kind == Kind.LITERAL:  # one with zeros in every other word has no type
            return "" if op.unsigned else records.literal_type(self.origins.job.text(self.position))
        if own and op.unit not in (MWRITE, MREAD):
            return own
        types = (dtype for _, dtype in self._typed(0, self._view(op.inputs[0]), at))
        return shown_type(own, next(filter(None, types), ""), op.unit)

    def _value(self, view: View, part: Portion, bus: Array, dtype: str, note: str) -> Value:
        access, unit, space = view.access, self.op.unit, view.access.space
        words = view.reach(part).words.ravel()
        size = CYCLES if space == FLAGS else SPACES[view.where.space].words
        addresses = words // (matrix_rows(self.op.precision).step if space in MATRICES else size)
        total = len(words) // 2 if unit in (L2BM, MV) and space != DAR else 0
        if part.holder != part.at and unit != MV:
            note = _joined(note, f"in {location_name(part.holder)}")
        if total and (np.diff(words) != 1).any():
            note = f"not consecutive, ends at {addresses[-1]}"
        elif not total and space == "b" and len(words) > 2:
            note = _joined(f"and L1BM[{addresses[-1]}]", note)
        return Value(
            self.origins.job.operand_text(self.position, access.operand)
            if access.operand
            else unit,
            memory_name(space) + f" {location_name(part.holder)}" * (unit == MV),
            None if space in _NO_ADDRESS else int(addresses[0]),
            tuple(bus[part.pick].ravel()[:_SHOWN].tolist()),
            _TYPES.get(space, dtype),
            note=note,
            total=total,
            exponents=_exponents(bus, part, _TYPES.get(space, dtype)),
            runs=() if space in _NO_ADDRESS else _runs(addresses),
        )

    def _record(self, at: At, cycle: int | None) -> Record:
        return self.records.setdefault((at, cycle), Record(self.op.unit, cycle, at))

    def _read(self, view: View, part: Portion, value: Value) -> None:
        shares = self.origins.shares(view.reach(part), part.cycle, part.holder)
        self._record(part.at, part.cycle).reads.append(value._replace(shares=shares))

    def _input_note(self, access: Access, part: Portion) -> str:
        op, taps = self.op, access.taps
        if access.space in self.state.invalid:
            return "invalid"
        if op.kind == Kind.TRANSPOSE:
            columns = np.reshape(op.values, (CYCLES, -1))[part.cycle]
            return f"column {' and '.join(map(str, columns))}"
        if taps and (op.unit == COLLECT or (op.unit == L2BM and op.outputs[0].space == "c")):
            member = number(part.at) % L1B_PES if op.unit == COLLECT else part.at[-1]
            return "not sent" * (member not in taps.members)
        return ""

    def _steering(self, steered: Access | None) -> None:
        """What chooses the addresses or the mask of an access, or else the zero flush."""
        operand = steered.operand if steered else None
        for access in (each for each in reversed(self.op.steering) if each.operand is operand):
            name, note = f"${access.space}", "added to the address"
            if access.space == FLAGS and (mask := operand.mask if operand else self.op.flush):
                name, note = mask_text(mask), "write mask" if operand else "zero flush"
            elif operand and access.space == DAR:
                name = operand_text(operand)
                note = f"the first of {access.width:,} entries" * (access.width > _SHOWN)
            # It is read in the same PE as the words that it steers.
            view = self._view(access._replace(taps=access.taps or (steered and steered.taps)))
            bus = read(self.state, view.access)
            for part in view.parts(self.owners):
                value = self._value(view, part, bus, "UInt", note)._replace(operand=name)
                if all(each[:4] != value[:4] for each in self._record(part.at, part.cycle).reads):
                    self._read(view, part, value)

    def _across(self, index: int, at: At) -> tuple[At, ...]:
        """All whose read of an input goes into the result at `at`, if it is not that one alone."""
        op, source = self.op, self.op.inputs[index]
        combines = op.kind == Kind.MATRIX or op.unit == MWRITE or (op.tree and op.unit != MV)
        if not combines or source.space in (*MATRICES, *CONSTANTS):  # rows are shown whole
            return ()
        # Every L1B, or for a transfer to L2BM every L2B, combines its members in the same way.
        scope = depth("c" if op.unit == L2BM else "b")
        if (key := (index, at[scope:])) not in self._combined:
            self._combined[key] = [each[scope:] for each in self._sources(index, at)]
        members = self._combined[key]
        return tuple(at[:scope] + each for each in members) if len(members) > 1 else ()

    def _sources(self, index: int, at: At) -> list[At]:
        op, source = self.op, self.op.inputs[index]
        result = self._view(
            Access(FORWARDS[op.unit], BUS, BUS_WORDS) if op.unit in FORWARDS else op.outputs[0]
        )
        labels = np.zeros(result.where.words.shape, np.uint16)
        for part in result.parts([at]):
            labels[part.pick] = 1
        wanted = dependence.of_inputs(op, labels.repeat(2, axis=1))[index].max(axis=(0, 1)) != 0
        units = reach(self.state, source).units
        units = np.unique(np.broadcast_to(units, (CYCLES, 1, len(wanted)))[..., wanted])
        found = locations(self.state.shape, source.space, units[units != ABSENT]).tolist()
        return sorted(map(tuple, found))

    def add_reads(self) -> None:
        op = self.op
        for at in self.owners if op.unit in FORWARDS else ():  # a literal reads nothing
            for cycle in range(CYCLES):
                self._record(at, cycle)
        for access in (*op.inputs, *op.outputs) if op.unit == MV else ():  # the DAR comes first
            self._steering(access)
        for index, access in enumerate(op.inputs):
            view = self._view(access)
            bus = read(self.state, view.access, WIDTHS[op.precision or "l"])
            for at in self.owners:
                across = self._across(index, at)
                for part, dtype in self._typed(index, view, at):
                    value = self._value(view, part, bus, dtype, self._input_note(access, part))
                    self._read(view, part, value._replace(across=across))
            self._steering(access)
        for steered in None, *(each for each in op.outputs if each.operand):
            self._steering(steered)

    def _output_note(self, part: Portion) -> str:
        at, mabs = part.at, [member // PES for member in part.senders]
        if self.op.unit != COLLECT:
            return "reduced over the L1Bs" * (self.op.unit == L2BM and bool(self.op.tree))
        if self.op.tree:
            return f"reduced over MABs {mabs[0]} to {mabs[-1]}"
        return f"sent by {location_name([*at[:3], mabs[0], at[4]])}" * (mabs[0] != at[3])

    def _output(self, access: Access, write: Write, result: Array, types: dict[At, str]) -> None:
        view = self._view(access)
        values = np.broadcast_to(write.values, view.where.words.shape)
        held: dict[At, dict[int, int]] = defaultdict(dict)  # what earlier cycles have left
        for part in view.parts(self.owners):
            value = self._value(view, part, values, types[part.at], self._output_note(part))
            if self.op.unit in FORWARDS:
                value = value._replace(exponents=_exponents(result, part, value.dtype))
            if write.enable is not None:
                where = view.reach(part)
                enable = np.broadcast_to(write.enable, values.shape)[part.pick]
                addresses, olds = where.words.tolist(), where.read(self.state).tolist()
                kept = np.array(list(map(held[part.at].get, addresses, olds)), np.uint32) & ~enable
                words = tuple((kept | values[part.pick] & enable).tolist())
                held[part.at].update(zip(addresses, words, strict=True))
                halves = np.stack(enabled_halves(access, enable), axis=1).ravel()
                digits = "".join(map(str, halves.astype(int))) if access.mask else ""
                value = value._replace(words=words, enabled=digits)
            self._record(part.at, part.cycle).writes.append(value)

    def add_writes(self, updates: bool) -> None:
        op, job, invalid = self.op, self.origins.job, False
        outcome = interpreter.evaluate(self.state, op)
        with suppress(RunError):  # the engine will report it
            line = job.source(self.position), job.lines[self.position]
            invalid = bool(validity.check(self.state, op, outcome, line))
        result = lanes.words(outcome.result, BUS_WORDS)
        types = {at: self.result_type(at) for at in self.owners}
        writes = interpreter.writes(self.state, op, outcome)
        for access, write in zip(op.outputs, writes, strict=True):
            if access.operand or op.late:
                self._output(access, write, result, types)
        if op.unit in FORWARDS:
            view = self._view(Access(FORWARDS[op.unit], BUS, BUS_WORDS))
            flushed = f"after the zero flush /{mask_text(op.flush)}" if op.flush else ""
            note = _joined("invalid" * (invalid and updates), flushed)
            memory = memory_name(view.access.space) if updates else "nowhere"
            for part in view.parts(self.owners):
                value = self._value(view, part, result, types[part.at], note)
                value = value._replace(operand="result", memory=memory)
                self._record(part.at, part.cycle).writes.append(value)
