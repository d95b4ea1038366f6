"""The address rule of every transfer (SDM 3.5, 3.6.7, 3.6.8).

A rule links each member of the side nearer to the PEs with a place in the farther memory. Inward,
a link is a lane. Outward, the links that meet in one place are the inputs of a reduction.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from vsm.arch.chip import CHUNK, GROUPS, L1BS, L2BS, L2BS_PER_GROUP, MABS, PES
from vsm.arch.statements import L1BSet
from vsm.ir.ops import Taps

Tap = tuple[int, int]  # a member and an offset
# Nodes take up to four MABs; all L1Bs at once; the L2Bs of a group, then the groups.
_TREES = {("b", MABS): (4, 4), ("", L2BS): (L2BS_PER_GROUP, GROUPS)}


class Route(NamedTuple):
    source: Taps
    destination: Taps
    tree: tuple[int, ...] = ()


def _route(scope: str, links: Iterable[tuple[Tap, Tap]], inward: bool) -> Route:
    """`links` are pairs of a near and a far tap."""
    if inward:
        near, far = zip(*links, strict=True)
        return Route(Taps(scope, far), Taps(scope, near))
    nodes: dict[Tap, list[Tap]] = {}
    for sender, place in links:
        nodes.setdefault(place, []).append(sender)
    senders = [sender for node in nodes.values() for sender in node]
    inputs = len(senders) // len(nodes)
    tree = _TREES.get((scope, inputs), (inputs,))
    return Route(Taps(scope, senders), Taps(scope, list(nodes)), tree)


@cache
def rotation(distance: int) -> Route:
    """`msl` and `msr`: each PE takes from the one that is `distance` below it in the MAB."""
    links = (
        ((PES * mab + pe, 0), (PES * mab + (pe - distance) % PES, 0))
        for mab in range(MABS)
        for pe in range(PES)
    )
    return _route("b", links, inward=True)


@cache
def l1bm(streams: int, length: int, shift: int, inward: bool, sender: int | None = None) -> Route:
    """Between the PEs and one cycle's part of L1BM or of the turnaround register.

    The MABs form `streams` groups with long words of their own; with none, even the PEs share.
    `sender` chooses one MAB of each group.
    """

    def offset(mab: int, pe: int) -> int:
        stream = (mab - shift if inward else mab + shift) % MABS * streams // MABS
        return stream * PES * length // 2 + pe if streams else 0

    spacing = 1 if sender is None else MABS // streams
    mabs = range((sender or 0) % spacing, MABS, spacing)
    links = (((PES * mab + pe, 0), (0, offset(mab, pe))) for mab in mabs for pe in range(PES))
    return _route("b", links, inward)


@cache
def l2bm(streams: int, rate: int, l1bs: L1BSet, inward: bool) -> Route:
    """Between L2BM and the L1BMs, which form `streams` groups with `rate` long words each."""
    links = (((l1b, 0), (0, l1b * streams // L1BS * rate)) for l1b in l1bs.members)
    return _route("c", links, inward)


@cache
def multicast(senders: L1BSet) -> Route:
    """`l2bmi`: an L1B outside the set takes from the sender that has the same free bits."""
    links = (
        ((l1b, 0), (senders.base & ~senders.free | l1b & senders.free, 0))
        for l1b in range(L1BS)
        if l1b not in senders.members
    )
    return _route("c", links, inward=True)


@cache
def to_each_group(l2b: int | None) -> Route:
    """Toward the DAR: from one L2BM of each group, or else from the group's own buffer."""
    links = (
        ((group, 0), (group if l2b is None else L2BS_PER_GROUP * group + l2b, 0))
        for group in range(GROUPS)
    )
    return _route("", links, inward=True)


class Spread(NamedTuple):
    """How an MV lays the near side's chunks out in the far memory."""

    near: int  # chunks in a beat, of each near memory
    far: int  # and of each far one
    # For chunk i of a beat in the near memory of a group and an L2B: the far group and chunk.
    place: Callable[[int, int, int], tuple[int, int]]


SPREADS = {
    "same": Spread(1, 1, lambda i, group, l2b: (group, 0)),
    "pairs": Spread(GROUPS, L2BS_PER_GROUP, lambda i, group, l2b: (i, l2b)),
    "slots": Spread(GROUPS, 1, lambda i, group, l2b: (i, 0)),
    "deal": Spread(1, L2BS, lambda i, group, l2b: (group, L2BS_PER_GROUP * group + l2b)),
}


@cache
def move(
    spread: str, near: str, group: int | None, l2b: int | None, far_group: int | None, inward: bool
) -> Route:
    """An MV whose near operand names this space, group and L2B. None stands for all."""
    per_group = L2BS_PER_GROUP if near == "c" else 1
    links = []
    for i in range(SPREADS[spread].near):
        for g in range(GROUPS) if group is None else [group]:
            for c in range(per_group) if l2b is None else [l2b]:
                far, chunk = SPREADS[spread].place(i, g, c)
                far = far if far_group is None else far_group
                links.append(((per_group * g + c, CHUNK * i), (far, CHUNK * chunk)))
    return _route("", links, inward)
