"""About how many words a move takes, from its volume and the levels that it crosses.

The planner's own figure takes a search. This one is instant, and picks the grids that deserve it.
"""

from math import prod

from vsm.arch.chip import CYCLES, PES
from vsm.compiler.back.grid import LOCAL, GridBit, Held, bits_of
from vsm.compiler.planner import ChipLayout
from vsm.compiler.planner.layouts import BLOCK, in_pe
from vsm.tensors.layout import ADDRESS, LANE, Factor

# For each level that a bit leaves or enters: the words of the way there and back, when empty.
_LATENCY = {LANE: 2, "PE": 4, "MAB": 4, "L1B": 12, "L2B": 24}
_PICK = 3  # words to set T, by which members that hold copies each read their own part
_FOLD = 10
_REDUCED = {Factor(n, level, 1) for level, n in (("MAB", 16), ("MAB", 4), ("L2B", 8), ("L2B", 2))}
_DEALT = 32  # long words that a step moves between L2BM and each L1BM


def _bits(layout: ChipLayout) -> list[tuple[GridBit, ...] | None]:
    return list(map(bits_of, layout.axes, layout.shape))


def _count(layout: ChipLayout, level: str) -> int:
    return prod(factor.size for factor in layout.factors if factor.level == level)


def _steps(layout: ChipLayout, leaves_l1b: bool) -> float:
    """Between the PEs and L1BM, or L2BM."""
    words, mabs, l1bs = (_count(layout, each) for each in (ADDRESS, "MAB", "L1B"))
    steps = words / CYCLES / (1 if mabs > CYCLES else 2)
    return max(steps, leaves_l1b * words * PES * mabs / (_DEALT if l1bs > 1 else BLOCK))


def _folding(source: Held) -> float:
    """Transfers reduce only over certain sets of members. The PEs do the others, term by term."""
    factors = source.layout.axes[0] if source.pending else ()
    odd = [factor for factor in factors if factor.level != "L1B" and factor not in _REDUCED]
    return sum(_LATENCY[x.level] + _FOLD + x.size * source.layout.extent / 2 for x in odd)


def estimate(source: Held, destination: Held) -> float:
    old, new = source.own_layout, destination.layout
    ends = [each for each in (old, new) if in_pe(each.place)]
    pairs: list[tuple[GridBit, GridBit]] = []
    for ours, theirs in zip(_bits(old), _bits(new), strict=True):
        if ours is None or theirs is None:
            return BLOCK + prod(new.shape)
        pairs += zip(ours or [LOCAL] * len(theirs), theirs, strict=True)
    changes = [(x, y) for x, y in pairs if x != y and {x.level, y.level} != {ADDRESS}]
    repacking = sum(each.extent for each in ends) * any(
        LANE in (x.level, y.level) for x, y in changes
    )
    extra = repacking + _folding(source) + _PICK * any(y in source.copies for _, y in changes)
    if len(ends) < 2:
        moves = max((_count(each, "L2B") for each in ends), default=1)
        return _LATENCY["L1B"] // 2 + moves + extra + sum(_steps(each, True) for each in ends)
    crossed = {x.level for x, _ in changes}
    crossed |= {y.level for _, y in changes if y not in source.copies}
    crossed |= {bit.level for bit in destination.copies - source.copies}
    crossed |= {factor.level for factor in source.layout.axes[0]} if source.pending else set()
    crossed -= {ADDRESS}
    if not crossed:
        return extra + new.extent / CYCLES
    latency = max(map(_LATENCY.__getitem__, crossed))
    return extra + latency + sum(_steps(each, latency > _LATENCY["MAB"]) for each in ends)
