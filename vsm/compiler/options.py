"""What a compilation aims at, and what it may do for that."""

from typing import Literal, NamedTuple

Objective = Literal["cycles", "words"]
LAYOUTS = ("row-major",)


class Options(NamedTuple):
    objective: Objective = "cycles"  # on a board, with its waits; or the contest's score
    effort: int = 1
    precision: str | None = None  # of contractions; None keeps them on the vector unit
    layout: str | None = None  # of arguments and results that have none; None leaves it open
    carry: int = 0
    immediates: int = 64  # a constant of at most so many elements is written into the program
    keeps_inputs: bool = True
    # The results in whose last operation an error of a few units in the last place is allowed.
    inexact: frozenset[int] = frozenset()
    signed_zeros: bool = True  # a result's zeros have the sign that the exact sequences give
