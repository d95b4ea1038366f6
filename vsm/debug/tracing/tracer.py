"""Runs a job and records, for chosen PEs, what each unit reads and writes in each cycle.

Every statement leaves its marks in `Origins`, and one in the range is recorded as well. Both happen
before the engine runs it, while addresses and masks are still those that it will see.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product

import numpy as np

from vsm.arch import MV, WORKING_UNITS
from vsm.arch.chip import CYCLES, LEVELS, Location, members
from vsm.arch.statements import Move, Step
from vsm.debug.job import Job
from vsm.debug.tracing.origins import Origins
from vsm.debug.tracing.recorder import Recorder
from vsm.debug.tracing.records import Record, Row
from vsm.debug.tracing.views import DEPTHS, mab_columns
from vsm.engine.cells import Cells
from vsm.engine.engine import Engine, Output
from vsm.ir.lower import Lowered
from vsm.ir.stream import stream
from vsm.text import limits
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, InputError, Problem, RunError, counted

FIRST_PE = (0,) * len(LEVELS)
_MOST_BEHIND = 256  # steps that are marked before the engine runs them all at once


def chosen_pes(locations: Sequence[Location]) -> list[tuple[int, ...]]:
    """A level that a location leaves out stands for all of its members."""
    return sorted({at for location in locations for at in product(*members(location, "p"))})


class Trace:
    """Iterating runs the job, and gives a row for each PE or MV statement in the range.

    Raises Problem for a range that holds none.
    """

    def __init__(
        self,
        job: Job,
        pes: Sequence[tuple[int, ...]],
        steps: range | None = None,
        lines: range | None = None,
        tick: Tick | None = None,
    ) -> None:
        self.job, self.pes, self._tick = job, pes, tick
        self.fault: Diagnostic | None = None  # known once the rows have ended
        self.faulted: int | None = None  # the position of the fault
        self._owners = {unit: len({at[: DEPTHS.get(unit)] for at in pes}) for unit in WORKING_UNITS}
        self.positions = [
            position
            for position, statement in enumerate(job.statements)
            if isinstance(statement, Step | Move)
            and (lines is None or (job.in_program(position) and job.lines[position] in lines))
            and (steps is None or self._overlaps(position, steps))
        ]
        if not self.positions and (steps is not None or lines is not None):
            size = f"{counted(job.steps[-1], 'step')}, on lines up to {max(job.main.lines or [0])}"
            raise Problem("", f"no statement lies in the range: the program has {size}")
        self._wanted = set(self.positions)
        records = self.records = sum(
            self._size(job.statements[position]) for position in self.positions
        )
        if records > limits.TRACE_RECORDS:
            message = (
                f"a trace holds at most {limits.TRACE_RECORDS:,} records, and this one of "
                f"{counted(len(pes), 'PE')} would have {records:,}"
            )
            advice = "choose fewer PEs with `--pe`, or a range with `--steps` or `--lines`"
            raise InputError(Diagnostic("L7", message, job.main.source.name, help=advice))

    def _overlaps(self, position: int, steps: range) -> bool:
        """An MV belongs to the step after it."""
        first, stop = self.job.steps[position : position + 2]
        return first < steps.stop and max(stop, first + 1) > steps.start

    def _size(self, statement: object) -> int:
        units = statement.units if isinstance(statement, Step) else ()
        return max(1, CYCLES * sum(self._owners.get(unit, 0) for unit in units))

    def __iter__(self) -> Iterator[Row]:
        job, needs = self.job, self.job.needs()
        self.fault = self.faulted = None
        needs.observe(Cells("r", 1, np.zeros(len(self.pes), int), np.array(self.pes)))
        engine = Engine(job.start(needs.shape()), job.host_tags)
        columns = np.unique(mab_columns(engine.state, list(np.transpose(self.pes))))
        origins = Origins(job, engine.state, columns)
        stop = self.positions[-1] + 1 if self.positions else 0
        if not any(isinstance(each, Step | Move) for each in job.statements[stop:]):
            stop = len(job.statements)  # the last data lines can fault too
        lowered, position = stream(job.statements[:stop]), 0
        while position < stop and not self.fault:
            if self._tick:
                self._tick(position, stop)
            statement = job.statements[position]
            if not isinstance(statement, Step | Move):
                batch = job.batch(position, stop)
                if self._run(engine, batch):
                    origins.note_data(batch)
            elif position in self._wanted:
                batch = range(position, position + 1)
                yield self._row(engine, origins, position, lowered[position])
            else:
                batch = self._unsteered(lowered, position)
                for each in batch:
                    self._mark(origins, each, lowered[each], False)
                self._run(engine, batch)
            position = batch.stop

    def _unsteered(self, lowered: Sequence[Lowered], position: int) -> range:
        """A statement, and the untraced steps after it whose addresses and masks need no data."""
        main, end = len(self.job.main.statements), position + 1
        stop = min(position + _MOST_BEHIND, len(lowered), main if position < main else len(lowered))
        while end < stop and end not in self._wanted and lowered[end].steps:
            if any(op.steering for op in lowered[end].ops):
                break
            end += 1
        return range(position, end)

    def _run(self, engine: Engine, batch: range) -> bool:
        try:
            self.job.run(engine, batch, Output())
        except RunError as error:
            self.fault = error.diagnostics[0]
            self.faulted = self.job.culprit(batch, self.fault)
        return not self.fault

    def _mark(self, origins: Origins, position: int, lowered: Lowered, traced: bool) -> None:
        """A copy has the type that the last PE to know one sees. Untraced, only one is asked."""
        typed = []
        with suppress(Problem):  # too much DRAM, which the engine will report
            for op in lowered.ops:
                pes = self.pes if traced or op.unit == MV else self.pes[-1:]
                recorder = Recorder(origins, position, op, pes)
                types = map(recorder.result_type, reversed(recorder.owners))
                typed.append((op, next(filter(None, types), "")))
            origins.note_ops(position, typed, lowered.updates)

    def _row(self, engine: Engine, origins: Origins, position: int, lowered: Lowered) -> Row:
        ops = [op for op in lowered.ops if not op.hidden]
        recorders = [Recorder(origins, position, op, self.pes) for op in ops]
        with suppress(Problem):  # as in `_mark`
            for recorder in (each for each in recorders if not each.op.late):
                recorder.add_reads()
                if not lowered.trap:
                    recorder.add_writes(lowered.updates)
        self._mark(origins, position, lowered, True)
        if self._run(engine, range(position, position + 1)):
            for recorder in (each for each in recorders if each.op.late):
                recorder.add_reads()
                recorder.add_writes(lowered.updates)
        found = [record for each in recorders for record in each.records.values()]
        for record in found if self.fault else ():  # the row keeps its reads
            record.writes.clear()
        # The units of one PE stay together, and those above the PEs come last.
        found.sort(key=lambda each: (1,) if each.unit in DEPTHS else (0, *each.at))
        if isinstance(lowered.statement, Move) and lowered.trap:
            found.append(Record(MV, None, ()))
        return Row(position, found)
