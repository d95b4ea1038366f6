"""Layouts in DRAM that suit the PEs which write them, and those which read them."""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd

from vsm.compiler.layout.candidates import spread_out
from vsm.compiler.layout.pieces import Piece, aligned
from vsm.compiler.layout.placement import Placement, first_carry
from vsm.compiler.layout.sharding import LOOP, Bit, bit_count, bits_of, factors_of
from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.relayout import legs
from vsm.compiler.relayout.bits import Home
from vsm.compiler.relayout.itinerary import INNER
from vsm.compiler.relayout.layouts import BLOCK, LONG_WORD, ChipLayout
from vsm.compiler.relayout.transfers import POSITIONS
from vsm.compiler.tensor.index import Shape
from vsm.tensors.layout import ADDRESS, LANE

_Bits = tuple[tuple[Bit, ...], ...]
_At = tuple[int, int]  # an axis, and a bit of its index


def position(bit: Bit) -> int:
    """As `legs` numbers the places in the PEs."""
    return (
        POSITIONS[bit.level].start + bit_count(bit.stride) if bit.level in POSITIONS else legs.LOCAL
    )


def _bit(home: Home) -> Bit:
    level = next((name for name, own in POSITIONS.items() if home.position in own), ADDRESS)
    return Bit(level, home.stride or 1 << home.position - POSITIONS[level].start)


def _bits(layout: ChipLayout) -> _Bits | None:
    found = tuple(map(bits_of, layout.axes, layout.shape))
    return None if None in found or not in_pe(layout.place) else found  # type: ignore[return-value]


