"""A tensor in a buffer, the views of it that cost nothing, and how the PEs address it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from vsm import arch
from vsm.arch import PLACES
from vsm.arch.chip import CHUNK
from vsm.compiler.layout.sharding import (
    LOCAL,
    LOOP,
    Bit,
    Sharding,
    bit_count,
    bits_of,
    factors_of,
    level_bits,
)
from vsm.compiler.machine.buffers import Buffer, in_pe
from vsm.compiler.relayout.layouts import BLOCK, LONG_WORD, ChipLayout, levels_of, merged
from vsm.compiler.tensor.index import Affine, IndexMap, Shape, permutation
from vsm.tensors.dtypes import Dtype
from vsm.tensors.layout import ADDRESS, LANE, Factor

_OVERRUN = 64  # long words by which a view may reach beyond a buffer in the PEs
_MAB, _L2B = level_bits("MAB"), level_bits("L2B")
# The sets of members that transfers can combine, beside any of L1Bs.
_REDUCED = [{*x, *y} for x in ([], _MAB[:2], _MAB) for y in ([], _L2B[:1], _L2B[1:], _L2B)]


def transfer_function(op: str, dtype: Dtype, members: Iterable[Bit]) -> str:
    """The suffix of the transfers that combine these members, such as `ffadd`, if there are any."""
    is_float = dtype.kind == "float"
    letter = ("hfd" if is_float else "sil")[bit_count(dtype.width // 16)]
    suffix = letter + {"add": "fadd" if is_float else "iadd"}.get(op, op[:3])
    possible = {bit for bit in members if bit.level != "L1B"} in _REDUCED
    return suffix if possible and f"mvr{suffix}" in arch.OPCODES else ""


class Placement(NamedTuple):
    """The base of `layout` counts from the start of `buffer`."""

    buffer: Buffer
    layout: ChipLayout
    copies: frozenset[Bit] = frozenset()  # members and lanes that differ only in these agree
    partial: frozenset[Bit] = frozenset()  # members whose values `function` combines as they move
    function: str = ""

    @classmethod
    def new(cls, layout: ChipLayout, place: str, copies: Iterable[Bit] = ()) -> "Placement":
        return cls(Buffer(place, layout.extent), layout.at(0, place), frozenset(copies))

    @property
    def place(self) -> str:
        return self.layout.place

    def for_move(self, is_destination: bool = False) -> ChipLayout:
        """With a first axis for the partial members, and for those that have copies of a level."""
        layout, first = self.layout, [Factor(2, *bit) for bit in sorted(self.partial, reverse=True)]
        for level in levels_of(layout.place) if PLACES[layout.place].level != "n" else ():
            copies = [bit for bit in level_bits(level) if bit in self.copies]
            if copies != level_bits(level):
                wanted = [Factor(2, *bit) for bit in reversed(copies) if is_destination]
                first += merged(wanted) or [Factor(1, level, 1)] * (level in layout.replicated)
        shape = prod(factor.size for factor in first), *layout.shape
        return replace(layout, axes=(tuple(first), *layout.axes), shape=shape)


def level_copies(layout: ChipLayout) -> frozenset[Bit]:
    """Those of a given layout: every member of a level that it lacks."""
    return frozenset(bit for level in layout.replicated for bit in level_bits(level))


def weights(index: Affine, shape: Shape) -> list[tuple[int, int, int]]:
    """For each bit of the indices that it depends on: the axis, the bit, and what that adds."""
    return [(axis, k, c << k) for axis, c in index.terms for k in range(bit_count(shape[axis]))]


def first_carry(index: Affine, shape: Shape) -> int | None:
    """The lowest bit of its value that is not simply one bit of an index, or a constant.

    None if there is none, as for `4i + j` with `j` below 4. For `i + 8` it is bit 3.
    """
    own = [weight for _, _, weight in weights(index, shape)]
    odd = [x for k, x in enumerate(own) if x < 0 or x & x - 1 or x in own[:k]]
    if index.offset < 0 or any(index.offset & each for each in own):
        odd.append(index.offset)
    return min((bit_count(each & -each) for each in odd), default=None)


def _viewed_axis(
    bits: Sequence[Bit], index: Affine, shape: Shape
) -> tuple[list[tuple[int, int, Bit]], int] | None:
    """Where each bit of the view's indices goes, and what the offset adds to the address."""
    linear = len(bits)  # from this bit on, the index is simply a multiple of one stride
    is_repeat = (first_carry(index, shape) or 0) >= linear  # it is shifted by whole lengths
    while linear and not is_repeat and bits[linear - 1].level == ADDRESS:
        if linear < len(bits) and 2 * bits[linear - 1].stride != bits[linear].stride:
            break
        linear -= 1
    stride = bits[linear].stride if linear < len(bits) else 0  # beyond the end, anything will do
    high, low = divmod(index.offset, 1 << linear)
    fixed = [bit for k, bit in enumerate(bits) if low >> k & 1]
    found, used, only_rises = [], low, 0 <= index.offset == index.bounds(shape)[0]
    for axis, k, weight in weights(index, shape):
        if only_rises and weight >= 1 << len(bits):
            found.append((axis, k, LOCAL))  # it leads beyond the end, so any element will do
        elif weight % (1 << linear) == 0:
            found.append((axis, k, Bit(ADDRESS, (weight >> linear) * stride)))
        elif weight < 0 or weight & (weight - 1 | used):
            return None
        else:
            found.append((axis, k, bits[bit_count(weight)]))
            used |= weight
    if any(bit.level != ADDRESS for bit in fixed):
        return None
    return found, high * stride + sum(bit.stride for bit in fixed)


