"""Index maps: for each axis of a tensor, its index as an affine function of another index.

Transposes, broadcasts, slices, windows, diagonals and the splitting of an axis are all such maps.
`x[1:, ::2].T` reads `x` at `(j + 1, 2i)`, and a view of a view is the composition of the two.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Shape = tuple[int, ...]
_LETTERS = "ijklmnpqrs"


class Affine(NamedTuple):
    """`offset`, plus for each term the index along its axis times its coefficient."""

    offset: int = 0
    terms: tuple[tuple[int, int], ...] = ()  # by axis; no coefficient is 0

    @classmethod
    def of(cls, offset: int, terms: Iterable[tuple[int, int]]) -> "Affine":
        sums = Counter[int]()
        for axis, coefficient in terms:
            sums[axis] += int(coefficient)
        return cls(int(offset), tuple(sorted(each for each in sums.items() if each[1])))

    @classmethod
    def along(cls, axis: int, step: int = 1, start: int = 0) -> "Affine":
        return cls.of(start, [(axis, step)])

    @property
    def axes(self) -> list[int]:
        return [axis for axis, _ in self.terms]

    def at(self, index: Sequence[int]) -> int:
        return self.offset + sum(coefficient * index[axis] for axis, coefficient in self.terms)

    def bounds(self, shape: Shape) -> tuple[int, int]:
        """Its least and its greatest value over all indices of that shape."""
        ends = [coefficient * (shape[axis] - 1) for axis, coefficient in self.terms]
        least, most = sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
        return self.offset + least, self.offset + most

    def after(self, inner: "IndexMap") -> "Affine":
        """With each index replaced by the function that `inner` has for its axis."""
        terms = ((axis, c * d) for own, c in self.terms for axis, d in inner[own].terms)
        return Affine.of(self.at([each.offset for each in inner]), terms)

    def scaled(self, factor: int, plus: int = 0) -> "Affine":
        return Affine.of(factor * self.offset + plus, ((k, factor * c) for k, c in self.terms))

    def __str__(self) -> str:
        names = (_LETTERS[k] if k < len(_LETTERS) else f"i{k}" for k in self.axes)
        factors = ({1: "", -1: "-"}.get(c, str(c)) for _, c in self.terms)
        parts = [*map(str.__add__, factors, names), *[str(self.offset)] * bool(self.offset)]
        return " + ".join(parts).replace("+ -", "- ") or "0"


IndexMap = tuple[Affine, ...]


def identity(shape: Shape) -> IndexMap:
    """The index along an axis of length 1 is the constant 0, here and in every other map."""
    return tuple(Affine.along(axis) if size > 1 else Affine() for axis, size in enumerate(shape))


def composed(outer: IndexMap, inner: IndexMap) -> IndexMap:
    return tuple(each.after(inner) for each in outer)


def axes_of(index: Iterable[Affine]) -> frozenset[int]:
    """The axes on which it depends."""
    return frozenset(axis for each in index for axis in each.axes)


def permutation(index: IndexMap) -> tuple[int | None, ...] | None:
    """For a map that only reorders and broadcasts: the axis that each index runs along, if any."""
    if any(each.offset or [c for _, c in each.terms] not in ([], [1]) for each in index):
        return None
    axes = tuple(each.axes[0] if each.terms else None for each in index)
    return axes if len(axes_of(index)) == len(axes) - axes.count(None) else None


def inverse(index: IndexMap, source: Shape, shape: Shape) -> IndexMap | None:
    """The map back from a view of `shape`, if that holds each element of `source` once."""
    axes = permutation(index)
    if axes is None or source != tuple(1 if axis is None else shape[axis] for axis in axes):
        return None
    if any(size > 1 and axis not in axes for axis, size in enumerate(shape)):
        return None
    return tuple(Affine.along(axes.index(k)) if k in axes else Affine() for k in range(len(shape)))


def index_text(index: Iterable[Affine]) -> str:
    return f"[{', '.join(map(str, index))}]"
