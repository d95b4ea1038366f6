"""Lowered statements as bytes, which the compiled engines read as c/packed.h declares them.

A template is packed once. `expand` copies its bytes for each row, and adds the addresses.
"""

from collections.abc import Iterator, Sequence, Sized
from functools import lru_cache
from itertools import chain
from struct import Struct
from typing import Any, NamedTuple

import numpy as np

from vsm import arch
from vsm.arch import COLLECT, PRODUCERS
from vsm.arch.caches import statement_cache
from vsm.arch.chip import CYCLES, L1B_PES, PES
from vsm.arch.formats import WIDTHS
from vsm.arch.shapes import Row, Shape
from vsm.arch.statements import Mask
from vsm.arith import alu
from vsm.arith.lanes import Array
from vsm.engine.operation import operation_of
from vsm.ir.effects import slot_of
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
_PATCH = Struct("6i")
_ADDRESSES = 4  # the integers of an access before its addresses; the last of them is `plain`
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
    # Six integers for each access that a row moves: the index in the code, as integers, of its
    # addresses; for each of the four, the index in the row of its number; the bits of an address.
    patches: bytes


class _Piece(NamedTuple):
    """Some bytes, and the access that they stand for, if they do."""

    code: bytes
    access: Access | None = None
    writes: bool = False


_Record = list[_Piece]


def _size(pieces: _Record) -> int:
    return sum([len(each.code) for each in pieces])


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


def _lasting(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Bit k: no later cycle has the address of cycle k. For numbers or for arrays of them."""
    return ((a != b) & (a != c) & (a != d)) + 2 * ((b != c) & (b != d)) + 4 * (c != d) + 8


def _access(access: Access, writes: bool, lane_width: int = 0) -> _Piece:
    space, addresses = access.space, access.addresses
    rest, plain = _access_rest(space, lane_width, access[5:])
    beats, stride = len(addresses), addresses.step if type(addresses) is range else 0
    a, b, c, d = addresses if beats == CYCLES else (addresses[0],) * CYCLES
    lasting = plain and _lasting(a, b, c, d)
    head = _ACCESS_START.size + len(rest), _SPACES.get(space, len(SPACES)), access.width, lasting
    return _Piece(_ACCESS_START.pack(*head, a, b, c, d, beats, stride) + rest, access, writes)


def _op(op: Op, outputs: tuple[Access, ...], forward: int = NONE, flags: bool = False) -> _Record:
    lane_width = WIDTHS[op.precision or "l"]
    parts = [_access(each, False, lane_width) for each in op.inputs]
    parts += [_access(each, True, lane_width) for each in outputs]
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
    size = _SIZE.size + len(fixed) + _size(parts)
    return [_Piece(_SIZE.pack(size) + fixed), *parts]


def _write(access: Access, op: int) -> _Record:
    piece = _access(access, True)
    return [_Piece(_WRITE.pack(_WRITE.size + len(piece.code), op)), piece]


def _patches(pieces: _Record, shape: Shape) -> Iterator[bytes]:
    start = 0
    for code, access, writes in pieces:
        if access and (slot := slot_of(access, writes, shape)):
            space = SPACES[access.space]
            bits = space.size - 1 if space.level == "p" else NONE  # elsewhere the engines wrap
            yield _PATCH.pack(start // _SIZE.size + _ADDRESSES, *slot, bits)
        start += len(code)


@statement_cache(1 << 12)
def pack(lowered: Lowered, shape: Shape | None = None) -> Packed:
    """With a `shape`, what is lowered is its template."""
    local: list[_Record] = []
    wide: list[_Record] = []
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
            wide.append(_op(op, op.outputs))
            reach = _REACH[op.inputs[0].space, op.outputs[0].space] if taps.scope else reach
            continue
        forward, flags = NONE, False
        for output in op.outputs:
            if output.space in PRODUCERS:
                forward = _SPACES[output.space]
            else:
                writes.append((output, len(local)))
                flags |= output.space == FLAGS
        local.append(_op(op, (), forward, flags))
    writes.sort(key=lambda pair: _WRITE_ORDER.get(pair[0].space, 0))
    ops, far = [*chain(*local)], [*chain(*wide)]
    stores = [piece for output, number in writes for piece in _write(output, number)]
    writes_at = _STATEMENT.size + _size(ops)
    wide_at = writes_at + _size(stores)
    header = _STATEMENT.pack(
        *(wide_at + _size(far), len(local), len(writes), writes_at),
        *(reach, len(wide) - (reach != _LOCAL), wide_at),
        any(op.kind == Kind.MATRIX for op in lowered.ops),
        reach in (_DOWN, _CAST) and any(output.space == "b" for output, _ in writes),
        sum(1 << k for k, name in enumerate(PRODUCERS) if name in lowered.uses),
    )
    pieces = [_Piece(header), *ops, *stores, *far]
    code, patches = (
        b"".join([each.code for each in pieces]),
        _patches(pieces, shape) if shape else (),
    )
    return Packed(code, frozenset(spaces & SPACES.keys()), b"".join(patches))


def expand(statements: Sequence[Packed], rows: Sequence[Row]) -> tuple[bytearray, Array]:
    """The code of all statements with the numbers of their rows, and the byte where each starts."""
    codes, _, patches = zip(*statements, strict=True)
    code, starts = bytearray().join(codes), _starts(codes)
    table = np.frombuffer(b"".join(patches), np.int32).reshape(-1, _PATCH.size // _SIZE.size)
    if len(table):
        words, numbers = np.frombuffer(code, np.int32), np.fromiter(chain(*rows), np.int32)
        counts = _lengths(patches) // _PATCH.size
        first = table[:, 0] + (starts // _SIZE.size).repeat(counts)
        places = first + np.arange(CYCLES)[:, None]
        added = numbers[table[:, 1:5].T + _starts(rows).repeat(counts)]
        words[places] = addresses = (words[places] + added) & table[:, 5]
        words[first - 1] = np.where(words[first - 1], _lasting(*addresses), 0)
    return code, starts


def _lengths(items: Sequence[Sized]) -> Array:
    return np.fromiter(map(len, items), np.int32, len(items))


def _starts(items: Sequence[Sized]) -> Array:
    lengths = _lengths(items)
    return np.asarray(lengths.cumsum(dtype=np.int32) - lengths)