def viewed(placement: Placement, index: IndexMap, shape: Shape) -> Placement | None:
    """The same memory as a tensor of `shape` that is read at `index`, if a layout can say so."""
    layout, axes = placement.layout, permutation(index)
    if axes is not None and all(
        k is None or shape[k] <= n for k, n in zip(axes, layout.shape, strict=True)
    ):
        own = dict(zip(axes, layout.axes, strict=True))
        repeated = (merged([Factor(size, ADDRESS, 0)]) for size in shape)
        factors = tuple(own.get(axis, each) for axis, each in enumerate(repeated))
        return placement._replace(layout=replace(layout, axes=factors, shape=shape))
    new, base = [[LOCAL] * bit_count(size) for size in shape], layout.base
    for factors, size, each in zip(layout.axes, layout.shape, index, strict=True):  # type: ignore[assignment]
        bits = bits_of(factors, size)
        if bits is None or (found := _viewed_axis(bits, each, shape)) is None:
            return None
        base += found[1]
        for axis, k, bit in found[0]:
            old = new[axis][k]
            if old != LOCAL and {old.level, bit.level} != {ADDRESS}:  # a diagonal adds strides
                return None
            new[axis][k] = Bit(bit.level, old.stride + bit.stride)
    view = ChipLayout(layout.place, tuple(map(factors_of, new, shape)), shape, layout.width, base)
    return placement._replace(layout=view) if _can_reach(view, placement.buffer) else None


def _can_reach(view: ChipLayout, buffer: Buffer) -> bool:
    steps = [(x.size - 1) * x.stride for x in view.factors if x.level == ADDRESS]
    if view.place == "d":  # MVs move whole chunks
        addresses = (x for x in view.factors if x.level == ADDRESS)
        strides = [x.stride << k for x in addresses for k in range(bit_count(x.size))]
        strides = [each for each in strides if each % CHUNK]
        is_regular = all(0 < each < CHUNK and not each & each - 1 for each in strides)
        return view.base % CHUNK == 0 and is_regular and len({*strides}) == len(strides)
    spare = _OVERRUN if buffer.address is None and in_pe(view.place) else 0
    least, most = (view.base + sum(x for x in steps if x * sign > 0) for sign in (-1, 1))
    return -spare <= least and most < buffer.size + spare


