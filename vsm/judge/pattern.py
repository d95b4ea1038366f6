"""Says in words which values of a tensor are wrong, and what they are instead.

Each guess at the mistake predicts the actual values from the expected ones. It is reported if it
predicts nearly all of the wrong ones, and if so many hits would be unlikely by chance.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import LEVELS, depth
from vsm.arith.lanes import Array
from vsm.judge.compare import Comparison
from vsm.judge.ranges import box, cover

_NEARLY_ALL = 0.9
_VOTERS, _OFFSETS, _SAMPLE = 24, 3, 1 << 12
_NEAR_MISS = 1e-2  # of the largest expected value


def _spread(count: int, most: int) -> Array:
    """At most this many of `count` positions. They are random, so as to miss no period."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


class _Misses:
    """A sample of the wrong values, beside the whole expected tensor."""

    def __init__(self, comparison: Comparison) -> None:
        notes = comparison.expected.notes
        wrong = np.flatnonzero(comparison.wrong)
        wrong = wrong[_spread(len(wrong), _SAMPLE)]
        self.shape, self.indices = notes.shape, notes.indices[wrong]
        self.flat = np.ravel_multi_index(tuple(self.indices.T), self.shape)
        self.actual = comparison.actual[wrong].astype(np.float64)
        self.expected = notes.values[wrong].astype(np.float64)
        self.tensor = np.full(self.shape, np.nan)
        self.tensor[tuple(notes.indices.T)] = notes.values
        relative = notes.rtol[wrong] * np.abs(np.nan_to_num(self.actual, posinf=0, neginf=0))
        self.slack = np.maximum(notes.atol[wrong], relative)
        self.rounding = 2.0 ** (2 - notes.dtype.form.fraction) * (notes.dtype.kind == "float")

    def hits(self, predicted: Array | float, rounded: bool = False) -> Array:
        slack = self.slack + rounded * self.rounding * np.abs(self.expected)
        return np.asarray((self.actual == predicted) | (np.abs(self.actual - predicted) <= slack))

    def chances(self, tensor: Array) -> Array:
        """For each actual value, the share of a tensor's values that would match it."""
        known = np.sort(tensor[~np.isnan(tensor)])
        above = np.searchsorted(known, self.actual + self.slack, "right")
        return np.asarray((above - np.searchsorted(known, self.actual - self.slack)) / len(known))

    def offsets(self) -> list[int]:
        """The distances in row-major order at which actual values are most often expected."""
        flat, votes = self.tensor.ravel(), np.zeros(2 * self.tensor.size)
        for k in _spread(len(self.flat), _VOTERS):
            found = np.flatnonzero(np.abs(flat - self.actual[k]) <= self.slack[k])
            votes[found - self.flat[k] + len(flat)] += 1
        best = np.flatnonzero(votes >= max(1, votes.max() / 2))
        best = best[np.lexsort((np.abs(best - len(flat)), -votes[best]))]
        return [int(each) - len(flat) for each in best[:_OFFSETS]]


def _moves(misses: _Misses) -> Iterator[tuple[str, Array]]:
    """Guesses that values are misplaced: each with the place in row-major order that it took."""
    shape, indices, flat = misses.shape, misses.indices, misses.flat
    names = ["i", "j", "k"] if len(shape) <= 3 else [f"i{axis}" for axis in range(len(shape))]
    names = names[: len(shape)]

    def guess(kind: str, terms: Sequence[str], taken: Array) -> tuple[str, Array]:
        inside = ((taken >= 0) & (taken < shape)).all(axis=1)
        places = np.ravel_multi_index(tuple(taken.T), shape, mode="clip")
        text = f"{kind}: [{', '.join(names)}] holds what [{', '.join(terms)}] should"
        return text, np.where(inside, places, -1)

    def along(kind: str, axis: int, term: str, taken: Array) -> tuple[str, Array]:
        moved = indices.copy()
        moved[:, axis] = taken
        return guess(kind, [*names[:axis], term, *names[axis + 1 :]], moved)

    for a, b in combinations(range(len(shape)), 2):
        order = list(range(len(shape)))
        order[a], order[b] = b, a
        yield guess("transposed", [names[axis] for axis in order], indices[:, order])
    for offset in misses.offsets():
        for axis, (name, size) in enumerate(zip(names, shape, strict=True)):
            distance, rest = divmod(offset, int(np.prod(shape[axis + 1 :])))
            if rest or abs(distance) >= size:
                continue
            own, term = indices[:, axis], f"{name}{distance:+}"
            yield along("shifted", axis, term, own + distance)
            yield along("rotated", axis, f"({term}) % {size}", (own + distance) % size)
            for group in (
                1 << bits for bits in range(abs(distance).bit_length(), size.bit_length())
            ):
                taken = own // group * group + (own + distance) % group
                yield along(f"rotated in groups of {group}", axis, term, taken)
        side = "later" if offset > 0 else "earlier"
        yield f"shifted: each is expected {abs(offset):,} {side} in row-major order", flat + offset
    for axis, (name, size) in enumerate(zip(names, shape, strict=True)):
        yield along("reversed", axis, f"{size - 1}-{name}", size - 1 - indices[:, axis])
        yield along("repeated", axis, "0", 0 * flat)
        yield along("spread out", axis, f"2{name}", 2 * indices[:, axis])


