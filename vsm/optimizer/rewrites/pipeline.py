"""The versions of a program that are worth packing: the rewrites, in their order."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.liveness import Liveness, has_explicit_forwarding, liveness
from vsm.optimizer.form import Block
from vsm.optimizer.rewrites import dead_code, renaming, transfers
from vsm.optimizer.rewrites.common_subexpressions import ReuseOptions, without_common_subexpressions
from vsm.optimizer.rewrites.vectorization import vectorized


class Recipe(NamedTuple):
    reuse: ReuseOptions | None = ReuseOptions()  # None: every address in a PE stays
    pairs: bool = True
    gathers: bool = True
    thorough: bool = True  # number again what the other rewrites have made


_QUICK = Recipe(thorough=False)
# The likeliest first. The last two need the least room, and so serve when no other fits.
_RECIPES = (
    Recipe(),
    Recipe(ReuseOptions(reach=4000)),
    Recipe(ReuseOptions(originals=False), gathers=False),
    Recipe(ReuseOptions(reach=12, balances=False), pairs=False),
    Recipe(ReuseOptions(originals=False, folds=False)),
)
FRUGAL = (
    Recipe(ReuseOptions(reach=12, folds=False), pairs=False, thorough=False),
    Recipe(None, False),
)


def recipes(effort: int, statements: int) -> Sequence[Recipe]:
    """More for more effort, and fewer for a long program."""
    return _RECIPES[: 1 + effort * 8000 // max(statements, 1)] if effort else [_QUICK]


class Rewriter:
    """Applies recipes to one program. A step that they share is taken once."""

    def __init__(self, block: Block, constraints: Constraints) -> None:
        self.constraints = constraints
        self.start: Liveness | None = None
        if has_explicit_forwarding(each_lowered(block.statements)):
            self.start = liveness(block, constraints)
        self.block = block
        self.known: dict[tuple[object, ...], Liveness] = {}

    def _step(
        self, analysis: Liveness, rewrite: Callable[..., Block], *options: object
    ) -> Liveness:
        key = id(analysis), rewrite, *options
        if key not in self.known:
            block = rewrite(analysis, *options)
            same = block.statements == analysis.block.statements
            self.known[key] = analysis if same else liveness(block, self.constraints)
        return self.known[key]

    def version(self, recipe: Recipe) -> Block:
        if self.start is None:
            return self.block
        analysis = self.start
        for rewrite, *options in _steps(recipe):
            analysis = self._step(analysis, rewrite, *options)
        return analysis.block


def _steps(recipe: Recipe) -> Iterator[tuple[Any, ...]]:
    reuse, sweep = recipe.reuse, (dead_code.without_dead_code,)
    if reuse is None:
        yield from (sweep, (transfers.without_round_trips,), sweep, (renaming.renamed, False))
        return
    first = reuse._replace(folds=False, balances=False) if recipe.thorough else reuse
    yield from ((without_common_subexpressions, first), sweep, (dead_code.unpacked,))
    yield from ((transfers.without_round_trips,), sweep, (transfers.with_longer_moves,))
    yield (renaming.with_matrices_in_turn,)
    if recipe.pairs:
        yield from ((vectorized, recipe.gathers), sweep) * 2  # four scalars are two pairs
    if recipe.thorough:
        yield from ((without_common_subexpressions, reuse), sweep)
    yield renaming.renamed, True
