"""What is known of one version of a file, be it source, machine code or a testcase."""

from collections.abc import Sequence
from typing import NamedTuple

from vsm import named
from vsm.assembler import machinecode
from vsm.assembler.lint import diagnose
from vsm.assembler.program import listing_of
from vsm.lsp.document import Document
from vsm.syntax.parse import parse
from vsm.text.diagnostics import Diagnostic, Error, counted
from vsm.text.listing import Listing
from vsm.text.names import has_names
from vsm.text.source import INSERTION_MARKER, Source


class Settings(NamedTuple):
    """The options of `vsm check`."""

    mode: str
    hardware: bool


class Findings(NamedTuple):
    document: Document
    diagnostics: Sequence[Diagnostic]
    listing: Listing | None = None  # a testcase has none, nor has a file that cannot be read
    is_source: bool = False
    has_names: bool = False  # then it is input for `vsm optimize`, and may lack its nops

    @property
    def score(self) -> str:
        """In words, or nothing for a file without instructions."""
        steps, moves = self.listing.sizes() if self.listing else (0, 0)
        parts = f": {counted(steps, 'step')}, {counted(moves, 'MV')}" * bool(moves)
        rejected = any(each.severity == "error" for each in self.diagnostics)
        remark = " (rejected)" if rejected else " before `vsm optimize`" * self.has_names
        return f"score {steps + moves:,}{parts}{remark}" * bool(steps + moves)


def analyse(document: Document, settings: Settings) -> Findings:
    try:
        source = Source(document.text, document.uri)
        if f"\n{INSERTION_MARKER}" in f"\n{source.text}":
            return Findings(document, _testcase_warnings(source))
        if machinecode.is_machine_code(source):
            return Findings(document, (), listing_of(machinecode.read_asm(source)))
    except Error as error:
        return Findings(document, error.diagnostics)
    found = diagnose(source.text, source.name, settings.mode, settings.hardware, reader=named.read)
    return Findings(document, found, parse(source, names=True)[0], True, has_names(source.text))


def _testcase_warnings(source: Source) -> list[Diagnostic]:
    from vsm.judge import blocks  # only a testcase needs numpy
    from vsm.judge.testcase import Options, Testcase, suffix_program

    suffix_program(Testcase(source.text, source.name), Options())
    return list(blocks.inconsistencies(source))
