"""Writes out a plan, as a call for each transfer and tile. Tiles that are alike share blocks."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from math import inf

import numpy as np

from vsm.arch import ALU, MV
from vsm.arch.statements import Operand
from vsm.arch.transfers import MV_MOST
from vsm.arith.lanes import Array
from vsm.compiler.machine.blocks import BlockBuilder, Relocatable
from vsm.compiler.machine.buffers import RINGS, Buffer, Call, Ref, in_pe
from vsm.compiler.relayout import local
from vsm.compiler.relayout.bits import Home, Limit
from vsm.compiler.relayout.layouts import BLOCK, LONG_WORD
from vsm.compiler.relayout.plans import MovePlan
from vsm.compiler.relayout.transfers import (
    MEMBER_BITS,
    REPACK,
    SAME_COPIES,
    TRANSPOSE,
    Terminal,
    lane_positions,
    log2,
)

_Pair = tuple[Terminal, Terminal]
_LONGEST_MV = 1 << log2(MV_MOST)


def settings(bits: Sequence[int | None], among: Array) -> Array:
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


def remaining(limits: Sequence[Limit], bits: Sequence[int], index: int) -> tuple[Limit, ...] | None:
    """What limits the other bits once these are set as in `index`. None if no element is left."""
    found = []
    for weights, bound in limits:
        bound -= sum(weight for k, weight in weights if k in bits and index >> k & 1)
        rest = tuple(each for each in weights if each[0] not in bits)
        if bound <= 0:
            return None
        if bound <= sum(weight for _, weight in rest):
            found.append(Limit(rest, bound))
    return tuple(found)


class _Hop:
    """The statements of one transfer for one tile. An index has a bit for each bit of the task.

    `starts` are the addresses of the two stages, and `members` what the tile adds to theirs.
    """

    def __init__(
        self,
        plan: MovePlan,
        hop: int,
        starts: Sequence[int],
        members: Sequence[int],
        limits: Sequence[Limit],
    ) -> None:
        self.plan, self.hop, self.limits = plan, hop, limits
        self.starts, self.members = starts, members
        self.transfer, self.homes = plan.chain[hop], plan.homes[hop : hop + 2]
        self.places, self.picks = plan.places[hop : hop + 2], plan.picked(hop)
        loops = [k for k in plan.assignment.loops(hop) if k not in plan.tiled]
        shared = self.homes[in_pe(self.places[0])]  # go by the addresses outside the PEs
        loops.sort(key=lambda k: abs(shared[k].stride) or inf)
        if self.transfer.unit == MV:
            loops.sort(key=lambda k: not all(homes[k].stride for homes in self.homes))
        indices = settings(loops, np.array(0, np.int64))
        self.indices = indices[self._exists(indices)]  # of each statement's first element

    def _exists(self, indices: Array) -> Array:
        found = indices >= 0
        for weights, bound in self.limits:
            found &= sum((indices >> bit & 1) * weight for bit, weight in weights) < bound
        return found

    def _offsets(self, side: int, indices: Array) -> Array:
        return _weighted(indices, [home.stride for home in self.homes[side]])

    def _memory(self, side: int) -> local.Memory:
        return local.Memory(self.places[side], self.starts[side], bool(self.picks) and not side)

    def set_t(self, block: BlockBuilder) -> None:
        if self.picks:
            for expression in self.plan.setting_t(self.hop):
                block.add(expression)
            strides = [home.stride for home in self.homes[0]]
            least, most = (sum(each for each in strides if each * sign > 0) for sign in (-1, 1))
            block.touch(self.starts[0] + 2 * least, most - least + 1, writes=False)

    def shuffle(self, block: BlockBuilder) -> None:
        width = self.plan.task.width if self.transfer is REPACK else LONG_WORD
        sources, targets = (
            self._offsets(side, self.indices) * (LONG_WORD // width)
            + _weighted(self.indices, _position_weights(self.homes[side], lane_positions(width)))
            for side in (0, 1)
        )
        moves = dict(zip(targets.tolist(), sources.tolist(), strict=True))
        moved = (homes[k].stride for homes in self.homes for k in self.plan.tiled)
        starts = *self.plan.task.bases, *moved, *(stride for _, stride in self.picks)
        widest = LONG_WORD * (1 if any(each % 2 for each in starts) else 2)
        local.shuffle(block, (self._memory(0), self._memory(1)), moves, width, widest)

    def _operands(self, side: int) -> list[Operand]:
        transfer, place, own = self.transfer, self.places[side], self.transfer.prototype
        if in_pe(place):
            stage, positions = self.hop + 1 - side, transfer.cycles[1 - side]
            cycles = settings(
                [self.plan.assignment.bit_at(stage, k) for k in positions], self.indices
            )
            words = np.ma.masked_array(2 * self._offsets(side, cycles), ~self._exists(cycles))
            memory, length = self._memory(side), 2 << transfer.windows[side]
            return [memory.operand(row, length, side == 1) for row in words.tolist()]
        assert own is not None
        length = 2 if transfer.unit == MV else (own.inputs + own.outputs)[side].length  # type: ignore[union-attr]
        if self.plan.turns_around(self.hop + side):
            return [Operand("bi", length)] * len(self.indices)
        addresses = self.starts[side] + self._offsets(side, self.indices)
        return [Operand(place, length, (each,)) for each in addresses.tolist()]

    def _terminals(self, side: int) -> list[Terminal]:
        """A set of L1Bs sends from those that it reduces, and to all that no bit tells apart."""
        homes, assignment = self.homes[side], self.plan.assignment
        members = _weighted(self.indices, _position_weights(homes, range(MEMBER_BITS)))
        chosen = {homes[k].position for k in assignment.loops(self.hop)}
        gated = self.transfer.gated
        fixed = gated & chosen if side else gated - {*assignment.reduced(self.hop)}
        pairs = zip(self._operands(side), (members + self.members[side]).tolist(), strict=True)
        return [Terminal(*each, ~sum(1 << k for k in fixed)) for each in pairs]

    def runs(self) -> Iterator[tuple[_Pair, int]]:
        """Each statement's two sides and its length in windows. MVs that continue become one."""
        pairs = list(zip(self._terminals(0), self._terminals(1), strict=True))
        most = _LONGEST_MV // BLOCK if self.transfer.unit == MV else 1
        start, count = pairs[0], 0
        for pair in pairs:
            if count == most or not all(
                (new.member, new.operand.address)
                == (old.member, old.operand.address + (count << k))
                for old, new, k in zip(start, pair, self.transfer.windows, strict=True)
            ):
                yield start, count
                start, count = pair, 0
            count += 1
        yield start, count

    def write(self, block: BlockBuilder, pair: _Pair, count: int) -> None:
        if self.transfer is TRANSPOSE:
            matrix = Operand("y", 2, (0,))
            block.emit("dmwrite", [pair[0].operand], matrix)
            block.emit("dmread", [matrix], pair[1].operand)
            return
        for side, (operand, *_) in enumerate(pair):
            if len(operand.addresses) == 1:
                block.touch(operand.address, count << self.transfer.windows[side], side == 1)
        function = (
            self.plan.task.function if self.plan.assignment.reduced(self.hop) else SAME_COPIES
        )
        block.add(self.transfer.statement(*pair, function, count * BLOCK))