def loop_strides(layout: ChipLayout, sharding: Sharding) -> list[int] | None:
    """For each loop of a tensor's sharding, the long words from one tile to the next.

    None unless a transfer or a block can step from tile to tile by its address alone.
    """
    found = []
    for axis, first, count, *_ in sharding.loops:
        bits = bits_of(layout.axes[axis], layout.shape[axis])
        own = bits[first : first + count] if bits else ()
        if not own or own != tuple(Bit(ADDRESS, own[0].stride << k) for k in range(len(own))):
            return None
        found.append(own[0].stride)
    return None if any(each % (2 if in_pe(layout.place) else BLOCK) for each in found) else found


def tile_of(placement: Placement, sharding: Sharding) -> Placement:
    """Its first tile, if it has `loop_strides`."""
    layout, axes = placement.layout, []
    for factors, size, own, new in zip(
        layout.axes, layout.shape, sharding.bits, sharding.tile.shape, strict=True
    ):
        if any(bit.level == LOOP for bit in own):
            pairs = zip(bits_of(factors, size) or (), own, strict=False)
            factors = factors_of([x for x, y in pairs if y.level != LOOP], new)
        axes.append(factors)
    return placement._replace(layout=replace(layout, axes=tuple(axes), shape=sharding.tile.shape))


class Addressing(NamedTuple):
    """How a PE finds its share of one tile of a tensor, in words."""

    place: str
    base: int
    offsets: tuple[tuple[int, ...], ...]  # for each axis, what each bit of a slot adds
    parts: tuple[int, ...]
    by_word: bool  # the tensor packs two slots in a long word

    def word(self, slot: Sequence[int], part: int = 0) -> int:
        pairs = zip(slot, self.offsets, strict=True)
        own = (
            add for index, adds in pairs if index for k, add in enumerate(adds) if index >> k & 1
        )
        return self.base + self.parts[part] + sum(own)


def addressing(layout: ChipLayout, sharding: Sharding) -> Addressing | None:
    """None unless each element lies in the PE that works on it, and in a lane that suits.

    `layout` is that of the whole tensor, or of one tile.
    """
    lanes, offsets, parts, by_word = LONG_WORD // layout.width, [], [0], False
    is_tile = layout.shape != sharding.shape
    for factors, size, own in zip(layout.axes, layout.shape, sharding.bits, strict=True):
        if (bits := bits_of(factors, size)) is None:
            return None
        adds, theirs = [0] * len(own), iter(bits)
        for k, ours in enumerate(own):
            bit = None if ours.level == LOOP and is_tile else next(theirs, None)
            if bit is None or ours.level == LOOP:
                continue
            if ours.level == LANE and ours.stride >= lanes and bit.level == ADDRESS:
                parts += [each + 2 * bit.stride for each in parts]
            elif ours == LOCAL and bit.level == ADDRESS:
                adds[k] = 2 * bit.stride
            elif ours == LOCAL and bit.level == LANE and lanes == 2:
                adds[k], by_word = 1, True
            elif ours != bit and not (layout.place == "b" and bit.level == ADDRESS):
                return None  # in L1BM, the load deals the addresses out to the MABs and PEs
        offsets.append(tuple(adds))
    if by_word and sharding.lane_axis is not None:
        return None
    parts *= sharding.parts(layout.width) // len(parts)
    return Addressing(layout.place, 2 * layout.base, tuple(offsets), tuple(parts), by_word)


def is_addressable(placement: Placement, sharding: Sharding, writes: bool = False) -> bool:
    """Whether the PEs can work on it where it lies. Writes need places for their padding too."""
    layout = placement.layout
    if not in_pe(layout.place) or not addressing(layout, sharding):
        return False
    needed = [(loop.axis, loop.trips << loop.first) for loop in sharding.loops]
    if placement.buffer.address is not None and any(n > layout.capacity[k] for k, n in needed):
        return False
    axis, has_parts = sharding.lane_axis or 0, writes and sharding.parts(layout.width) > 1
    if has_parts and (
        layout.capacity[axis] % sharding.lanes or sharding.bits[axis][0].level != LANE
    ):
        return False
    return loop_strides(layout, sharding) is not None
