"""Who last wrote each half word: states whose words hold marks in place of data.

Each op that runs takes a few fresh marks, one for each cycle and sender, and they go where its
results go. So a mark leads back to the statement, the unit, the cycle and the PE.
"""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vsm.arch import COLLECT, FORWARDS, MV, PRODUCERS
from vsm.arch.chip import CYCLES, L1B_PES, PES
from vsm.arch.statements import DebugSet, HostLine
from vsm.arith.lanes import Array
from vsm.debug.job import Job
from vsm.debug.tracing.records import DATA, EDIT, HIDDEN, INITIAL, INPUT, UNIT, Origin, Share
from vsm.debug.tracing.views import DEPTHS, At, picked, senders
from vsm.engine import cells, debug
from vsm.engine.access import Reach, Write, enabled, reach
from vsm.engine.cells import Store
from vsm.engine.interpreter import commit
from vsm.engine.state import State
from vsm.ir.ops import Access, Op
from vsm.ir.spaces import BASES, CONSTANTS, SPACES
from vsm.judge.testcase import stores_of

_MOST_SHARES = 64  # of one read: a long MV may have thousands
_ALL_BITS = np.uint32(0xFFFFFFFF)


class _Producer(NamedTuple):
    kind: str
    position: int = 0
    unit: str = ""
    dtype: str = ""
    op: Op | None = None


def enabled_halves(write: Access, enable: Array) -> tuple[Array, Array]:
    """Where the high and the low half words are written. A base register has no halves."""
    low = enable & 1 != 0
    return (low if write.space in BASES.values() else enable >> 16 != 0), low


