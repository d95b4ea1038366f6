"""Runs the job once more, to see the values that some links read and write, and their origins."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from vsm.arch import MREAD, MWRITE
from vsm.arch.chip import PES
from vsm.arch.formats import WIDTHS
from vsm.arith.lanes import Array
from vsm.debug.causes.places import Halves
from vsm.debug.causes.walk import Link, Touch, Walk
from vsm.debug.tracing import records
from vsm.debug.tracing.origins import Origins
from vsm.debug.tracing.records import Origin
from vsm.engine.access import Reach, read
from vsm.engine.engine import Engine
from vsm.engine.state import State
from vsm.ir.ops import Access, Kind, Op
from vsm.ir.spaces import CONSTANTS, FLAGS, SPACES

_LISTED = 8


class Sighting(NamedTuple):
    """What a touch held."""

    touch: Touch
    halves: Halves
    lanes: Halves  # the first half word of each value
    values: Sequence[str]  # the first few, in the order of the chip's members and addresses
    origins: dict[Origin, Halves]  # of a read


class Evidence(NamedTuple):
    wrote: list[Sighting]
    spared: list[Sighting]
    reads: list[Sighting]


def _passes(op: Op) -> bool:
    """Compilers move floats with `ipassa`, and a value should look the same all along its way."""
    return op.passes and op.inputs[0].space not in CONSTANTS and not op.inputs[0].convert


def _place(state: State, touch: Touch) -> Reach:
    """A constant lies nowhere, but its bus has the shape of T's."""
    if isinstance(touch.access, Access) and touch.access.space in CONSTANTS:
        touch = touch._replace(access=touch.access._replace(space="t"))
    return touch.where(state)


