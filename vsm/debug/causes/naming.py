"""How an explanation names the lines and statements of a job."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby

from vsm.arch.statements import Step
from vsm.debug.causes.explanation import Clue
from vsm.debug.job import Job
from vsm.ir.ops import Op
from vsm.syntax.parse import parse_line
from vsm.syntax.printer import expression_text
from vsm.text.source import code_of

_MOST_LINES = 8
_STATEMENT = 44  # characters


@lru_cache(maxsize=1 << 12)
def _expression(text: str, unit: str) -> str:
    """The part of a source line that keeps a unit busy."""
    pieces = [" ".join(piece.split()) for piece in code_of(text).split(";")]
    for piece in pieces if len(pieces) > 1 else ():
        step = parse_line(piece)[0]
        if isinstance(step, Step) and unit in step.units:
            return piece
    return "; ".join(pieces)


def listing(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def _number(job: Job, position: int) -> str:
    return job.where(position).replace("suffix line ", "s").removeprefix("line ")


def span(job: Job, first: int, last: int) -> str:
    return f"lines {_number(job, first)} to {_number(job, last)}"


def own_lines(job: Job, positions: Iterable[int]) -> tuple[int, ...]:
    """Those of the program, as opposed to the suffix."""
    return tuple(dict.fromkeys(job.lines[each] for each in positions if job.in_program(each)))


def clue(job: Job, text: str, *positions: int) -> Clue:
    return Clue(text, own_lines(job, positions))


def statement(job: Job, position: int, op: Op | None) -> str:
    if job.is_added(position):
        return job.text(position)
    text = _expression(job.text(position), op.unit if op else "")
    if len(text) > _STATEMENT and op and op.expression and op.inputs and "%" not in text:
        text = expression_text(op.expression)  # which spells lists of addresses as strides
    return text if len(text) <= _STATEMENT else text[: _STATEMENT - 3] + "..."


def lines(job: Job, positions: Sequence[int]) -> str:
    schedule = job.schedule
    numbers, ordered = [], sorted({schedule.position(job.issued(each)) for each in positions})
    for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        own = [_number(job, schedule.index(position)) for _, position in run]
        numbers += own if len(own) < 3 else [f"{own[0]}-{own[-1]}"]
    return f"line{'s' * (len(ordered) > 1)} {listing(numbers, _MOST_LINES)}"
