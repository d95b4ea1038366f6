"""Products, sums and quotients with constants, by shifts and additions: the ALU has no multiplier.

All arithmetic wraps at the width of a lane.
"""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, lru_cache, partial, reduce
from math import ceil

from vsm.optimizer.selection.terms import (
    Term,
    alu,
    constant,
    in_all_lanes,
    shift_count,
    signed,
)


def _length(term: Term) -> tuple[int, int]:
    return term.size, len(term.constants)


def _shifted_left(x: Term, count: int, width: int) -> Term:
    return alu("add", width, x, x) if count == 1 else alu("lsl", width, x, count)


def _shifted_right(x: Term, count: int, width: int) -> Term:
    return alu("ulsr", width, x, count) if count else x


def _twos(number: int) -> int:
    """How often 2 divides it."""
    return (number & -number).bit_length() - 1


@lru_cache(maxsize=1 << 10)
def product(x: Term, factor: int, width: int) -> Term:
    """Bernstein's search: an odd factor is next to an even one, or a multiple of 2^k +- 1."""
    add, subtract = partial(alu, "add", width), partial(alu, "sub", width)
    # Looking for multiples makes the search grow quickly with the length of the factor.
    searched = 20  # bits

    @cache
    def times(n: int) -> Term:
        if n in (0, 1, -1):
            return {0: constant(0), 1: x, -1: subtract(0, x)}[n]
        if n % 2 == 0:
            return _shifted_left(times(n >> _twos(n)), _twos(n), width)
        ways = [add(times(n - 1), x), subtract(times(n + 1), x)]
        ways += [subtract(x, times(1 - n))] if n < 0 else []
        for k in range(2, n.bit_length()) if n.bit_length() <= searched else ():
            if n % (2**k + 1) == 0:
                part = times(n // (2**k + 1))
                ways.append(add(_shifted_left(part, k, width), part))
            if n % (2**k - 1) == 0:
                part = times(abs(n) // (2**k - 1))
                pair = _shifted_left(part, k, width), part
                ways.append(subtract(*(pair if n > 0 else pair[::-1])))
        return min(ways, key=_length)

    factor = signed(factor, width)
    return times(abs(factor) if factor == -(1 << width - 1) else factor)


def _weights(term: Term) -> tuple[list[int], int] | None:
    """If the instruction is affine: the factor of each leading input, and the offset."""
    if term.name == "lsl" and (count := shift_count(term)) is not None:
        return [1 << count], 0
    return {
        "add": ([1, 1], 0),
        "sub": ([1, -1], 0),
        "inc": ([1], 1),
        "dec": ([1], -1),
        "not": ([-1], -1),
    }.get(term.name)


def _affine(term: Term) -> tuple[dict[Term, int], int]:
    """The term as a sum of multiples of other terms, and an offset."""
    factors, offset, width = Counter({term: 1}), 0, term.width
    for part in reversed(term.parts):
        if part not in factors:
            continue
        if (number := part.lane(width)) is not None:
            offset += factors.pop(part) * number
        elif part.width == width and (weights := _weights(part)):
            own = factors.pop(part)
            offset += own * weights[1]
            for each, weight in zip(part.inputs, weights[0], strict=False):
                factors[each] += own * weight
    found = {x: signed(factor, width) for x, factor in factors.items() if factor % (1 << width)}
    return found, signed(offset, width)


def _sum(factors: dict[Term, int], width: int) -> Term:
    """Terms with the same factor are added before they are multiplied."""

    def total(signs: list[tuple[Term, int]]) -> Term:
        """The first counts as positive."""
        result, first = signs[0]
        for x, sign in signs[1:]:
            result = alu("add" if (sign > 0) == (first > 0) else "sub", width, result, x)
        return result

    groups: dict[int, list[tuple[Term, int]]] = {}
    for x, factor in sorted(factors.items(), key=lambda each: each[1] < 0):
        groups.setdefault(abs(factor), []).append((x, factor))
    first, *others = groups.values()
    rest = [(product(total(each), abs(each[0][1]), width), each[0][1]) for each in others]
    return total([(product(total(first), first[0][1], width), 1), *rest])


def equal_sums(term: Term) -> Iterator[Term]:
    """Other ways to a sum of multiples and constants."""
    if not _weights(term):
        return
    (factors, offset), width = _affine(term), term.width
    if any(each.is_constant for each in factors):  # its lanes differ
        return
    if not factors:
        yield constant(in_all_lanes(offset, width))
        return
    total = _sum(factors, width)
    if abs(offset) <= 2:
        step = "inc" if offset > 0 else "dec"
        yield reduce(lambda x, _: alu(step, width, x), range(abs(offset)), total)
    if offset:
        opposite = _sum({x: -factor for x, factor in factors.items()}, width)
        yield alu("add", width, total, offset)
        yield alu("sub", width, total, -offset)
        yield alu("not", width, opposite) if offset == -1 else alu("sub", width, offset, opposite)


def _estimates(x: Term, divisor: int, most: int, width: int) -> Iterator[tuple[Term, int]]:
    """Terms that are at most `x // divisor` for x up to `most`, and how far below each can be.

    They add up `x >> k` for the first binary digits of 2^scale / divisor, which lies between 1/2
    and 1. Where the digits repeat, `v + (v >> n)` doubles the n that are there.
    """
    scale = divisor.bit_length() - 1
    exact = Fraction(1 << scale, divisor)

    def finished(total: Term, ratio: Fraction, lost: Fraction) -> tuple[Term, int]:
        """`total` lies between `x * ratio - lost` and `x * ratio`."""
        below = (most * (exact - ratio) + lost) / (1 << scale)
        return _shifted_right(total, scale, width), ceil(below)

    total, ratio, lost = x, Fraction(0), Fraction(0)
    for digits in range(1, width):
        if ratio + Fraction(1, 1 << digits) <= exact:
            part = _shifted_right(x, digits, width)
            total = alu("add", width, total, part) if ratio else part
            ratio, lost = ratio + Fraction(1, 1 << digits), lost + 1
            yield finished(total, ratio, lost)
        if ratio == exact * (1 - Fraction(1, 1 << digits)):
            while digits < width:
                total = alu("add", width, total, _shifted_right(total, digits, width))
                growth = 1 + Fraction(1, 1 << digits)
                ratio, lost, digits = ratio * growth, lost * growth + 1, 2 * digits
                yield finished(total, ratio, lost)
            return


def _small_quotients(x: Term, divisor: int, most: int, width: int) -> Iterator[Term]:
    """`(x * m + b) >> k`, where that is `x // divisor` for all quotients up to `most`."""
    for k in range(divisor.bit_length() - 1, width):
        for m in ((1 << k) // divisor, (1 << k) // divisor + 1):
            b = max(0, most * ((1 << k) - m * divisor))
            # It is large enough at each multiple. Just before the next it must be small enough,
            # which is linear in the quotient, so the two ends decide.
            tops = {q: ((q + 1) * divisor - 1) * m + b for q in (0, most)}
            if all(top >> k == q and top < 1 << width for q, top in tops.items()):
                scaled = product(x, m, width)
                yield _shifted_right(alu("add", width, scaled, b) if b else scaled, k, width)
                return


def _unsigned_quotient(x: Term, divisor: int, most: int, width: int) -> Term:
    """For x up to `most`: an estimate, corrected by the quotient of what it leaves."""
    if divisor.bit_count() == 1:
        return _shifted_right(x, _twos(divisor), width)
    if most // divisor <= 1:
        excess = alu("sub", width, alu("umax", width, x, divisor - 1), divisor - 1)
        return alu("umin", width, excess, 1)
    rough = 64  # an estimate that may be further off needs a longer correction than it saves
    ways: list[Term] = []
    for estimate, error in _estimates(x, divisor, most, width):
        if error <= rough:
            rest = alu("sub", width, x, product(estimate, divisor, width))
            corrections = _small_quotients(rest, divisor, error, width)
            ways += (alu("add", width, estimate, each) for each in corrections)
        if error == 1:
            break
    return min(ways, key=_length)


@lru_cache(maxsize=1 << 8)
def quotient(x: Term, divisor: int, width: int, is_signed: bool) -> Term:
    """Rounded down, and zero for a divisor of zero, as numpy's `//` is."""
    if abs(divisor) <= 1:
        return product(x, divisor, width)
    if not is_signed:
        return _unsigned_quotient(x, divisor, (1 << width) - 1, width)
    if divisor > 0 and divisor.bit_count() == 1:
        return alu("lsr", width, x, _twos(divisor))
    # For a negative y, y // d is ~(~y // d). With a negative divisor y is -x, whose sign bit is
    # wrong for the least x.
    y = x if divisor > 0 else alu("sub", width, 0, x)
    sign = x if divisor > 0 else alu("sub", width, 0, alu("max", width, x, 0))
    ones = alu("lsr", width, sign, width - 1)
    most = (1 << width - 1) - (divisor > 0)
    magnitude = _unsigned_quotient(alu("xor", width, y, ones), abs(divisor), most, width)
    return alu("xor", width, magnitude, ones)


def remainder(x: Term, divisor: int, width: int, is_signed: bool) -> Term:
    """With the sign of the divisor, and zero for a divisor of zero, as numpy's `%` is."""
    if abs(divisor) <= 1:
        return constant(0)
    if divisor > 0 and divisor.bit_count() == 1:
        return alu("and", width, x, divisor - 1)
    multiple = product(quotient(x, divisor, width, is_signed), abs(divisor), width)
    return alu("sub" if divisor > 0 else "add", width, x, multiple)
