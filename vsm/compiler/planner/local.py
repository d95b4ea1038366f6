"""Statements within each PE: copies between any addresses, combining, and the setting of T."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

from vsm.arch import PLACES, PREFIXES
from vsm.arch.chip import CYCLES
from vsm.compiler.planner.emitter import Emitter
from vsm.compiler.planner.layouts import LONG_WORD
from vsm.compiler.planner.transfers import POSITIONS, log2

WORD = 32  # bits
_HALF = WORD // 2
_Item = TypeVar("_Item")
# The constant operands, by the positions of their bits.
_NUMBERS = {
    "subpeid": POSITIONS["PE"],
    "mabid": POSITIONS["MAB"],
    "peid": range(POSITIONS["MAB"].stop),
    "l1bid": POSITIONS["L1B"],
    "l2bid": POSITIONS["L2B"],
}
# The reductions of the transfers, as a PE does them; {p} is the precision.
_COMBINING = {
    "fadd": ["{p}vadd {term} {sum} {out}"],
    "hfadd": ["hvaddr {term} {sum}e {out}"],
    "max": ["{p}max {term} {sum} {out}"],
    "min": ["{p}min {term} {sum} {out}"],
    "iadd": ["{p}add {term} {sum} {out}"],
}


def in_steps(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    return (items[k : k + CYCLES] for k in range(0, len(items), CYCLES))


def operand(place: str, words: Sequence[int | None], length: int = 2, written: bool = False) -> str:
    """`words` has the address for each cycle; None, or none at all, where it has no work.

    `place` can be `mt`. A cycle without work repeats another's read, and its write is masked off.
    """
    cycles = [*words, *[None] * (CYCLES - len(words))]
    used = [(cycle, word) for cycle, word in enumerate(cycles) if word is not None]
    (start, first), (end, last) = used[0], used[-1]
    stride = (last - first) // max(end - start, 1)
    regular = start == 0 and stride >= 0 and all(word == first + k * stride for k, word in used)
    if regular and stride % length == 0 and (written or len(used) in (1, CYCLES)):
        address = f"{first}{'' if not stride else 'v' if stride == length else f'v{stride}'}"
    else:
        address = f"[{','.join(str(first if word is None else word) for word in cycles)}]"
    mask = ""
    if written and len(used) < CYCLES:
        mask = "/" + "ll" * (length > 2) + "".join("01"[word is not None] for word in cycles)
    return f"${PREFIXES[length]}{place}{address}{mask}"


def _filled(items: Sequence[_Item]) -> list[_Item]:
    """A whole step's worth, in which the last is repeated."""
    return [*items, *[items[-1]] * (CYCLES - len(items))]


def _copy(emitter: Emitter, places: tuple[str, str], moves: dict[int, int], length: int) -> None:
    """`moves` has the source of each destination, in units of `length` words."""
    one_port = places[0][0] == places[1] and PLACES[places[1]].kind == "lm"
    for step in in_steps(sorted(moves)):
        read = operand(places[0], [length * moves[k] for k in _filled(step)], length)
        write = operand(places[1], [length * k for k in _filled(step)], length, written=True)
        if one_port:
            emitter.emit(f"lpassa {read} $nowrite")
        emitter.emit(f"lpassa {'$aluf' if one_port else read} {write}")


