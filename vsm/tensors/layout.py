"""The contest's layout notation: how a tensor is spread over the chip."""

import re
from math import prod
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.arch.chip import L1BS, L2BS, MABS, PES
from vsm.text.diagnostics import quoted

MEMORIES = {PLACES[name].title: name for name in "mnrsbcpd"}
# Each level: how many members it has, and the last level of the chip's hierarchy that it sets.
SPLITS = {"L2B": (L2BS, "n"), "L1B": (L1BS, "b"), "MAB": (MABS, "m"), "PE": (PES, "p")}
ADDRESS, LANE = "", "W"
_NUMBER = "[0-9]{1,10}"
_FACTOR = f"({_NUMBER})(?:_(L2B|L1B|MAB|PE|W))?(?::({_NUMBER}))?"
_LAYOUT = (
    rf"(?:\$l?(?P<place>[mnrsbcpd])\[(?P<base>{_NUMBER}):{_NUMBER}\],)?"
    rf"(?:\((?P<shape>{_NUMBER}(?:,{_NUMBER})*),?\)/)?"
    r"\((?P<axes>\([^()]*\)(?:,\([^()]*\))*)(?:;B@\[(?P<broadcast>[^\]]*)\])?\)"
    r"(?:@(?P<memory>\w+))?(?:/(?P<dtype>\w+))?"
)


class Factor(NamedTuple):
    size: int
    level: str
    stride: int

    def __str__(self) -> str:
        return f"{self.size}{'_' + self.level if self.level else ''}:{self.stride}"


class TensorLayout(NamedTuple):
    axes: tuple[tuple[Factor, ...], ...]
    place: str
    shape: tuple[int, ...] | None = None
    base: int = 0
    dtype: str | None = None

    def __str__(self) -> str:
        """As in the header of a testcase."""
        axes = ", ".join(f"({', '.join(map(str, axis))})" for axis in self.axes)
        return f"({axes})@{PLACES[self.place].title}"

    @property
    def capacity(self) -> tuple[int, ...]:
        """The shape including padding."""
        return tuple(prod(factor.size for factor in axis) for axis in self.axes)

    @property
    def long_words(self) -> int:
        """How many it spans, padding included."""
        return prod(each.size for axis in self.axes for each in axis if each.level != LANE)


def _factor(text: str) -> Factor:
    match = re.fullmatch(_FACTOR, text)
    if not match or not int(match[1]):
        raise ValueError(f"{quoted(text)} is not a factor of a layout, such as `4_PE:1` or `8:2`")
    return Factor(int(match[1]), match[2] or ADDRESS, int(match[3] or 1))


def parse_layout(text: str) -> TensorLayout:
    """Reads `((4:2), (2:1, 4_PE:1, 2_W:1))@LM0` and the longer forms of problem statements."""
    if not isinstance(text, str):
        raise TypeError(f"a layout is text, such as `tensor.layout`, not {type(text).__name__}")
    match = re.fullmatch(_LAYOUT, "".join(text.split()))
    if not match:
        raise ValueError(f"{quoted(text)} is not a layout, such as `((4:2), (4_PE:1, 2_W:1))@LM0`")
    place = MEMORIES.get(match["memory"]) if match["memory"] else match["place"]
    if place is None:
        raise ValueError(f"a layout ends in `@` and one of {', '.join(MEMORIES)}")
    if match["place"] not in (None, place):
        raise ValueError(f"the layout names two memories, ${match['place']} and {match['memory']}")
    axes = tuple(tuple(map(_factor, axis.split(","))) for axis in match["axes"][1:-1].split("),("))
    used = {factor.level for axis in axes for factor in axis}
    for item in filter(None, (match["broadcast"] or "").split(",")):
        level = item if item in SPLITS else _factor(item).level
        if level not in SPLITS or level in used:
            raise ValueError(f"`B@` takes levels that the layout does not use, not {quoted(item)}")
    shape = tuple(map(int, match["shape"].split(","))) if match["shape"] else None
    return TensorLayout(axes, place, shape, int(match["base"] or 0), match["dtype"])
