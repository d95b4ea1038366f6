"""The parts of an op's accesses that concern one PE, L1B or group.

An access has a bus, [beat, word, column], and a part is an index into it. The same index picks the
part's addresses, its values, its mask and its marks.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from vsm.arch import COLLECT, DARW, L2BM, MV, PLACES
from vsm.arch.chip import CYCLES, L1BS, L2BS_PER_GROUP, MABS, PES, depth, number
from vsm.arch.formats import lane_count
from vsm.arch.statements import L1BSet
from vsm.arith.lanes import Array
from vsm.engine.access import ABSENT, Reach, reach
from vsm.engine.shape import Shape, columns, coordinates, positions
from vsm.engine.state import State
from vsm.ir import routes
from vsm.ir.ops import Access, Op, Taps
from vsm.ir.spaces import CONSTANTS, SPACES

At = tuple[int, ...]
# How many levels name a unit that is not in each PE. The chip has one for MVs.
DEPTHS = {L2BM: depth("b"), DARW: depth("n"), MV: 0}
MATRICES = [name for name, place in PLACES.items() if place.kind == "matrix"]
_PES = np.arange(PES)


class Portion(NamedTuple):
    at: At  # who sees it
    cycle: int | None
    pick: tuple[Any, ...]  # its index
    holder: At  # whose memory it is, where the access chooses that; else `at`
    mab: Sequence[int] = ()  # the columns of the four PEs, in a space of the PEs
    senders: Sequence[int] = ()  # of a transfer's write: members of its scope


def picked(where: Reach, index: Any) -> Reach:
    return Reach(where.space, *(each[index] for each in np.broadcast_arrays(*where[1:])))


def l1b_column(state: State, at: Sequence[Any]) -> Any:
    """Where an L1B stands among the simulated ones. The levels of `at` may be arrays."""
    indices = [positions(state.shape)[level, at[level]] for level in range(len(state.shape))]
    return np.ravel_multi_index(indices, [len(each) for each in state.shape])


def mab_columns(state: State, at: Sequence[Any]) -> Any:
    """[..., PE]: the columns of a MAB in a bus."""
    by_mab = columns(state.shape.l1b_count).reshape(MABS, PES, -1)
    return by_mab[at[3], :, l1b_column(state, at)]


def locations(shape: Shape, space: str, units: Array) -> Array:
    """[unit, level]: the members that own these units of a space."""
    level = SPACES[space].level
    if level == "p":
        return np.asarray(coordinates(shape).T[units])
    if level == "b":
        indices = np.unravel_index(units, [len(each) for each in shape])
        return np.stack(list(map(np.take, shape, indices)), axis=1)
    return np.stack(np.divmod(units, L2BS_PER_GROUP) if level == "c" else [units], 1)


def senders(op: Op, lane: int) -> Sequence[int]:
    """The members from which a lane of a transfer's result comes."""
    taps, count = op.inputs[0].taps, int(np.prod(op.tree))
    return taps.members[count * lane : count * (lane + 1)] if taps else ()


@cache
def _each_l1b(source: Taps, target: Taps | None) -> Taps:
    sender = dict(zip(target.members, source.members, strict=True)) if target else {}
    return Taps("c", [(sender.get(l1b, l1b), 0) for l1b in range(L1BS)])


def _for_everyone(op: Op, read: Access) -> Access:
    """With a lane also for those whom a transfer leaves out: the trace shows what they pass up."""
    if op.unit == COLLECT:
        return read._replace(taps=None)
    if not read.taps or read.taps.scope != "c":
        return read
    (target,) = op.outputs
    if read.space == "b":
        return read._replace(taps=_each_l1b(read.taps, target.taps if not target.wraps else None))
    streams = (read.addresses[1] - read.addresses[0]) // read.width
    return read._replace(taps=routes.l2bm(streams, read.width, L1BSet(), True).source)


