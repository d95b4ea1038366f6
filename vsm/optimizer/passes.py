"""The versions of a program that are worth packing: the rewrites, in their order."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from vsm.ir.stream import each_lowered
from vsm.optimizer import demand, transfers, webs
from vsm.optimizer.atlas import Range
from vsm.optimizer.demand import Analysis
from vsm.optimizer.pairing import paired
from vsm.optimizer.reuse import Taste, reused
from vsm.text.listing import Listing


class PassRecipe(NamedTuple):
    taste: Taste | None = Taste()  # None: every address in a PE stays
    pairs: bool = True
    gathers: bool = True
    thorough: bool = True  # number again what the other rewrites have made


_QUICK = PassRecipe(thorough=False)
# The likeliest first. The last two need the least room, and so serve when no other fits.
_RECIPES = (
    PassRecipe(),
    PassRecipe(Taste(reach=4000)),
    PassRecipe(Taste(originals=False), gathers=False),
    PassRecipe(Taste(reach=12, balances=False), pairs=False),
    PassRecipe(Taste(originals=False, folds=False)),
)
FRUGAL = (
    PassRecipe(Taste(reach=12, folds=False), pairs=False, thorough=False),
    PassRecipe(None, False),
)


def recipes(effort: int, statements: int) -> Sequence[PassRecipe]:
    """More for more effort, and fewer for a long program."""
    return _RECIPES[: 1 + effort * 8000 // max(statements, 1)] if effort else [_QUICK]


class Rewriter:
    """Applies recipes to one program. A step that they share is taken once."""

    def __init__(self, listing: Listing, kept: Sequence[Range]) -> None:
        self.kept = kept
        self.start: Analysis | None = None
        if demand.is_plain_spoken(each_lowered(listing.statements)):
            self.start = demand.analysed(listing, kept)
        self.listing = listing
        self.known: dict[tuple[object, ...], Analysis] = {}

    def _step(
        self, analysis: Analysis, rewrite: Callable[..., Listing], *options: object
    ) -> Analysis:
        key = id(analysis), rewrite, *options
        if key not in self.known:
            listing = rewrite(analysis, *options)
            same = listing.statements == analysis.listing.statements
            self.known[key] = analysis if same else demand.analysed(listing, self.kept)
        return self.known[key]

    def version(self, recipe: PassRecipe) -> Listing:
        if self.start is None:
            return self.listing
        analysis = self.start
        for rewrite, *options in _steps(recipe):
            analysis = self._step(analysis, rewrite, *options)
        return analysis.listing


def _steps(recipe: PassRecipe) -> Iterator[tuple[Any, ...]]:
    taste, sweep = recipe.taste, (demand.swept,)
    if taste is None:
        yield from (sweep, (transfers.without_round_trips,), sweep, (webs.renamed, False))
        return
    first = taste._replace(folds=False, balances=False) if recipe.thorough else taste
    yield from ((reused, first), sweep, (demand.parted,))
    yield from ((transfers.without_round_trips,), sweep, (transfers.with_longer_moves,))
    yield (webs.with_matrices_in_turn,)
    if recipe.pairs:
        yield from ((paired, recipe.gathers), sweep) * 2  # four scalars are two pairs
    if recipe.thorough:
        yield from ((reused, taste), sweep)
    yield webs.renamed, True
