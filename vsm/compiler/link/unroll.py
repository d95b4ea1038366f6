"""Unrolls the loops into a sequence of blocks, each with the addresses of its slots."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from vsm.arch.chip import CHUNK
from vsm.compiler.machine.arena import Arena, NoRoom
from vsm.compiler.machine.blocks import Relocatable, hull
from vsm.compiler.machine.buffers import Buffer, Call, Counter, long_words_of
from vsm.compiler.relayout.layouts import LONG_WORD
from vsm.compiler.select.constants import words_block
from vsm.compiler.tile.form import Acquire, Assign, For, Op, Release, TileProgram

_WORD = LONG_WORD // 2


class Instance(NamedTuple):
    code: Relocatable
    addresses: tuple[int, ...]  # of each slot, in long words
    section: int


class _Unroller:
    def __init__(self, program: TileProgram) -> None:
        self.addresses = dict(program.addresses or {})
        self.rings = {place: Arena(place) for place in program.rings}
        for place, span in program.rings.items():
            self.rings[place].take(range(span.start))
            self.rings[place].take(range(span.stop, long_words_of(place)))
        self.taken: dict[Buffer, range] = {}
        self.counts: dict[Counter, int] = {}
        self.constant = cache(self._constant)

    @staticmethod
    def _constant(place: str, width: int, value: int) -> Relocatable:
        bits = sum(value % (1 << width) << shift for shift in range(0, LONG_WORD, width))
        return words_block(place, [*divmod(bits, 1 << _WORD)])

    def instances(self, ops: Sequence[Op], section: int) -> Iterator[Instance]:
        counts, addresses = self.counts, self.addresses
        for op in ops:
            if isinstance(op, Call | Assign):
                own = tuple(
                    [
                        addresses[buffer] + offset + sum([counts[k] * n for k, n in strides])
                        for buffer, offset, strides in op.refs
                    ]
                )
                if isinstance(op, Call):
                    yield Instance(op.code, own, section)
                else:
                    value = sum(counts[k] * n for k, n in op.strides) + sum(own[1:]) // CHUNK
                    code = self.constant(op.refs[0].buffer.place, op.dtype.width, value)
                    yield Instance(code, own[:1], section)
            elif isinstance(op, For):
                for trip in range(op.trips):
                    counts[op.counter] = trip
                    yield from self.instances(op.body, section)
            elif isinstance(op, Acquire):
                buffer = op.buffer
                self.taken[buffer] = self.rings[buffer.place].allocate(op.size, in_turn=True)
                addresses[buffer] = self.taken[buffer].start
            elif isinstance(op, Release):
                self.rings[op.buffer.place].give_back(self.taken.pop(op.buffer))


def words_of(ops: Sequence[Op]) -> int:
    """The statements of all calls, without unrolling them."""
    return sum(
        op.trips * words_of(op.body)
        if isinstance(op, For)
        else op.code.block.words
        if isinstance(op, Call)
        else 0
        for op in ops
    )


def unrolled(program: TileProgram) -> list[Instance]:
    unroller, found = _Unroller(program), list[Instance]()
    for number, section in enumerate(program.sections):
        try:
            found += unroller.instances(section.ops, number)
        except NoRoom as error:
            raise section.origin.too_large(error) from None
    return found


def far_writes(instances: Sequence[Instance]) -> dict[str, range]:
    """The hull of what they write in PDM, and in DRAM."""
    found = dict.fromkeys("pd", range(0))
    for code, addresses, _ in instances:
        for at, (place, _, writes) in zip(addresses, code.slots, strict=True):
            if writes and place in found:
                found[place] = hull(found[place], range(at + writes.start, at + writes.stop))
    return found
