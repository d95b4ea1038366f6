"""Liveness of the forwarding and turnaround registers.

A step without `nop` or `noforward` replaces them all, even those of units that it does not name.
That matters only where a later step reads one. Elsewhere a step's expressions may be parted, or
join a step that has `noforward`.
"""

from collections.abc import Iterable, Sequence

from vsm.arch import PRODUCERS
from vsm.arch.caches import statement_cache
from vsm.ir.lower import ALWAYS_FILLED, Lowered, filling
from vsm.ir.ops import Op
from vsm.ir.spaces import TURNAROUND

Registers = frozenset[str]
REGISTERS = frozenset((*PRODUCERS, TURNAROUND))


def read_by(ops: Iterable[Op]) -> Registers:
    return REGISTERS.intersection(each.space for op in ops for each in op.inputs)


def written_by(ops: Iterable[Op]) -> Registers:
    return REGISTERS.intersection(each.space for op in ops for each in op.outputs)


def effective_ops(lowered: Lowered, live: Registers) -> list[Op]:
    """Those that the statement spells, and the hidden ones whose result is read."""
    ops = filling(lowered, live & ALWAYS_FILLED).ops
    return [op for op in ops if not op.hidden or live & written_by([op])]


@statement_cache(1 << 14)
def _live_before(lowered: Lowered, live: Registers) -> Registers:
    ops = effective_ops(lowered, live)
    return (live - written_by(ops) - lowered.spoils) | read_by(ops)


def live_registers(program: Sequence[Lowered], at_end: Registers = frozenset()) -> list[Registers]:
    """Before each statement, and last at the end of the program."""
    found = [at_end]
    for lowered in reversed(program):
        found.append(_live_before(lowered, found[-1]))
    return found[::-1]
