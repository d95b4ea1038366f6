"""The smallest part of the chip that gives a whole program's results, faults included.

A level of the hierarchy needs the indices that are observed and those that send data across it.
If a fault can depend on data, the level also needs every index whose data may differ from the rest.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from vsm.arch import FORWARDS, PLACES, SPOILABLE
from vsm.arch.chip import count_within, depth
from vsm.arch.shapes import templates
from vsm.arch.statements import DebugGet, DebugSet, Statement
from vsm.engine.cells import ALL, Cells, location_array
from vsm.engine.shape import WHOLE_CHIP, Shape
from vsm.ir.lower import Lowered
from vsm.ir.ops import Kind, Op, Taps
from vsm.ir.spaces import CONSTANTS, SPACES
from vsm.ir.stream import stream

_LEVELS = range(len(WHOLE_CHIP))
_PRUNED = ("b", "c")  # the spaces above the PEs that are right in simulated members only


class Needs:
    """What is known so far about the groups, the L2Bs and the L1Bs."""

    def __init__(self) -> None:
        self.indices: list[set[int]] = [set() for _ in _LEVELS]
        self.varying: set[int] = set()  # the levels whose members may hold different data
        self.may_fault = False

    def copy(self) -> "Needs":
        twin = Needs()
        twin.indices = [set(each) for each in self.indices]
        twin.varying, twin.may_fault = set(self.varying), self.may_fault
        return twin

    def observe(self, cells: Cells) -> None:
        if cells.place not in ("p", "d"):
            for level in _LEVELS[: depth(PLACES[cells.place].level)]:
                seen = set(cells.locations[:, level].tolist())
                self.indices[level].update(WHOLE_CHIP[level] if ALL in seen else seen)

    def load(self, cells: Cells) -> None:
        """Notes that the cells are written from outside."""
        if cells.place not in ("p", "d"):
            given = (cells.locations[:, : len(_LEVELS)] != ALL).any(axis=0)
            self.varying.update(level for level in _LEVELS if given[level])

    def dirty(self) -> None:
        self.varying.update(_LEVELS)

    def program(self, statements: Sequence[Statement]) -> None:
        statements = templates(statements)
        targets: dict[tuple[bool, str], set[tuple[int | None, ...]]] = {}
        for each in set(statements):
            if type(each) is DebugGet or type(each) is DebugSet:
                key = type(each) is DebugGet, each.target.place
                targets.setdefault(key, set()).add(each.target.location)
        for (observed, place), locations in targets.items():
            array = location_array(list(locations))
            (self.observe if observed else self.load)(Cells(place, 2, array[:, 0], array))
        lowered = stream(statements)
        ops = [op for each in set(lowered) for op in each.ops if op.kind != Kind.DATA]
        for op in ops:
            self._op(op)
        if any(op.kind == Kind.MATRIX for op in ops):
            self.may_fault = True
        elif any(map(_stores_forward_by_flags, ops)):
            self.may_fault |= _stores_invalid_by_flags(lowered)

    def _op(self, op: Op) -> None:
        for source in op.inputs:
            if source.space in CONSTANTS:
                self.varying.update(level for level in _LEVELS if CONSTANTS[source.space][level])
            elif source.taps and source.taps.scope != "b":
                (target,) = op.outputs
                assert target.taps
                for level, indices in _senders(source.space, source.taps):
                    self.indices[level] |= indices
                self.varying.update(_made_to_differ(source.taps, target.space, target.taps))

    def shape(self) -> Shape:
        levels = []
        for level, indices in enumerate(self.indices):
            if self.may_fault:  # member 0 stands for its equals, and is the one a fault names
                indices = set(WHOLE_CHIP[level]) if level in self.varying else indices | {0}
            levels.append(tuple(sorted(indices)) or (0,))
        return Shape(*levels)


def _crossed(space: str, taps: Taps) -> range:
    """The levels between the scope of a transfer and one of its sides."""
    first = depth(taps.scope) if taps.scope else 0
    return range(first, depth(SPACES[space].level) if space in _PRUNED else first)


@cache
def _senders(space: str, taps: Taps) -> list[tuple[int, set[int]]]:
    levels = _crossed(space, taps)
    if not levels:
        return []
    indices = np.unravel_index(taps.members, [len(WHOLE_CHIP[level]) for level in levels])
    return [(level, set(each.tolist())) for level, each in zip(levels, indices, strict=True)]


@cache
def _made_to_differ(source: Taps, space: str, target: Taps) -> range:
    """No level, if every member of the destination gets the same lanes."""
    levels = _crossed(space, target)
    if not levels:
        return levels
    received: dict[int, list[tuple[int, ...]]] = {}
    for member, *lane in zip(
        target.members, target.offsets, source.members, source.offsets, strict=False
    ):
        received.setdefault(member, []).append(tuple(lane))
    everyone = len(received) == count_within(target.scope, SPACES[space].level)
    alike = all(lanes == received[target.members[0]] for lanes in received.values())
    return range(0) if everyone and alike else levels


def _stores_forward_by_flags(op: Op) -> bool:
    return any(each.space in SPOILABLE for each in op.inputs) and any(
        output.mask and output.mask.variable for output in op.outputs
    )


def _stores_invalid_by_flags(program: Iterable[Lowered]) -> bool:
    """Whether a mask entry decides if an invalid forwarded value is stored."""
    invalid = SPOILABLE
    for lowered in program:
        spoiled = [op for op in lowered.ops if any(each.space in invalid for each in op.inputs)]
        if any(map(_stores_forward_by_flags, spoiled)):
            return True
        if lowered.updates:
            invalid = lowered.spoils | (SPOILABLE & {FORWARDS.get(op.unit) for op in spoiled})
    return False
