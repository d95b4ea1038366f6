"""Shifts, rotations and masks of one value, followed bit by bit and then done in fewer steps.

A *wiring* says where each bit of a long word comes from, the lowest bit first.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from vsm.optimizer.selection.terms import (
    INTEGERS,
    LONG_WORD,
    Term,
    alu,
    constant,
    shift_count,
)


class Wire(NamedTuple):
    source: int | None  # a bit of the value, or None for zero
    inverted: bool = False


Wiring = Sequence[Wire]
_OFF, _ON = Wire(None), Wire(None, True)
_STRAIGHT = tuple(map(Wire, range(LONG_WORD)))
_ALL_ONES = (1 << LONG_WORD) - 1
_SHIFTS = ("lsl", "lsr", "bsl", "bsr")


@cache
def _sources(name: str, width: int, count: int) -> list[int | None]:
    def source(bit: int) -> int | None:
        origin = bit - count if name in ("lsl", "bsl") else bit + count
        if name in ("bsl", "bsr"):
            return origin % width
        return min(origin, width - 1) if name == "lsr" else origin if 0 <= origin < width else None

    lane = [source(bit) for bit in range(width)]
    return [x if x is None else start + x for start in range(0, LONG_WORD, width) for x in lane]


def _moved(wiring: Wiring, name: str, width: int, count: int) -> Wiring:
    return [_OFF if each is None else wiring[each] for each in _sources(name, width, count)]


@cache
def _gate(name: str, x: Wire, y: Wire) -> Wire | None:
    """None if the result is no single wire. A sum is one only where nothing can carry."""
    x, y = (y, x) if x.source is None else (x, y)
    if y == _OFF:
        return _OFF if name == "and" else x
    if y == _ON:
        return {"and": x, "or": _ON, "xor": x._replace(inverted=not x.inverted)}.get(name)
    return {"and": x, "or": x, "xor": _OFF}.get(name) if x == y else None


class _Traced(NamedTuple):
    value: Term | None  # None for a constant
    wiring: Wiring


def _step(term: Term) -> _Traced | None:
    if term.is_constant:
        return _Traced(None, [_ON if term.value >> k & 1 else _OFF for k in range(LONG_WORD)])
    if term.name in _SHIFTS and (count := shift_count(term)) is not None:
        name = "ulsr" if term.name == "lsr" and term.is_unsigned else term.name
        value, wiring = _traced(term.inputs[0])
        return _Traced(value, _moved(wiring, name, term.width, count))
    if term.name == "not":
        value, wiring = _traced(term.inputs[0])
        return _Traced(value, [Wire(x, not flips) for x, flips in wiring])
    if term.name in ("and", "or", "xor", "add"):
        inputs = list(map(_traced, term.inputs))
        values = {each.value for each in inputs} - {None}
        if len(values) == 1:
            pairs = zip(inputs[0].wiring, inputs[1].wiring, strict=True)
            wires = [wire for x, y in pairs if (wire := _gate(term.name, x, y))]
            return _Traced(values.pop(), wires) if len(wires) == LONG_WORD else None
    return None


@lru_cache(maxsize=1 << 10)
def _traced(term: Term) -> _Traced:
    return _step(term) or _Traced(term, _STRAIGHT)


def _movements(value: Term, wanted: Wiring) -> Iterator[tuple[Term, Wiring]]:
    """Words and half words may change places. One shift may follow, of which one bit tells."""
    starts: list[tuple[Term, Wiring]] = [(value, _STRAIGHT)]
    for width in (64, 32):
        half = width // 2
        starts += [(alu("bsl", width, x, half), _moved(y, "bsl", width, half)) for x, y in starts]
    yield from starts
    bit, source = next((k, x.source) for k, x in enumerate(wanted) if x.source is not None)
    for term, wiring in starts:
        distance = bit - wiring.index(Wire(source))
        for width in INTEGERS:
            for name in ("bsl", "lsl") if distance > 0 else ("bsl", "ulsr", "lsr"):
                count = distance % width if name == "bsl" else abs(distance)
                if 0 < count < width:
                    yield alu(name, width, term, count), _moved(wiring, name, width, count)


def _number(bits: Iterator[bool]) -> int:
    return sum(bit << k for k, bit in enumerate(bits))


def equal_moves(term: Term) -> Iterator[Term]:
    # A single instruction gets no shorter, unless its constant makes it trivial.
    if term.size == 1 and not {0, _ALL_ONES} & {*term.constants}:
        return
    value, wanted = _traced(term)
    if value is term:
        return
    ones = _number(each.inverted for each in wanted)
    used = _number(each.source is not None for each in wanted)
    if value is None or not used:
        yield constant(ones)
        return
    for moved, wiring in _movements(value, wanted):
        if all(x.source in (None, y.source) for x, y in zip(wanted, wiring, strict=True)):
            stray = _number(each.source is not None for each in wiring) & ~used
            finish = "xor" if ones & used else "or"
            if stray & ~(ones if finish == "or" else 0):
                moved = alu("and", LONG_WORD, moved, constant(used))
            if ones == _ALL_ONES:
                yield alu("not", LONG_WORD, moved)
            else:
                yield alu(finish, LONG_WORD, moved, constant(ones)) if ones else moved