@lru_cache(maxsize=1 << 12)
def _layout(
    shape: Shape,
    width: int,
    source: _Bits | None,
    reduced: frozenset[Bit],
    destination: _Bits | None,
    shared: frozenset[Bit],
    high: tuple[_At, ...],
) -> ChipLayout:
    """The `high` bits get the highest addresses, in their order."""
    ours = [
        (axis, k) for axis in reversed(range(len(shape))) for k in range(bit_count(shape[axis]))
    ]
    main = destination or source or ()

    def order(at: _At) -> tuple[bool, int, int]:
        """The top of an odd length comes last, so that what exists is one run of addresses."""
        (axis, k), bit = at, main[at[0]][at[1]]
        is_ragged = bit.level == ADDRESS and shape[axis] % (2 << k) != 0
        return is_ragged, position(bit) % legs.LANES[0] if bit.level else legs.L1BS[0], bit.stride

    def sharded(
        bits: _Bits | None, before: Sequence[int], after: Sequence[int]
    ) -> list[int] | None:
        return (
            None
            if bits is None
            else [*(position(bits[axis][k]) for axis, k in ours), *before, *after]
        )

    low = sorted((at for at in ours if at not in high), key=order)
    extra = [*map(position, sorted(reduced))], [*map(position, sorted(shared))]
    first = sharded(source, extra[0], [legs.ABSENT] * len(shared))
    last = sharded(destination, [legs.ABSENT] * len(reduced), extra[1])
    if last:  # lanes and PEs of high bits would leave the lowest addresses empty
        spare = [ours.index(at) for at in low if last[ours.index(at)] not in INNER]
        spare.sort(key=lambda k: last[k] != legs.LOCAL)
        for k in (ours.index(at) for at in high):
            if last[k] in INNER:
                place, last[k] = last[k], legs.LOCAL
                for other in spare[:1]:
                    last[other] = place
                del spare[:1]
        inner = [[(k, x) for k, x in enumerate(end) if x in INNER] for end in (first or last, last)]
        first = first if all(x in inner[1] or not x[0] < len(ours) for x in inner[0]) else None
    lows, highs = (tuple(map(ours.index, each)) for each in (low, high))
    task = legs.Exchange(
        tuple(first) if first else None, tuple(last) if last else None, lows, highs
    )
    homes = legs.exchange(task)[0] if ours else ()
    found = dict(zip(ours, map(_bit, homes[: len(ours)]), strict=True))
    # Tiles smaller than a block lie a block apart, so that a loop can step through them.
    gap = max([1, *(BLOCK // found[at].stride for at in high)])
    found |= {at: Bit(ADDRESS, gap * found[at].stride) for at in high}
    axes = (
        factors_of([found[axis, k] for k in range(bit_count(n))], n) for axis, n in enumerate(shape)
    )
    return ChipLayout("d", tuple(axes), shape, width)


def _loop_bits(bits: Sequence[Sequence[Bit | None]]) -> list[_At]:
    return [
        (axis, k)
        for axis in reversed(range(len(bits)))
        for k, bit in enumerate(bits[axis])
        if bit and bit.level == LOOP
    ]


def between(
    source: Placement | None, destination: Placement | None, loops: _Bits = ()
) -> Placement:
    """A new buffer for a tensor on its way between these two, of which one may be unknown.

    `loops` are the bits of a sharding whose tiles will move one by one.
    """
    ends = [each and _bits(each.layout) for each in (source, destination)]
    known = destination or source
    assert known
    layout = known.layout
    if ends[0] is None and ends[1] is None:
        return by_default(layout.shape, layout.width)
    reduced = source.partial if source and ends[0] is not None else frozenset()
    shared = (
        frozenset(x for x in destination.copies if x.level != LANE) if destination else frozenset()
    )
    high = tuple(at for at in _loop_bits(loops) if at[1] < bit_count(layout.shape[at[0]]))
    found = _layout(layout.shape, layout.width, ends[0], reduced, ends[1], shared, high)
    return Placement.new(found, "d")


def for_view(size: Shape, width: int, piece: Piece, source: Placement | None) -> Placement:
    """A new buffer for a whole tensor, in which a layout can name the piece.

    Wherever the piece's index carries from bit to bit, those bits are consecutive addresses. The
    other bits fill the low addresses, so that MVs move useful runs.
    """
    wanted, lanes, high = aligned(size, piece), LONG_WORD // width, list[_At]()
    for axis in reversed(range(len(size))):
        carry = first_carry(piece.index[axis], piece.shape)
        own = range(bit_count(size[axis]))
        linear = own[carry:] if carry is not None else range(0)
        high += [(axis, k) for k in own if wanted[axis][k] is None and k not in linear]
        high += [(axis, k) for k in linear]
    high += [at for at in _loop_bits(wanted) if at not in high]

    def near(axis: int, k: int, bit: Bit | None) -> Bit:
        if (
            bit is None
            or bit.level in (ADDRESS, LOOP)
            or (bit.level == LANE and bit.stride >= lanes)
        ):
            return Bit(
                ADDRESS, 0 if bit and bit.level == LANE else 1 << k + 32 * (len(size) - axis)
            )
        return bit

    bits = tuple(tuple(near(axis, *each) for each in enumerate(x)) for axis, x in enumerate(wanted))
    first = source and _bits(source.layout)
    found = _layout(size, width, first, frozenset(), bits, piece.shared, tuple(high))
    return Placement.new(found, "d")


def for_reshape(old: Shape, new: Shape, width: int, source: Placement | None) -> Placement:
    """A new buffer in which the axes that a reshape changes lie densely, so that it is a view."""
    changed, theirs = [k for k, n in enumerate(old) if n > 1], [n for n in new if n > 1]
    for end in (0, -1):
        while len(theirs) > 1 and old[changed[end]] == theirs[end]:
            del changed[end], theirs[end]
    changed.reverse()
    run = gcd(old[changed[0]], theirs[-1])
    kept = bit_count(run & -run)  # low bits that both shapes have alike
    high = [(k, bit) for k in changed for bit in range(kept * (k == changed[0]), bit_count(old[k]))]
    spread = spread_out(old, LONG_WORD // width).layout(width)
    first = (source and _bits(source.layout)) or _bits(spread)
    layout = _layout(old, width, None, frozenset(), first, frozenset(), tuple(high))
    bits = [list(bits_of(*each) or ()) for each in zip(layout.axes, old, strict=True)]
    stride = max([BLOCK, *(bits[axis][k].stride for axis, k in high[:1])])
    for axis in changed:
        start = kept * (axis == changed[0])
        bits[axis][start:] = [Bit(ADDRESS, stride << k) for k in range(len(bits[axis]) - start)]
        stride *= old[axis] >> start
    return Placement.new(ChipLayout("d", tuple(map(factors_of, bits, old)), old, width), "d")


def by_default(shape: Shape, width: int) -> Placement:
    """For a tensor of which nothing is known."""
    spread = spread_out(shape, LONG_WORD // width).layout(width)
    return between(None, Placement.new(spread, "m"))
