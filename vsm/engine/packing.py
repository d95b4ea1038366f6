"""Lowered statements as bytes, which the compiled engines read as c/packed.h declares them."""

from functools import lru_cache
from struct import Struct
from typing import Any, NamedTuple

from vsm import isa
from vsm.arith import alu
from vsm.engine.interpreter import operation_of
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access, Index, Kind, Op
from vsm.ir.spaces import BASE_BITS, BASES, CONSTANTS, FLAGS, SPACES, TOP_BIT
from vsm.isa import COLLECT, FORWARDS
from vsm.isa.chip import CYCLES, L1B_PES, PES
from vsm.isa.formats import WIDTHS
from vsm.isa.statements import Mask

NONE = -1
_LOCAL, _DOWN, _CAST, _UP = range(4)
_REACH = {("c", "b"): _DOWN, ("b", "b"): _CAST, ("b", "c"): _UP}  # by source and destination
_PORTS = {"M": NONE, "a": 0, "b": 1, "c": 2}
# Other writes take addresses from T and masks from the mask register, so these two come last.
_WRITE_ORDER = {"t": 1, FLAGS: 2}

_TABLES = (
    [kind.name for kind in Kind],
    list(SPACES),
    list(alu.OPERATIONS),
    list(alu.FLAGS),
    [row["name"] for row in isa.table("reductions")],
)
_SPACES, _FUNCTIONS, _FLAGS, _REDUCTIONS = (
    {name: number for number, name in enumerate(names)} for names in _TABLES[1:]
)
_STATEMENT, _WRITE, _SIZE = Struct("8i"), Struct("2i"), Struct("i")
_OP = Struct("16i8Ii8s8i")  # after its size
_ACCESS_START, _ACCESS_REST = Struct("8i"), Struct("10ii8s7i")
LAYOUT = (
    "".join(f"{name} " for names in _TABLES for name in names),
    _STATEMENT.size,
    _SIZE.size + _OP.size,
    _WRITE.size,
    _ACCESS_START.size + _ACCESS_REST.size,
)


class Packed(NamedTuple):
    code: bytes
    spaces: frozenset[str]  # whose arrays it needs


def _mask(mask: Mask | None, space: str = "", first_word: int = 0) -> tuple[int, bytes]:
    return (mask.entry, mask.selectors(space)[2 * first_word :]) if mask else (NONE, b"")


@lru_cache(maxsize=1 << 12)
def _access_rest(space: str, width: int, lane_width: int, rest: tuple[Any, ...]) -> bytes:
    """All but the addresses, in which most accesses differ."""
    access = Access(space, (), width, "", None, *rest)
    index, convert, taps = access.indexing or Index(), access.convert, access.taps
    members, offsets = (taps.members, taps.offsets) if taps else ((), ())
    lanes, alike = len(members), offsets == offsets[:PES] * (L1B_PES // PES)
    if space in CONSTANTS:
        offsets = (*CONSTANTS[space], space == TOP_BIT, lane_width, 0)
    fixed = _ACCESS_REST.pack(
        *(width, access.gap, access.wraps, access.first_word),
        BASE_BITS if space in BASES.values() else NONE,
        *(index.by_t, _SPACES.get(index.base, NONE), *index[2:]),
        *_mask(access.mask, space, access.first_word),
        *((convert.source.width, convert.target.width, *convert[2:]) if convert else (0,) * 4),
        *(access.negate, lanes, alike),
    )
    return fixed + Struct(f"{len(members) + len(offsets)}h").pack(*members, *offsets)


def _access(access: Access, lane_width: int = 0) -> bytes:
    space, addresses = access.space, access.addresses
    rest = _access_rest(space, access.width, lane_width, access[5:])
    beats, stride = len(addresses), addresses.step if type(addresses) is range else 0
    firsts = addresses if beats == CYCLES else (addresses[0],) * CYCLES
    size, number = _ACCESS_START.size + len(rest), _SPACES.get(space, len(SPACES))
    return _ACCESS_START.pack(size, number, *firsts, beats, stride) + rest


def _op(op: Op, accesses: tuple[Access, ...], in_place: int = NONE) -> bytes:
    lane_width = WIDTHS[op.precision or "l"]
    parts = b"".join([_access(each, lane_width) for each in accesses])
    functions = _FUNCTIONS if op.kind == Kind.LANES else _REDUCTIONS
    operation = (ord(op.precision), *operation_of(op)[1:]) if op.ports else (0,) * 8
    fixed = _OP.pack(
        *(op.kind, len(op.inputs), op.words, ord(op.precision or "l")),
        *(functions.get(op.function, NONE), _FLAGS.get(op.flag, NONE), op.unsigned, op.rounds),
        *(in_place, op.unit == COLLECT, any(each.space == FLAGS for each in op.outputs)),
        *[*map(_PORTS.get, op.ports), 0, 0, 0][:3],
        *(*op.tree, 1, 1)[:2],
        *(*op.values, *(0,) * 8)[:8],
        *_mask(op.flush),
        *operation,
    )
    return _SIZE.pack(_SIZE.size + len(fixed) + len(parts)) + fixed + parts


def _in_place(op: Op, lowered: Lowered) -> int:
    """A result can go straight to its forwarding register if the step does not read that."""
    register = FORWARDS.get(op.unit, "")
    free = register and lowered.updates and register not in lowered.uses
    return _SPACES[register] if free else NONE


@lru_cache(maxsize=1 << 14)
def pack(lowered: Lowered) -> Packed:
    local: list[bytes] = []
    writes: list[tuple[int, bytes]] = []
    wide: list[bytes] = []
    spaces: set[str] = set()
    reach, multiplies, l1bm_writers = _LOCAL, False, 0
    for op in lowered.ops:
        if op.kind == Kind.DATA:
            continue
        spaces.update([each.space for each in op.inputs + op.outputs + op.steering])
        if op.flush or any(each.mask for each in op.outputs):  # fixed entries are read too
            spaces.add(FLAGS)
        taps = op.inputs[0].taps if op.inputs else None
        if taps and taps.scope != "b":
            wide.append(_op(op, op.inputs + op.outputs))
            reach = _REACH[op.inputs[0].space, op.outputs[0].space] if taps.scope else reach
        else:
            for output in op.outputs:
                access = _access(output)
                write = _WRITE.pack(_WRITE.size + len(access), len(local)) + access
                writes.append((_WRITE_ORDER.get(output.space, 0), write))
            local.append(_op(op, op.inputs, _in_place(op, lowered)))
        multiplies |= op.kind == Kind.MATRIX
        l1bm_writers += bool(op.outputs) and op.outputs[0].space == "b"
    writes.sort(key=lambda pair: pair[0])
    near, far = b"".join(local + [write for _, write in writes]), b"".join(wide)
    wide_at, chip_ops = _STATEMENT.size + len(near), len(wide) - (reach != _LOCAL)
    counts = len(local), len(writes), reach, chip_ops, wide_at, multiplies, l1bm_writers > 1
    header = _STATEMENT.pack(wide_at + len(far), *counts)
    return Packed(header + near + far, frozenset(spaces & SPACES.keys()))
