"""A layout in words, as in "x[i, 2p + w] is lane w of `$lm(2i)` in PE p"."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.arch.chip import L2BS_PER_GROUP, depth
from vsm.tensors.layout import ADDRESS, LANE, SPLITS, Factor, TensorLayout

_LETTERS = {"L2B": "q", "L1B": "b", "MAB": "m", "PE": "p", LANE: "w"}
_ADDRESS_LETTERS = "ijk"


class _Digit(NamedTuple):
    """The variable of one factor."""

    letter: str
    size: int
    level: str
    stride: int
    axis: int
    weight: int  # in the index on its axis


def _digits(layout: TensorLayout) -> list[_Digit]:
    found = [
        _Digit("", *factor, axis, prod(each.size for each in factors[k + 1 :]))
        for axis, factors in enumerate(layout.axes)
        for k, factor in enumerate(factors)
        if factor.size > 1
    ]
    totals, seen, named = Counter(each.level for each in found), Counter[str](), []
    for digit in found:
        number, total = seen[digit.level], totals[digit.level]
        seen[digit.level] += 1
        if digit.level == ADDRESS and total <= len(_ADDRESS_LETTERS):
            letter = _ADDRESS_LETTERS[number]
        else:
            letter = _LETTERS.get(digit.level, "i") + str(number) * (total > 1)
        named.append(digit._replace(letter=letter))
    return named


def _sum(terms: Iterable[tuple[int, str]], constant: int = 0) -> str:
    products = [f"{factor if factor != 1 else ''}{letter}" for factor, letter in terms if factor]
    return " + ".join([str(constant)] * bool(constant) + products) or "0"


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _levels(layout: TensorLayout) -> list[str]:
    """Those of which each member has its own memory of this kind, innermost first."""
    own = depth(PLACES[layout.place].level)
    return [level for level, (_, letter) in reversed(SPLITS.items()) if depth(letter) <= own]


def _holders(layout: TensorLayout, digits: Sequence[_Digit]) -> Iterator[str]:
    for level in _levels(layout):
        terms = [(each.stride, each.letter) for each in digits if each.level == level]
        if not terms:
            continue
        if PLACES[layout.place].level != "n":
            yield f"{level} {_sum(terms)}"
        elif any(stride % L2BS_PER_GROUP for stride, _ in terms):
            yield f"group ({_sum(terms)}) div {L2BS_PER_GROUP}"
        else:
            yield f"group {_sum((stride // L2BS_PER_GROUP, letter) for stride, letter in terms)}"


def element_text(name: str, layout: TensorLayout, base: int = 0) -> str:
    """Where any element of the tensor lies."""
    place, digits = PLACES[layout.place], _digits(layout)
    index = ", ".join(
        _sum((each.weight, each.letter) for each in digits if each.axis == axis)
        for axis in range(len(layout.axes))
    )
    spacing = 2 if place.kind in ("grf", "lm") else 1  # their addresses count words
    offsets = [(spacing * each.stride, each.letter) for each in digits if each.level == ADDRESS]
    address = _sum(offsets, layout.base + base)
    operand = f"${'l' * (place.level != 'n')}{place.name}"
    where = f"`{operand}{address}`" if address.isdigit() else f"`{operand}({address})`"
    if lanes := [(each.stride, each.letter) for each in digits if each.level == LANE]:
        where = f"lane {_sum(lanes)} of {where}"
    if holders := " of ".join(_holders(layout, digits)):
        where += f" in {holders}"
    bounds = _listed([f"{each.letter} < {each.size}" for each in digits])
    return f"{name}[{index}] is {where}" + f", for {bounds}" * bool(bounds)


def factor_texts(layout: TensorLayout) -> Iterator[tuple[str, str]]:
    """Each factor, with what it does to the index on its axis."""
    for letter, size, level, stride, axis, weight in _digits(layout):
        unit = {ADDRESS: "long word", LANE: "lane"}.get(level, level)
        distance = f"{stride} {unit}{'s' * (stride != 1)}"
        meaning = f"the next {letter} is {weight} further on axis {axis}, and {distance} further on"
        yield str(Factor(size, level, stride)), meaning


def copies_text(layout: TensorLayout, is_input: bool) -> str:
    """What becomes of the levels that the layout lacks, if there are any."""
    used = {factor.level for axis in layout.axes for factor in axis}
    lacking = [level for level in _levels(layout) if level not in used]
    if not lacking:
        return ""
    if PLACES[layout.place].level == "n":
        return "it lies in group 0"
    if is_input:
        return f"every {_listed(lacking)} has a copy"
    return f"it is read from {' of '.join(f'{level} 0' for level in lacking)}"
