"""Statements within each PE: copies between any addresses, and the setting of T."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

from vsm import arch
from vsm.arch import PLACES
from vsm.arch.chip import CYCLES
from vsm.arch.statements import Expression, Operand, named
from vsm.compiler.machine.blocks import BlockBuilder, T, cycle_mask, in_pe_memory
from vsm.compiler.relayout.layouts import LONG_WORD
from vsm.compiler.relayout.transfers import POSITIONS, log2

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


class Memory(NamedTuple):
    """A slot in a GRF or an LM."""

    place: str
    start: int  # the word of its first long word
    indirect: bool = False  # T is added

    def operand(
        self, words: Sequence[int | None], length: int = 2, written: bool = False
    ) -> Operand:
        """`words` has the offset for each cycle; None, or none at all, where it has no work.

        A cycle without work repeats another's address, and its write is masked off.
        """
        cycles = [*words, *[None] * (CYCLES - len(words))]
        first = next(word for word in cycles if word is not None)
        addresses = (self.start + (first if word is None else word) for word in cycles)
        mask = cycle_mask((word is not None for word in cycles), length) if written else None
        operand = in_pe_memory(self.place, addresses, length)
        return operand._replace(indirect=self.indirect, mask=mask)


def _in_steps(items: Sequence[_Item]) -> Iterator[list[_Item]]:
    """Four at a time. The last is repeated to fill its step."""
    for k in range(0, len(items), CYCLES):
        yield [*items[k : k + CYCLES], *[items[-1]] * (k + CYCLES - len(items))]


def _copy(
    block: BlockBuilder, ends: tuple[Memory, Memory], moves: dict[int, int], length: int
) -> None:
    """`moves` has the source of each destination, in units of `length` words."""
    one_port = ends[0].place == ends[1].place and PLACES[ends[1].place].kind == "lm"
    for step in _in_steps(sorted(moves)):
        read = ends[0].operand([length * moves[k] for k in step], length)
        if one_port:
            block.emit("lpassa", [read], read := block.temporary())
        block.emit("lpassa", [read], ends[1].operand([length * k for k in step], length))


def _join_halves(block: BlockBuilder, ends: tuple[Memory, Memory], moves: dict[int, int]) -> None:
    """Builds words of two halves. Each is shifted if it changes sides, and else masked."""
    kinds: dict[tuple[int, int], list[tuple[int, int, int]]] = {}
    for word in sorted({half // 2 for half in moves}):
        high = moves.get(2 * word, moves.get(2 * word + 1, 0))
        low = moves.get(2 * word + 1, high)
        kinds.setdefault((high % 2, low % 2), []).append((high // 2, low // 2, word))
    sides = (("iand", 0xFFFF0000), ("ilsl", _HALF)), (("uilsr", _HALF), ("iand", 0xFFFF))
    for kind, words in kinds.items():
        for step in _in_steps(words):
            *halves, targets = zip(*step, strict=True)
            parts = [block.temporary(), block.temporary()]
            for side, part in enumerate(parts):
                mnemonic, constant = sides[side][kind[side]]
                block.emit("imm", [], part, constant)
                block.emit(mnemonic, [ends[0].operand(halves[side], 1), part], part)
            block.emit("ior", parts, ends[1].operand(targets, 1))


def shuffle(
    block: BlockBuilder,
    ends: tuple[Memory, Memory],
    moves: dict[int, int],
    width: int,
    widest: int = 2 * LONG_WORD,
) -> None:
    """`moves` has the source of each destination, in elements from the starts of the two slots.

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
        shuffle(block, ends, pairs, 2 * width, widest)
    single = {k: source for k, source in moves.items() if k // 2 not in pairs}
    if width < WORD:
        _join_halves(block, ends, single)
    else:
        _copy(block, ends, single, width // WORD)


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


def setting_t(picks: Sequence[tuple[int, int]], zeros: Collection[int]) -> Iterator[Expression]:
    """Makes T the sum of the strides that bits of the PE's number choose.

    `picks` are pairs of a position and a stride in long words. Members with a 1 at any of `zeros`
    do not matter.
    """
    constant, field = named("%constant", 2), named("%field", 2)

    def alu(
        mnemonic: str, inputs: tuple[Operand, ...], output: Operand, value: int = 0
    ) -> Expression:
        return Expression(arch.opcode(mnemonic), inputs, (output,), value)

    for count, (name, positions, stride) in enumerate(_fields(picks)):
        bits, value, output = _NUMBERS[name], Operand(name), field if count else T
        shift = log2(2 * stride) - (positions[0] - bits.start)
        if any(k not in positions and k not in zeros for k in bits):
            yield alu("imm", (), constant, sum(1 << k - bits.start for k in positions))
            yield alu("iand", (value, constant), value := field if shift else output)
        elif not shift:
            yield alu("ipassa", (value,), output)
        if shift:
            yield alu("imm", (), constant, abs(shift))
            yield alu("ilsl" if shift > 0 else "ilsr", (value, constant), output)
        if count:
            yield alu("iadd", (field, T), T)
