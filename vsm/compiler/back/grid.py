"""How the work on a tensor is dealt out over the chip.

Each bit of an index goes to a bit of the number of a lane, PE, MAB, L1B or L2B, or to ADDRESS. What
the ADDRESS bits spell is a slot: the part of the index that all PEs share. A statement works on a
vector of four slots, one in each cycle. A grid may have more lanes than a long word of some type;
then a value of that type has several parts, which lie at neighbouring addresses.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.arch.chip import CYCLES
from vsm.compiler.graph import Axes, Shape
from vsm.compiler.planner import ChipLayout, Reduction
from vsm.compiler.planner.layouts import LONG_WORD, Axis, in_pe, levels_of, merged
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, Factor

Slot = tuple[int, ...]
Vector = tuple[Slot, ...]


class GridBit(NamedTuple):
    level: str
    stride: int


LOCAL = GridBit(ADDRESS, 0)  # a grid leaves the strides of addresses to each tensor


def bit_count(size: int) -> int:
    return (size - 1).bit_length()


def level_bits(level: str, size: int | None = None) -> list[GridBit]:
    return [GridBit(level, 1 << k) for k in range(bit_count(size or SPLITS[level][0]))]


def bits_of(axis: Axis, size: int) -> tuple[GridBit, ...] | None:
    """The lowest first, or None if the factors do not follow the bits of the index."""
    found: list[GridBit] = []
    for count, level, stride in reversed(merged(axis)):
        ends = count << len(found) >= size
        if (count & count - 1 and not ends) or (level != ADDRESS and stride & stride - 1):
            return None
        found += [GridBit(level, stride << k) for k in range(bit_count(count))]
        if ends:
            break
    return tuple(found[: bit_count(size)])


@dataclass(frozen=True)
class Held:
    """A tensor in a memory."""

    layout: ChipLayout
    copies: frozenset[GridBit] = frozenset()  # members and lanes that differ only in these agree
    pending: Reduction | None = None  # if given, an extra first axis is combined as it moves

    @classmethod
    def given(cls, layout: ChipLayout) -> "Held":
        return cls(layout, frozenset(b for level in layout.replicated for b in level_bits(level)))

    def for_planner(self, is_destination: bool = False) -> ChipLayout:
        """With a first axis that says which members hold copies, unless it is all of a level."""
        layout, first = self.layout, list[Factor]()
        for level in levels_of(layout.place) if PLACES[layout.place].level != "n" else ():
            copies = [bit for bit in level_bits(level) if bit in self.copies]
            if copies != level_bits(level):
                wanted = [Factor(2, *bit) for bit in reversed(copies) if is_destination]
                first += merged(wanted) or [Factor(1, level, 1)] * (level in layout.replicated)
        own = int(self.pending is not None)
        axes = (*first, *layout.axes[0]) if own else tuple(first), *layout.axes[own:]
        shape = prod(factor.size for factor in axes[0]), *layout.shape[own:]
        return replace(layout, axes=axes, shape=shape)

    @property
    def own_layout(self) -> ChipLayout:
        layout = self.layout
        return (
            replace(layout, axes=layout.axes[1:], shape=layout.shape[1:])
            if self.pending
            else layout
        )


class Addressing(NamedTuple):
    """How a PE finds its share of a tensor, in words."""

    place: str
    base: int
    offsets: tuple[tuple[int, int, int], ...]  # an axis, a bit of its slot, and what that adds
    parts: tuple[int, ...]
    by_word: bool  # the tensor packs two slots in a long word

    def operand(self, vector: Vector, part: int = 0, length: int | None = None) -> str:
        offsets = (sum(add for axis, k, add in self.offsets if s[axis] >> k & 1) for s in vector)
        words = [self.base + self.parts[part] + offset for offset in offsets]
        return operand(self.place, words, length or (1 if self.by_word else 2))


def operand(place: str, words: Iterable[int], length: int = 2) -> str:
    """For these addresses in the four cycles. `length` is in words."""
    first, *_ = addresses = [word % PLACES[place].size for word in words]
    head, step = f"${'l' * bit_count(length)}{place}", addresses[1] - first
    if step < 0 or addresses != [first + step * cycle for cycle in range(CYCLES)]:
        return f"{head}[{','.join(map(str, addresses))}]"
    return f"{head}{first}{'' if not step else 'v' if step == length else f'v{step}'}"


def vectors(slots: list[Slot]) -> list[Vector]:
    """The last slot is repeated in the cycles that are left over."""
    slots = slots + slots[-1:] * (-len(slots) % CYCLES)
    return [tuple(slots[k : k + CYCLES]) for k in range(0, len(slots), CYCLES)]


@dataclass(frozen=True)
class Grid:
    shape: Shape
    bits: tuple[tuple[GridBit, ...], ...]  # for each axis, the lowest first; lanes lie on one axis

    def each_bit(
        self, axes: Iterable[int | None] | None = None
    ) -> Iterator[tuple[int, int, GridBit]]:
        for axis in range(len(self.shape)) if axes is None else axes:
            if axis is not None:
                yield from ((axis, k, bit) for k, bit in enumerate(self.bits[axis]))

    def members(self, axes: Iterable[int | None] | None = None) -> frozenset[GridBit]:
        return frozenset(bit for _, _, bit in self.each_bit(axes) if bit.level in SPLITS)

    def other_axes(self, axes: Collection[int | None]) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in axes]

    @property
    def lane_axis(self) -> int | None:
        return next((axis for axis, _, bit in self.each_bit() if bit.level == LANE), None)

    @property
    def lanes(self) -> int:
        return 1 << sum(bit.level == LANE for _, _, bit in self.each_bit())

    def parts(self, width: int) -> int:
        return max(1, self.lanes * width // LONG_WORD)

    def with_bits(self, changes: dict[tuple[int, int], GridBit]) -> "Grid":
        bits = tuple(
            tuple(changes.get((axis, k), bit) for k, bit in enumerate(own))
            for axis, own in enumerate(self.bits)
        )
        return replace(self, bits=bits)

    def starts(self, axis: int) -> list[int]:
        """The slots along one axis."""
        found = [0]
        for _, k, bit in self.each_bit([axis]):
            if bit == LOCAL:
                found += [each + (1 << k) for each in found if each + (1 << k) < self.shape[axis]]
        return found

    def slots(self, axes: Collection[int]) -> list[Slot]:
        """In row-major order, and at 0 along the other axes."""
        return list(
            product(*(self.starts(k) if k in axes else [0] for k in range(len(self.shape))))
        )

    def slot_count(self, axes: Iterable[int | None]) -> int:
        return prod(len(self.starts(axis)) for axis in axes if axis is not None)

    def layout(self, axes: Axes, width: int, pack: bool = False) -> ChipLayout:
        """Of a tensor that runs along `axes`. `pack` lets a word of 32 bits share a long word."""
        lanes, stride, found = LONG_WORD // width, 1, list[Axis]()
        pack = pack and lanes == 2 and (self.lane_axis is None or self.lane_axis not in axes)
        if self.lane_axis is not None and self.lane_axis in axes:
            stride = self.parts(width)
        for axis in reversed(axes):
            factors: list[Factor] = []
            left = self.slot_count([axis])
            for _, k, bit in self.each_bit([axis]):
                if bit.level == LANE and bit.stride >= lanes:
                    factors.insert(0, Factor(2, ADDRESS, bit.stride // lanes))
                elif bit != LOCAL:
                    factors.insert(0, Factor(2, *bit))
                elif pack and not k:
                    factors, left = [Factor(2, LANE, 1)], -(-left // 2)
                elif axis is not None and {*self.bits[axis][k:]} == {LOCAL}:
                    factors.insert(0, Factor(left, ADDRESS, stride))  # the last need not be even
                    stride *= left
                    break
                else:
                    factors.insert(0, Factor(2, ADDRESS, stride))
                    stride, left = 2 * stride, -(-left // 2)
            pack = pack and axis is None
            found.insert(0, merged(factors))
        shape = tuple(1 if axis is None else self.shape[axis] for axis in axes)
        return ChipLayout("m", tuple(found), shape, width)

    def wanted(self, axes: Axes, width: int, pack: bool = False) -> Held:
        """Where an operand is to be moved: in every member that works on it, and in idle levels."""
        layout = self.layout(axes, width, pack)
        return Held(layout, Held.given(layout).copies | self.members(self.other_axes(axes)))

    def reach(self, layout: ChipLayout, axes: Axes) -> Addressing | None:
        """None unless each element lies in the PE that works on it, and in a lane that suits."""
        lanes, offsets, parts, by_word = LONG_WORD // layout.width, [], [0], False
        for factors, size, axis in zip(layout.axes, layout.shape, axes, strict=True):
            theirs = bits_of(factors, size)
            if theirs is None:
                return None
            for (along, k, ours), bit in zip(self.each_bit([axis]), theirs, strict=False):
                if ours.level == LANE and ours.stride >= lanes and bit.level == ADDRESS:
                    parts += [each + 2 * bit.stride for each in parts]
                elif ours == LOCAL and bit.level == ADDRESS:
                    offsets.append((along, k, 2 * bit.stride))
                elif ours == LOCAL and bit.level == LANE and lanes == 2:
                    offsets.append((along, k, 1))
                    by_word = True
                elif ours != bit:
                    return None
        if not in_pe(layout.place) or (by_word and self.lane_axis in {*axes} - {None}):
            return None
        parts *= self.parts(layout.width) // len(parts)
        return Addressing(layout.place, layout.address, tuple(offsets), tuple(parts), by_word)

    def reads(self, held: Held, axes: Axes) -> Addressing | None:
        if held.pending or not self.members(self.other_axes(axes)) <= held.copies:
            return None
        return self.reach(held.layout, axes)

    def writes(self, layout: ChipLayout, axes: Axes) -> Addressing | None:
        """Like `reach`, if also the parts that are padding have their places."""
        whole = self.parts(layout.width) == 1 or all(
            capacity % self.lanes == 0 and self.bits[axis][0].level == LANE
            for capacity, axis in zip(layout.capacity, axes, strict=True)
            if axis is not None and axis == self.lane_axis
        )
        return self.reach(layout, axes) if whole else None