def _of_mab(state: State, where: Reach, bus: Array, beat: int, pair: slice, column: int) -> Array:
    """[word, PE]: a long word of the bus, in the four PEs that share its block."""
    if bus.shape[-1] > 1:
        return bus[beat, pair].reshape(2, PES, -1)[..., column % (bus.shape[-1] // PES)]
    # A data line or an edit has a beat for each PE that it names, which may lack the other three.
    units, words = (np.broadcast_to(each, bus.shape)[beat, pair] for each in where[1:])
    mabs = state.shape.pe_count // PES
    return Reach(where.space, units % mabs + mabs * np.arange(PES), words).read(state)


def _lane_text(state: State, where: Reach, bus: Array, at: tuple[int, int, int], dtype: str) -> str:
    (beat, part, column), space = at, where.space
    if space == FLAGS:
        return str(bus[beat, part // 4, column] >> (3 - part % 4) & 1)
    pair = slice(part // 4 * 2, part // 4 * 2 + 2)
    words, exponents = tuple(bus[beat, pair, column].tolist()), ()
    if dtype == "BlockHalf" and SPACES[space].level == "p" and len(words) == 2:
        mab = _of_mab(state, where, bus, beat, pair, column)
        exponents = tuple(records.block_exponents(mab).tolist())
    if not dtype or records.element(dtype).width > 32 * len(words):  # half a lane is no number
        return f"0x{words[part % 4 // 2]:08x}"
    lanes, width = records.values(words, dtype, exponents), records.element(dtype).width
    first = part % 4 * 16 // width
    return " ".join(lanes[first : first + max(1, 16 // width)])


def sighting(state: State, touch: Touch, where: Reach, bus: Array, dtype: str) -> Sighting:
    chosen = touch.chosen
    halves, at = Halves.of(where, chosen), np.argwhere(chosen)
    size = (
        1 if where.space == FLAGS else max(1, (records.element(dtype).width if dtype else 32) // 16)
    )
    firsts = np.unique(halves.keys // size, return_index=True)[1]
    if touch.access.space in CONSTANTS:  # the same in each cycle and lane
        firsts = np.unique(halves.units, return_index=True)[1]
    lanes = halves.some(firsts)
    order = np.lexsort((lanes.parts, lanes.words, *lanes.locations(state.shape).T[::-1]))
    values = [_lane_text(state, where, bus, each, dtype) for each in at[firsts[order[:_LISTED]]]]
    return Sighting(touch, halves, lanes, values, {})


class Witness:
    """`dtype` is for the values to which no opcode has given a type."""

    def __init__(
        self, walk: Walk, links: Sequence[Link], shown: Collection[int], dtype: str
    ) -> None:
        self.job, self.walk, self.dtype = walk.job, walk, dtype
        self.links, self.shown = links, shown
        self.engine, self.done = Engine(self.job.start(walk.state.shape), self.job.host_tags), 0
        columns = np.zeros(walk.state.shape.pe_count, bool)
        for touch in (touch for index in shown for touch in links[index].reads):
            where = _place(walk.steer(0), touch)
            if SPACES[where.space].level == "p":
                columns[np.broadcast_to(where.units, touch.shape)[touch.chosen]] = True
        columns[0] |= not columns.any()
        self.origins = Origins(self.job, self.engine.state, np.flatnonzero(columns))

    def state_at(self, position: int) -> State:
        self.job.advance(self.engine, range(self.done, position))
        self.done = position
        return self.engine.state

    def _read_type(self, op: Op, touch: Touch) -> str:
        index = next((k for k, each in enumerate(op.inputs) if each is touch.access), None)
        if index is None:
            return "UInt"
        own = records.input_type(op, index)
        if _passes(op):
            own = ""
        if touch.access.space in CONSTANTS or (own and op.unit not in (MWRITE, MREAD)):
            return own
        beat, part, column = np.unravel_index(touch.chosen.argmax(), touch.shape)
        shape = touch.shape[0], touch.shape[1] // 2, touch.shape[2]
        space, *arrays = touch.where(self.engine.state)
        first = (np.broadcast_to(each, shape)[beat, part // 2, [column]] for each in arrays)
        return records.shown_type(own, self.origins.type_of(Reach(space, *first), None), op.unit)

    def _result_type(self, link: Link, op: Op) -> str:
        if op.kind == Kind.LITERAL:
            return records.literal_type(self.job.text(link.position))
        own = "" if _passes(op) else records.result_type(op)
        if not link.reads or link.reads[0].access is not op.inputs[0]:
            return own
        if own and op.unit not in (MWRITE, MREAD):
            return own
        return records.shown_type(own, self._read_type(op, link.reads[0]), op.unit)

    def _read(self, op: Op, touch: Touch) -> Sighting:
        state, access = self.engine.state, touch.access
        assert isinstance(access, Access)
        bus, dtype = read(state, access, WIDTHS[op.precision or "l"]), self._read_type(op, touch)
        seen = sighting(state, touch, _place(state, touch), bus, dtype or self.dtype)
        if access.space in CONSTANTS:
            return seen
        halves = seen.halves
        low = (halves.parts == 1) & (access.space != FLAGS)
        writers = self.origins.writers(Reach(access.space, halves.units, halves.words), low)
        return seen._replace(origins={k: halves.some(own) for k, own in writers.items()})

    def _statement(self, position: int, indices: Sequence[int]) -> dict[int, Evidence]:
        """Origins and reads come before the statement runs, and what it has written after."""
        links = {index: self.links[index] for index in indices}
        shown = [index for index in indices if index in self.shown]
        ops = {k: self.job.spelled(position, link.op) for k, link in links.items() if link.op}
        late = any(op.late for op in ops.values())
        if shown or any(op.steering for op in ops.values()):
            self.state_at(position + late)
        state, first = self.engine.state, links[indices[0]]
        types = {k: self._result_type(links[k], op) for k, op in ops.items()}
        reads = {k: [self._read(ops[k], touch) for touch in links[k].reads] for k in shown}
        writes = {
            k: [(t, t.where(state)) for t in (*links[k].wrote, *links[k].spared)] for k in shown
        }
        if first.is_edit:
            for link in links.values():
                self.origins.note_edit(position, link.wrote[0].where(state))
        elif not ops:
            self.origins.note_data(range(position, position + 1))
        else:
            typed = [(op, types[k]) for k, op in ops.items()]
            self.origins.note_ops(position, typed, self.walk.lowered[position].updates and not late)
        if shown and not first.is_edit:
            self.state_at(position + 1)
        found = {}
        for k in shown:
            dtype, count = types.get(k) or self.dtype, len(links[k].wrote)
            seen = [sighting(state, t, at, at.read(state), dtype) for t, at in writes[k]]
            found[k] = Evidence(seen[:count], seen[count:], reads[k])
        return found

    def testify(self) -> dict[int, Evidence]:
        """For the index of each link that is shown."""
        found: dict[int, Evidence] = {}
        order = reversed(range(min(self.shown, default=len(self.links)), len(self.links)))
        for (position, _, _), indices in groupby(order, lambda k: self.links[k].moment):
            if self.walk.tick:
                self.walk.tick(position, self.walk.stop)
            found |= self._statement(position, sorted(indices))
        return found
