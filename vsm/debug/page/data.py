"""A trace as the positional arrays that page.js unpacks."""

from collections.abc import Hashable
from typing import Any

from vsm import arch
from vsm.arch.chip import location_name
from vsm.arch.statements import Move, Step
from vsm.debug.causes.explanation import Explanation, table_lines
from vsm.debug.tracing import formats
from vsm.debug.tracing.records import INITIAL, INPUT, Record, Share, Value
from vsm.debug.tracing.tracer import Trace
from vsm.text.diagnostics import printable


class _Table:
    """Numbers what the page would otherwise hold many times."""

    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}

    def __call__(self, item: Hashable) -> int:
        return self.numbers.setdefault(item, len(self.numbers))


def _why(explanation: Explanation) -> dict[str, Any]:
    """Each row has the number of lines that it takes in the `table`, after the heading."""
    rows = [
        [row.position, row.unit, row.cycle, row.at, row.suspect, len(row.gives) + len(row.reads)]
        for row in explanation.rows
    ]
    return {
        "status": explanation.status,
        "verdict": explanation.verdict,
        "summary": list(map(printable, explanation.summary)),
        "table": list(map(printable, table_lines(explanation.rows))),
        "rows": rows,
        "leftOut": explanation.left_out,
        "clues": [[printable(each.text), each.lines] for each in explanation.clues],
    }


def page_data(trace: Trace, explanation: Explanation, dtype: str) -> dict[str, Any]:
    job, string, number, group = trace.job, _Table(), _Table(), _Table()
    statements: dict[int, tuple[int, ...]] = {}

    def statement(position: int) -> int:
        if position not in statements:
            phase = job.phase(position)
            source = f"({phase}) " * bool(phase) + formats.source_text(job, position)
            first, stop = job.steps[position : position + 2]
            line = job.lines[position] * job.in_program(position)
            statements[position] = first, stop, line, string(job.where(position)), string(source)
        return position

    def share(access: Value, part: Share) -> tuple[int | None, ...]:
        kind, position, unit, cycle, at = part.origin
        texts = formats.part_text(access, part), kind, unit, location_name(at)
        return *map(string, texts), None if kind in (INITIAL, INPUT) else statement(position), cycle

    def entry(access: Value) -> int:
        access = formats.trimmed(access)
        texts = (
            access.operand,
            formats.place_text(access),
            formats.bits_text(access),
            access.dtype or dtype,
            formats.value_text(access, dtype),
            formats.note_text(access),
        )
        shares = tuple(share(access, each) for each in access.shares)
        more = int(formats.has_more(access, len(shares)))
        return number((*map(string, texts), access.runs, group(access.across), shares, more))

    def packed(record: Record) -> list[object]:
        reads, writes = ([entry(each) for each in side] for side in (record.reads, record.writes))
        return [string(record.unit), record.cycle, string(location_name(record.at)), reads, writes]

    rows = []
    for position, records in trace:
        each = job.written(position)
        expressions = each.expressions if isinstance(each, Step) else ()
        opcodes = [job.opcode(position, expression) for expression in expressions]
        opcodes += [each.opcode] if isinstance(each, Move) else []
        summaries = {o.unit: string(f"{o.mnemonic}: {o.row['summary']}") for o in opcodes}
        rows.append([statement(position), summaries, [packed(record) for record in records]])
    groups: Any = group.numbers
    return {
        "name": printable(job.main.source.name),
        "pes": [location_name(at) for at in trace.pes],
        "units": [*arch.WORKING_UNITS, arch.MV],
        "fault": str(trace.fault or ""),
        "faulted": trace.faulted,
        "why": _why(explanation),
        "statements": statements,
        "rows": rows,
        "accesses": list(number.numbers),
        "groups": [list(map(location_name, each)) for each in groups],
        "strings": list(string.numbers),
    }
