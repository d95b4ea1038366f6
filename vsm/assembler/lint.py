"""Every error and warning of a program, without running it."""

from collections.abc import Iterable
from itertools import islice

from vsm.arch.shapes import templates
from vsm.arch.statements import Statement
from vsm.assembler.program import Reader, in_order, program_of, word_kind
from vsm.ir.stream import stream
from vsm.rules.faults import sure_faults
from vsm.rules.races import missing_waits
from vsm.rules.unwritten import unwritten_reads
from vsm.syntax import caveats
from vsm.syntax.expectations import overlooked
from vsm.syntax.shapes import parse_shapes
from vsm.text import limits
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, Error
from vsm.text.progress import progress
from vsm.text.source import Source


def check(
    source: str, *, name: str = "<source>", mode: str = "flat", hardware: bool = False
) -> list[Diagnostic]:
    """All problems of VSM source text, in the order of their lines.

    `hardware` adds warnings for what passes on the vendor's emulator and fails on a board,
    and for what the vendor's tools allow but their manual forbids.
    """
    with progress("checking") as tick:
        return diagnose(source, name, mode, hardware, tick=tick)


def diagnose(
    text: str,
    name: str,
    mode: str,
    hardware: bool,
    inputs: Iterable[Statement] = (),
    tick: Tick | None = None,
    reader: Reader = parse_shapes,
) -> list[Diagnostic]:
    """`inputs` are the data lines of a testcase, whose addresses count as written."""
    try:
        source = Source(text, name)
        kind = word_kind(mode)
        listing, problems = reader(source, tick)
        found = list(program_of(listing, problems, kind, tick=tick).warnings)
    except Error as error:
        return list(error.diagnostics)
    program = stream(templates(listing.statements))
    finders: list[Iterable[Diagnostic]] = [sure_faults(listing, program, tick), overlooked(source)]
    if hardware:
        finders += (
            missing_waits(listing, program, tick),
            unwritten_reads(listing, program, inputs, tick),
            caveats.warnings(listing, [caveats.FORBIDDEN], once=True),
        )
    for finder in finders:
        found += islice(finder, limits.ERRORS)
    return in_order(found, name)