class Origins:
    """In the spaces of the PEs, it keeps up only with the PEs in `columns`."""

    def __init__(self, job: Job, state: State, columns: Array) -> None:
        self.job, self.state, self.columns = job, state, columns
        # Only a PE's mask can part a word, so the other spaces have no marks for low halves.
        self._high, self._low = State(state.shape), State(state.shape)
        self._producers = [_Producer(INITIAL)]
        self._firsts = [0, CYCLES]  # the first mark of each, then the next free one
        self._forwarded = dict.fromkeys(PRODUCERS, 0)
        mark = self._take(_Producer(INPUT), 1)
        for store in stores_of(job.testcase) if job.testcase else ():
            self._store(store._replace(words=np.full_like(store.words, mark)))

    def _take(self, producer: _Producer, count: int) -> int:
        self._producers.append(producer)
        self._firsts.append(self._firsts[-1] + count)
        return self._firsts[-2]

    def _shadows(self, space: str) -> list[State]:
        return [self._high, self._low] if SPACES[space].level == "p" else [self._high]

    def _store(self, store: Store) -> None:
        for shadow in self._shadows(store.cells.place):
            cells.write(shadow, store)

    def note_data(self, batch: range) -> None:
        """Marks what a run of data lines stores."""
        first = self._take(_Producer(DATA, batch.start), len(batch))
        lines = {
            mark: each
            for mark, each in enumerate(self.job.statements[batch.start : batch.stop], first)
            if isinstance(each, DebugSet | HostLine) and each.payload
        }
        marks = np.fromiter(lines, np.uint32).repeat([each.target.count for each in lines.values()])
        for store in debug.stores(list(lines.values())):
            own, marks = marks[: len(store.words), None], marks[len(store.words) :]
            self._store(store._replace(words=own.repeat(store.cells.length, axis=1)))

    def note_edit(self, position: int, where: Reach) -> None:
        """Marks what a debugger stores."""
        marks = np.full(np.broadcast(*where[1:]).shape, self._take(_Producer(EDIT, position), 1))
        for shadow in self._shadows(where.space):
            Write(where, marks.astype(np.uint32)).apply(shadow)

    def note_ops(self, position: int, ops: Iterable[tuple[Op, str]], updates: bool) -> None:
        """Marks what ops with results of these types write. Call it before they run."""
        pending: dict[State, list[Write]] = {self._high: [], self._low: []}
        firsts = {}
        for op, dtype in ops:
            producer = _Producer(HIDDEN if op.hidden else UNIT, position, op.unit, dtype, op)
            firsts[op.unit] = self._take(producer, CYCLES * (L1B_PES if op.unit == COLLECT else 1))
            for output in (each for each in op.outputs if each.space not in PRODUCERS):
                writes = self._writes(op, output, firsts[op.unit])
                for shadow, write in zip(self._shadows(output.space), writes, strict=False):
                    pending[shadow].append(write)
        for shadow, writes in pending.items():
            commit(shadow, writes)
        for unit, register in FORWARDS.items() if updates else ():
            mark = firsts.get(unit) or self._take(_Producer(HIDDEN, position, unit), CYCLES)
            self._forwarded[register] = mark

    def _writes(self, op: Op, output: Access, first: int) -> list[Write]:
        """For the high and the low halves."""
        where = reach(self.state, output)
        where = picked(where, ... if output.taps else (..., self.columns))
        beats, _, columns = where.words.shape
        marks = np.arange(beats)[:, None, None] * (op.unit != MV)
        if op.unit == COLLECT:
            marks = marks + CYCLES * (np.arange(columns) // self.state.shape.l1b_count)
        marks = np.broadcast_to((first + marks).astype(np.uint32), where.words.shape)
        if not output.mask or (enable := enabled(self.state, output)) is None:
            return [Write(where, marks)] * 2
        halves = enabled_halves(output, enable[..., self.columns])
        return [Write(where, marks, half * _ALL_BITS) for half in halves]

    def _marks(self, where: Reach, cycle: int | None) -> Array:
        """One for each half word."""
        if where.space in PRODUCERS:
            return np.full(2 * where.words.size, self._forwarded[where.space] + (cycle or 0))
        halves = [where.read(shadow).ravel() for shadow in self._shadows(where.space)]
        return np.stack([halves[0], halves[-1]], axis=1).ravel()

    def type_of(self, where: Reach, cycle: int | None) -> str:
        """The type in which the first of these words was produced, if it had one."""
        mark = 0 if where.space in CONSTANTS else int(self._marks(where, cycle)[0])
        return self._producers[bisect_right(self._firsts, mark) - 1].dtype

    def _origin(self, mark: int, at: At) -> Origin:
        index = bisect_right(self._firsts, mark) - 1
        (kind, position, unit, _, op), offset = self._producers[index], mark - self._firsts[index]
        if not unit or unit == MV:
            return Origin(kind, position + offset * (kind == DATA), unit)
        lane, cycle = divmod(offset, CYCLES)
        if op and unit == COLLECT:
            mab, pe = divmod(senders(op, lane)[0], PES)
            return Origin(kind, position, unit, cycle, (*at[:3], None if op.tree else mab, pe))
        return Origin(kind, position, unit, cycle, at[: DEPTHS.get(unit)])

    def writers(self, where: Reach, low: Array) -> dict[Origin, Array]:
        """Which of some half words each statement wrote. `low` says which half each is."""
        high, lows = self._marks(where, None).reshape(-1, 2).T
        marks = np.where(low, lows, high)
        found: dict[Origin, Array] = {}
        for mark in np.unique(marks).tolist():
            origin = Origin(*self._origin(mark, ())[:3])
            found[origin] = found.get(origin, False) | (marks == mark)
        return found

    def shares(self, where: Reach, cycle: int | None, at: At) -> tuple[Share, ...]:
        """The origins of the words that a read of one cycle finds in a memory of `at`."""
        if where.space in CONSTANTS:
            return ()
        marks = self._marks(where, cycle)
        stops = [*(np.flatnonzero(marks[1:] != marks[:-1]) + 1).tolist(), len(marks)]
        found: list[Share] = []
        for start, stop in zip([0, *stops], stops, strict=False):
            origin = self._origin(int(marks[start]), at)
            if found and found[-1].origin == origin:
                start = found.pop().start
            if len(found) == _MOST_SHARES:
                break
            found.append(Share(start, stop, origin))
        return tuple(found)
