"""The steps of a timeline, each with what has claimed it. Every change can be taken back."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

from vsm.arch import REACH
from vsm.optimizer.scheduling.nodes import Mode
from vsm.rules.hazards import Footprint, distance
from vsm.syntax import coissue


class Part(Protocol):
    """Something that takes room in a step: an expression, or a named value's use of a port."""

    @property
    def claims(self) -> list[coissue.Claim]: ...

    @property
    def footprint(self) -> Footprint: ...


class Slot(NamedTuple):
    claims: coissue.Claims
    parts: tuple[Part, ...] = ()
    writes: int = 0  # the hazard rules of all its parts, as in a footprint
    reads: int = 0
    mode: Mode = Mode.EITHER
    passing: int | None = None  # the step whose forwarded results it holds for a later one


_EMPTY = Slot({})


class ReservationTable(dict[int, Slot]):
    def __init__(self) -> None:
        self.journal: list[Callable[[], object]] = []  # each entry takes back one change

    def __missing__(self, time: int) -> Slot:
        return _EMPTY

    def undo(self, mark: int) -> None:
        """Goes back to when the journal had this length."""
        while len(self.journal) > mark:
            self.journal.pop()()

    def set(self, time: int, slot: Slot) -> None:
        self.journal.append(partial(self.__setitem__, time, self[time]))
        self[time] = slot

    def add(self, time: int, part: Part) -> bool:
        """Puts a part into a step, unless it clashes there or has a hazard with a step nearby."""
        slot, own = self[time], part.footprint
        claims = coissue.merged(slot.claims, part.claims)
        if claims is None or ((own.reads or own.writes) and self._has_hazard(own, time)):
            return False
        rules = slot.writes | own.writes, slot.reads | own.reads
        self.set(time, Slot(claims, (*slot.parts, part), *rules, slot.mode, slot.passing))
        return True

    def remove(self, time: int, part: Part) -> None:
        parts = tuple(each for each in self[time].parts if each != part)
        claims = {claim.part: claim for each in parts for claim in each.claims}
        self[time] = self[time]._replace(claims=claims, parts=parts)

    def _has_hazard(self, own: Footprint, time: int) -> bool:
        for steps in range(1, REACH + 1):
            before, after = self[time - steps], self[time + steps]
            for part in before.parts if before.writes & own.reads else ():
                if part.footprint.writes & own.reads and distance(part.footprint, own) > steps:
                    return True
            for part in after.parts if own.writes & after.reads else ():
                if own.writes & part.footprint.reads and distance(own, part.footprint) > steps:
                    return True
        return False