class Speller:
    def __init__(self, registers: tuple[str, int]) -> None:
        self.registers = registers
        self._blocks: dict[Hashable, Relocatable] = {}

    def _block(
        self, plan: MovePlan, first: int, last: int, members: list[int], limits: tuple[Limit, ...]
    ) -> Relocatable:
        """From one stage to the next, or through the turnaround register to the one after."""
        key = plan, first, limits, members[first], members[last]
        if key not in self._blocks:
            block, starts = BlockBuilder(self.registers), [0] * len(plan.places)
            starts[first], starts[last] = (block.slot(plan.places[each]) for each in (first, last))
            hops = [
                _Hop(plan, k, starts[k : k + 2], members[k : k + 2], limits)
                for k in range(first, last)
            ]
            hops[0].set_t(block)
            if hops[0].transfer.unit == ALU:
                hops[0].shuffle(block)
            else:
                for runs in zip(*(hop.runs() for hop in hops), strict=True):
                    for hop, run in zip(hops, runs, strict=True):
                        hop.write(block, *run)
            self._blocks[key] = block.finish()
        return self._blocks[key]

    def calls(
        self, plan: MovePlan, limits: Sequence[Limit], source: Ref, destination: Ref
    ) -> Iterator[Call]:
        stages = [k for k in range(len(plan.places)) if not plan.turns_around(k)]
        scratch = list(map(Buffer, plan.places[1:], plan.scratch))
        for tile in settings(plan.tiled, np.array(0, np.int64)).tolist():
            if (left := remaining(limits, plan.tiled, tile)) is None:
                continue
            # A new buffer in a ring can be filled while the last one is still being emptied.
            scratch = [Buffer(x.place, x.size) if x.place in RINGS else x for x in scratch]
            refs, members = [source, *map(Ref, scratch), destination], [0] * len(plan.places)
            for end in (0, -1):
                for position, stride in (plan.homes[end][k] for k in plan.tiled if tile >> k & 1):
                    refs[end] = refs[end].plus(stride)
                    members[end] += 1 << position if 0 <= position < MEMBER_BITS else 0
            for first, last in pairwise(stages):
                yield Call(self._block(plan, first, last, members, left), (refs[first], refs[last]))
