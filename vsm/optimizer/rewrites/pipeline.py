"""The order of the rewrites, and the recipes that vary them.

`passes` is the one list. Each pass takes the liveness of a block and gives a block with the same
live-out values. None is sure to shorten the schedule, so each recipe gives a version to try.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.liveness import Liveness, LivenessAnalysis, has_explicit_forwarding
from vsm.optimizer.form import Block
from vsm.optimizer.rewrites import dead_code, renaming, transfers
from vsm.optimizer.rewrites.common_subexpressions import ReuseOptions, without_common_subexpressions
from vsm.optimizer.rewrites.instruction_selection import with_selected_instructions
from vsm.optimizer.rewrites.vectorization import vectorized

Pass = tuple[Any, ...]  # a function from a `Liveness` to a block, and its other arguments


class Recipe(NamedTuple):
    reuse: ReuseOptions | None = ReuseOptions()  # None: every address in a PE stays
    pairs: bool = True  # vectorise
    gathers: bool = True  # also where that takes copies
    thorough: bool = True  # eliminate common subexpressions again after the other passes
    selects: bool = True  # choose other instructions; that takes room for named values


_QUICK = Recipe(thorough=False)
_RECIPES = (  # the likeliest first
    Recipe(),
    Recipe(ReuseOptions(reach=4000)),
    Recipe(ReuseOptions(originals=False), gathers=False),
    Recipe(ReuseOptions(reach=12, copies=False), pairs=False, selects=False),
    Recipe(ReuseOptions(originals=False, folds=False)),
)
_NO_NAMES = ReuseOptions(copies=False, names=False)
_IN_PLACE = (
    Recipe(_NO_NAMES, gathers=False, thorough=False, selects=False),
    Recipe(_NO_NAMES._replace(folds=False), False, thorough=False, selects=False),
)
PLAINEST = Recipe(None, pairs=False)
# These need ever less room, and so serve when no other fits.
FRUGAL = (
    Recipe(ReuseOptions(reach=12, folds=False), pairs=False, thorough=False, selects=False),
    *_IN_PLACE,
    PLAINEST,
)
_STATEMENTS = 8000  # that each level of effort may rewrite, over all its recipes


def recipes(effort: int, statements: int, has_room: bool = True) -> Sequence[Recipe]:
    """More for more effort, and fewer for a long block. `has_room`: for new named values."""
    if not effort:
        return [_QUICK] if has_room else _IN_PLACE[:1]
    return [
        *(_RECIPES if has_room else _IN_PLACE)[: 1 + effort * _STATEMENTS // max(statements, 1)],
        PLAINEST,
    ]


class Rewriter:
    """Applies recipes to one block. The passes that two recipes start with are run once."""

    def __init__(self, block: Block, constraints: Constraints) -> None:
        self.block = block
        self.applies = has_explicit_forwarding(each_lowered(block.statements))
        self.analysis = LivenessAnalysis(block, constraints)
        self.analyses: dict[int, Liveness] = {}  # by the identity of a block in `results`
        self.results: dict[tuple[int, Pass], Block] = {}

    def _run(self, block: Block, each: Pass) -> Block:
        if id(block) not in self.analyses:
            self.analyses[id(block)] = self.analysis.of(block)
        if (key := (id(block), each)) not in self.results:
            rewrite, *options = each
            result = rewrite(self.analyses[id(block)], *options)
            self.results[key] = block if result.statements == block.statements else result
        return self.results[key]

    def version(self, recipe: Recipe) -> Block:
        return reduce(self._run, passes(recipe), self.block) if self.applies else self.block


def passes(recipe: Recipe) -> Iterator[Pass]:
    reuse, sweep = recipe.reuse, (dead_code.without_dead_code,)
    if reuse is None:
        yield from (sweep, (transfers.without_round_trips,), sweep, (renaming.renamed, False))
        return
    first = reuse._replace(folds=False, copies=False) if recipe.thorough else reuse
    yield from ((without_common_subexpressions, first), sweep, (dead_code.unpacked,))
    select = [(with_selected_instructions,)] * recipe.selects
    yield from (*select, (transfers.without_round_trips,), sweep, (transfers.with_longer_moves,))
    yield (renaming.with_matrices_in_turn,)
    if recipe.pairs:
        yield from ((vectorized, recipe.gathers), sweep) * 2  # four scalars are two pairs
    if recipe.thorough:
        yield from ((without_common_subexpressions, reuse), sweep, *select, sweep)
    yield renaming.renamed, reuse.names
