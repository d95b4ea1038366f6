"""About how many words a move takes, from its volume and the levels that it crosses.

The planner's own figure takes a search. This one is instant, and picks the grids that deserve it.
"""

from math import prod

from vsm.compiler.back.grid import LOCAL, Bit, Held, bits_of
from vsm.compiler.planner import ChipLayout
from vsm.compiler.planner.layouts import BLOCK, in_pe
from vsm.isa.chip import CYCLES
from vsm.tensors.layout import ADDRESS, LANE

# For each level that a bit leaves or enters: the words of the way there and back, when empty.
_LATENCY = {LANE: 2, "PE": 4, "MAB": 4, "L1B": 12, "L2B": 16}
_PICK = 3  # words to set T, by which members that hold copies each read their own part
_DEALT = 32  # long words that a step moves between L2BM and each L1BM


def _bits(layout: ChipLayout) -> list[tuple[Bit, ...] | None]:
    return list(map(bits_of, layout.axes, layout.shape))


def _steps(layout: ChipLayout, leaves_l1b: bool) -> float:
    """Between the PEs and L1BM, or L2BM."""
    sizes = {
        level: prod(factor.size for factor in layout.factors if factor.level == level)
        for level in (ADDRESS, "PE", "MAB", "L1B")
    }
    steps = sizes[ADDRESS] / CYCLES / (1 if sizes["MAB"] > CYCLES else 2)
    in_l1b = sizes[ADDRESS] * sizes["PE"] * sizes["MAB"]
    return max(steps, leaves_l1b * in_l1b / (_DEALT if sizes["L1B"] > 1 else BLOCK))


def estimate(source: Held, destination: Held) -> float:
    old, new = source.own_layout, destination.layout
    ends = [each for each in (old, new) if in_pe(each.place)]
    pairs: list[tuple[Bit, Bit]] = []
    for ours, theirs in zip(_bits(old), _bits(new), strict=True):
        if ours is None or theirs is None:
            return BLOCK + prod(new.shape)
        pairs += zip(ours or [LOCAL] * len(theirs), theirs, strict=True)
    changes = [(x, y) for x, y in pairs if x != y and {x.level, y.level} != {ADDRESS}]
    repacking = sum(each.extent for each in ends) * any(
        LANE in (x.level, y.level) for x, y in changes
    )
    if len(ends) < 2:
        return _LATENCY["L2B"] // 2 + repacking + sum(_steps(each, True) for each in ends)
    crossed = {x.level for x, _ in changes} | {
        y.level for _, y in changes if y not in source.copies
    }
    crossed |= {factor.level for factor in source.layout.axes[0]} if source.pending else set()
    crossed -= {ADDRESS}
    picks = _PICK * any(y in source.copies for _, y in changes)
    if not crossed:
        return picks + new.extent / CYCLES
    latency = max(map(_LATENCY.__getitem__, crossed))
    return picks + latency + repacking + sum(_steps(x, latency > _LATENCY["MAB"]) for x in ends)
