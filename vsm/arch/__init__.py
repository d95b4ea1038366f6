"""Loads the tables of isa/ and spells out every mnemonic."""

import os
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# A wheel holds isa/ inside the package, and a checkout beside it.
_HOME = _PACKAGE if os.path.isdir(os.path.join(_PACKAGE, "isa")) else os.path.dirname(_PACKAGE)

Row = dict[str, str]


def read(name: str) -> str:
    with open(os.path.join(_HOME, "isa", name), encoding="utf-8") as file:
        return file.read()


@cache
def table(name: str) -> list[Row]:
    header, *rows = (line.split("\t") for line in read(f"{name}.tsv").splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


class Place(NamedTuple):
    """Something that an operand can name."""

    name: str
    kind: str
    title: str
    size: int  # in its own address unit; 0 if it takes no address
    lengths: tuple[int, ...]  # in words, as chosen by the prefixes none, l and ll
    dump: str
    level: str


PLACES = {
    row["name"]: Place(
        row["name"],
        row["kind"],
        row["title"],
        0 if row["size"] == "-" else int(row["size"]),
        tuple(map(int, row["lengths"])),
        row["dump"],
        row["level"],
    )
    for row in table("operands")
}
PREFIXES = {1: "", 2: "l", 4: "ll"}
LENGTHS = {prefix: length for length, prefix in PREFIXES.items()}

# The units of a step. A step holds at most one expression of each.
ALU, MAU, MWRITE, MREAD = "ALU", "MAU", "mwrite", "mread"
EMIT, COLLECT, L2BM, DARW = "L1BM>PE", "PE>L1BM", "L2BM", "l2bmdarw"
NOP, NOFORWARD, WAIT, MV = "nop", "noforward", "wait", "MV"
WORKING_UNITS = (ALU, MAU, MWRITE, MREAD, EMIT, COLLECT, L2BM, DARW)
# The units that write to the PE, in the order of their codes in the word.
FORWARDS = {MAU: "mauf", ALU: "aluf", EMIT: "lbf", MREAD: "mreadf"}
PRODUCERS = {register: unit for unit, register in FORWARDS.items()}
REACH = 3  # no rule of hazards.tsv looks back further than this many steps
SPOILABLE = frozenset(("aluf", "mauf"))  # the forwarding registers that can be invalid


class Opcode:
    """One spelling of one table row. There is a single object for each."""

    def __init__(
        self,
        mnemonic: str,
        unit: str,
        row: Row,
        precision: str = "",
        reduction: str = "",
        half: str = "",
        rounds: bool = False,
    ) -> None:
        self.mnemonic, self.unit, self.row, self.name = mnemonic, unit, row, row["name"]
        self.precision, self.reduction = precision, reduction
        self.half = half  # u or d: the two PEs that multiply doubles
        self.rounds = rounds  # the r suffix

    @property
    def unsigned(self) -> bool:
        return self.mnemonic[0] == "u" or self.name == "immu"

    def __repr__(self) -> str:
        return f"<Opcode {self.mnemonic}>"

    def __reduce__(self) -> tuple[object, ...]:
        """A copy is the same object."""
        return _numbered, (self.mnemonic, OPCODES[self.mnemonic].index(self))


def _numbered(mnemonic: str, number: int) -> Opcode:
    return OPCODES[mnemonic][number]


def _alu() -> Iterator[Opcode]:
    for row in table("alu"):
        if row["precisions"] == "-":
            yield Opcode(row["name"], ALU, row)
            continue
        for precision in row["precisions"]:
            for prefix in ("",) if precision == "g" else ("", "u"):
                yield Opcode(prefix + precision + row["name"], ALU, row, precision)


def _mau() -> Iterator[Opcode]:
    for row in table("mau"):
        for precision in row["precisions"]:
            stem = precision + row["name"]
            if row["name"] in (MWRITE, MREAD):
                yield Opcode(stem, row["name"], row, precision)
                continue
            for half in "ud" if precision == "d" and row["passa"] == "0" else ("",):
                yield Opcode(stem + half, MAU, row, precision, half=half)
                yield Opcode(stem + half + "r", MAU, row, precision, half=half, rounds=True)


def _transfer(unit: str, row: Row, reduces: bool) -> Iterator[Opcode]:
    if not reduces:
        yield Opcode(row["name"], unit, row)
        return
    for reduction in table("reductions"):
        for precision in reduction["precisions"]:
            mnemonic = row["name"] + precision + reduction["name"]
            yield Opcode(mnemonic, unit, row, precision, reduction["name"])
            if unit == COLLECT and precision in "df":
                yield Opcode(mnemonic + "r", unit, row, precision, reduction["name"], rounds=True)


def _opcodes() -> Iterator[Opcode]:
    yield from _alu()
    yield from _mau()
    for row in table("l1bm"):
        unit = EMIT if row["direction"] == "emit" else COLLECT
        yield from _transfer(unit, row, row["reduces"] == "yes")
    for row in table("l2bm"):
        yield from _transfer(L2BM, row, row["reduces"] == "yes")
    for row in table("mv"):
        yield from _transfer(MV, row, row["name"].startswith("mvr"))
    for row in table("control"):
        yield Opcode(row["name"], MV if row["name"] == "mvnop" else row["name"], row)


# A mnemonic has several opcodes where its operands choose the direction or the form.
OPCODES: dict[str, list[Opcode]] = {}
for _opcode in _opcodes():
    OPCODES.setdefault(_opcode.mnemonic, []).append(_opcode)


@cache
def opcode(mnemonic: str, unit: str = "") -> Opcode:
    """The opcode with this spelling, of `unit` if there are several."""
    return next(each for each in OPCODES[mnemonic] if not unit or each.unit == unit)
