"""Whose data each range of a machine's memories holds.

A kernel may be told to use an input "as the machine has it". That is right only if nothing has
overwritten the input since, and with a layout that the compiler chose, the user cannot tell.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.tensors.layout import MEMORIES

USER = "user"  # written by hand or by the user's own program, or at a place that the user gave
SCRATCH = "scratch"  # a kernel has worked there
_REMEMBERED = 16  # kernels


class Claim(NamedTuple):
    place: str
    start: int  # in long words
    stop: int
    owner: str  # USER, SCRATCH, or the name of one port of one kernel

    @classmethod
    def whole(cls, place: str, owner: str) -> "Claim":
        return cls(place, 0, PLACES[place].size, owner)

    def meets(self, other: "Claim") -> bool:
        return self.place == other.place and self.start < other.stop and other.start < self.stop


class Effects(NamedTuple):
    """Of running a kernel."""

    scratch: tuple[Claim, ...]
    spared: tuple[Claim, ...]  # ranges within those that stay as they are
    results: tuple[Claim, ...]


def _without(claims: Iterable[Claim], cut: Claim) -> list[Claim]:
    found = []
    for each in claims:
        parts = each._replace(stop=cut.start), each._replace(start=cut.stop)
        found += [x for x in parts if x.start < x.stop] if each.meets(cut) else [each]
    return found


class Ownership(NamedTuple):
    """It never changes, so that snapshots can share it. A range with no claim was never written."""

    claims: tuple[Claim, ...] = ()
    kernels: Mapping[str, Effects] = {}  # by their source text

    def after(self, *written: Claim) -> "Ownership":
        claims = list(self.claims)
        for new in written:
            for old in claims:  # so that many small writes leave few claims
                if old.owner == new.owner == USER and old.meets(
                    new._replace(start=new.start - 1, stop=new.stop + 1)
                ):
                    new = new._replace(
                        start=min(old.start, new.start), stop=max(old.stop, new.stop)
                    )
            claims = [*_without(claims, new), new]
        return self._replace(claims=tuple(claims))

    def knowing(self, source: str, effects: Effects) -> "Ownership":
        others = [each for each in self.kernels.items() if each[0] != source]
        return self._replace(kernels=dict([*others[1 - _REMEMBERED :], (source, effects)]))

    def after_run(self, source: str, writes_dram: bool) -> "Ownership":
        """Of a program that is no kernel, only the user knows what it leaves where."""
        if (effects := self.kernels.get(source)) is None:
            places = (each for each in MEMORIES.values() if writes_dram or each != "d")
            return self.after(*(Claim.whole(place, USER) for place in places))
        scratch = list(effects.scratch)
        for each in effects.spared:
            scratch = _without(scratch, each)
        return self.after(*scratch, *effects.results)

    def owners(self, span: Claim) -> set[str]:
        return {each.owner for each in self.claims if each.meets(span)}
