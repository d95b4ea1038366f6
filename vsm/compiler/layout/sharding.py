"""How an iteration space, or a tensor, is dealt out over the chip.

Each bit of an index goes to a bit of the number of a lane, PE, MAB, L1B or L2B, to a loop, or stays
local. What the local bits spell is a slot: the part of the index that all PEs share within one
iteration of the loops. A statement works on a vector of four slots, one in each cycle.

Only the top of an axis is ever partly used. So 768 takes 3 of 4 slots if its two highest bits are
local, and wastes nothing. A sharding may have more lanes than a long word of some type; a value of
that type then has several parts, which lie at neighbouring addresses.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby, product
from math import prod
from typing import NamedTuple

from vsm.arch.chip import CYCLES
from vsm.compiler.relayout.layouts import LONG_WORD, Axis, ChipLayout, merged
from vsm.compiler.tensor.index import Shape
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, Factor

Slot = tuple[int, ...]
Vector = tuple[Slot, ...]
LOOP = "loop"


class Bit(NamedTuple):
    """Where one bit of an index goes. For a loop, `stride` is the depth of its nest."""

    level: str
    stride: int


LOCAL = Bit(ADDRESS, 0)  # a sharding leaves the strides of addresses to each tensor


class Loop(NamedTuple):
    """Runs through `trips` values of `count` bits of one axis, from bit `first` on."""

    axis: int
    first: int
    count: int  # type: ignore[assignment]
    trips: int
    depth: int


def bit_count(size: int) -> int:
    return (size - 1).bit_length()


def level_bits(level: str, size: int | None = None) -> list[Bit]:
    return [Bit(level, 1 << k) for k in range(bit_count(size or SPLITS[level][0]))]


@lru_cache(maxsize=1 << 12)
def bits_of(axis: Axis, size: int) -> tuple[Bit, ...] | None:
    """The lowest first, or None if the factors do not follow the bits of the index."""
    found: list[Bit] = []
    for count, level, stride in reversed(merged(axis)):
        ends = count << len(found) >= size
        if (count & count - 1 and not ends) or (level != ADDRESS and stride & stride - 1):
            return None
        found += [Bit(level, stride << k) for k in range(bit_count(count))]
        if ends:
            break
    return tuple(found[: bit_count(size)])


def factors_of(bits: Sequence[Bit], size: int) -> Axis:
    """The inverse of `bits_of`. Addresses at the top span no more than `size` needs."""
    factors = merged(Factor(2, *bit) for bit in reversed(bits))
    if factors and factors[0].level == ADDRESS:
        needed = -(-size // prod(each.size for each in factors[1:]))
        return merged((factors[0]._replace(size=needed), *factors[1:]))
    return factors


def vectors(slots: list[Slot]) -> list[Vector]:
    """The last slot is repeated in the cycles that are left over."""
    slots = slots + slots[-1:] * (-len(slots) % CYCLES)
    return [tuple(slots[k : k + CYCLES]) for k in range(0, len(slots), CYCLES)]


@lru_cache(maxsize=1 << 10)
def _values(bits: tuple[Bit, ...], size: int, wanted: Bit) -> list[int]:
    found = [0]
    for k in (k for k, bit in enumerate(bits) if bit == wanted):
        found += [each + (1 << k) for each in found if each + (1 << k) < size]
    return found


@dataclass(frozen=True)
class Sharding:
    shape: Shape
    bits: tuple[tuple[Bit, ...], ...]  # for each axis, the lowest first; lanes lie on one axis

    @classmethod
    def all_local(cls, shape: Shape) -> "Sharding":
        return cls(shape, tuple((LOCAL,) * bit_count(size) for size in shape))

    def __str__(self) -> str:
        """Each axis from its highest digit down, as in `[3 loop x 16 MAB x 4, 8 L1B]`."""
        axes = []
        for bits, size in zip(self.bits, self.shape, strict=True):
            digits: list[str] = []
            for level, run in groupby(bits, lambda bit: bit.level):
                count = min(size, 1 << len([*run]))
                digits, size = [f"{count} {level}".rstrip(), *digits], -(-size // count)
            axes.append(" x ".join(digits) or "1")
        return f"[{', '.join(axes)}]"

    def each_bit(self, axes: Iterable[int | None] | None = None) -> Iterator[tuple[int, int, Bit]]:
        for axis in range(len(self.shape)) if axes is None else axes:
            if axis is not None:
                yield from ((axis, k, bit) for k, bit in enumerate(self.bits[axis]))

    def members(self, axes: Iterable[int | None] | None = None) -> frozenset[Bit]:
        return frozenset(bit for _, _, bit in self.each_bit(axes) if bit.level in SPLITS)

    def other_axes(self, axes: Collection[int | None]) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in axes]

    @cached_property
    def lane_axis(self) -> int | None:
        return next((axis for axis, _, bit in self.each_bit() if bit.level == LANE), None)

    @cached_property
    def lanes(self) -> int:
        return 1 << sum(bit.level == LANE for _, _, bit in self.each_bit())

    @cached_property
    def loops(self) -> tuple[Loop, ...]:
        """By axis, and within one from the highest bits down."""
        found: list[Loop] = []
        for axis in reversed(range(len(self.shape))):
            for bit, run in groupby(enumerate(self.bits[axis]), lambda each: each[1]):
                if bit.level == LOOP:
                    first, *rest = (k for k, _ in run)
                    trips = min(2 << len(rest), -(-self.shape[axis] >> first))
                    found.insert(0, Loop(axis, first, 1 + len(rest), trips, bit.stride))
        return tuple(found)

    def must_turn(self, axis: int | None) -> bool:
        """Whether another axis has lanes or PEs that this one is to have."""
        inner = {k for k, _, bit in self.each_bit() if bit.level in (LANE, "PE")}
        return axis is not None and not inner <= {axis}

    def parts(self, width: int) -> int:
        return max(1, self.lanes * width // LONG_WORD)

    def with_bits(self, changes: dict[tuple[int, int], Bit]) -> "Sharding":
        bits = [*map(list, self.bits)]
        for (axis, k), bit in changes.items():
            bits[axis][k] = bit
        return Sharding(self.shape, tuple(map(tuple, bits)))

    def along(self, axes: Sequence[int | None]) -> "Sharding":
        """Of a tensor that runs along these axes. None is one of length 1."""
        shape = tuple(1 if axis is None else self.shape[axis] for axis in axes)
        return Sharding(shape, tuple(() if axis is None else self.bits[axis] for axis in axes))

    def starts(self, axis: int) -> list[int]:
        """The slots along one axis."""
        return _values(self.bits[axis], self.shape[axis], LOCAL)

    def slots(self, axes: Collection[int]) -> list[Slot]:
        """In row-major order, and at 0 along the other axes."""
        return [*product(*(self.starts(k) if k in axes else [0] for k in range(len(self.shape))))]

    def slot_count(self, axes: Iterable[int | None]) -> int:
        return prod(len(self.starts(axis)) for axis in axes if axis is not None)

    def reach(self, axis: int) -> int:
        """The most that the lane and the PE's own numbers add to an index."""
        return sum(1 << k for k, x in enumerate(self.bits[axis]) if x.level not in (ADDRESS, LOOP))

    @cached_property
    def tile(self) -> "Sharding":
        """Of one iteration: without the bits of the loops. Each has the size of the first."""
        shape, bits = [], []
        for size, own in zip(self.shape, self.bits, strict=True):
            top = max((k + 1 for k, bit in enumerate(own) if bit.level == LOOP), default=0)
            bits.append(tuple(bit for bit in own if bit.level != LOOP))
            shape.append(
                min(-(-size >> top), 1 << len(own) - top) << top - len(own) + len(bits[-1])
            )
        return Sharding(tuple(shape), tuple(bits))

    def layout(self, width: int, pack: bool = False, fastest: int | None = None) -> ChipLayout:
        """In LM0: row-major but for the `fastest` axis, and one iteration's slots together.

        `pack` lets two slots of 32 bits share a long word where no axis has the lanes.
        """
        return _layout(self, width, pack and self.lane_axis is None and width == 32, fastest)


