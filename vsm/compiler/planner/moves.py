"""A move by the best chain of transfers, and what prepares or replaces one where there is none."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from vsm import arch
from vsm.arch.chip import CYCLES, PES
from vsm.compiler.planner import direct, estimates, local
from vsm.compiler.planner.emitter import Emitter, footprint
from vsm.compiler.planner.fallback import gather
from vsm.compiler.planner.layouts import BLOCK, LONG_WORD, ChipLayout, merged
from vsm.tensors.layout import ADDRESS, SPLITS, Factor

_ALL_PES = Factor(PES, "PE", 1)


class Reduction(NamedTuple):
    """The source's `axes` are combined; the destination has size 1 there, or any to broadcast.

    Their factors must lie on levels of the chip (PE too), and they must have no padding: fill it
    with the neutral element and pass `source.padded()`.
    """

    function: str  # fadd, iadd, max or min, as in isa/reductions.tsv
    precision: str  # d, f, h, l, i or s; for max and min also ul, ui and us
    axes: tuple[int, ...]

    @property
    def suffix(self) -> str:
        """As it follows the name of a transfer; empty if no transfer has it."""
        suffix = self.precision + self.function
        return suffix if f"mvr{suffix}" in arch.OPCODES else ""


@contextmanager
def _twin(emitter: Emitter, layout: ChipLayout) -> Iterator[ChipLayout]:
    """The same layout in scratch space, aligned alike."""
    span = footprint(layout)
    with emitter.memory.scratch(layout.place, len(span)) as base:
        yield layout.at(base + layout.base - span.start)


def _overlap(source: ChipLayout, destination: ChipLayout) -> bool:
    ours, theirs = footprint(source), footprint(destination)
    if source.place != destination.place or ours.stop <= theirs.start or theirs.stop <= ours.start:
        return False
    read, written = (each.addresses() // each.block for each in (source, destination))
    return bool(np.isin(read, written).any())


def _copy(emitter: Emitter, source: ChipLayout, destination: ChipLayout) -> None:
    source = source.broadcast_to(destination.shape)
    if not direct.attempt(emitter, source, destination):
        gather(emitter, source, destination, np.arange(prod(source.shape)))


def _reduced_factors(source: ChipLayout, axes: Sequence[int]) -> list[Factor]:
    if any(source.shape[k] != source.capacity[k] for k in axes):
        raise ValueError("an axis with padding cannot be reduced")
    factors = merged(factor for k in axes for factor in source.axes[k])
    if any(factor.level not in SPLITS for factor in factors):
        raise ValueError("a move reduces only over L2Bs, L1Bs, MABs and PEs")
    return list(factors)


def _with_factors(layout: ChipLayout, axes: Sequence[int], factors: list[Factor]) -> ChipLayout:
    """With these as all that `axes` have, beside the factors of size 1 that name a level."""
    named = [factor for k in axes for factor in layout.axes[k] if factor.size == 1]
    new_axes, shape = list(layout.axes), list(layout.shape)
    for k in axes:
        new_axes[k] = (*named, *factors) if k == axes[0] else ()
        shape[k] = prod(factor.size for factor in new_axes[k])
    return replace(layout, axes=tuple(new_axes), shape=tuple(shape))


def _across_pes(emitter: Emitter, source: ChipLayout, result: ChipLayout, how: Reduction) -> None:
    """Opposite PEs first, then neighbours, so that all four round alike."""
    for step in local.in_steps(source.addresses().tolist()):
        words, offset = [2 * each for each in step], 2 * (result.base - source.base)
        own = local.operand(source.place, words)
        output = local.operand(result.place, [each + offset for each in words], written=True)
        with emitter.memory.scratch("r", CYCLES) as base:
            pair = f"$lr{2 * base}v"
            emitter.emit(f"msl {own} $nowrite")
            emitter.emit("msl $aluf $nowrite")
            local.combine(emitter, how.function, how.precision, "$aluf", own, pair)
            emitter.emit(f"msl {pair} $nowrite")
            local.combine(emitter, how.function, how.precision, "$aluf", pair, output)


def _fold(
    emitter: Emitter, source: ChipLayout, result: ChipLayout, factor: Factor, how: Reduction
) -> None:
    """Reduces one factor in the PEs, which first get the long words of all its members."""
    others = tuple(each for each in result.factors if each.level in SPLITS)
    members, offset = prod(each.size for each in others), result.base - source.base
    starts = [(k, min(BLOCK, run.stop - k)) for run in source.runs() for k in run[::BLOCK]]
    for start, count in starts:
        line, terms = Factor(count, ADDRESS, 1), Factor(factor.size, ADDRESS, count)
        shape = members, factor.size, count
        part = ChipLayout(source.place, (others, (factor,), (line,)), shape, LONG_WORD, start)
        with ExitStack() as stack:
            spaces = ("n", factor.size * count), ("r", count)
            first, total = (stack.enter_context(emitter.memory.scratch(*each)) for each in spaces)
            spread = ChipLayout("n", (others, (terms,), (line,)), shape, LONG_WORD, first)
            _copy(emitter, part, spread)
            local.shuffle(emitter, ("n", "r"), {total + k: first + k for k in range(count)}, 64)
            for base in range(first + count, first + factor.size * count, count):
                for step in local.in_steps(range(count)):
                    term = local.operand("n", [2 * (base + k) for k in step])
                    sums = [2 * (total + k) for k in step]
                    both = local.operand("r", sums), local.operand("r", sums, written=True)
                    local.combine(emitter, how.function, how.precision, term, *both)
            folded = ChipLayout("r", (others, (line,)), (members, count), LONG_WORD, total)
            _copy(emitter, folded, folded.at(start + offset, result.place))


def _reduce(emitter: Emitter, source: ChipLayout, destination: ChipLayout, how: Reduction) -> None:
    factors = _reduced_factors(source, how.axes)
    if not factors:
        _copy(emitter, source, destination)
        return
    kept = [source.shape[k] if k in how.axes else n for k, n in enumerate(destination.shape)]
    source = source.broadcast_to(kept)
    across = _ALL_PES in factors
    if across or not (how.suffix and direct.attempt(emitter, source, destination, *_named(how))):
        factor = _ALL_PES if across else min(factors, key=lambda each: -SPLITS[each.level][0])
        factors.remove(factor)
        with _twin(emitter, _with_factors(source, how.axes, factors)) as result:
            if across:
                _across_pes(emitter, source, result, how)
            else:
                _fold(emitter, source, result, factor, how)
            _reduce(emitter, result, destination, how)


def _named(how: Reduction | None) -> tuple[str, tuple[int, ...]]:
    return (how.suffix, how.axes) if how else ("", ())


def move(
    emitter: Emitter,
    source: ChipLayout,
    destination: ChipLayout,
    reduction: Reduction | None = None,
) -> None:
    """Copies a tensor, which is broadcast to the destination's shape as in numpy.

    Both must be taken in `emitter.memory`. Raises NoRoom if scratch space runs out.
    Layouts whose factors and strides are powers of two move fastest.
    """
    if source.width != destination.width:
        raise ValueError(f"a move keeps the width of elements, {source.width} bits")
    if any(factor.size > 1 and not factor.stride for factor in destination.factors):
        raise ValueError("a broadcast view cannot be a destination")
    if source == destination and not reduction:
        return
    if _overlap(source, destination):
        with _twin(emitter, destination) as twin:
            move(emitter, source, twin, reduction)
            move(emitter, twin, destination)
        return
    if reduction:
        _reduce(emitter, source, destination, reduction)
    else:
        _copy(emitter, source, destination)


def cost(source: ChipLayout, destination: ChipLayout, reduction: Reduction | None = None) -> int:
    """About how many words `move` takes once packed. Of the bases, only the alignment counts."""
    if source == destination and not reduction:
        return 0
    words = 0
    if reduction:
        factors = _reduced_factors(source, reduction.axes)
        steps = ceil(len(source.addresses()) / CYCLES)
        slow = [each for each in factors if each == _ALL_PES or not reduction.suffix]
        words = sum(5 * steps if each == _ALL_PES else _slowly(source) for each in slow)
        source = _with_factors(source, reduction.axes, [f for f in factors if f not in slow])
    axes = reduction.axes if reduction else ()
    shape = [source.shape[k] if k in axes else n for k, n in enumerate(destination.shape)]
    plan = direct.plan_of(Emitter(), source.broadcast_to(shape), destination, *_named(reduction))
    return words + (ceil(estimates.words(plan)) if plan else _slowly(destination) + _slowly(source))


def _slowly(layout: ChipLayout) -> int:
    """About the words that the fallback takes for one side."""
    return BLOCK + prod(layout.shape) // 2
