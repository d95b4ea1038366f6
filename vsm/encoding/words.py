"""The three machine words as named bit fields, and the codes that the fields hold."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from vsm import arch
from vsm.arch.chip import CYCLES

Fields = dict[str, int]
MODES = {"flat": "j", "auto-stride": "i"}

SELECTORS, ALU_SELECTORS = (
    {row["name"]: int(row[column], 2) for row in arch.table("operands") if row[column] != "-"}
    for column in ("selector", "alu_selector")
)
PRODUCER_CODES = {unit: code for code, unit in enumerate(arch.FORWARDS)}
LENGTH_CODES = {1: 0, 2: 1, 4: 2}
PRECISION_CODES = {"d": 0, "l": 0, "f": 1, "i": 1, "h": 2, "s": 2, "g": 3}
REDUCTION_CODES = {row["name"]: int(row["code"], 2) for row in arch.table("reductions")}
# dmode, ext and round_out of an L1BM reduction: halves pass through the circuit for singles.
L1BM_PRECISIONS = {
    "d": (0, 0, 0),
    "l": (0, 0, 0),
    "f": (1, 0, 0),
    "i": (1, 0, 0),
    "s": (1, 1, 0),
    "h": (1, 1, 1),
}
LL_NOP, LL_NORMAL, LL_NOFORWARD = 0b00, 0b01, 0b11
BASE_REGISTER = 0b11  # in madpe, with maadj clear
# `zero` is the spare spelling `uhbfe/9 $peid`.
ZERO_FIELDS = {"aluc.dmode": 0b10, "aluc.is_unsigned": 1, "aluc.isela": ALU_SELECTORS["peid"]}
TAG_FIELDS = {"j": "wd", "i": "wd", "m": "mvid"}
L1BM_BLOCK = 8  # the unit of l1bm.gadr, in long words
# The field group of each PE memory, and its bit among the mask targets.
GROUPS = {"r": "rfc0", "s": "rfc1", "t": "trc", "m": "lm0", "n": "lm1"}
MASK_TARGETS = {
    memory: f"mrc.target_{name}"
    for memory, name in zip((*GROUPS, "omr"), ("rf0", "rf1", "tr", "lm0", "lm1", "mr"), strict=True)
}
# Numbers that are spread over several fields, the highest bits first.
PAYLOAD_FIELDS = (
    *(f"aluc.{name}" for name in ("dmode", "rounda", "roundb", "isela", "iselb")),
    *(f"lm0.{name}" for name in ("write", "isel", "tregadr", "maadj", "madpe", "wl", "adr")),
)
COLUMN_FIELDS = ("mauc.signa", "mauc.signc", "mauc.passa", "mauc.zeroc")
DAR_FIELDS = ("l2bm.l1adr", "l2bm.immode", "l2bm.dmode", "l2bm.opcode")


@cache
def address_fields(memory: str, writes: bool) -> tuple[str, str]:
    """The names of the first address field and of the length field of a GRF or LM port."""
    side = "" if arch.PLACES[memory].kind == "lm" else "w" if writes else "r"
    return f"{GROUPS[memory]}.{side}adr", f"{GROUPS[memory]}.{side}wl"


@cache
def cycle_fields(address: str) -> tuple[str, ...]:
    """The fields of a `j` word that hold a port's address in each cycle."""
    return address, *(f"{address}{cycle}" for cycle in range(1, CYCLES))


class Word(NamedTuple):
    kind: str  # j, i or m
    bits: int

    def text(self) -> str:
        return f"{self.kind} {self.bits:0{layout(self.kind).width}b}"


class Layout:
    """Where the fields of one kind of word lie."""

    def __init__(self, kind: str) -> None:
        rows = [
            row for row in arch.table("mv_word" if kind == "m" else "pe_word") if row[kind] != "-"
        ]
        self.kind = kind
        self.widths = {row["name"]: int(row["width"]) for row in rows}
        ends = {row["name"]: int(row[kind]) + int(row["width"]) for row in rows}
        self.width = max(ends.values())
        self._places = {
            name: (self.width - end, (1 << self.widths[name]) - 1) for name, end in ends.items()
        }
        self.idle = {row["name"]: int(row["idle"], 2) for row in rows}
        self._idle_bits = sum(value << self._places[name][0] for name, value in self.idle.items())
        self._groups: dict[str, list[tuple[str, int, int]]] = {}
        self._group_bits: Counter[str] = Counter()
        for name, (shift, mask) in self._places.items():
            group = name.rpartition(".")[0]
            self._groups.setdefault(group, []).append((name, shift, mask))
            self._group_bits[group] |= mask << shift

    def pack(self, fields: Fields) -> Word:
        """The idle word with these fields replaced."""
        bits, idle, places = self._idle_bits, self.idle, self._places
        for name, value in fields.items():
            if value != idle[name]:
                bits ^= (value ^ idle[name]) << places[name][0]
        return Word(self.kind, bits)

    def shift(self, name: str) -> int:
        """How many bits of the word lie below a field."""
        return self._places[name][0]

    def bits_of(self, names: Iterable[str]) -> int:
        """Those of the word that these fields take."""
        return sum(mask << shift for shift, mask in map(self._places.__getitem__, names))

    def unpack(self, bits: int) -> Fields:
        """Most groups of fields are idle, and are skipped."""
        fields, changed = self.idle.copy(), bits ^ self._idle_bits
        for group, held in self._group_bits.items():
            if changed & held:
                for name, shift, mask in self._groups[group]:
                    fields[name] = bits >> shift & mask
        return fields

    def spread(self, value: int, names: tuple[str, ...]) -> Fields:
        fields = {}
        for name in reversed(names):
            value, fields[name] = divmod(value, 1 << self.widths[name])
        return fields

    def gather(self, fields: Fields, names: tuple[str, ...]) -> int:
        value = 0
        for name in names:
            value = value << self.widths[name] | fields[name]
        return value


layout = cache(Layout)


@cache
def address_bits(kind: str) -> int:
    """The bits of a word that can hold the address of a memory."""
    ports = {address_fields(memory, writes)[0] for memory in "rsmn" for writes in (False, True)}
    names = {name for port in ports for name in cycle_fields(port)}
    names |= {"l1bm.ladr", "l1bm.gadr", "l2bm.ladr", "adra", "adrb"}
    return layout(kind).bits_of(names & layout(kind).widths.keys())
