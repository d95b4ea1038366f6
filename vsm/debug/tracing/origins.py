"""Who last wrote each word: a second state whose words hold marks in place of data."""

from collections.abc import Sequence
from itertools import groupby, repeat

import numpy as np

from vsm import isa
from vsm.arith.lanes import Array
from vsm.debug.job import Job
from vsm.debug.tracing.records import DATA, HIDDEN, INITIAL, INPUT, UNIT, Origin, Share
from vsm.engine import cells, debug
from vsm.engine.shape import Shape
from vsm.engine.state import State
from vsm.isa.chip import CYCLES, Location
from vsm.isa.statements import DebugSet, HostLine, Step
from vsm.judge.testcase import stores_of

# A mark is 0 for an initial value and 1 for an input. Others count position, unit and cycle.
_INPUT = 1
_UNITS = (DATA, isa.MV, *isa.WORKING_UNITS)
_PER_STATEMENT = len(_UNITS) * CYCLES
_MOST_SHARES = 64  # of one read: a long MV may have thousands
_SPLIT = 1 << 31  # from here on, a mark stands for a word whose halves have different marks


def mark(position: int, unit: str, cycle: int = 0) -> int:
    return (position + 1) * _PER_STATEMENT + _UNITS.index(unit) * CYCLES + cycle


class Origins:
    def __init__(self, job: Job, shape: Shape) -> None:
        self.job = job
        self.shadow = State(shape)
        self.updated: int | None = None  # the position that last filled the forwarding registers
        self.buffered = 0  # the mark of the DAR's buffer
        self._types: dict[int, str] = {}
        self._pairs: list[tuple[int, int]] = []
        self._splits: dict[tuple[int, int], int] = {}
        # For each row of L1BM and of the turnaround register, the MAB and PE that sent it.
        self.senders = {
            place: np.zeros((len(self.shadow.array(place)), 2), np.int8) for place in ("b", "bi")
        }
        for store in stores_of(job.testcase) if job.testcase else ():
            cells.write(self.shadow, store._replace(words=np.full_like(store.words, _INPUT)))

    def note_data(self, batch: range) -> None:
        """Marks what a run of data lines stores."""
        lines = [
            (position, each)
            for position in batch
            if isinstance(each := self.job.statements[position], DebugSet | HostLine)
            and each.payload
        ]
        counts = np.array([each.target.count for _, each in lines], int)
        marks = np.array([mark(position, DATA) for position, _ in lines], np.uint32).repeat(counts)
        for store in debug.stores([each for _, each in lines]):
            own, marks = marks[: len(store.words), None], marks[len(store.words) :]
            cells.write(self.shadow, store._replace(words=own.repeat(store.cells.length, axis=1)))

    def note_type(self, position: int, unit: str, dtype: str) -> None:
        if dtype:
            self._types[mark(position, unit) // CYCLES] = dtype

    def type_of(self, marks: Sequence[int]) -> str:
        """The type in which the first of these words was produced, if it had one."""
        return self._types.get(self._halves(marks[0])[0] // CYCLES, "")

    def forwarded(self, register: str, cycle: int) -> int:
        return 0 if self.updated is None else mark(self.updated, isa.PRODUCERS[register], cycle)

    def _halves(self, word: int) -> tuple[int, int]:
        return (word, word) if word < _SPLIT else self._pairs[word - _SPLIT]

    def _joined(self, high: int, low: int) -> int:
        if high != low and (high, low) not in self._splits:
            self._splits[high, low] = _SPLIT + len(self._pairs)
            self._pairs.append((high, low))
        return high if high == low else self._splits[high, low]

    def blended(self, old: Array, new: int, enable: Array) -> Array:
        """The marks of words after a write of the bits in `enable`."""
        high, low = enable >> 16 != 0, enable & 0xFFFF != 0
        found = np.where(high & low, new, old)
        for word in set(old[high != low].tolist()):
            halves = self._halves(word)
            found[(old == word) & high & ~low] = self._joined(new, halves[1])
            found[(old == word) & low & ~high] = self._joined(halves[0], new)
        return found

    def _origin(self, word: int, at: Location, sender: Sequence[int]) -> Origin:
        if word < _PER_STATEMENT:
            return Origin(INPUT if word else INITIAL)
        position, rest = divmod(word - _PER_STATEMENT, _PER_STATEMENT)
        unit, statement = _UNITS[rest // CYCLES], self.job.statements[position]
        if not isinstance(statement, Step):
            return Origin(DATA, position) if unit == DATA else Origin(UNIT, position, unit)
        if unit == isa.COLLECT:
            at = (*at[:3], None if sender[0] < 0 else sender[0], sender[1])
        at = at[: {isa.L2BM: 3, isa.DARW: 1}.get(unit, len(at))]
        return Origin(
            UNIT if unit in statement.units else HIDDEN, position, unit, rest % CYCLES, at
        )

    def shares(
        self, marks: Sequence[int], at: Location, senders: Array | None = None
    ) -> tuple[Share, ...]:
        """The origins of the words that `at` reads. `senders` is for L1BM and the turnaround."""
        sent = repeat((0, 0)) if senders is None else senders.tolist()
        found: list[Share] = []
        stop = 0
        for (word, sender), run in groupby(zip(marks, sent, strict=False)):
            count = 2 * len(list(run))
            for half in [word] if word < _SPLIT else self._halves(word) * (count // 2):
                origin, start = self._origin(half, at, sender), stop
                stop += count if word < _SPLIT else 1
                if found and found[-1].origin == origin:
                    start = found.pop().start
                if len(found) == _MOST_SHARES:
                    return tuple(found)
                found.append(Share(start, stop, origin))
        return tuple(found)
