"""A block into a finished one: rewrite, allocate, schedule, synchronise. Nothing is emulated.

Which rewrites pay is known only after scheduling. So several versions of the block go through all
stages, and the cost model of `rules/timing.py` picks among the results.
"""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Literal, NamedTuple

from vsm.optimizer.allocation.declarations import declared
from vsm.optimizer.allocation.linear_scan import (
    NO_NAMES,
    Allocation,
    allocated,
    free_space,
    with_addresses,
)
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.names import has_names
from vsm.optimizer.analysis.regions import Range
from vsm.optimizer.form import NO_NOTE, Block, BlockError
from vsm.optimizer.loops import Piece, Rerolled
from vsm.optimizer.rewrites.pipeline import FRUGAL, Recipe, Rewriter, recipes
from vsm.optimizer.scheduling import synchronization
from vsm.optimizer.scheduling.padding import padded
from vsm.optimizer.scheduling.search import Candidate, Search
from vsm.rules.timing import board_cycles
from vsm.text.clock import Tick
from vsm.text.diagnostics import Problem
from vsm.text.listing import Listing
from vsm.text.source import Source

_SCHEDULE_EFFORT = 0.4  # with one version of the block, the search has less to try


class Options(NamedTuple):
    effort: int = 1
    seed: int = 0
    objective: Literal["words", "cycles"] = "words"  # cycles on a board, with tags and waits
    foreign: frozenset[int] = frozenset()  # tags that a later program waits for
    relocatable: Sequence[Range] = ()  # buffers that the caller may move afterwards
    visible: frozenset[int] = frozenset()  # tags that stay as they are, with their waits
    waits: bool = False  # a board's waits are wanted, also where words are the objective
    ties: bool = False  # the caller breaks ties, so offer several results of one length

    @property
    def timed(self) -> bool:
        return self.objective == "cycles"


@contextmanager
def few_collections() -> Iterator[None]:
    """The passes make many small objects and few cycles, so the collector took 40% of the time."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 200_000) if before[0] else 0, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


def cycles(block: Block) -> int:
    """The estimated time of a finished block on a board."""
    return board_cycles(Listing(block.statements, [], Source("")))


def cost(block: Block, options: Options) -> tuple[int, int]:
    return cycles(block) if options.timed else 0, block.words


def synchronized(blocks: Iterable[Block], given: Block, options: Options) -> Iterator[Block]:
    """Finished versions of `given`, with new waits if the options ask for them."""
    if not (options.timed or options.waits):
        yield from blocks
        return
    own = synchronization.tags_of(given)
    for block in blocks:
        yield synchronization.with_waits(_bare(block, options), options.foreign, own)


def _bare(block: Block, options: Options) -> Block:
    return synchronization.without_waits(block, options.foreign, options.visible)


# For each level of effort from 0 on, the finished blocks that are new at it.
Levels = Iterator[list[Block]]


def _candidate(block: Block, plan: Allocation, options: Options, loose: bool = True) -> Candidate:
    return Candidate(block, plan, loose, options.timed, options.timed or options.ties)


def _reordered(piece: Piece, options: Options, tick: Tick | None) -> Levels:
    search = Search(options.seed, tick)
    search.add(_candidate(piece.block, NO_NAMES, options, loose=options.timed), thorough=True)
    search.improve(_SCHEDULE_EFFORT * piece.share)
    yield list(search.results())


def _rewritten(piece: Piece, options: Options, tick: Tick | None) -> Levels:
    """Each level adds versions and tries to those of the level before. Raises BlockError."""
    block, constraints, share = piece
    rewriter, search = Rewriter(block, constraints), Search(options.seed, tick)
    seen: list[list[object]] = []

    @cache
    def add(recipe: Recipe) -> None:
        version = rewriter.version(recipe)
        shape: list[object] = [getattr(each, "expressions", each) for each in version.statements]
        if shape not in seen:
            seen.append(shape)
            with suppress(BlockError):  # its values do not fit
                search.add(_candidate(*allocated(version, constraints), options), level > 0)

    # With hardly any room, the versions with new names would only be made to be refused.
    room = sum(
        len(quads) for name, quads in free_space(Block([], []), constraints).items() if name != "t"
    )
    has_room = room > min(len(block.statements) // 64, 16)
    for level in range(options.effort + 1):
        for recipe in recipes(level, int(len(block.statements) / share), has_room):
            add(recipe)
        for recipe in FRUGAL[not has_room :]:
            if not any(each.best and not each.plan.spills for each in search.candidates):
                add(recipe)
        if not any(each.best for each in search.candidates):  # addresses first, then the order
            plain = with_addresses(*allocated(block, constraints))
            search.add(_candidate(plain, NO_NAMES, options), level > 0)
        if level:
            search.improve(share)
        yield list(search.results())


def _finished(
    block: Block,
    constraints: Constraints,
    options: Options,
    finish: Callable[[Piece], Levels],
) -> list[Block]:
    """Piece by piece if the block repeats itself, and otherwise as a whole."""
    loop = Rerolled(block)
    if loop.patterns:
        with suppress(BlockError):  # a piece has less room than the whole
            found = _linked(loop, list(map(finish, loop.pieces(constraints))), options)
            if found:
                return found
    return [each for level in finish(Piece(block, constraints, 1)) for each in level]


def _linked(loop: Rerolled, pieces: list[Levels], options: Options) -> list[Block]:
    """After each level, the whole block from the best version of each piece so far."""

    def price(block: Block) -> tuple[int, int]:
        return cost(next(synchronized([block], block, options)), options)

    found, best = [], list[Block]()
    so_far: list[list[Block]] = [[] for _ in pieces]
    for level in zip(*pieces, strict=True):
        so_far = [sorted(old + new, key=price)[:1] for old, new in zip(so_far, level, strict=True)]
        if all(so_far) and best != (best := [each[0] for each in so_far]):
            found.append(loop.linked(best))
    return found


def optimized(
    block: Block, constraints: Constraints, options: Options, tick: Tick | None = None
) -> Iterator[Block]:
    """The finished blocks that are worth comparing. `block` is `declared`. Raises BlockError."""
    finish = partial(_rewritten, options=options, tick=tick)
    return synchronized(
        _finished(_bare(block, options), constraints, options, finish), block, options
    )


def scheduled(block: Block, options: Options, tick: Tick | None = None) -> Iterator[Block]:
    """Likewise, by reordering alone. The block has no names."""
    bare = _bare(block, options) if options.timed else block
    finish = partial(_reordered, options=options, tick=tick)
    return synchronized(_finished(bare, Constraints(()), options, finish), block, options)


BROKEN_DAR_RUN = Problem(
    "X1",
    "a nop is needed inside a run of `l2bmdars`, which would change its meaning",
    help="move the other expressions of those lines to steps of their own",
)


@few_collections()
def optimize_block(
    block: Block,
    live_out: Sequence[Range],
    reserved: Sequence[Range] = (),
    options: Options = Options(),
) -> Block:
    """The best finished block that leaves `live_out` and the dump as `block` does.

    Named values and renamed scratch stay out of `live_out`, `reserved` and `options.relocatable`.
    All else may be clobbered. Raises BlockError.
    """
    constraints = Constraints(live_out, reserved, options.relocatable)
    found = list(optimized(declared(block), constraints, options))
    if not has_names(block):  # its own order may be better than any that the search finds
        found += synchronized(filter(None, [padded(_bare(block, options))]), block, options)
    if not found:
        raise BlockError(BROKEN_DAR_RUN, NO_NOTE)
    return min(found, key=lambda each: cost(each, options)) if len(found) > 1 else found[0]
