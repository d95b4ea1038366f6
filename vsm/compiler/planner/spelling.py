"""Writes out the statements of a plan."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from math import inf

import numpy as np

from vsm.arch import ALU, MV
from vsm.arch.chip import CYCLES
from vsm.arith.lanes import Array
from vsm.compiler.planner import local
from vsm.compiler.planner.bits import Home
from vsm.compiler.planner.emitter import Emitter
from vsm.compiler.planner.layouts import BLOCK, LONG_WORD, in_pe
from vsm.compiler.planner.plans import MovePlan
from vsm.compiler.planner.transfers import (
    MEMBER_BITS,
    REPACK,
    SAME_COPIES,
    Terminal,
    lane_positions,
)

_Pair = tuple[Terminal, Terminal]
_LONGEST_MV = 1 << 14


def _values(bits: Sequence[int | None], among: Array) -> Array:
    """[..., value]: `among` with every setting of more bits, the first fastest. None is no bit."""
    found = among[..., None]
    for bit in bits:
        found = np.concatenate([found, found | (-1 if bit is None else 1 << bit)], axis=-1)
    return found


def _weighted(indices: Array, weights: Sequence[int]) -> Array:
    total = np.zeros_like(indices)
    for bit, weight in enumerate(weights):
        if weight:
            total += (indices >> bit & 1) * weight
    return total


def _position_weights(homes: Sequence[Home], positions: range) -> list[int]:
    return [1 << k - positions.start if k in positions else 0 for k, _ in homes]


class _Hop:
    """The statements of one transfer for one tile. An index has a bit for each bit of the task."""

    def __init__(self, plan: MovePlan, hop: int, bases: Sequence[int], tile: Array) -> None:
        self.plan, self.hop, self.bases = plan, hop, bases[hop : hop + 2]
        self.transfer, self.homes = plan.chain[hop], plan.homes[hop : hop + 2]
        self.picks = plan.picked(hop)
        first, last = plan.places[hop : hop + 2]
        self.places = first + "t" * bool(self.picks), last
        loops = [k for k in plan.seating.loops(hop) if k not in plan.tiled]
        shared = self.homes[in_pe(first)]  # go by the addresses outside the PEs
        loops.sort(key=lambda k: shared[k].stride or inf)
        if self.transfer.unit == MV:
            loops.sort(key=lambda k: not all(homes[k].stride for homes in self.homes))
        indices = _values(loops, tile)
        self.indices = indices[self._exists(indices)]  # of each statement's first element

    def _exists(self, indices: Array) -> Array:
        found = indices >= 0
        for weights, bound in self.plan.task.limits:
            found &= sum((indices >> bit & 1) * weight for bit, weight in weights) < bound
        return found

    def _addresses(self, side: int, indices: Array) -> Array:
        return self.bases[side] + _weighted(indices, [home.stride for home in self.homes[side]])

    def _by_cycle(self, side: int) -> Array:
        """[statement, cycle]: the indices that an operand in a PE runs through."""
        stage, positions = self.hop + 1 - side, self.transfer.cycles[1 - side]
        return _values([self.plan.seating.rider_at(stage, k) for k in positions], self.indices)

    def set_t(self, emitter: Emitter) -> None:
        if self.picks:
            with emitter.memory.scratch("r", CYCLES) as base:
                for line in self.plan.setting_t(self.hop):
                    emitter.emit(line.format(kept=f"$lr{2 * base}v"))

    def shuffle(self, emitter: Emitter) -> None:
        width = self.plan.task.width if self.transfer is REPACK else LONG_WORD
        sources, targets = (
            self._addresses(side, self.indices) * (LONG_WORD // width)
            + _weighted(self.indices, _position_weights(self.homes[side], lane_positions(width)))
            for side in (0, 1)
        )
        moves = dict(zip(targets.tolist(), sources.tolist(), strict=True))
        widest = LONG_WORD * (1 if any(stride % 2 for _, stride in self.picks) else 2)
        local.shuffle(emitter, self.places, moves, width, widest)

    def _operands(self, side: int) -> Sequence[int | str]:
        if self.plan.turns_around(self.hop + side):
            return ["i"] * len(self.indices)
        if not in_pe(self.plan.places[self.hop + side]):
            return [*self._addresses(side, self.indices).tolist()]
        cycles, length = self._by_cycle(side), 2 << self.transfer.windows[side]
        words = np.ma.masked_array(2 * self._addresses(side, cycles), ~self._exists(cycles))
        return [local.operand(self.places[side], row, length, side == 1) for row in words.tolist()]

    def _terminals(self, side: int) -> list[Terminal]:
        """A set of L1Bs sends from those that it reduces, and to all that no bit tells apart."""
        homes, seating = self.homes[side], self.plan.seating
        members = _weighted(self.indices, _position_weights(homes, range(MEMBER_BITS))).tolist()
        chosen = {homes[k].position for k in seating.loops(self.hop)}
        fixed = (
            self.transfer.gated & chosen
            if side
            else self.transfer.gated - {*seating.reduced(self.hop)}
        )
        free = ~sum(1 << k for k in fixed)
        return [Terminal(*each, free) for each in zip(self._operands(side), members, strict=True)]

    def statements(self) -> Iterator[str]:
        function = self.plan.task.function if self.plan.seating.reduced(self.hop) else SAME_COPIES
        pairs = list(zip(self._terminals(0), self._terminals(1), strict=True))
        runs = self._merged(pairs) if self.transfer.unit == MV else ((pair, 0) for pair in pairs)
        for pair, size in runs:
            text = self.transfer.template.format(*pair, function=function, size=size)
            yield from text.splitlines()

    def _merged(self, pairs: list[_Pair]) -> Iterator[tuple[_Pair, int]]:
        """MVs that go on where the last one ended become one, with its size."""
        steps = [1 << window for window in self.transfer.windows]
        start, count = pairs[0], 0
        for pair in pairs:
            following = tuple(
                end._replace(address=int(end.address) + count * step)
                for end, step in zip(start, steps, strict=True)
            )
            if pair != following or count * BLOCK == _LONGEST_MV:
                yield start, count * BLOCK
                start, count = pair, 0
            count += 1
        yield start, count * BLOCK


def _write_tile(emitter: Emitter, plan: MovePlan, bases: Sequence[int], tile: Array) -> None:
    hops = [_Hop(plan, hop, bases, tile) for hop in range(len(plan.chain))]
    if not hops[0].indices.size:
        return
    for stage, hop in enumerate(hops, 1):
        hop.set_t(emitter)
        if hop.transfer.unit == ALU:
            hop.shuffle(emitter)
        elif plan.turns_around(stage):
            for line in chain(*zip(hop.statements(), hops[stage].statements(), strict=True)):
                emitter.emit(line)
        elif not plan.turns_around(stage - 1):
            for line in hop.statements():
                emitter.emit(line)


def write(emitter: Emitter, plan: MovePlan, source: int, destination: int) -> None:
    """`source` and `destination` are their bases."""
    for tile in _values(plan.tiled, np.array(0)):
        with ExitStack() as stack:
            starts = {
                place: stack.enter_context(emitter.memory.scratch(place, long_words))
                for place, long_words in plan.scratch.items()
            }
            stages = zip(plan.places[1:], plan.offsets, strict=False)
            bases = [source, *(starts[place] + offset for place, offset in stages), destination]
            _write_tile(emitter, plan, bases, np.array(tile))
