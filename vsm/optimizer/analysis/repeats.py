"""The stretches of a long block that repeat, perhaps at other addresses.

The *shape* of a statement is all of it but its addresses and names. The block is cut where the next
shapes have the least hash, so an unrolled loop is cut at the same point of its body each time.
Two stretches of the same shapes are *instances* of one pattern if their addresses differ only by a
constant for each of some disjoint buffers. The pattern is then optimised once, as a relocatable
block.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, combinations, pairwise

from vsm.arch.chip import BUS_WORDS
from vsm.arch.statements import NO_SPAN, Move, Operand, Statement, Step
from vsm.ir.effects import extent, is_exact
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access
from vsm.ir.spaces import SPACES
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.forwarding import live_registers
from vsm.optimizer.analysis.liveness import CONTEXT, has_explicit_forwarding
from vsm.optimizer.analysis.names import uses_of
from vsm.optimizer.analysis.regions import BANKS, BLOCKS, Range, accesses, ranges

# Statements in a stretch, at least. A seam costs a few words, and a stretch of 2,000 takes seconds.
_SHORTEST, _LONGEST = 500, 2000
_STRETCHES = 8  # that a block should have, for its repeats to be worth finding
_WINDOW = 16  # shapes that are hashed to find a cut
_TEMPLATES = 4  # earlier stretches of the same shapes that a new one is compared with
_MOVABLE = frozenset((*BANKS, *BLOCKS))

Offsets = dict[Range, int]


@dataclass
class Pattern:
    template: range  # the statements that are optimised
    buffers: tuple[Range, ...] = ()  # in the template
    instances: list[tuple[range, Offsets]] = field(default_factory=list)


def _operand_shape(operand: Operand) -> Hashable:
    """An offset must keep the alignment of the longest operand that a rewrite can make."""
    if operand.place not in _MOVABLE:
        return operand._replace(span=NO_SPAN)
    base = 0 if operand.name else operand.address
    base -= base % BUS_WORDS if operand.place in BANKS else 0
    addresses = tuple(each - base for each in operand.addresses)
    return operand._replace(addresses=addresses, name=operand.name[:1], span=NO_SPAN)


def _shape(statement: Statement) -> Hashable:
    if isinstance(statement, Step):
        return tuple(
            (
                x._replace(inputs=(), outputs=(), span=NO_SPAN),
                *map(_operand_shape, x.inputs + x.outputs),
            )
            for x in statement.expressions
        )
    if isinstance(statement, Move):
        sides = map(_operand_shape, (statement.source, statement.destination))
        return Move(statement.opcode), statement[3:], *sides
    return statement


def _can_cut(program: Sequence[Lowered]) -> list[bool]:
    """Before each statement: whether no register and no named value is live there."""
    first: dict[str, int] = {}
    last: dict[str, int] = {}
    for index, lowered in enumerate(program):
        for use in uses_of(lowered.statement):
            first.setdefault(use.operand.name, index)
            last[use.operand.name] = index
    changes = [0] * (len(program) + 1)
    for name, index in first.items():
        changes[index + 1] += 1
        changes[last[name] + 1] -= 1
    return [not (x or y) for x, y in zip(accumulate(changes), live_registers(program), strict=True)]


def _stretches(program: Sequence[Lowered], shapes: list[int]) -> Iterator[range]:
    least = min(max(len(program) // (2 * _STRETCHES), _SHORTEST), _LONGEST)
    can_cut, start = _can_cut(program), 0
    for reach in range(2 * least, len(program)):
        if reach - start >= 2 * least and can_cut[reach]:
            places = (k for k in range(start + least, reach + 1) if can_cut[k])
            stop = min(places, key=lambda k: hash(tuple(shapes[k : k + _WINDOW])))
            yield range(start, stop)
            start = stop
    yield range(start, len(program))


def _spelt(lowered: Lowered) -> list[Access]:
    return [each for each in accesses([lowered]) if each.space in _MOVABLE]


def _overlap(first: Range, second: Range) -> bool:
    return first.space == second.space and first.start < second.stop and second.start < first.stop


def moved(part: Range, offset: int) -> Range:
    return part._replace(start=part.start + offset, stop=part.stop + offset)


def _offsets(template: Sequence[Lowered], other: Sequence[Lowered]) -> Offsets | None:
    """The buffers of the template that move to give the other stretch; None if none can."""
    hulls: dict[tuple[str, int], tuple[int, int]] = {}  # by space and offset
    fixed: set[Range] = set()
    names: set[tuple[str, str]] = set()
    for own, theirs in set(zip(template, other, strict=True)):
        for first, second in zip(_spelt(own), _spelt(theirs), strict=True):
            if first.name:
                names.add((first.name, second.name))
            elif not (offset := second.addresses[0] - first.addresses[0]):
                fixed.update(ranges(first))
            elif not is_exact(first):
                return None
            else:
                start, size = extent(first)
                low, high = hulls.get((first.space, offset), (start, start))
                hulls[first.space, offset] = min(low, start), max(high, start + size)
    if not len(names) == len(dict(names)) == len({name for _, name in names}):
        return None
    offsets = {Range(space, *hull): offset for (space, offset), hull in sorted(hulls.items())}
    for buffers in [*offsets], [moved(*each) for each in offsets.items()]:
        if (
            len(buffers) < len(hulls)
            or any(x.start < 0 or x.stop > SPACES[x.space].size for x in buffers)
            or any(_overlap(*pair) for pair in combinations(buffers, 2))
            or any(_overlap(x, y) for x in buffers for y in fixed)
        ):
            return None
    return offsets


def _grouped(program: Sequence[Lowered], stretches: list[range]) -> list[Pattern]:
    """Of stretches with the same shapes."""
    patterns: dict[tuple[range, frozenset[Range]], Pattern] = {}
    unmoved: dict[range, list[range]] = {}  # for each template, the stretches that equal it
    for stretch in stretches:
        for template in [*unmoved][: -_TEMPLATES - 1 : -1]:
            offsets = _offsets(*(program[x.start : x.stop] for x in (template, stretch)))
            if offsets:
                key = template, frozenset(offsets)
                pattern = patterns.setdefault(key, Pattern(template, tuple(offsets)))
                pattern.instances.append((stretch, offsets))
            elif offsets is not None:
                unmoved[template].append(stretch)
            if offsets is not None:
                break
        else:
            unmoved[stretch] = [stretch]
    found = list(patterns.values())
    for template, same in unmoved.items():
        if not any(each.template == template for each in found):
            found.append(Pattern(template))
        pattern = next(each for each in found if each.template == template)
        pattern.instances += ((each, {}) for each in same)
    return found


def patterns(statements: Sequence[Statement]) -> list[Pattern]:
    """They cover the block, which has no padding. Empty unless they halve the work."""
    if len(statements) < _SHORTEST * _STRETCHES // 2:
        return []
    program = each_lowered(statements)
    if any(x.space in CONTEXT for x in accesses(program)) or not has_explicit_forwarding(program):
        return []
    numbers: dict[Hashable, int] = {}
    number = cache(lambda statement: numbers.setdefault(_shape(statement), len(numbers)))
    shapes = [number(each.statement) for each in program]
    alike = defaultdict[tuple[int, ...], list[range]](list)
    for stretch in _stretches(program, shapes):
        alike[tuple(shapes[stretch.start : stretch.stop])].append(stretch)
    found = [pattern for each in alike.values() for pattern in _grouped(program, each)]
    repeated = [each for each in found if len(each.instances) > 1]
    # What lies between the repeats is optimised in one piece.
    taken = sorted((x.start, x.stop) for each in repeated for x, _ in each.instances)
    ends = [(0, 0), *taken, (len(program), 0)]
    rest = [range(a[1], b[0]) for a, b in pairwise(ends) if a[1] < b[0]]
    found = repeated + [Pattern(each, (), [(each, {})]) for each in rest]
    return found if 2 * sum(len(each.template) for each in found) <= len(program) else []
