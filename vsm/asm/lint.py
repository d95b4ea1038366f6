"""Every error and warning of a program, without running it."""

from collections.abc import Iterable
from itertools import islice

from vsm.asm import caveats
from vsm.asm.faults import sure_faults
from vsm.asm.hardware import hardware_warnings
from vsm.asm.parse import parse
from vsm.asm.program import in_order, translate
from vsm.core import limits
from vsm.core.diagnostics import Diagnostic, Error
from vsm.core.source import Source
from vsm.core.statements import Statement


def check(
    source: str, *, name: str = "<source>", mode: str = "flat", hardware: bool = False
) -> list[Diagnostic]:
    """All problems of VSM source text, in the order of their lines.

    `hardware` adds warnings for what passes on the vendor's emulator and fails on a board,
    and for what the vendor's tools allow but their manual forbids.
    """
    return diagnose(source, name, mode, hardware)


def diagnose(
    text: str, name: str, mode: str, hardware: bool, inputs: Iterable[Statement] = ()
) -> list[Diagnostic]:
    """`inputs` are the data lines of a testcase, whose addresses count as written."""
    try:
        source = Source(text, name)
        found = list(translate(source, mode).warnings)
    except Error as error:
        return list(error.diagnostics)
    listing, _ = parse(source)
    found += islice(sure_faults(listing), limits.ERRORS)
    if hardware:
        found += hardware_warnings(listing, inputs)
        found += islice(caveats.warnings(listing, [caveats.FORBIDDEN]), limits.ERRORS)
    return in_order(found, name)
