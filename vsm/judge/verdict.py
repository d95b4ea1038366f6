"""The result of judging one solution."""

from collections import Counter
from collections.abc import Sequence

from vsm.assembler.program import Program
from vsm.judge.compare import Checked, Comparison
from vsm.text import markup
from vsm.text.diagnostics import Diagnostic
from vsm.text.source import code_of

ACCEPTED, WRONG, INVALID, REJECTED, FAULTED = "accepted", "wrong", "invalid", "rejected", "faulted"


def byte_count(lines: Sequence[str]) -> int:
    """The contest's tie-break: characters without comments, outer blanks and empty lines."""
    return len("\n".join(filter(None, (code_of(line).strip() for line in lines))))


class Verdict(Checked):
    """What the judge says of a solution. `str()` gives the contest's line."""

    status: str
    """`accepted`; `wrong` values; `invalid` (right, but with `d set`); `rejected` by the
    assembler; or `faulted` while it ran."""
    program: Program | None
    """The assembled solution, unless it was rejected."""
    bytes: int
    """The tie-break: characters without comments, outer blanks and empty lines."""
    diagnostics: tuple[Diagnostic, ...]
    """Errors and warnings."""
    dump: list[str]
    """The lines of the solution's own `d get` statements, if they were enabled."""

    def __init__(
        self,
        status: str,
        program: Program | None,
        size: int,
        diagnostics: Sequence[Diagnostic],
        comparisons: Sequence[Comparison] = (),
        dump: Sequence[str] = (),
        counts_moves: bool = True,
    ) -> None:
        super().__init__(comparisons)
        self.status = WRONG if self.wrong else status
        self.program = program
        self.bytes = size
        self.diagnostics = tuple(diagnostics)
        self.dump = list(dump)
        self._counts_moves = counts_moves
        self._emulator_output: list[str] = []  # kept for `-v` only

    @property
    def accepted(self) -> bool:
        """Whether the contest would accept it. This is also the truth of the verdict."""
        return self.status == ACCEPTED

    @property
    def score(self) -> int | None:
        """The line count, also of a wrong solution. None if it was rejected."""
        if self.program is None:
            return None
        return self.program.score if self._counts_moves else self.program.steps

    def __bool__(self) -> bool:
        return self.accepted

    def __str__(self) -> str:
        if self.status == WRONG:
            return f"{self.correct} value(s) correct, but {self.wrong} value(s) mismatch"
        if self.program is None or self.status == FAULTED:
            first = next(each for each in self.diagnostics if each.severity == "error")
            return f"{self.status}: line {first.line}: {first.message} [{first.code}]"
        words = f" j={self.program.steps} m={self.program.moves}" * self._counts_moves
        line = f"ACCEPTED!! score={self.score}{words} bytes={self.bytes}"
        return line + "\nbut 'd set' used. Score invalid. Remove and submit again." * (
            self.status == INVALID
        )

    def __repr__(self) -> str:
        return f"<Verdict {' '.join(str(self).splitlines())}>"

    def _repr_html_(self) -> str:
        headline = f'<p><b style="color:{"#2a2" if self else "#d33"}">{markup.text(self)}</b></p>'
        return headline + markup.notes(self.diagnostics) + self._tensors_html()


def warning_lines(verdict: Verdict, solution: str) -> tuple[str, ...]:
    """The first warning of each code. One from the suffix names its file."""
    warnings = [each for each in verdict.diagnostics if each.severity == "warning"]
    firsts = {each.code: each for each in reversed(warnings)}
    lines = []
    for code, count in Counter(each.code for each in warnings).items():
        first = firsts[code]
        file = "" if first.file == solution else f"{first.file} "
        more = f" (and {count - 1:,} more)" * (count > 1)
        lines.append(f"{file}line {first.line}: {first.message} [{code}]{more}")
    return tuple(lines)
