"""A block into a finished one: rewrite, allocate, schedule, synchronise. Nothing is emulated.

Which rewrites pay is known only after scheduling. So several versions of the block go through all
stages, and the cost model of `rules/timing.py` picks among the results.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from vsm.optimizer.allocation.declarations import declared
from vsm.optimizer.allocation.linear_scan import NO_NAMES, allocated, with_addresses
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.names import has_names
from vsm.optimizer.analysis.regions import Range
from vsm.optimizer.form import NO_NOTE, Block, BlockError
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


def _scheduled(
    block: Block, options: Options, loose: bool, effort: float, tick: Tick | None = None
) -> Iterator[Block]:
    """Of a block without names."""
    search = Search(options.seed, tick)
    search.add(
        Candidate(block, NO_NAMES, loose, options.timed, options.timed or options.ties), effort > 0
    )
    search.improve(effort)
    return search.results()


def _rewritten(
    block: Block, constraints: Constraints, options: Options, tick: Tick | None
) -> Iterator[Block]:
    """Each level of effort adds versions and tries to those of the level before."""
    rewriter, search = Rewriter(block, constraints), Search(options.seed, tick)
    tried: set[Recipe] = set()
    seen: list[list[object]] = []

    def add(recipe: Recipe, thorough: bool) -> None:
        if recipe in tried:
            return
        tried.add(recipe)
        version = rewriter.version(recipe)
        shape: list[object] = [getattr(each, "expressions", each) for each in version.statements]
        if shape not in seen:
            seen.append(shape)
            with suppress(BlockError):  # its values do not fit
                ties = options.timed or options.ties
                candidate = Candidate(*allocated(version, constraints), True, options.timed, ties)
                search.add(candidate, thorough)

    for level in range(options.effort + 1):
        for recipe in recipes(level, len(block.statements)):
            add(recipe, level > 0)
        for recipe in FRUGAL:
            fits = any(each.best and not each.plan.spills for each in search.candidates)
            if not fits or (level and not recipe.reuse):
                add(recipe, level > 0)
        if level:
            search.improve(1)
        yield from search.results()


def optimized(
    block: Block, constraints: Constraints, options: Options, tick: Tick | None = None
) -> Iterator[Block]:
    """The finished blocks that are worth comparing. `block` is `declared`. Raises BlockError."""
    bare = _bare(block, options)
    found = list(_rewritten(bare, constraints, options, tick))
    if not found:
        plain = with_addresses(*allocated(bare, constraints))
        found += _scheduled(plain, options, True, 0)
    return synchronized(found, block, options)


def scheduled(block: Block, options: Options, tick: Tick | None = None) -> Iterator[Block]:
    """Likewise, by reordering alone. The block has no names."""
    bare = _bare(block, options) if options.timed else block
    found = _scheduled(bare, options, options.timed, _SCHEDULE_EFFORT * options.effort, tick)
    return synchronized(found, block, options)


BROKEN_DAR_RUN = Problem(
    "X1",
    "a nop is needed inside a run of `l2bmdars`, which would change its meaning",
    help="move the other expressions of those lines to steps of their own",
)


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
