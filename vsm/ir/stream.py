"""A program's statements, lowered in their order."""

from collections.abc import Sequence

from vsm.arch import FORWARDS
from vsm.arch.statements import DebugGet, DebugSet, HostLine, Statement, Step
from vsm.ir.lower import ALWAYS_FILLED, Lowered, filling, lower
from vsm.ir.ops import START, Context

# Stands for a `d` or `r` line, of which there can be millions. `lower` tells what one does.
BULK = Lowered(Step(()), START)


def is_bulk(statement: Statement) -> bool:
    """Whether it is a data line with no tag and no trap."""
    if type(statement) is DebugGet:
        return statement.printable
    return type(statement) is DebugSet or (type(statement) is HostLine and statement.letter == "r")


def each_lowered(statements: Sequence[Statement]) -> list[Lowered]:
    """Each in its context, data lines too, and without the ops of `filling`."""
    found, context = [], START
    for statement in statements:
        found.append(lower(statement, context))
        context = found[-1].after
    return found


def stream(
    statements: Sequence[Statement], context: Context = START, goes_on: bool = False
) -> list[Lowered]:
    """A `Lowered` for each statement, with the hidden ops whose result something may read.

    `goes_on`: statements that are not given may follow, also after a wait that never ends.
    """
    found = []
    tables: dict[Context, dict[Statement, Lowered]] = {}
    known = tables[context] = {}
    for statement in statements:
        if type(statement) is not Step and is_bulk(statement):
            found.append(BULK)
            continue
        lowered = known.get(statement) or known.setdefault(statement, lower(statement, context))
        found.append(lowered)
        if lowered.after is not lowered.before:
            context = lowered.after
            known = tables.setdefault(context, {})
    readers = {
        each: ALWAYS_FILLED if goes_on and each.wait else ALWAYS_FILLED & each.uses
        for table in tables.values()
        for each in table.values()
        if each.uses or each.wait
    }
    _fill(found, {each: names for each, names in readers.items() if names}, goes_on)
    return found


def placed(template: Lowered, statement: Statement) -> Lowered:
    """What a statement does where its template, or it itself, stands in a `stream`."""
    if statement is template.statement:
        return template
    hidden = frozenset(FORWARDS.get(op.unit, "") for op in template.ops if op.hidden)
    return filling(lower(statement, template.before), hidden)


def _fill(found: list[Lowered], readers: dict[Lowered, frozenset[str]], goes_on: bool) -> None:
    """Walks back from each reader of `$lbf` or `$mreadf` to the last step that updates them."""
    wanted = ALWAYS_FILLED if goes_on else None
    for position in reversed(range(len(found))):
        if not (wanted or readers):
            return
        lowered = found[position]
        if wanted and lowered.updates:
            found[position], wanted = filling(lowered, wanted), None
        if lowered in readers:
            wanted = readers[lowered] | wanted if wanted else readers[lowered]