def _join_halves(emitter: Emitter, places: tuple[str, str], moves: dict[int, int]) -> None:
    """Builds words of two halves. Each is shifted if it changes sides, and else masked."""
    kinds: dict[tuple[int, int], list[tuple[int, int, int]]] = {}
    for word in sorted({half // 2 for half in moves}):
        high = moves.get(2 * word, moves.get(2 * word + 1, 0))
        low = moves.get(2 * word + 1, high)
        kinds.setdefault((high % 2, low % 2), []).append((high // 2, low // 2, word))
    with emitter.memory.scratch("s", CYCLES // 2) as base:
        kept = f"$s{2 * base}v"
        sides = (("iand", 0xFFFF0000), ("ilsl", _HALF)), (("uilsr", _HALF), ("iand", 0xFFFF))
        for kind, words in kinds.items():
            for step in in_steps(words):
                *halves, targets = zip(*_filled(step), strict=True)
                for side, output in enumerate((kept, "$nowrite")):
                    opcode, constant = sides[side][kind[side]]
                    emitter.emit(f'imm ui"{constant:#x}" $nowrite')
                    emitter.emit(f"{opcode} {operand(places[0], halves[side], 1)} $aluf {output}")
                emitter.emit(f"ior $aluf {kept} {operand(places[1], targets, 1, written=True)}")


def shuffle(
    emitter: Emitter, places: tuple[str, str], moves: dict[int, int], width: int, widest: int = 128
) -> None:
    """`moves` has the source of each destination, in elements from the start of their memories.

    Neighbours that stay neighbours move together, up to `widest` bits. The rest of a long word that
    is written may become junk.
    """
    pairs = {}
    if width < widest and (width < LONG_WORD or len(moves) > CYCLES):
        for target in {k // 2 for k in moves}:
            origins = [moves[k] - k % 2 for k in (2 * target, 2 * target + 1) if k in moves]
            whole = len(origins) == 2 or width < LONG_WORD
            if whole and origins[0] == origins[-1] and origins[0] % 2 == 0:
                pairs[target] = origins[0] // 2
    if pairs:  # first, since they may write junk where the others belong
        shuffle(emitter, places, pairs, 2 * width, widest)
    single = {k: source for k, source in moves.items() if k // 2 not in pairs}
    if width < WORD:
        _join_halves(emitter, places, single)
    else:
        _copy(emitter, places, single, width // WORD)


def combine(
    emitter: Emitter, function: str, precision: str, term: str, total: str, output: str
) -> None:
    """`output` becomes the reduction of two operands, of which `term` may be `$aluf`."""
    for line in _COMBINING.get(precision + function) or _COMBINING[function]:
        emitter.emit(line.format(p=precision, term=term, sum=total, out=output))


def _fields(picks: Sequence[tuple[int, int]]) -> Iterator[tuple[str, list[int], int]]:
    """Runs of bits in one constant operand: its name, their positions, and the first's stride."""
    runs = [[picks[0]]]
    for (before, stride), pick in pairwise(picks):
        joined = any(runs[-1][0][0] in bits and pick[0] in bits for bits in _NUMBERS.values())
        if joined and pick[1] == stride << pick[0] - before:
            runs[-1].append(pick)
        else:
            runs.append([pick])
    for run in runs:
        positions = [position for position, _ in run]
        name = next(name for name, bits in _NUMBERS.items() if {*positions} <= {*bits})
        yield name, positions, run[0][1]


def setting_t(picks: Sequence[tuple[int, int]], zeros: Collection[int]) -> Iterator[str]:
    """Statements that make T the sum of the strides that bits of the PE's number choose.

    `picks` are pairs of a position and a stride in long words. Members with a 1 at any of `zeros`
    do not matter. `{kept}` stands for four long words of a GRF.
    """
    for count, (name, positions, stride) in enumerate(_fields(picks)):
        bits, value = _NUMBERS[name], f"${name}"
        output = "$nowrite" if count else "$lt"
        shift = log2(2 * stride) - (positions[0] - bits.start)
        if any(k not in positions and k not in zeros for k in bits):
            yield f'imm i"{sum(1 << k - bits.start for k in positions)}" $nowrite'
            yield f"iand {value} $aluf {'{kept}' if shift else output}"
            value = "{kept}"
        elif not shift:
            yield f"ipassa {value} {output}"
        if shift:
            yield f'imm i"{abs(shift)}" $nowrite'
            yield f"{'ilsl' if shift > 0 else 'ilsr'} {value} $aluf {output}"
        if count:
            yield "iadd $aluf $lt $lt"