@lru_cache(maxsize=1 << 12)
def _layout(sharding: Sharding, width: int, pack: bool, fastest: int | None) -> ChipLayout:
    lanes, stride, bits = LONG_WORD // width, sharding.parts(width), [*map(list, sharding.bits)]
    for axis, k, bit in sharding.each_bit():
        if bit.level == LANE and bit.stride >= lanes:
            bits[axis][k] = Bit(ADDRESS, bit.stride // lanes)
    order = sorted(range(len(bits)), key=lambda axis: (axis != fastest, -axis))
    last = next((axis for axis in order if sharding.shape[axis] > 1), None)
    if pack and last is not None and bits[last][0] == LOCAL:
        bits[last][0] = Bit(LANE, 1)
    loops = sorted({bit for _, _, bit in sharding.each_bit() if bit.level == LOOP}, reverse=True)
    for wanted in (LOCAL, *loops):
        stride += stride % 2 * (wanted != LOCAL)  # a block is moved only by even addresses
        for axis in order:
            count = len(_values(tuple(bits[axis]), sharding.shape[axis], wanted))
            own = [k for k, bit in enumerate(bits[axis]) if bit == wanted]
            for number, k in enumerate(own):
                bits[axis][k] = Bit(ADDRESS, stride << number)
            stride *= count
    return ChipLayout("m", tuple(map(factors_of, bits, sharding.shape)), sharding.shape, width)
