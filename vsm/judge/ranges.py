"""Sets of indices in a few characters, as numpy slices spell them: `[0:8, 3]`, `[1::2]`."""

from collections.abc import Iterator
from math import prod

import numpy as np

from vsm.arch.chip import LEVELS
from vsm.arith.lanes import Array

_MOST_RUNS, _MOST_LISTED = 4, 3


def _distinct(numbers: Array) -> Array:
    """As `np.unique`, which is many times slower on numbers that are nearly sorted."""
    numbers = np.sort(numbers)
    return numbers[np.diff(numbers, prepend=numbers[:1] - 1) > 0]


def _runs(numbers: Array, most: int) -> list[range]:
    """At most this many runs that hold the sorted numbers. Only the widest gaps part them."""
    gaps = np.diff(numbers)
    widest = np.sort(gaps)[::-1]
    cuts = np.flatnonzero(gaps > (2 * widest[most - 1] if len(gaps) >= most else 1))
    if np.count_nonzero(gaps > 1) < most:
        cuts = np.flatnonzero(gaps > 1)
    firsts, lasts = numbers[[0, *(cuts + 1)]], numbers[[*cuts, -1]]
    return [range(a, b + 1) for a, b in zip(firsts.tolist(), lasts.tolist(), strict=True)]


def _slice(run: range) -> str:
    if len(run) == 1:
        return str(run[0])
    return f"{run[0]}:{(run[-1] // run.step + 1) * run.step}" + f":{run.step}" * (run.step > 1)


def _covers(numbers: Array) -> Iterator[tuple[int, str]]:
    """Simple sets that hold the numbers, the simplest first: the size and the text of each."""
    whole = range(int(numbers[0]), int(numbers[-1]) + 1)
    strided = whole[:: int(np.gcd.reduce(np.diff(numbers))) or 1]
    if len(strided) != 2:
        yield len(strided), _slice(strided)
    for most in 2, _MOST_RUNS:
        runs = _runs(numbers, most)
        yield sum(map(len, runs)), " ".join(map(_slice, runs))
    for period in (1 << bits for bits in range(2, len(whole).bit_length())):
        runs = _runs(_distinct(numbers % period), 2)
        periods = range(whole.start // period * period, -(-whole.stop // period) * period)
        size = sum(map(len, runs)) * len(periods) // period
        yield size, f"{' '.join(map(_slice, runs))} of every {period} in {_slice(periods)}"


def cover(numbers: Array) -> tuple[int, str]:
    """The size and the text of a simple set that holds the numbers and few others."""
    numbers, covers = _distinct(numbers), []
    for size, text in _covers(numbers):
        if size == len(numbers):
            return size, text
        covers.append((size, text))
    least = min(size for size, _ in covers)
    return next(each for each in covers if each[0] <= least + least // 8)


def box(indices: Array) -> tuple[int, str]:
    """`cover` of each axis of [index, axis]."""
    sizes, texts = zip(*map(cover, indices.T), strict=True)
    return prod(sizes), f"[{', '.join(texts)}]"


def elements_text(name: str, indices: Array) -> str:
    """Such as `In(0)[3, 0:8]`, or `5 of In(0)[3, 0:8]` if they are no simple set."""
    size, text = box(indices)
    flat = np.ravel_multi_index(tuple(indices.T), tuple(indices.max(axis=0) + 1))
    count = len(_distinct(flat))
    if count < size and count <= _MOST_LISTED:
        return " ".join(f"{name}{each}" for each in np.unique(indices, axis=0).tolist())
    return f"{count:,} of " * (count < size) + name + text


def locations_text(locations: Array) -> str:
    """[member, level], as in `n0c1b*m0:8p3`. A level with no simple set reads `*` too."""
    found = ""
    for (level, members), column in zip(LEVELS.items(), locations.T, strict=False):
        size, text = cover(column)
        plain = size < members and column.min() >= 0 and "every" not in text
        found += level + (text.replace(" ", ",") if plain else "*")
    return found
