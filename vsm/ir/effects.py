"""Which addresses an access touches. A set of addresses is an integer with a bit for each."""

from collections.abc import Iterator
from functools import lru_cache, reduce
from itertools import chain
from operator import or_

from vsm.arch.chip import CYCLES, count_within
from vsm.arch.shapes import Shape, Slot
from vsm.arch.statements import ALWAYS, has_cycle
from vsm.ir.ops import Access, Taps
from vsm.ir.spaces import FLAGS, SPACES

_LOW_LONG_WORD = 0b1100


def region(space: str, start: int, count: int) -> int:
    """`count` addresses from `start`, wrapping at the end of the space."""
    size = SPACES[space].size
    return _wrapped(((1 << min(count, size)) - 1) << start % size, size)


def shifted(cells: int, distance: int, size: int) -> int:
    """Each address `distance` higher, which is less than the `size` at which they wrap."""
    cells <<= distance
    return _wrapped(cells, size) if cells.bit_length() > size else cells


def _wrapped(cells: int, size: int) -> int:
    return (cells | cells >> size) & ((1 << size) - 1) if cells >> size else cells


def lowest(cells: int) -> int:
    return (cells & -cells).bit_length() - 1


def runs(cells: int) -> Iterator[range]:
    """The runs of consecutive members of a set, lowest first."""
    while cells:
        first = lowest(cells)
        beyond = cells + (1 << first)  # carries past the run of ones that starts there
        yield range(first, lowest(beyond))
        cells &= beyond


def bits(cells: int) -> Iterator[int]:
    """The members of a set, lowest first."""
    return chain.from_iterable(runs(cells))


def slot_of(access: Access, writes: bool, shape: Shape) -> Slot | None:
    """For an access of the shape's template: which numbers of a row move its beats, if any do."""
    return shape.slots.get((access.space, access.agent, writes))


@lru_cache(maxsize=1 << 12)
def _pattern(width: int, gap: int, taps: Taps | None) -> int:
    """The addresses of one beat that starts at 0."""
    lane = (1 << width) - 1 if gap == 1 else sum(1 << gap * k for k in range(width))
    return reduce(or_, (lane << offset for offset in set(taps.offsets))) if taps else lane


def is_exact(access: Access) -> bool:
    """Whether its addresses are known before the run."""
    index = access.indexing
    return index is None or not (index.by_t or index.base or index.dar_entry >= 0)


def cells(access: Access) -> list[int]:
    """For each beat, the addresses that it can touch, if T and base registers add nothing.

    PDM and DRAM are too large for this; see `extent`.
    """
    size, width = SPACES[access.space].size, access.width
    enabled = _pattern(min(width, size), access.gap, access.taps)
    plain = not (access.mask or access.indexing)
    if plain and max(access.addresses) + enabled.bit_length() <= size:  # most are; this is quick
        return [enabled << address for address in access.addresses]
    disabled = 0  # what is written in a cycle that the mask disables
    if access.mask and width == 4 and access.mask.selectors(access.space)[-1] == ALWAYS:
        disabled = _LOW_LONG_WORD
    if access.indexing and access.indexing.last_pe >= 0:
        enabled, disabled = enabled | enabled << width, disabled | disabled << width
    found = []
    for beat, address in enumerate(access.addresses):
        pattern = enabled if beat >= CYCLES or has_cycle(access.live, beat) else disabled
        if access.wraps:
            found.append(_wrapped(pattern << address % size, size))
        else:
            found.append(pattern << address & ((1 << size) - 1))
    return found


def spelt(access: Access) -> int:
    """`cells` of all beats together."""
    if access.agent == "MV":  # it has thousands of beats, which leave no holes
        return region(access.space, *extent(access))
    return reduce(or_, cells(access))


def touched(access: Access) -> int:
    """Every address that it may read or write."""
    return spelt(access) if is_exact(access) else (1 << SPACES[access.space].size) - 1


def overwritten(access: Access) -> int:
    """The addresses that a write is sure to replace, in every member of the chip."""
    by_flags = access.mask is not None and access.mask.variable and access.space != FLAGS
    selective = access.agent == "DEBUG" or (
        access.taps and not _reaches_all(access.taps, access.space)
    )
    return 0 if by_flags or selective or access.indexing else spelt(access)


def extent(access: Access) -> tuple[int, int]:
    """The first address and the length of the run that holds all it touches. The run may wrap."""
    if not is_exact(access):
        return 0, SPACES[access.space].size
    beats = access.addresses
    first, last = (beats[0], beats[-1]) if isinstance(beats, range) else (min(beats), max(beats))
    low, high = access.taps.reach if access.taps else (0, 0)
    return first + low, last + high + access.gap * (access.width - 1) + 1 - first - low


def members(access: Access, scope: str) -> frozenset[int] | None:
    """The members of `scope` whose space it touches, or None if it does not choose among them."""
    return access.taps.chosen if access.taps and access.taps.scope == scope else None


@lru_cache(maxsize=1 << 10)
def _reaches_all(taps: Taps, space: str) -> bool:
    """Whether they touch the same addresses in every member of their scope."""
    everyone = count_within(taps.scope, SPACES[space].level)
    pairs = set(zip(taps.members, taps.offsets, strict=True))
    return len(pairs) == everyone * len(set(taps.offsets))
