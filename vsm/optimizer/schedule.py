"""Makes a program legal and as short as we can find, without changing what it computes."""

import warnings

from vsm.arch import REACH
from vsm.arch.statements import Operand, Step
from vsm.assembler.program import Program, check_size, listing_of, translate
from vsm.assembler.program import in_order as by_line
from vsm.ir.stream import each_lowered
from vsm.optimizer.allocation.linear_scan import NO_NAMES
from vsm.optimizer.analysis.gaps import least_padding
from vsm.optimizer.analysis.names import with_operands
from vsm.optimizer.goal import Goal
from vsm.optimizer.scheduling.synchronization import without_waits
from vsm.optimizer.search import Candidate, search
from vsm.optimizer.source import printing
from vsm.optimizer.source.cover import lost_cover
from vsm.rules import sequence as rules
from vsm.syntax.parse import NOP, parse
from vsm.text.clock import Tick
from vsm.text.diagnostics import AssemblyError, Diagnostic
from vsm.text.listing import Listing
from vsm.text.source import Source

_EFFORT = 0.4


def _without_empty_mask(operand: Operand, _: bool) -> Operand:
    """Entry 0 enables everything. A mask statement may name it, but an operand should not."""
    return operand._replace(mask=None) if operand.mask and not operand.mask.entry else operand


def sequential(source: Source, names: bool = False) -> Listing:
    """The statements of a source whose only errors, if any, are missing nops."""
    listing, diagnostics = parse(source, names=names)
    pause = Step(NOP.expressions, REACH)
    spaced = [each for statement in listing.statements for each in (statement, pause)]
    diagnostics += rules.check(Listing(spaced, [n for n in listing.lines for _ in "ab"], source))
    diagnostics += filter(None, [check_size(listing)])
    if any(each.severity == "error" for each in diagnostics):
        raise AssemblyError(*by_line(diagnostics, source.name))
    statements = [with_operands(each, _without_empty_mask) for each in listing.statements]
    return listing._replace(statements=statements)


def is_legal(listing: Listing) -> bool:
    """Of a listing that `sequential` gave: whether it has all its nops."""
    return all(each.severity != "error" for each in rules.check(listing))


def best_of(texts: list[str], goal: Goal, name: str) -> str:
    if not texts:
        message = "a nop is needed inside a run of `l2bmdars`, which would change its meaning"
        advice = "move the other expressions of those lines to steps of their own"
        raise AssemblyError(Diagnostic("X1", message, name, help=advice))
    finished = list(map(goal.finish, texts))
    return min(finished, key=goal.cost) if len(texts) > 1 else finished[0]


def shorten(
    source: Source, nops_only: bool, tick: Tick | None = None, hardware: bool = False
) -> str:
    """`schedule` without its final safety check."""
    listing, goal = sequential(source), Goal(hardware)
    padding = least_padding(each_lowered(listing.statements))
    texts = [] if padding is None else [printing.with_padding(listing, padding)]
    if not nops_only:
        candidate = Candidate(
            without_waits(listing) if hardware else listing, NO_NAMES, goal, hardware
        )
        texts += search([candidate], _EFFORT, 0, tick)
    # A legal input can be shorter than ours only by a race that the vendor overlooks.
    return best_of(texts + [source.text] * is_legal(listing), goal, source.name)


def checked(source: Source, text: str, hardware: bool) -> tuple[Program, Program, list[Diagnostic]]:
    """The programs before and after, and the warning for a board if there is one."""
    from vsm.optimizer.source.equivalence import verified

    before = translate(source, check=False)
    after = verified(listing_of(before), text)
    return before, after, [] if hardware else lost_cover(listing_of(before), listing_of(after))


def schedule(
    source: str, *, name: str = "<source>", nops_only: bool = False, hardware: bool = False
) -> str:
    """Returns legal source text that computes what `source` does, in as few words as we can find.

    The statements are taken in their plain sequential meaning, so they need no nops at all.
    `nops_only` keeps their order and only sets the gaps. `hardware` adds the tags and waits that a
    board needs, and aims at its time. Both versions are run on random state first.
    Raises `AssemblyError` for errors that nops cannot mend, `RunError` if `source` faults.
    Issues a `UserWarning` if it shortens a gap that alone covers an MV on a board.
    """
    given = Source(source, name)
    text = shorten(given, nops_only, None, hardware)
    for each in checked(given, text, hardware)[2]:
        warnings.warn(str(each), stacklevel=2)
    return text
