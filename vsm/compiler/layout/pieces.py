"""What the PEs need of a stored tensor to read it through index maps: a few pieces of it.

For `x[i + 1]`, let the three lowest bits of `i` be local, so that `i = 8j + t`. Each PE then needs
`x[8j + r]` for r from 1 to 7, which it may have already, and `x[8(j + 1)]`, the halo. Those are the
two pieces. Each is a view of `x` along `j` and a residue `r`, and only the second has to move.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from vsm.compiler.layout.placement import first_carry, weights
from vsm.compiler.layout.sharding import LOCAL, Bit, Loop, Sharding, Slot, bit_count
from vsm.compiler.tensor.fusion import Formula, Term
from vsm.compiler.tensor.index import Affine, IndexMap, Shape, axes_of, composed, identity

_RUN = 64  # elements
Key = tuple[int, ...]  # for each axis of the tensor, how many periods away a piece lies


class Piece(NamedTuple):
    """A view of a tensor, as the PEs need it."""

    index: IndexMap  # type: ignore[assignment]
    sharding: Sharding  # of its own axes
    axes: tuple[int | None, ...]  # the axis of the iteration behind each, if there is one
    residues: tuple[int | None, ...]  # for each axis of the tensor, the piece's axis for its `r`
    shared: frozenset[Bit]  # the members that work on the same elements of it

    @property
    def shape(self) -> Shape:
        return self.sharding.shape

    def depth(self, nest: Sequence[Loop]) -> int:
        """How many loops, from the outermost in, enclose the load of one of its tiles."""
        return max((k + 1 for k, loop in enumerate(nest) if loop.axis in self.axes), default=0)

    def loads(self, nest: Sequence[Loop]) -> int:
        """How many tiles would be streamed, counting those that come again."""
        return prod(loop.trips for loop in nest[: self.depth(nest)])


class Footprint(NamedTuple):
    """The pieces for some maps that differ only in their offsets."""

    folded: tuple[int, ...]  # for each axis of the iteration, its low bits that count to residues
    periods: tuple[int, ...]  # for each axis of the tensor
    ranges: tuple[range, ...]  # likewise, the values of the folded part at which elements exist
    pieces: tuple[tuple[Key, Piece], ...]

    def locate(self, index: IndexMap, slot: Slot) -> tuple[int, Slot] | None:
        """The number of the piece and the slot there, or None if no PE has such an element."""
        low = [each % (1 << bits) for each, bits in zip(slot, self.folded, strict=True)]
        values = [each.at(low) for each in index]
        if not all(map(range.__contains__, self.ranges, values)):
            return None
        key = tuple(map(int.__floordiv__, values, self.periods))
        number, piece = next((k, x) for k, (own, x) in enumerate(self.pieces) if own == key)
        found = [0 if axis is None else slot[axis] >> self.folded[axis] for axis in piece.axes]
        for value, own, axis in zip(values, piece.index, piece.residues, strict=True):
            if axis is not None:
                found[axis] = value - own.offset
        return number, tuple(found)


def families(formula: Formula) -> list[list[Term]]:
    """The leaves that differ only in their offsets."""
    found: dict[object, list[Term]] = {}
    for term in formula.leaves:
        found.setdefault((term.node, *(each.terms for each in term.index)), []).append(term)
    return list(found.values())


def _low_local(bits: Sequence[Bit]) -> int:
    return next((k for k, bit in enumerate(bits) if bit != LOCAL), len(bits))


def _period(own: Iterable[int]) -> int:
    """The greatest power of two that divides them all, or 0 for none."""
    divisor = gcd(*own)
    return divisor & -divisor


def _folded(maps: Sequence[IndexMap], sharding: Sharding) -> tuple[int, ...]:
    found, shape = [0] * len(sharding.shape), sharding.shape
    low = [
        min(_low_local(bits), bit_count(n)) for bits, n in zip(sharding.bits, shape, strict=True)
    ]
    for alike in zip(*maps, strict=True):
        if any(first_carry(each, shape) is not None for each in alike):
            own = weights(alike[0], shape)
            period = _period(weight for axis, k, weight in own if k >= low[axis])
            for axis, k, weight in own:
                if k < low[axis] and (not period or weight % period):
                    found[axis] = max(found[axis], k + 1)
    return tuple(found)


def _block(values: set[int]) -> range:
    """The least aligned range of a power of two that holds them, which a layout can always name."""
    least, most = min(values), max(values)
    bits = (least ^ most).bit_length()
    return range(least >> bits << bits, (least >> bits) + 1 << bits)


@lru_cache(maxsize=1 << 12)
def footprint(size: Shape, maps: tuple[IndexMap, ...], sharding: Sharding) -> Footprint:
    """`size` is the shape of the tensor."""
    folded = _folded(maps, sharding)
    shape = tuple(-(-n >> bits) for n, bits in zip(sharding.shape, folded, strict=True))
    outer = Sharding(shape, tuple(x[bits:] for x, bits in zip(sharding.bits, folded, strict=True)))
    uppers, periods, ranges, values = [], [], [], []
    for length, alike in zip(size, zip(*maps, strict=True), strict=True):
        terms = [(k, c << folded[k]) for k, c in alike[0].terms if shape[k] > 1 or outer.bits[k]]
        lows = [
            [c * t for t in range(min(sharding.shape[k], 1 << folded[k]))]
            for k, c in alike[0].terms
        ]
        sums = {sum(each) for each in product(*lows)}
        upper = Affine.of(0, terms)
        least, most = upper.bounds(shape)
        ranges.append(range(-most, length - least))
        values.append([[x.offset + u for u in sums if x.offset + u in ranges[-1]] for x in alike])
        everything = [u for each in values[-1] for u in each] or [0]
        span = 1 << bit_count(max(everything) - min(everything) + 1)
        period = _period(weight for _, _, weight in weights(upper, shape)) or span
        periods.append(1 if len(sums) == 1 else period)
        uppers.append(upper)
    needed: dict[Key, list[set[int]]] = {}
    for own in ([each[k] for each in values] for k in range(len(maps))):
        by_key = [
            {key: {u for u in each if u // period == key} for key in {u // period for u in each}}
            for each, period in zip(own, periods, strict=True)
        ]
        for key in sorted(product(*by_key)):
            sets = needed.setdefault(key, [set() for _ in size])
            for found, options, part in zip(sets, by_key, key, strict=True):
                found |= options[part]
    shared = sharding.members() - outer.members(axes_of(uppers))
    pieces = (
        (key, _piece(size, uppers, [*map(_block, sets)], outer, shared))
        for key, sets in needed.items()
    )
    return Footprint(folded, tuple(periods), tuple(ranges), tuple(pieces))


def _piece(
    size: Shape,
    uppers: Sequence[Affine],
    blocks: Sequence[range],
    outer: Sharding,
    shared: frozenset[Bit],
) -> Piece:
    """Its axes follow the tensor's, so that the whole of a tensor is a piece of its own shape."""
    axes: list[int | None] = []
    shape, bits = list[int](), list[tuple[Bit, ...]]()
    index, residues = list[Affine](), list[int | None]()
    for length, upper, block in zip(size, uppers, blocks, strict=True):
        for axis, _ in sorted(upper.terms, key=lambda term: -abs(term[1])):
            if axis not in axes:
                axes, shape, bits = (
                    [*axes, axis],
                    [*shape, outer.shape[axis]],
                    [*bits, outer.bits[axis]],
                )
        terms = [(axes.index(axis), c) for axis, c in upper.terms if outer.shape[axis] > 1]
        count = len(block) if terms else min(len(block), length - block.start)
        residues.append(len(axes) if count > 1 else None)
        if count > 1 or not upper.terms:
            terms += [(len(axes), 1)] * (count > 1)
            axes, shape, bits = [*axes, None], [*shape, count], [*bits, (LOCAL,) * bit_count(count)]
        index.append(Affine.of(block.start, terms))
    sharding = Sharding(tuple(shape), tuple(bits))
    return Piece(tuple(index), sharding, tuple(axes), tuple(residues), shared)


