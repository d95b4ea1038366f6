"""Terms: what a few expressions compute in the first long word of one cycle.

Equal terms are one object, so a term is a graph with shared parts, and cheap to hash.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from vsm import arch
from vsm.arch.formats import WIDTHS

LONG_WORD, WORD = 64, 32
INTEGERS = {16: "s", 32: "i", 64: "l"}
# What a term can be, beside an instruction.
VARIABLE, CONSTANT, SIGN_BITS, NEGATED = "variable", "constant", "msb1", "negated"


@dataclass(frozen=True, eq=False)
class Term:
    kind: str  # a mnemonic, or one of the four above
    inputs: tuple["Term", ...]
    value: int  # the number of a variable, the bits of a constant, or the word of an `imm`
    normal: str  # of a variable: the precision in which the MAU would copy it unchanged

    @cached_property
    def opcode(self) -> arch.Opcode | None:
        return arch.opcode(self.kind) if self.kind in arch.OPCODES else None

    @cached_property
    def name(self) -> str:
        """Of its instruction, without the precision: `add` for `uiadd`."""
        return self.opcode.name if self.opcode else ""

    @cached_property
    def precision(self) -> str:
        return self.opcode.precision if self.opcode else ""

    @cached_property
    def width(self) -> int:
        """Of its instruction's lanes."""
        return WIDTHS.get(self.precision, LONG_WORD)

    @cached_property
    def parts(self) -> tuple["Term", ...]:
        """Itself and all that it reads, each once and after its inputs."""
        return (*dict.fromkeys(part for each in self.inputs for part in each.parts), self)

    @cached_property
    def size(self) -> int:
        """Its instructions, without those that make its constants."""
        return sum(each.opcode is not None for each in self.parts)

    @cached_property
    def constants(self) -> tuple[int, ...]:
        """Those that need a register."""
        return tuple(each.value for each in self.parts if each.kind == CONSTANT)

    @property
    def is_unsigned(self) -> bool:
        return bool(self.opcode and self.opcode.unsigned)

    @property
    def is_constant(self) -> bool:
        return self.kind in (CONSTANT, SIGN_BITS)

    def lane(self, width: int) -> int | None:
        """The number that all its lanes of this width hold, if it is such a constant."""
        number = self.value % (1 << width)
        return number if self.is_constant and self.value == in_all_lanes(number, width) else None


_interned = lru_cache(maxsize=1 << 14)(Term)


def apply(mnemonic: str, *inputs: Term, value: int = 0) -> Term:
    return _interned(mnemonic, inputs, value, "")


def variable(number: int, normal: str = "") -> Term:
    return _interned(VARIABLE, (), number, normal)


def constant(bits: int) -> Term:
    return apply(CONSTANT, value=bits)


def sign_bits(width: int) -> Term:
    """`$msb1`, which only the first input of an ALU instruction of this width can be."""
    return apply(SIGN_BITS, value=in_all_lanes(1 << width - 1, width))


def negated(x: Term) -> Term:
    """With `-` before it, which only an input of the MAU can have."""
    return x.inputs[0] if x.kind == NEGATED else apply(NEGATED, x)


def in_all_lanes(number: int, width: int) -> int:
    return number % (1 << width) * (((1 << LONG_WORD) - 1) // ((1 << width) - 1))


def alu(name: str, width: int, *inputs: Term | int) -> Term:
    """An integer instruction on lanes of this width. `ulsr` gives `uilsr` for 32 bits."""
    is_shift = name.removeprefix("u") in ("lsl", "lsr", "bsl", "bsr")
    # A count is taken modulo twice the width, so one `imm` makes it even for a long lane.
    fill = min(width, WORD) if is_shift else width
    terms = (x if isinstance(x, Term) else constant(in_all_lanes(x, fill)) for x in inputs)
    return apply("u" * name.startswith("u") + INTEGERS[width] + name.removeprefix("u"), *terms)


def shift_count(shift: Term) -> int | None:
    """Of a shift or a rotation, if it is a constant that is the same for all lanes."""
    count, width = shift.inputs[1], shift.width
    counts = {(count.value >> start) % (2 * width) for start in range(0, LONG_WORD, width)}
    return counts.pop() if count.is_constant and len(counts) == 1 else None


def signed(number: int, width: int) -> int:
    half = 1 << width - 1
    return (number + half) % (2 * half) - half
