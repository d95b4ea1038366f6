"""A move as the bits of an element's index, each with a home in the source and the destination.

A digit that is no power of two gets whole bits all the same, and limits say which values exist.
"""

from collections.abc import Iterator
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.relayout.layouts import BLOCK, Axis, ChipLayout, merged, power_of_two
from vsm.compiler.relayout.transfers import FIRST_ADDRESS, POSITIONS, log2
from vsm.tensors.layout import ADDRESS, SPLITS, Factor

NO_POSITION = -1


class Home(NamedTuple):
    """What an index bit sets in one memory: a position, or else just a stride of the address."""

    position: int
    stride: int = 0


NOWHERE = Home(NO_POSITION)


@cache
def at_position(position: int) -> Home:
    return Home(position, 1 << position - FIRST_ADDRESS if position >= FIRST_ADDRESS else 0)


class MovedBit(NamedTuple):
    source: Home  # NOWHERE if it is broadcast
    destination: Home  # NOWHERE if it is reduced
    ragged: bool = False  # setting it can lead outside the destination


class Limit(NamedTuple):
    """An element exists if the weights of the bits that are set add up to less than `bound`."""

    weights: tuple[tuple[int, int], ...]  # pairs of a bit's number and its weight
    bound: int


class MoveTask(NamedTuple):
    """All that decides how a move is made."""

    places: tuple[str, str]
    bases: tuple[int, int]  # modulo a block
    width: int
    bits: tuple[MovedBit, ...]
    limits: tuple[Limit, ...]
    copies: frozenset[int]  # the positions over which the source is replicated
    function: str = ""  # the reduction, such as `ffadd`

    @property
    def ends(self) -> tuple[tuple[Home, ...], tuple[Home, ...]]:
        """The homes of its bits in the source, and in the destination."""
        return tuple(x.source for x in self.bits), tuple(x.destination for x in self.bits)


class _Irregular(Exception):
    """The two layouts have no bits in common."""


def _is_power(number: int) -> bool:
    return number > 0 and number == power_of_two(number)


def _home(factor: Factor, weight: int) -> Home:
    stride = factor.stride * weight
    if not stride:
        return NOWHERE
    if factor.level == ADDRESS:
        return Home(FIRST_ADDRESS + log2(stride) if _is_power(stride) else NO_POSITION, stride)
    if not _is_power(stride):
        raise _Irregular
    return Home(POSITIONS[factor.level].start + log2(stride))


def _digits(source: Axis, destination: Axis, size: int) -> Iterator[tuple[int, Factor, Factor]]:
    """From the fastest on, the radices that both sides share, and what is left of their factors."""
    sides = list(merged(source)), list(merged(destination))
    while size > 1:
        ours, theirs = sides[0].pop(), sides[1].pop()
        radix = min(ours.size, theirs.size, size)
        yield radix, ours, theirs
        for side, factor in zip(sides, (ours, theirs), strict=True):
            if factor.size % radix and factor.size < size:
                raise _Irregular
            if factor.size > radix:
                left = factor._replace(size=-(-factor.size // radix), stride=factor.stride * radix)
                side.append(left)
        size = -(-size // radix)


def _add_axis(
    bits: list[MovedBit], limits: list[Limit], source: Axis, destination: Axis, size: int
) -> None:
    weights, weight, uneven = list[tuple[int, int]](), 1, False
    for radix, ours, theirs in _digits(source, destination, size):
        if not ours.stride and theirs.level in SPLITS and not _is_power(theirs.stride):
            # A broadcast to members that no bits single out goes to others too.
            reached = reduce(or_, range(0, radix * theirs.stride, theirs.stride))
            positions = enumerate(POSITIONS[theirs.level])
            bits += (
                MovedBit(NOWHERE, Home(position)) for k, position in positions if reached >> k & 1
            )
            weight *= radix
            continue
        own = [(len(bits) + k, 1 << k) for k in range(log2(power_of_two(radix)))]
        for _, step in own:
            ragged = uneven or bool(theirs.size % (2 * step))
            bits.append(MovedBit(_home(ours, step), _home(theirs, step), ragged))
        if not _is_power(radix):
            limits.append(Limit(tuple(own), radix))
        weights += [(number, step * weight) for number, step in own]
        weight *= radix
        uneven = bool(theirs.size % radix)  # then the next digit is the rest of this factor
    if weight > size:
        limits.append(Limit(tuple(weights), size))


def _reduced(axis: Axis) -> Iterator[MovedBit]:
    for factor in merged(axis):
        if factor.level == ADDRESS or not _is_power(factor.size):
            raise _Irregular
        yield from (MovedBit(_home(factor, 1 << k), NOWHERE) for k in range(log2(factor.size)))


def _copies(layout: ChipLayout) -> list[int]:
    return [position for level in layout.replicated for position in POSITIONS[level]]


def task_of(source: ChipLayout, destination: ChipLayout, function: str = "") -> MoveTask | None:
    """None if it is no matter of bits. Shapes agree, but `function` reduces the first axis."""
    bits = [MovedBit(NOWHERE, Home(position)) for position in _copies(destination)]
    limits: list[Limit] = []
    try:
        for k in reversed(range(len(source.axes))):
            axis, size = source.axes[k], destination.shape[k]
            if function and not k:
                bits += _reduced(axis)
                axis = (Factor(size, ADDRESS, 0),)
            _add_axis(bits, limits, axis, destination.axes[k], size)
    except _Irregular:
        return None
    seen = set[int]()
    for k, (home, *_) in enumerate(bits):  # overlapping windows read one address bit twice
        if home.position >= FIRST_ADDRESS and home.position in seen:
            bits[k] = bits[k]._replace(source=Home(NO_POSITION, home.stride))
        seen.add(home.position)
    for homes in ([bit.source for bit in bits], [bit.destination for bit in bits]):
        positions = [home.position for home in homes if home.position != NO_POSITION]
        if len(set(positions)) < len(positions):
            return None
    ends = source, destination
    first, last = (each.base % (2 if in_pe(each.place) else BLOCK) for each in ends)
    places, copies = (source.place, destination.place), frozenset(_copies(source))
    return MoveTask(
        places, (first, last), source.width, tuple(bits), tuple(limits), copies, function
    )