class View:
    """One access, with its addresses as they are now."""

    def __init__(self, state: State, op: Op, access: Access, pes: Sequence[At]) -> None:
        self.writes = any(access is each for each in op.outputs)
        access = access if self.writes else _for_everyone(op, access)
        self.state, self.op, self.access, self.pes = state, op, access, pes
        # A constant lies nowhere, but its bus has the shape of T's.
        placed = access._replace(space="t") if access.space in CONSTANTS else access
        self.where, self.level = picked(reach(state, placed), ...), SPACES[placed.space].level

    def reach(self, part: Portion) -> Reach:
        return Reach(self.access.space, self.where.units[part.pick], self.where.words[part.pick])

    def parts(self, owners: Iterable[At]) -> Iterator[Portion]:
        return (part for at in owners for part in self._parts(at))

    def _parts(self, at: At) -> Iterator[Portion]:
        if self.op.unit == MV:
            return self._of_each_memory()
        if self.access.space in MATRICES:
            return self._rows(at)
        return self._in_pe(at) if self.level == "p" else self._in_lane(at)

    def _in_pe(self, at: At) -> Iterator[Portion]:
        mab, taps = mab_columns(self.state, at), self.access.taps
        if taps:  # the bus has a lane for each PE, which holds the words of another
            mab = l1b_column(self.state, at) + self.state.shape.l1b_count * (PES * at[3] + _PES)
        holder = (*at[:3], *divmod(taps.members[number(at) % (MABS * PES)], PES)) if taps else at
        return (Portion(at, c, (c, slice(None), mab[at[4]]), holder, mab) for c in range(CYCLES))

    def _rows(self, at: At) -> Iterator[Portion]:
        """Whole rows: those that the MAB writes, or those that give the PE its lanes."""
        mab, count = mab_columns(self.state, at), lane_count(self.op.precision)
        long_words = np.arange(self.access.width).reshape(-1, 2)
        for cycle in range(CYCLES):
            for beat in [cycle] if self.writes else range(count * at[4], count * (at[4] + 1)):
                yield from (
                    Portion(at, cycle, (beat, row, mab[:, None]), at, mab) for row in long_words
                )

    def _in_lane(self, at: At) -> Iterator[Portion]:
        """Members that are neighbours share a lane, if a transfer has fewer lanes than members."""
        taps, shape, holder = self.access.taps, self.state.shape, at
        assert taps
        lanes = len(taps.members)
        if taps.scope == "b":
            lane = at[3] * (lanes // PES) // MABS * PES + at[4]
            column = lane * shape.l1b_count + l1b_column(self.state, at)
        elif taps.scope == "c":
            lane = at[2] * lanes // L1BS
            if self.level == "b" and self.writes:
                if at[2] not in taps.members:
                    return
                lane = taps.members.index(at[2])
            elif self.level == "b":
                holder = (*at[:2], taps.members[lane])
            column = lane * len(shape.chip_l2bs) + shape.chip_l2bs.index(number(at[:2]))
        else:
            lane = column = at[0]
            holder = divmod(taps.members[lane], L2BS_PER_GROUP) if self.level == "c" else at
        present = self.where.units[..., column] != ABSENT
        for beat in np.flatnonzero(present.any(axis=1)).tolist():
            yield Portion(
                at, beat, (beat, present[beat], column), holder, (), senders(self.op, lane)
            )

    def _of_each_memory(self) -> Iterator[Portion]:
        """Of the L2BMs, only those of the traced PEs, if any of them takes part."""
        _, units, words = self.where
        _, size, per_address = SPACES[self.access.space]
        order = (words - per_address * self.access.addresses[0]) % (per_address * size)
        touched, in_l2bm = np.unique(units[0]).tolist(), self.level == "c"
        traced = {number(at[:2]) for at in self.pes if in_l2bm}
        for unit in sorted(traced.intersection(touched)) or touched:
            own = np.flatnonzero(units == unit)[::-1]  # of two writes to a word, the later stays
            own = own[np.unique(order.ravel()[own], return_index=True)[1]]
            holder = divmod(unit, L2BS_PER_GROUP) if in_l2bm else (unit,)
            yield Portion((), None, np.unravel_index(own, units.shape), holder)