def aligned(size: Shape, piece: Piece) -> tuple[tuple[Bit | None, ...], ...]:
    """For each bit of the tensor's own index, where the piece has the bit of that weight."""
    found = []
    for length, index in zip(size, piece.index, strict=True):
        own = {w: piece.sharding.bits[axis][k] for axis, k, w in weights(index, piece.shape)[::-1]}
        found.append(tuple(own.get(1 << k) for k in range(bit_count(length))))
    return tuple(found)


def residues_of(size: Shape, piece: Piece) -> tuple[IndexMap, Shape, Piece]:
    """The part of a tensor that has the piece's residues: its map, its shape, and the piece of it.

    Each axis of the tensor becomes two, for the periods and for the residues.
    """
    outer, shape, inner = list[Affine](), list[int](), list[Affine]()
    for index, length, residue in zip(piece.index, size, piece.residues, strict=True):
        count = 1 if residue is None else piece.shape[residue]
        terms = [(axis, c) for axis, c in index.terms if axis != residue]
        period = max(count, min((c & -c for _, c in terms), default=1 << bit_count(length)))
        high, low = divmod(index.offset, period)
        outer.append(Affine.of(low, [(len(shape), period), (len(shape) + 1, 1)]))
        shape += [max(1, -(-(length - low) // period)), count]
        inner.append(Affine.of(high, ((axis, c // period) for axis, c in terms)))
        inner.append(Affine() if residue is None else Affine.along(residue))
    within = tuple(x if n > 1 else Affine() for x, n in zip(inner, shape, strict=True))
    return (
        composed(tuple(outer), identity(tuple(shape))),
        tuple(shape),
        piece._replace(index=within),
    )


def axis_by_axis(size: Shape, piece: Piece) -> Iterator[tuple[Piece, IndexMap, Shape]]:
    """Views that lead to the piece one after another, each with a piece to choose its layout by.

    MVs shift only by whole runs, which the other axes must fill. So a corner takes several steps.
    """
    shifted = [k for k, x in enumerate(piece.index) if first_carry(x, piece.shape) is not None]
    plain = [k for k in shifted if [c for _, c in piece.index[k].terms] == [1]]
    run = prod(n for k, n in enumerate(size) if k not in shifted)
    for axis in plain[: len(shifted) - 1] if run < _RUN and prod(size) >= _RUN * _RUN else ():
        unshifted = [x._replace(offset=0) if k in plain else x for k, x in enumerate(piece.index)]
        own, index = piece.index[axis], [*identity(size)]
        index[axis] = Affine.along(axis, 1, own.offset)
        size = (*size[:axis], piece.shape[own.axes[0]], *size[axis + 1 :])
        step = piece._replace(index=(*unshifted[:axis], own, *unshifted[axis + 1 :]))
        yield step, composed(tuple(index), identity(size)), size
        piece = piece._replace(
            index=(*piece.index[:axis], unshifted[axis], *piece.index[axis + 1 :])
        )
    yield piece, piece.index, piece.shape
