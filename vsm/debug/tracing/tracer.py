"""Runs a job and records, for chosen PEs, what each unit reads and writes in each cycle."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from vsm import isa
from vsm.arith.lanes import Array
from vsm.debug.job import Job
from vsm.debug.tracing import marks, transfers, units
from vsm.debug.tracing.origins import Origins
from vsm.debug.tracing.records import Record, Row, result_type
from vsm.engine.cells import Cells
from vsm.engine.engine import Engine, Output
from vsm.isa import DARW, L2BM
from vsm.isa.chip import CYCLES, L2BS_PER_GROUP, Location, members
from vsm.isa.statements import Move, Step
from vsm.text import limits
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, InputError, RunError, counted

_PE_UNITS = tuple(unit for unit in isa.WORKING_UNITS if unit not in (L2BM, DARW))


def chosen_pes(locations: Sequence[Location]) -> list[tuple[int, ...]]:
    """A level that a location leaves out stands for all of its members."""
    return sorted({at for location in locations for at in product(*members(location, "p"))})


class Trace:
    """Iterating runs the job, once, and gives a row for each PE or MV statement in the range."""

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
        self._l1bs = sorted({at[:3] for at in pes})
        self._groups = sorted({at[0] for at in pes})
        self._owners = dict.fromkeys(_PE_UNITS, len(pes))
        self._owners |= {L2BM: len(self._l1bs), DARW: len(self._groups)}
        self.positions = [
            position
            for position, statement in enumerate(job.statements)
            if isinstance(statement, Step | Move)
            and (lines is None or (position < len(job.main.lines) and job.lines[position] in lines))
            and (steps is None or self._overlaps(position, steps))
        ]
        self._wanted = set(self.positions)
        records = sum(self._size(job.statements[position]) for position in self.positions)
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
        needs.observe(Cells("r", 1, np.zeros(len(self.pes), int), np.array(self.pes)))
        shape = needs.shape()
        engine, origins = Engine(job.start(shape), job.host_tags), Origins(job, shape)
        pes = [units.locate(shape, at) for at in self.pes]
        columns = np.array([pe.column for pe in pes])
        position, stop = 0, self.positions[-1] + 1 if self.positions else 0
        if not any(isinstance(each, Step | Move) for each in job.statements[stop:]):
            stop = len(job.statements)  # the last data lines can fault too
        while position < stop and not self.fault:
            if self._tick:
                self._tick(position, stop)
            batch, statement = job.batch(position, stop), job.statements[position]
            groups: list[list[Record]] = []
            watch = self._watch(engine, origins, position, pes, columns, groups)
            next(watch)
            try:
                job.run(engine, batch, Output())
            except RunError as error:  # the row keeps its reads
                self.fault = error.diagnostics[0]
                self.faulted = job.culprit(batch, self.fault)
            else:
                next(watch, None)
                if not isinstance(statement, Step | Move):
                    origins.note_data(batch)
            if position in self._wanted:
                yield Row(position, [record for group in groups for record in group])
            position = batch.stop

    def _watch(
        self,
        engine: Engine,
        origins: Origins,
        position: int,
        pes: list[units.Pe],
        columns: Array,
        groups: list[list[Record]],
    ) -> Iterator[None]:
        """Fills `groups` with the reads, yields while the statement runs, then adds the writes."""
        statement = self.job.statements[position]
        if isinstance(statement, Move) and statement.moves:
            groups.append([Record(isa.MV, None, ())])
            l2bs = {L2BS_PER_GROUP * at[0] + at[1] for at in self.pes}
            record = groups[0][0]
            yield from transfers.watch_move(
                engine.state, origins, position, statement, l2bs, record
            )
            return
        if not isinstance(statement, Step):
            yield
            return
        view, watches = marks.StepView(engine, origins, position, statement), []
        # Outside the range one watcher is enough, and only where a type may be handed on.
        wanted = position in self._wanted
        shown, expressions = slice(None if wanted else -1, None), []
        for unit in filter(statement.units.__contains__, _PE_UNITS):
            expression = self.job.spelled(position, statement.units[unit])
            if wanted or unit not in (isa.ALU, isa.MAU) or not result_type(expression):
                expressions.append(expression)
            else:
                origins.note_type(position, unit, result_type(expression))
        for pe, expression in product(pes[shown], expressions):
            watcher = units.Watcher(view, expression, pe)
            groups.append(watcher.records)
            watches.append(watcher.watch())
        for at in self._l1bs[shown] if L2BM in statement.units else ():
            groups.append([])
            watches.append(transfers.watch_l2bm(view, at, groups[-1]))
        for group in self._groups[shown] if DARW in statement.units else ():
            groups.append([])
            watches.append(transfers.watch_dar(view, group, groups[-1]))
        for watch in watches:
            next(watch)
        marks.mark_pes(view, columns)
        yield
        marks.mark_collected(view)
        if L2BM in statement.units:
            transfers.mark_l2bm(view)
        for watch in watches:
            next(watch, None)
        for _, put in sorted(view.l1bm_marks, key=lambda pair: pair[0]):
            put()
        if statement.updates:
            origins.updated = position
