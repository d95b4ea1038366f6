"""Writes out the statements of a plan."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from math import inf

import numpy as np

from vsm.arith.lanes import Array
from vsm.compiler.planner import local
from vsm.compiler.planner.bits import NOWHERE, Home
from vsm.compiler.planner.emitter import Emitter
from vsm.compiler.planner.layouts import BLOCK, LONG_WORD, in_pe
from vsm.compiler.planner.plans import Plan
from vsm.compiler.planner.transfers import (
    MEMBER_BITS,
    REPACK,
    SAME_COPIES,
    Terminal,
    lane_positions,
)
from vsm.isa import ALU, MV
from vsm.isa.chip import CYCLES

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

    def __init__(self, emitter: Emitter, plan: Plan, hop: int, bases: tuple[int, int]) -> None:
        self.emitter, self.plan, self.hop, self.bases = emitter, plan, hop, bases
        self.transfer = plan.chain[hop]
        self.homes = plan.homes[hop : hop + 2]
        self.picks = plan.picked(hop)
        first, last = plan.places[hop : hop + 2]
        self.places = first + "t" * bool(self.picks), last
        self.crossing = {  # the tracks at the source, by their position
            track.positions[hop - track.first]: track
            for track in plan.tracks
            if track.first <= hop <= track.last
        }

    def _exists(self, indices: Array) -> Array:
        found = indices >= 0
        for weights, bound in self.plan.task.limits:
            found &= sum((indices >> bit & 1) * weight for bit, weight in weights) < bound
        return found

    def _addresses(self, side: int, indices: Array) -> Array:
        return self.bases[side] + _weighted(indices, [home.stride for home in self.homes[side]])

    def _members(self, side: int, indices: Array) -> Array:
        return _weighted(indices, _position_weights(self.homes[side], range(MEMBER_BITS)))

    def write(self, tile: Array) -> None:
        loops = [k for k in self.plan.loops(self.hop) if k not in self.plan.tiled]
        shared = int(in_pe(self.plan.places[self.hop]))  # go by the addresses outside the PEs
        loops.sort(key=lambda k: self.homes[shared][k].stride or inf)
        if self.transfer.unit == MV:
            loops.sort(key=lambda k: not all(homes[k].stride for homes in self.homes))
        indices = _values(loops, tile)
        indices = indices[self._exists(indices)]
        if self.picks and indices.size:
            with self.emitter.memory.scratch("r", CYCLES) as base:
                for line in self.plan.setting_t(self.hop):
                    self.emitter.emit(line.format(kept=f"$lr{2 * base}v"))
        if self.transfer.unit == ALU:
            self._shuffle(indices)
        elif indices.size:
            self._transfers(indices)

    def _shuffle(self, indices: Array) -> None:
        width = self.plan.task.width if self.transfer is REPACK else LONG_WORD
        lanes = lane_positions(width)
        sources, targets = (
            self._addresses(side, indices) * (LONG_WORD // width)
            + _weighted(indices, _position_weights(self.homes[side], lanes))
            for side in (0, 1)
        )
        moves = dict(zip(targets.tolist(), sources.tolist(), strict=True))
        widest = LONG_WORD * (1 if any(stride % 2 for _, stride in self.picks) else 2)
        local.shuffle(self.emitter, self.places, moves, width, widest)

    def _cycle_bits(self, side: int) -> list[int | None]:
        """The bits that the cycles of the operand in a PE run through."""
        tracks = self.crossing
        if side == 0:
            tracks = {t.positions[0]: t for t in self.plan.tracks if t.first == self.hop + 1}
        return [self.plan.riders.get(tracks[k]) for k in self.transfer.cycles[1 - side]]

    def _terminals(self, side: int, indices: Array) -> list[Terminal]:
        members = self._members(side, indices).tolist()
        if not in_pe(self.plan.places[self.hop + side]):
            free = self._free(side)
            addresses = self._addresses(side, indices).tolist()
            return [Terminal(*each, free) for each in zip(addresses, members, strict=True)]
        cycles = _values(self._cycle_bits(side), indices)
        words = np.ma.masked_array(
            2 * self._addresses(side, cycles), ~self._exists(cycles)
        ).tolist()
        length = 2 << self.transfer.windows[side]
        operands = (local.operand(self.places[side], each, length, side == 1) for each in words)
        return [Terminal(*each) for each in zip(operands, members, strict=True)]

    def _free(self, side: int) -> int:
        """The positions in which a set of L1Bs takes both values."""
        loops = self.plan.loops(self.hop)
        chosen = {self.homes[side][k].position for k in loops}
        if side == 0:  # all that it does not reduce is chosen
            reduced = {
                position
                for position, track in self.crossing.items()
                if track in self.plan.riders
                and self.plan.task.bits[self.plan.riders[track]].destination is NOWHERE
            }
            chosen = set(self.transfer.gated - reduced)
        return ~sum(1 << k for k in chosen & self.transfer.gated)

    def _transfers(self, indices: Array) -> None:
        function = self.plan.task.function if self.plan.reduces_at(self.hop) else SAME_COPIES
        pairs = list(zip(self._terminals(0, indices), self._terminals(1, indices), strict=True))
        runs = self._merged(pairs) if self.transfer.unit == MV else ((*p, 0) for p in pairs)
        for source, destination, size in runs:
            text = self.transfer.template.format(source, destination, function=function, size=size)
            for line in text.splitlines():
                self.emitter.emit(line)

    def _merged(
        self, pairs: list[tuple[Terminal, Terminal]]
    ) -> Iterator[tuple[Terminal, Terminal, int]]:
        """MVs that go on where the last one ended become one, with its size."""
        steps = [1 << window for window in self.transfer.windows]
        start, count = pairs[0], 0
        for pair in pairs:
            following = tuple(
                end._replace(address=int(end.address) + count * step)
                for end, step in zip(start, steps, strict=True)
            )
            if pair != following or count * BLOCK == _LONGEST_MV:
                yield *start, count * BLOCK
                start, count = pair, 0
            count += 1
        yield *start, count * BLOCK


def write(emitter: Emitter, plan: Plan, bases: tuple[int, int]) -> None:
    """`bases` are those of the source and the destination."""
    for tile in _values(plan.tiled, np.array(0)):
        base = bases[0]
        with ExitStack() as held:
            for hop in range(len(plan.chain)):
                with held.pop_all():  # the space that this transfer reads is free after it
                    target = bases[1]
                    if hop + 1 in plan.sizes:
                        space = emitter.memory.scratch(plan.places[hop + 1], plan.sizes[hop + 1])
                        target = held.enter_context(space)
                    _Hop(emitter, plan, hop, (base, target)).write(np.array(tile))
                base = target