def _formulas(misses: _Misses) -> Iterator[tuple[str, Array | float]]:
    """Guesses that each value follows from its own expected one."""
    actual, expected = misses.actual, misses.expected
    yield "zero", 0.0
    yield "infinite", np.copysign(np.inf, actual)
    yield "negated", -expected
    if len(np.unique(expected)) > 2:  # fewer would fit any formula
        yield f"{np.median(actual):.7g}", float(np.median(actual))
        offset = np.median(actual - expected)
        yield f"too {'large' if offset > 0 else 'small'} by {abs(offset):.7g}", expected + offset
        factor = np.median((actual / expected)[expected != 0])
        yield f"{factor:.6g} times the expected values", expected * factor


def _share(hits: Array) -> str:
    return "they are" if hits.all() else f"{int(100 * hits.mean())}% of them are"


def _kinds(misses: _Misses, others: Sequence[tuple[str, Array]]) -> Iterator[str]:
    """What the wrong values are, the best description first."""
    for text, predicted in _formulas(misses):
        if (hits := misses.hits(predicted, rounded=True)).mean() >= _NEARLY_ALL:
            yield f"{_share(hits)} {text}"
    flat, zero = misses.tensor.ravel(), misses.actual == 0
    surprise = -np.log(misses.chances(flat).clip(1 / len(flat)))
    guesses = []
    for text, places in _moves(misses):
        inside = (places >= 0) & (places < len(flat))
        hits = misses.hits(flat[places.clip(0, len(flat) - 1)]) & inside
        # A shift has nothing to predict at the edge.
        fits = (hits | ~inside).mean() >= _NEARLY_ALL and hits.mean() >= 0.5
        if fits and surprise[hits].sum() >= np.log(len(flat)) + 1:
            guesses.append((hits.sum(), f"{_share(hits)} {text}"))
    if guesses:
        yield max(guesses, key=lambda each: each[0])[1]
    error, largest = np.abs(misses.actual - misses.expected).max(), np.nanmax(np.abs(flat))
    if misses.rounding and error <= _NEAR_MISS * largest < np.inf:
        yield f"they are close: off by about {error:.2g} at most"
    for name, tensor in others:
        if tensor.shape == misses.shape and misses.hits(tensor.ravel()[misses.flat]).all():
            yield f"they are what {name} should hold"
    chances = misses.chances(flat)
    # In a tensor that holds nearly every likely number, a match means nothing.
    is_rare = np.median(chances) * len(flat) <= 2
    if is_rare and not misses.slack.any() and (hits := chances > 0).mean() >= _NEARLY_ALL:
        yield f"{_share(hits)} expected at other indices"
    if zero.mean() >= 0.1:
        yield f"{_share(zero)} zero"


def _members(comparison: Comparison) -> str:
    """The members of each level that hold wrong values, where others hold none."""
    expected, found = comparison.expected, []
    locations = expected.cells.locations[expected.rows]
    for level, column in zip(
        LEVELS, locations.T[: depth(PLACES[expected.cells.place].level)], strict=False
    ):
        wrong = np.unique(column[comparison.wrong])
        if len(wrong) < len(np.unique(column)) and cover(wrong)[0] == len(wrong) <= 8:
            found.append(" ".join(f"{level}{index}" for index in wrong))
    return f"; only in {', '.join(found)}" if found else ""


def pattern(comparisons: Sequence[Comparison], output: int) -> list[str]:
    """A line on where one tensor is wrong, and another on what it holds, if a guess fits."""
    comparison = comparisons[output]
    notes, count = comparison.expected.notes, int(comparison.wrong.sum())
    size, text = box(notes.indices[comparison.wrong])
    name, total = f"Out({output})", len(comparison.wrong)
    where = f"wrong: {name}{text}"
    if count == total:
        where = f"wrong: all of {name}"
    elif count < size:
        where = (
            f"wrong: {count:,} of the {min(size, total):,} values in {name}{text * (size < total)}"
        )
    others = [
        (f"Out({k})", each.expected.notes.tensor().astype(np.float64))
        for k, each in enumerate(comparisons)
        if k != output and each.expected.notes.shape == notes.shape
    ]
    with np.errstate(all="ignore"):
        kind = next(_kinds(_Misses(comparison), others), "")
    return [where + _members(comparison), *[kind] * bool(kind)]
