"""The cost model: what a piece of work asks of each queue of the chip, and how long that takes.

The PEs, the path between L2BM and L1BM, and the MVs work side by side. So the busiest one decides,
and the others show only at the seams. Rates come from isa/, and times from `rules.timing`.
"""

from operator import add
from typing import NamedTuple

from vsm import arch
from vsm.arch import ALU, COLLECT, EMIT, L2BM, MREAD, MV
from vsm.arch.chip import CYCLES, GROUPS, L1BS, L2BS, MABS
from vsm.arch.formats import MATRIX_SIZES
from vsm.compiler.options import Objective
from vsm.rules.timing import SLOT_CYCLES

# About how many steps pass between the statements of a unit and those that read their results.
LATENCY = {ALU: 2, MREAD: 3, COLLECT: 3, EMIT: 2, L2BM: 2, MV: 0}
_SHOWING = 0.1  # how much of a lesser queue's work does not hide behind the busiest one's
_WORD = 1.0  # cycles that a word is worth on a board: of two that are as fast, the shorter wins
_MABS = L2BS * L1BS * MABS


def mv_rate(name: str, source: str, destination: str, remote: bool = False) -> int:
    """Long words a cycle, for the form with these operands in isa/mv.tsv."""
    key = name, source, destination
    row = next(x for x in arch.table("mv") if (x["name"], x["source"], x["destination"]) == key)
    return int(row["remote_rate" if remote else "rate"])


DRAM_RATE = GROUPS * mv_rate("mvp", "d", "c@.L")


def peak(letter: str, on_matrix_unit: bool) -> int:
    """FLOP a cycle for the chip. Only two PEs of a MAB multiply doubles at a time."""
    size, share = (
        MATRIX_SIZES[letter],
        2 if letter == "d" or (letter, on_matrix_unit) == ("f", True) else 1,
    )
    return 2 * _MABS * size * (size if on_matrix_unit else 1) // share


class Cost(NamedTuple):
    pe: float = 0  # steps of the PEs
    l2bm: float = 0  # steps between L2BM and L1BM
    moves: float = 0  # MV statements
    traffic: float = 0  # cycles for which MVs hold the DRAMs
    serial: float = 0  # steps that nothing hides

    def __add__(self, other: "Cost") -> "Cost":  # type: ignore[override]
        return Cost(*map(add, self, other))

    def times(self, factor: float) -> "Cost":
        return Cost(*(factor * each for each in self))

    @property
    def words(self) -> float:
        busiest, other = max(self.pe, self.l2bm), min(self.pe, self.l2bm)
        return busiest + _SHOWING * other + self.moves + self.serial

    @property
    def cycles(self) -> float:
        queues = (
            CYCLES * self.pe,
            CYCLES * self.l2bm,
            self.traffic,
            SLOT_CYCLES["flat"] * self.moves,
        )
        return (1 - _SHOWING) * max(queues) + _SHOWING * sum(queues) + CYCLES * self.serial

    def score(self, objective: Objective) -> float:
        """In steps. Lower is better."""
        return self.words if objective == "words" else (self.cycles + _WORD * self.words) / CYCLES
