"""How the front ends read a file that may have named values.

To be run or debugged, such a file gets memory and nops in its own order, and so keeps its lines.
Its score is that of `vsm optimize`'s output. A plain file imports nothing of the optimiser.
"""

from functools import partial
from typing import TYPE_CHECKING

from vsm.arch import PLACES
from vsm.assembler.program import Program, Reader, translate
from vsm.syntax.shapes import parse_shapes
from vsm.text import source as files
from vsm.text.clock import Tick
from vsm.text.diagnostics import AssemblyError, Diagnostic, RunError
from vsm.text.listing import Listing
from vsm.text.names import has_names, names_of
from vsm.text.progress import progress
from vsm.text.source import Source

if TYPE_CHECKING:  # only a testcase needs numpy
    from vsm.judge.testcase import Options, Testcase
    from vsm.judge.verdict import Verdict


def read(
    source: Source, tick: Tick | None = None, testcase: "Testcase | None" = None
) -> tuple[Listing, list[Diagnostic]]:
    """A `Reader`. Names keep clear of the outputs of `testcase`."""
    if not has_names(source.text):
        return parse_shapes(source, tick)
    from vsm.optimizer.in_order import in_order

    return in_order(source, testcase), []


def reader_for(testcase: "Testcase") -> Reader:
    return partial(read, testcase=testcase)


def assemble(text: str, name: str, check: bool = True) -> Program:
    with progress("assembling") as tick:
        return translate(Source(text, name), "flat", check, tick, reader=read)


def load(path: files.Path, mode: str = "flat", check: bool = True) -> Program:
    """Source or machine code, as `vsm.load` reads it."""
    from vsm.assembler import machinecode  # the judge starts without it

    data = files.read_bytes(path)
    with progress("assembling") as tick:
        return machinecode.from_bytes(data, files.display_name(path), mode, check, tick, read)


def unoptimized(listing: Listing) -> list[Diagnostic]:
    """The warning for output in which names have become addresses, if they have."""
    if not (words := names_of(listing.source).words):
        return []
    spans = (f"{PLACES[k].title}[{min(own)}:{max(own) + 1}]" for k, own in sorted(words.items()))
    message = f"the named values overwrite words in {', '.join(spans)}"
    advice = "`vsm optimize` needs fewer steps and less memory, and `--keep` protects a place"
    return [Diagnostic("W15", message, listing.source.name, help=advice, severity="warning")]


class Solution:
    """Source text to be judged, on one testcase or on several with the same places."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self.name = text, name
        self._optimized: str | None = None

    def as_written(self, testcase: "Testcase", options: "Options", tick: Tick | None) -> "Verdict":
        from vsm.judge.testcase import judge

        return judge(testcase, self.text, self.name, options, tick, reader_for(testcase))

    def judge(self, testcase: "Testcase", options: "Options", tick: Tick | None) -> "Verdict":
        """What is wrong is found as it is written. Only a right solution is optimised."""
        from vsm.judge.testcase import judge
        from vsm.judge.verdict import REJECTED, Verdict

        written = self.as_written(testcase, options, tick)
        if not (written and has_names(self.text)):
            return written
        try:
            text = self._optimized = self._optimized or self._optimize(testcase, options, tick)
        except (AssemblyError, RunError) as error:
            return Verdict(REJECTED, None, 0, error.diagnostics)
        verdict = judge(testcase, text, f"{self.name}, optimised", options, tick)
        note = Diagnostic(
            "W14",
            "the file has named values, so the score is that of `vsm optimize`'s output",
            self.name,
            help="a contest rejects names: submit what `vsm optimize"
            f"{' --hardware' * options.hardware}` makes of it with this testcase",
            severity="warning",
        )
        errors = [each for each in verdict.diagnostics if each.severity == "error"]
        verdict.diagnostics = (note, *written.diagnostics, *errors)
        return verdict

    def _optimize(self, testcase: "Testcase", options: "Options", tick: Tick | None) -> str:
        from vsm.optimizer.optimize import Request, shortened

        request = Request(testcase, hardware=options.hardware)
        return shortened(Source(self.text, self.name), request, tick)[0]
