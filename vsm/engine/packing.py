"""Lowered statements as bytes, which the compiled engines read as c/packed.h declares them."""

from functools import lru_cache
from struct import Struct
from typing import Any, NamedTuple

from vsm import arch
from vsm.arch import COLLECT, PRODUCERS
from vsm.arch.chip import CYCLES, L1B_PES, PES
from vsm.arch.formats import WIDTHS
from vsm.arch.statements import Mask
from vsm.arith import alu
from vsm.engine.interpreter import operation_of
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access, Index, Kind, Op
from vsm.ir.spaces import BASE_BITS, BASES, CONSTANTS, FLAGS, SPACES, TOP_BIT

NONE = -1
_LOCAL, _DOWN, _CAST, _UP = range(4)
_REACH = {("c", "b"): _DOWN, ("b", "b"): _CAST, ("b", "c"): _UP}  # by source and destination
_PORTS = {"M": NONE, "a": 0, "b": 1, "c": 2}
# Other writes take addresses from T and masks from the mask register, so these two come last.
_WRITE_ORDER = {"t": 1, FLAGS: 2}
_PLAIN_SPACES = {name for name in SPACES if SPACES[name].level == "p"} - {FLAGS, *BASES.values()}

_TABLES = (
    [kind.name for kind in Kind],
    list(SPACES),
    list(alu.OPERATIONS),
    list(alu.FLAGS),
    [row["name"] for row in arch.table("reductions")],
)
_SPACES, _FUNCTIONS, _FLAGS, _REDUCTIONS = (
    {name: number for number, name in enumerate(names)} for names in _TABLES[1:]
)
ALIGNMENT = 16
_STATEMENT, _WRITE, _SIZE = Struct("10i8x"), Struct("2i8x"), Struct("i")
_OP = Struct("7i i i8s 4i 4i 8I 8i")  # after its size
_ACCESS_START, _ACCESS_REST = Struct("10i"), Struct("6i i8s 10i 12x")
STATEMENT_BYTES = _STATEMENT.size  # of one that has no op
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
def _access_rest(space: str, lane_width: int, rest: tuple[Any, ...]) -> tuple[bytes, bool]:
    """All but the addresses, in which most accesses differ; and whether the access is plain."""
    access = Access(space, (), 0, "", None, *rest)
    index, convert, taps = access.indexing or Index(), access.convert, access.taps
    members, offsets = (taps.members, taps.offsets) if taps else ((), ())
    alike = offsets == offsets[:PES] * (L1B_PES // PES)
    if space in CONSTANTS:
        offsets = (*CONSTANTS[space], space == TOP_BIT, lane_width)
    fixed = _ACCESS_REST.pack(
        *(access.gap, len(members), index.by_t, _SPACES.get(index.base, NONE), index.last_pe),
        convert.source.width if convert else 0,
        *_mask(access.mask, space, access.first_word),
        BASE_BITS if space in BASES.values() else NONE,
        *(access.first_word, access.negate, alike),
        *((convert.target.width, convert.lanes, convert.keeps) if convert else (0, 0, 0)),
        *(access.wraps, index.dar_entry, index.dar_run),
    )
    tail = Struct(f"{len(members) + len(offsets)}h").pack(*members, *offsets)
    plain = space in _PLAIN_SPACES and not (access.indexing or access.mask or convert)
    return fixed + tail + bytes(-len(tail) % ALIGNMENT), plain


def _access(access: Access, lane_width: int = 0) -> bytes:
    space, addresses = access.space, access.addresses
    rest, plain = _access_rest(space, lane_width, access[5:])
    beats, stride = len(addresses), addresses.step if type(addresses) is range else 0
    a, b, c, d = addresses if beats == CYCLES else (addresses[0],) * CYCLES
    lasting = (
        plain and (a != b and a != c and a != d) | (b != c and b != d) << 1 | (c != d) << 2 | 8
    )
    head = _ACCESS_START.size + len(rest), _SPACES.get(space, len(SPACES)), access.width, lasting
    return _ACCESS_START.pack(*head, a, b, c, d, beats, stride) + rest


def _op(op: Op, accesses: tuple[Access, ...], forward: int = NONE, flags: bool = False) -> bytes:
    lane_width = WIDTHS[op.precision or "l"]
    parts = b"".join([_access(each, lane_width) for each in accesses])
    functions = _FUNCTIONS if op.kind == Kind.LANES else _REDUCTIONS
    operation = (ord(op.precision), *operation_of(op)[1:]) if op.ports else (0,) * 8
    fixed = _OP.pack(
        *(op.kind, len(op.inputs), op.words, ord(op.precision or "l")),
        *(functions.get(op.function, NONE), op.unsigned, flags, forward, *_mask(op.flush)),
        *[*map(_PORTS.get, op.ports), 0, 0, 0][:3],
        *(op.unit == COLLECT, _FLAGS.get(op.flag, NONE), op.rounds),
        *(*op.tree, 1, 1)[:2],
        *(*op.values, *(0,) * 8)[:8],
        *operation,
    )
    return _SIZE.pack(_SIZE.size + len(fixed) + len(parts)) + fixed + parts


@lru_cache(maxsize=1 << 14)
def pack(lowered: Lowered) -> Packed:
    local: list[bytes] = []
    wide: list[bytes] = []
    writes: list[tuple[Access, int]] = []  # each with the number of its op
    spaces: set[str] = set()
    reach = _LOCAL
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
            continue
        forward, flags = NONE, False
        for output in op.outputs:
            if output.space in PRODUCERS:
                forward = _SPACES[output.space]
            else:
                writes.append((output, len(local)))
                flags |= output.space == FLAGS
        local.append(_op(op, op.inputs, forward, flags))
    writes.sort(key=lambda pair: _WRITE_ORDER.get(pair[0].space, 0))
    packed = [(_access(output), number) for output, number in writes]
    ops, far = b"".join(local), b"".join(wide)
    stores = b"".join([_WRITE.pack(_WRITE.size + len(each), k) + each for each, k in packed])
    wide_at = _STATEMENT.size + len(ops) + len(stores)
    header = _STATEMENT.pack(
        *(wide_at + len(far), len(local), len(writes), _STATEMENT.size + len(ops)),
        *(reach, len(wide) - (reach != _LOCAL), wide_at),
        any(op.kind == Kind.MATRIX for op in lowered.ops),
        reach in (_DOWN, _CAST) and any(output.space == "b" for output, _ in writes),
        sum(1 << k for k, name in enumerate(PRODUCERS) if name in lowered.uses),
    )
    return Packed(header + ops + stores + far, frozenset(spaces & SPACES.keys()))
