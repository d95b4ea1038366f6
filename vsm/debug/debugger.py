"""Moves through a job in both directions. Going back restores a checkpoint and replays."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from vsm.arch.statements import Operand
from vsm.debug.checkpoints import Checkpoints
from vsm.debug.conditions import Condition
from vsm.debug.job import Job
from vsm.debug.probes import Probe, Sample
from vsm.engine.access import Write
from vsm.engine.engine import Engine, Output
from vsm.text.diagnostics import Diagnostic, Problem, RunError, quoted, suggestion

CHECKPOINT_BYTES = 512 << 20
_INTERVAL = 1024  # statements between checkpoints; a run of data lines counts as one
_BATCH = 4096  # data lines between two looks at `interrupted`


class Change(NamedTuple):
    """What one statement did to a watched operand."""

    number: int
    position: int
    old: Sample
    new: Sample


class Stop(NamedTuple):
    """Why a move ended early. With nothing set, it went all the way."""

    breakpoint: int = 0
    changes: tuple[Change, ...] = ()
    fault: Diagnostic | None = None


class Debugger:
    """The state is always that of the whole chip before the statement at `position`."""

    def __init__(
        self, job: Job, output: Output, budget: int = CHECKPOINT_BYTES, interval: int = _INTERVAL
    ) -> None:
        self.job, self.end = job, len(job.statements)
        self.checkpoints = Checkpoints(budget)
        self.breakpoints: dict[int, int] = {}  # for each number, a position
        self.watches: dict[int, Probe] = {}
        # A breakpoint with one stops only where it holds, a watch only where it starts to hold.
        self.conditions: dict[int, Condition] = {}
        self.interrupted = False  # set from outside, it ends a move after the current statement
        self._output, self._interval = output, interval
        self._numbers = self._work = self.position = 0
        self.engine = Engine(job.start(), job.host_tags)

    def position_of_step(self, step: int) -> int | None:
        position = bisect_right(self.job.steps, step) - 1
        return position if position < self.end else None

    def locate(self, name: str) -> Operand:
        """Where a named value lies now, or else where it will first be written."""
        names = self.job.names
        if name not in names.writes:
            message = f"the program has no named value {quoted(name)}"
            raise Problem("", message, help=suggestion(name, names.writes))
        return names.latest(name, self.job.steps[self.position])[1]

    def require_held(self, name: str) -> None:
        """Refuses a name that has no value yet, or whose memory another has taken over."""
        names, now = self.job.names, self.job.steps[self.position]
        written, operand = names.latest(name, now)
        if written >= now:
            line = self.job.where(bisect_right(self.job.steps, written) - 1)
            raise Problem("", f"{quoted(name)} has no value before {line}")
        if names.is_overwritten(operand, range(written + 1, now)):
            message = f"{quoted(name)} is no longer needed here, and its memory has been reused"
            raise Problem("", message, help="go back to a line that reads it")

    def add(self, point: int | Probe, condition: Condition | None = None) -> int:
        """Sets a breakpoint at a position, or a watch, and returns its number."""
        if condition:
            condition.probe.read(self.engine.state)
            self.conditions[self._numbers + 1] = condition
        if isinstance(point, Probe):
            point.read(self.engine.state)  # so that one which cannot be read is refused now
            self.watches[self._numbers + 1] = point
        else:
            self.breakpoints[self._numbers + 1] = point
        self._numbers += 1
        return self._numbers

    def edit(self, write: Write) -> None:
        """Stores words here, and again whenever a replay comes by."""
        write.apply(self.engine.state)
        self.job.edits.setdefault(self.position, []).append(write)
        self.checkpoints.drop_from(self.position)

    def forget_edits(self) -> Stop:
        self.checkpoints.drop_from(min(self.job.edits, default=self.end + 1))
        self.job.edits.clear()
        self._restore(target := self.position)
        return self.seek(target)

    def _noticed(self, number: int, old: Sample, new: Sample) -> bool:
        if not new.differs(old).any():
            return False
        condition = self.conditions.get(number)
        return not condition or bool(set(condition.units(new)) - set(condition.units(old)))

    def _breakpoint(self) -> int:
        """The number of one that stops here, or 0."""
        for number, position in self.breakpoints.items():
            condition = self.conditions.get(number) if position == self.position else None
            if condition and not condition.units(condition.probe.read(self.engine.state)):
                continue
            if position == self.position:
                return number
        return 0

    def _restore(self, position: int) -> None:
        """Goes to the latest checkpoint up to `position`."""
        self.position, self._work = self.checkpoints.before(position), 0
        del self.engine  # before its successor takes as much memory
        saved = self.checkpoints.saved.get(self.position)
        self.engine = Engine(saved.state() if saved else self.job.start(), self.job.host_tags)

    def _advance(self, stop: int, output: Output) -> None:
        batch = self.job.batch(self.position, min(stop, self.position + _BATCH))
        try:
            self.job.run(self.engine, batch, output)
        except RunError as error:
            # The statement has done part of its work, which only a replay undoes.
            culprit = self.job.culprit(batch, error.diagnostics[0])
            self._restore(culprit)
            while self.position < culprit:
                self._advance(culprit, Output())
            raise
        self.position = batch.stop
        self._work += 1
        if self._work >= self._interval:
            self.checkpoints.add(self.position, self.engine.state)
            self._work = 0

    def _watched(self, stop: int, output: Output) -> Iterator[tuple[Change, ...]]:
        """Runs up to `stop`, and pauses after each statement that changes a watched operand."""
        olds = {number: probe.read(self.engine.state) for number, probe in self.watches.items()}
        while self.position < stop and not self.interrupted:
            self._advance(self.position + 1 if olds else stop, output)
            news = {number: probe.read(self.engine.state) for number, probe in self.watches.items()}
            changed = [
                number for number in news if self._noticed(number, olds[number], news[number])
            ]
            if changed:
                yield tuple(Change(k, self.position - 1, olds[k], news[k]) for k in changed)
            olds = news

    def forward(self, target: int) -> Stop:
        """Stops before the statement of a breakpoint, or after one that a watch notices."""
        ahead = {at for at in self.breakpoints.values() if self.position < at <= target}
        for stop in sorted(ahead | {min(target, self.end)}):
            try:
                changes = next(self._watched(stop, self._output), ())
            except RunError as error:
                return Stop(fault=error.diagnostics[0])
            number = self._breakpoint() if self.position in ahead else 0
            if number or changes or self.interrupted:
                return Stop(number, changes)
        return Stop()

    def seek(self, target: int) -> Stop:
        """Goes to a position in silence, past breakpoints and watches."""
        if target < self.position or self.checkpoints.before(target) > self.position:
            self._restore(target)
        try:
            while self.position < target and not self.interrupted:
                self._advance(target, Output())
        except RunError as error:
            return Stop(fault=error.diagnostics[0])
        return Stop()

    def backward(self, target: int) -> Stop:
        """Stops before the statement of a breakpoint, or before one that a watch notices."""
        behind = {at for at in self.breakpoints.values() if target <= at < self.position}
        for stop in sorted(behind | {max(target, 0)}, reverse=True):
            changes = self._back_to(stop)
            if self.interrupted:
                break
            number = self._breakpoint() if self.position in behind else 0
            if number or changes:
                return Stop(number, changes)
        return Stop()

    def _back_to(self, target: int) -> tuple[Change, ...]:
        stop = self.position
        changes: tuple[Change, ...] = ()
        while self.watches and stop > target and not changes and not self.interrupted:
            start = max(target, self.checkpoints.before(stop - 1))
            self.seek(start)
            for found in self._watched(stop, Output()):
                changes = found
            stop = start
        if not self.interrupted:
            self.seek(changes[0].position if changes else target)
        return changes
