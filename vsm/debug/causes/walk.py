"""Carries labels back through a run, from each write to the reads that made it.

Addresses and masks that depend on data are those of the run: a first pass forward keeps what steers
each op, and the way back puts that into an otherwise empty state.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

import numpy as np

from vsm.arch import MV
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.statements import DebugSet, HostLine, Mask, Move
from vsm.arith.lanes import Array
from vsm.debug.causes.labels import CHOSEN, TWIN, Labels, Spot, reach_of
from vsm.debug.job import Job
from vsm.debug.tracing import dependence
from vsm.debug.tracing.dependence import fitted
from vsm.debug.tracing.origins import enabled_halves
from vsm.engine import debug
from vsm.engine.access import Reach, Write, enabled, reach, read
from vsm.engine.engine import Engine
from vsm.engine.shape import Shape
from vsm.engine.state import State
from vsm.ir.lower import lower
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import BUS, CONSTANTS, DAR, FLAGS
from vsm.ir.stream import stream
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, RunError


class Seed(NamedTuple):
    """Values in question, as they are before a statement."""

    position: int
    where: Reach
    labels: Array


class Touch(NamedTuple):
    """The half words of one access on which the chosen value depends."""

    access: Access | Reach  # a Reach where no op makes it
    shape: tuple[int, ...]
    bits: Array

    @classmethod
    def of(cls, access: Access | Reach, labels: Array) -> list["Touch"]:
        """One, or none if the chosen value needs nothing of it."""
        bits = np.packbits(labels & CHOSEN != 0)
        return [cls(access, labels.shape, bits)] if bits.any() else []

    @property
    def chosen(self) -> Array:
        """[beat, part, column]"""
        return np.unpackbits(self.bits, count=prod(self.shape)).reshape(self.shape).view(bool)

    def where(self, state: State) -> Reach:
        return reach(state, self.access) if isinstance(self.access, Access) else self.access


class Link(NamedTuple):
    """An op, a data line or an edit that has a share in the chosen value."""

    position: int
    op: Op | None
    labels: int  # of all values that it has a share in
    wrote: Sequence[Touch]
    spared: Sequence[Touch] = ()  # what its mask kept it from writing
    reads: Sequence[Touch] = ()
    is_edit: bool = False

    @property
    def key(self) -> tuple[int, str]:
        """Its position and unit, by which an origin names it."""
        return self.position, self.op.unit if self.op else ""

    @property
    def moment(self) -> tuple[int, bool, bool]:
        """Links of one moment all read before any of them writes."""
        return self.position, self.is_edit, bool(self.op and self.op.late)


def _union(labels: Array) -> int:
    return int(np.bitwise_or.reduce(labels, axis=None))


def _merged(a: Array, b: Array) -> Array:
    parts = max(a.shape[1], b.shape[1])
    return np.asarray(fitted(a, parts) | fitted(b, parts))


def _enabled(state: State, write: Access) -> Array:
    """[beat, half word, column], or less that broadcasts to it."""
    if not write.mask or (bits := enabled(state, write)) is None:
        return np.ones((len(write.addresses), 1, 1), bool)
    return np.stack(enabled_halves(write, bits), axis=2).reshape(CYCLES, -1, bits.shape[-1])


class _Store:
    """One output of an op, with the labels that it meets."""

    def __init__(self, op: Op, access: Access, spot: Spot, met: Array, state: State) -> None:
        self.op, self.access, self.spot, self.met = op, access, spot, met
        self.enabled = _enabled(state, access)

    def undo(self, beats: slice) -> None:
        self.met[beats] = self.spot.get(beats)
        self.spot.keep(self.met[beats] * ~self.enabled[beats], beats)


class Walk:
    """The run up to `stop`, or to a fault before that."""

    def __init__(self, job: Job, shape: Shape, stop: int, tick: Tick | None = None) -> None:
        self.job, self.stop, self.tick = job, stop, tick
        self.lowered = stream(job.statements[:stop], goes_on=stop < len(job.statements))
        self.state = State(shape)  # holds only what steers the statement at hand
        self.labels = Labels(self.state)
        self.idle: list[tuple[int, Op]] = []  # the ops that met no label
        self.twin_way: list[int] = []  # the statements with a share in the twin
        self.fault: Diagnostic | None = None
        self._steering: dict[int, list[tuple[Access, bytes]]] = {}
        self._look_ahead()

    def _look_ahead(self) -> None:
        engine, done = Engine(self.job.start(self.state.shape), self.job.host_tags), 0
        steered = [k for k in range(self.stop) if any(op.steering for op in self._aims(k))]
        for position in *steered, self.stop:
            try:
                self.job.advance(engine, range(done, position))
            except RunError as error:
                self.fault = error.diagnostics[0]
                self.stop = self.job.culprit(range(done, position), self.fault)
                return
            done = position
            self._steering[position] = [
                (access, zlib.compress(read(engine.state, access).tobytes(), 1))
                for op in (self._aims(position) if position < self.stop else ())
                for access in op.steering
            ]

    def _aims(self, position: int) -> Sequence[Op]:
        """Its ops. Where an MV is only issued, those of the MV, to learn where it would write."""
        statement = self.job.written(position)
        return (lower(statement) if type(statement) is Move else self.lowered[position]).ops

    def steer(self, position: int) -> State:
        """A state in which the accesses of this statement go where they went."""
        for access, packed in self._steering.get(position, ()):
            words = np.frombuffer(zlib.decompress(packed), np.uint32)
            bus = words.reshape(len(access.addresses), access.width, -1)
            Write(reach(self.state, access), bus).apply(self.state)
        return self.state

    def links(self, seeds: Sequence[Seed]) -> Iterator[Link]:
        """The latest first. Afterwards, labels are left on inputs and on what was never written."""
        planted = defaultdict(list)
        for seed in seeds:
            planted[min(seed.position, self.stop)].append(seed)
        position = self.stop
        while True:
            if self.tick:
                self.tick(self.stop - position, self.stop)
            for seed in planted.get(position, ()):
                self.labels.add(seed.where, seed.labels)
            for edit in reversed(self.job.edits.get(position, ())):
                yield from (k._replace(is_edit=True) for k in self._data(position, edit.where))
            if not position:
                return
            stop, position = position, position - 1
            if not self._stores(position):
                yield from self._statement(position)
                continue
            while position and self._stores(position - 1) and position not in self.job.edits:
                position -= 1
            yield from self._data_lines(range(position, stop))

    def _stores(self, position: int) -> bool:
        line = self.job.statements[position]
        return isinstance(line, DebugSet | HostLine) and bool(line.payload)

    def _data_lines(self, run: range) -> Iterator[Link]:
        """There may be millions, so only a run that the chosen value needs is taken apart."""
        lines: Any = self.job.statements[run.start : run.stop]
        stores = (each for each in debug.stores(lines) if each.cells.place in self.labels.spaces)
        places = [reach_of(self.state, each.cells)[1] for each in stores]
        places = [where for where in places if where.units.size]
        if len(run) > 1 and any((self.labels.spot(w).get() & CHOSEN).any() for w in places):
            yield from self._data_lines(run[len(run) // 2 :])
            yield from self._data_lines(run[: len(run) // 2])
            return
        for where in places:
            yield from self._data(run.start, where)

    def _statement(self, position: int) -> Iterator[Link]:
        ops = self.lowered[position].ops
        if ops and ops[0].kind != Kind.DATA:
            self.steer(position)
            for late in True, False:
                yield from self._ops(position, [op for op in ops if op.late == late])

    def _data(self, position: int, where: Reach) -> Iterator[Link]:
        met = self.labels.take(where)
        if wrote := Touch.of(where, met):
            yield Link(position, None, _union(met), wrote)

    def _ops(self, position: int, ops: Sequence[Op]) -> list[Link]:
        """All writes are undone, the last cycle first, before any read takes labels."""
        stores = []
        for op in ops:
            for access in (each for each in op.outputs if each.space in self.labels.spaces):
                spot = self.labels.spot(reach(self.state, access))
                if (met := spot.get()).any():
                    stores.append(_Store(op, access, spot, met, self.state))
        cycles = [slice(k, k + 1) for k in reversed(range(CYCLES))]
        for beats in [slice(None)] if ops and ops[0].unit == MV else cycles:
            for store in reversed(stores):
                store.undo(beats)
        spared = {store: store.spot.get() for store in stores if store.access.mask}
        found = []
        for op in ops:
            own = [store for store in stores if store.op is op]
            if not any((store.met * store.enabled).any() for store in own) and not op.hidden:
                self.idle.append((position, op))
            if own:
                found.append(self._link(position, op, own, spared))
        self.twin_way += [position for link in found if link.labels & TWIN and link.op]
        return [link for link in found if link.labels & CHOSEN]

    def _link(
        self, position: int, op: Op, stores: Sequence[_Store], spared: dict[_Store, Array]
    ) -> Link:
        reads: list[tuple[Access, Array]] = []
        result = flags = np.zeros_like(stores[0].met[:, :0])
        wrote, kept, labels = [], [], 0
        for store in stores:
            access, written = store.access, store.met * store.enabled
            wrote += Touch.of(access, written)
            kept += Touch.of(access, spared[store]) if store in spared else []
            labels |= _union(store.met)
            reads += self._steerers(op, access, access.mask, store.met)
            if access.space == FLAGS:
                flags = _merged(flags, dependence.behind_flags(op, written))
            else:
                skipped = fitted(flags[:, :0], 2 * access.first_word)
                result = _merged(result, np.concatenate([skipped, written], axis=1))
        if op.flush:
            reads += self._steerers(op, None, op.flush, result)
            passes = _enabled(self.state, Access("r", BUS, BUS_WORDS, mask=op.flush))
            result = result * passes[:, : result.shape[1]]
        inputs = list(
            zip(op.inputs, dependence.of_inputs(op, _merged(result, flags)), strict=False)
        )
        for access, bus in inputs:
            reads += self._steerers(op, access, None, bus)
        touches = []
        for access, bus in *inputs, *reads:
            if bus.any():
                touches += Touch.of(access, bus)
                if access.space not in CONSTANTS:
                    self.labels.add(reach(self.state, access), bus)
        return Link(position, op, labels, wrote, kept, touches)

    def _steerers(
        self, op: Op, steered: Access | None, mask: Mask | None, labels: Array
    ) -> Iterator[tuple[Access, Array]]:
        """The reads that choose the addresses or the mask of an access, or else the zero flush."""
        operand = steered.operand if steered else None
        for access in op.steering if operand or not steered else ():
            if access.operand is not operand:
                continue
            if access.space == FLAGS and mask:
                space, first = (steered.space, steered.first_word) if steered else ("", 0)
                own = labels if space == FLAGS else dependence.of_mask(mask, space, labels, first)
                yield access, own
            elif access.space == DAR and access.taps:
                shape = 1, 2 * access.width, len(access.taps.members)
                yield access, np.full(shape, _union(labels), np.uint16)
            elif access.space != FLAGS and steered:
                own = np.zeros((CYCLES, 2, self.state.shape.pe_count), np.uint16)
                own[..., reach(self.state, steered).units] = np.bitwise_or.reduce(labels, axis=1)[
                    :, None
                ]
                yield access, own

    def unwritten(self, links: Sequence[Link], first: Sequence[Touch]) -> list[tuple[int, Touch]]:
        """Which reads find the labels that are left, by the index of their link.

        Call it after `links`, once those on inputs are gone. `first` has the index -1.
        """
        found = []
        last = Link(self.stop + 1, None, 0, (), (), first)
        for _, group in groupby(
            [*reversed(list(enumerate(links))), (-1, last)], lambda p: p[1].moment
        ):
            pairs = list(group)
            state = self.steer(pairs[0][1].position)
            for index, touch in ((k, touch) for k, link in pairs for touch in link.reads):
                if touch.access.space in self.labels.spaces:
                    left = self.labels.spot(touch.where(state)).get()
                    if (left & CHOSEN).any():
                        found += [(index, t) for t in Touch.of(touch.access, left * touch.chosen)]
            for touch in (touch for _, link in pairs for touch in link.wrote):
                spot = self.labels.spot(touch.where(state))
                for beat, chosen in enumerate(touch.chosen) if (spot.get() & CHOSEN).any() else ():
                    beats = slice(beat, beat + 1)
                    spot.keep(spot.get(beats) * ~chosen, beats)
        return found
