"""The uses of named values, and fresh names."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import NamedTuple

from vsm.arch.caches import statement_cache
from vsm.arch.statements import Expression, Operand, Statement, Step
from vsm.optimizer.form import Block

MARK = "'"  # no user can spell it in a name


class Use(NamedTuple):
    operand: Operand
    writes: bool


def named_uses(expressions: Iterable[Expression]) -> list[Use]:
    """The reads come first."""
    found = [
        Use(operand, writes)
        for writes in (False, True)
        for each in expressions
        for operand in (each.outputs if writes else each.inputs)
        if operand.name
    ]
    return list(dict.fromkeys(found))


@statement_cache(1 << 14)
def _uses_of(step: Step) -> Sequence[Use]:
    return named_uses(step.expressions)


def uses_of(statement: Statement) -> Sequence[Use]:
    return _uses_of(statement) if isinstance(statement, Step) else ()


def has_names(block: Block) -> bool:
    return any(map(uses_of, set(block.statements)))


def as_spelt(name: str) -> str:
    return name.partition(MARK)[0]


def namer(block: Block) -> Callable[[], str]:
    """Makes names that the program does not have."""
    taken = {use.operand.name for each in block.statements for use in uses_of(each)}
    fresh = (name for number in count() if (name := f"%{MARK}{number}") not in taken)
    return fresh.__next__
