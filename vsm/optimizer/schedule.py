"""`vsm schedule`: makes a file legal and short by reordering alone."""

import warnings
from collections.abc import Callable, Iterable

from vsm.arch.statements import DataLine, is_padding
from vsm.assembler.program import Program, listing_of, translate
from vsm.judge.verdict import byte_count
from vsm.optimizer.analysis.names import has_names
from vsm.optimizer.block import (
    BROKEN_DAR_RUN,
    Options,
    cost,
    few_collections,
    scheduled,
    synchronized,
)
from vsm.optimizer.form import Block
from vsm.optimizer.in_order import without_names
from vsm.optimizer.scheduling.padding import padded
from vsm.optimizer.scheduling.synchronization import host_tags, is_safe
from vsm.optimizer.source import printing
from vsm.optimizer.source.cover import lost_cover
from vsm.optimizer.source.reading import File, read
from vsm.rules import sequence
from vsm.text.clock import Tick
from vsm.text.diagnostics import AssemblyError, Diagnostic
from vsm.text.progress import progress
from vsm.text.source import Source


def _in_order(file: File, options: Options) -> Iterable[Block]:
    """The file's own order competes too: with the fewest nops, and as it stands if it is legal.

    A legal input can be shorter than ours by a race that the vendor overlooks.
    """
    if has_names(file.block):
        return ()
    legal = all(each.severity != "error" for each in sequence.check(file.listing))
    found = [*filter(None, [padded(file.block)])]
    if options.timed:
        return synchronized(found + [file.block] * legal, file.block, options)
    return [
        *found,
        *synchronized(found * options.waits, file.block, options),
        *[file.block] * legal,
    ]


def best_text(
    file: File,
    rearranged: Iterable[Block],
    options: Options,
    terse: Callable[[Block], Block] | None = None,
    stays_safe: bool = True,
    prefers_order: bool = False,
) -> tuple[Block, str]:
    """The best of these blocks and of the file's own order, and its text.

    With `terse`, that rewrite is applied to each, and the fewest bytes break a tie. With
    `stays_safe`, no result has a race on a board unless the file has one. `prefers_order`: of
    equal results, the file's own order wins.
    """
    moved = [(printing.rearranged, block) for block in rearranged]
    at_least = sum(not is_padding(x) and not isinstance(x, DataLine) for x in file.block.statements)
    beaten = not options.timed and any(
        block.words < at_least and is_safe(block) for _, block in moved
    )
    own = [] if beaten else [(printing.in_place, block) for block in _in_order(file, options)]
    found = own + moved if prefers_order else moved + own
    if not found:
        problem, name = BROKEN_DAR_RUN, file.listing.source.name
        raise AssemblyError(Diagnostic(problem.code, problem.message, name, help=problem.help))
    careful = stays_safe and (options.timed or is_safe(file.block))
    costs = [(careful and not is_safe(block), cost(block, options)) for _, block in found]
    best = [each for each, price in zip(found, costs, strict=True) if price == min(costs)]
    if not terse:
        print_, block = best[0]
        return block, print_(file, block)
    texts = ((block, print_(file, terse(block), terse=True)) for print_, block in best)
    return min(texts, key=lambda each: byte_count(each[1].split("\n")))


@few_collections()
def shorten(
    source: Source, nops_only: bool, tick: Tick | None = None, hardware: bool = False
) -> str:
    """`schedule` without its final safety check."""
    file = read(source)
    options = Options(objective="cycles" if hardware else "words", visible=host_tags(file.block))
    found = () if nops_only else scheduled(file.block, options, tick)
    return best_text(file, found, options, prefers_order=True)[1]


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
    given = without_names(Source(source, name))
    with progress("scheduling") as tick:
        text = shorten(given, nops_only, tick, hardware)
        uncovered = checked(given, text, hardware)[2]
    for each in uncovered:
        warnings.warn(str(each), stacklevel=2)
    return text
