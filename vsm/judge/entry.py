"""The entries of a ranking, and their order."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby

from vsm.judge.verdict import ACCEPTED


@dataclass(frozen=True)
class Entry:
    """The verdict of one solution on one testcase, small enough to send between machines."""

    testcase: str
    solution: str
    status: str
    """A status of `Verdict`, or `unreadable`, `too large`, `too slow` or `crashed`."""
    message: str
    score: int | None = None
    bytes: int | None = None
    seconds: float = 0.0
    """Of processor time."""
    rank: int | None = None
    """Set by `rank` for accepted solutions. Equal ones share a rank."""
    warnings: tuple[str, ...] = ()
    """The first warning of each code, with its line."""

    @property
    def accepted(self) -> bool:
        """Whether the status is `accepted`."""
        return self.status == ACCEPTED

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True)
class Fingerprinted(Entry):
    """With hashes, by which standings find copies and answers that ignore their inputs."""

    code: str = ""  # of its machine words
    outputs: str = ""  # of the values that were checked


def _merit(entry: Entry) -> tuple[bool, int | None, int | None]:
    return (False, entry.score, entry.bytes) if entry.accepted else (True, 0, 0)


def rank(entries: Iterable[Entry]) -> list[Entry]:
    """For each testcase: the accepted entries by score, then bytes, with ranks; then the rest."""
    ranked = []
    ordered = sorted(entries, key=lambda entry: (entry.testcase, _merit(entry), entry.solution))
    for _, group in groupby(ordered, lambda entry: entry.testcase):
        places: dict[object, int] = {}
        for place, entry in enumerate(group, 1):
            shared = places.setdefault(_merit(entry), place)
            ranked.append(replace(entry, rank=shared if entry.accepted else None))
    return ranked
