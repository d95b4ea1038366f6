"""The reservation table: for each step, what has claimed its units and ports.

Every change goes into a journal, so a failed attempt can be taken back. The tests here run for each
try of each expression, so they go by bit masks, and ask `coissue` and `hazards` only where two
masks meet.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from vsm.arch import REACH
from vsm.optimizer.scheduling.nodes import Mode, Part
from vsm.rules.hazards import BREAKABLE, Footprint, distance
from vsm.syntax import coissue

_DISTANCES = [steps for steps in range(1, REACH + 1) if BREAKABLE[steps]]  # that can be too short


class Slot:
    __slots__ = "claimed", "exclusive", "mode", "parts", "passing", "reads", "writes"

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.claimed = self.exclusive = self.reads = self.writes = 0  # of all its parts
        self.mode = Mode.EITHER
        self.passing: int | None = None  # the step whose forwarded results it holds for a later one

    def admits(self, part: Part) -> bool:
        if not (both := self.claimed & part.claimed):
            return True
        if both & (self.exclusive | part.exclusive):
            return False
        held = {claim.part: claim for each in self.parts for claim in each.claims}
        return coissue.merged(held, part.claims) is not None

    def add(self, part: Part) -> None:
        self.parts.append(part)
        self.claimed |= part.claimed
        self.exclusive |= part.exclusive
        self.reads |= part.footprint.reads
        self.writes |= part.footprint.writes

    def pop(self, masks: tuple[int, int, int, int]) -> None:
        """Takes back the last `add`, given the masks before it."""
        self.parts.pop()
        self.claimed, self.exclusive, self.reads, self.writes = masks

    def remove(self, part: Part) -> None:
        parts, self.parts = self.parts, []
        self.claimed = self.exclusive = self.reads = self.writes = 0
        parts.remove(part)
        for each in parts:
            self.add(each)

    def set_mode(self, state: tuple[Mode, int | None]) -> None:
        self.mode, self.passing = state


class ReservationTable(defaultdict[int, Slot]):
    def __init__(self) -> None:
        super().__init__(Slot)
        self.journal: list[tuple[Callable[[Any], object], object]] = []  # calls that undo a change

    def undo(self, mark: int) -> None:
        """Goes back to when the journal had this length."""
        journal = self.journal
        while len(journal) > mark:
            function, argument = journal.pop()
            function(argument)

    def set_mode(self, time: int, mode: Mode, passing: int | None = None) -> None:
        slot = self[time]
        self.journal.append((slot.set_mode, (slot.mode, slot.passing)))
        slot.mode, slot.passing = mode, slot.passing if passing is None else passing

    def add(self, time: int, part: Part) -> bool:
        """Puts a part into a step, unless it clashes there or has a hazard with a step nearby."""
        slot, own = self[time], part.footprint
        if not slot.admits(part) or ((own.reads or own.writes) and self._has_hazard(own, time)):
            return False
        self.journal.append((slot.pop, (slot.claimed, slot.exclusive, slot.reads, slot.writes)))
        slot.add(part)
        return True

    def _has_hazard(self, own: Footprint, time: int) -> bool:
        for steps in _DISTANCES if own.reads else ():
            if rules := own.reads & BREAKABLE[steps] & self[time - steps].writes:
                for part in self[time - steps].parts:
                    if part.footprint.writes & rules and distance(part.footprint, own) > steps:
                        return True
        for steps in _DISTANCES if own.writes else ():
            if rules := own.writes & BREAKABLE[steps] & self[time + steps].reads:
                for part in self[time + steps].parts:
                    if part.footprint.reads & rules and distance(own, part.footprint) > steps:
                        return True
        return False
