"""Clears what a kernel reads without having written it.

Transfers move whole blocks, so they carry junk along beside the elements. No result depends on it,
but a board check cannot know that, and the padding of a result would show what ran before.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from vsm.arch import PLACES
from vsm.arch.chip import CYCLES
from vsm.compiler.planner import ChipLayout
from vsm.compiler.planner.layouts import BLOCK, in_pe, long_words_of
from vsm.ir.effects import bits
from vsm.ir.spaces import FLAGS
from vsm.ir.stream import stream
from vsm.optimizer.schedule import schedule, shorten
from vsm.rules.unwritten import unwritten
from vsm.syntax.parse import parse
from vsm.tensors.layout import ADDRESS
from vsm.text.source import Source

_STEP = CYCLES * BLOCK  # long words that a step writes to L1BM or L2BM


def _blocks(addresses: list[int], taken: set[int], size: int) -> Iterator[int]:
    """The starts of steps that cover these addresses and spare the taken ones."""
    end = 0
    for address in addresses:
        start = min(address - address % BLOCK, size - _STEP)
        if address >= end and taken.isdisjoint(range(start, start + _STEP)):
            yield start
            end = start + _STEP


def _clearing(missing: dict[str, int], taken: dict[str, set[int]]) -> Iterator[str]:
    def blocks(place: str, cells: int) -> list[int]:
        return list(_blocks(list(bits(cells)), taken[place], long_words_of(place)))

    in_l1bm = blocks("b", missing.pop("b", 0))
    in_l2bm = blocks("c", missing.pop("c", 0))
    if in_l2bm and not in_l1bm:
        in_l1bm = blocks("b", (1 << long_words_of("b")) - 1)[:1]
    yield "zero $t"
    yield from (f"l1bmd $t $lb{start}" for start in in_l1bm)
    yield from (f"l2bmd $lb{zeros} $lc{start}" for zeros in in_l1bm[:1] for start in in_l2bm)
    for place, cells in missing.items():
        if place == FLAGS:
            yield from (f"zero $omr{entry}" for entry in sorted({k // CYCLES for k in bits(cells)}))
        elif PLACES[place].kind == "matrix":
            yield from (f"hmwrite $t $ll{place}{row}" for row in (0, 8))
        elif PLACES[place].kind in ("grf", "lm"):
            free = sorted({word // 2 for word in bits(cells)} - taken[place])
            for k in range(0, len(free), CYCLES):
                words = [str(2 * each) for each in (free[k : k + CYCLES] * CYCLES)[:CYCLES]]
                yield f"zero $l{place}[{','.join(words)}]"


def primed(source: str, inputs: Sequence[ChipLayout]) -> str:
    listing, _ = parse(Source(source))
    missing, taken = defaultdict[str, int](int), defaultdict[str, set[int]](set)
    for _line, read, cells in unwritten(listing, stream(listing.statements)):
        missing[read.space] |= cells
    for layout in inputs:
        if layout.place in missing or layout.place == "b":
            # Not all that it spans: nobody writes a long word that is only padding.
            taken[layout.place].update(layout.coordinates()[ADDRESS].ravel().tolist())
            words = 2 if in_pe(layout.place) else 1
            missing[layout.place] &= ~sum(
                ((1 << words) - 1) << words * k for k in taken[layout.place]
            )
    if not any(missing.values()):
        return source
    clearing = schedule("\n".join(_clearing(missing, taken))).rstrip()
    return shorten(Source(f"# clear what is read only as padding\n{clearing}\n{source}"), True)
