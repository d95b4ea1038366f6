"""Diagnostics and their fixes, in the terms of the protocol."""

from collections.abc import Iterator

from lsprotocol import types

from vsm.lsp import fixes
from vsm.lsp.document import Document
from vsm.lsp.positions import edit, span
from vsm.text.diagnostics import Diagnostic, Label, printable

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


def _range(document: Document, label: Label) -> types.Range:
    return span(document, label.line, label.start, label.end)


def main_end(document: Document, found: Diagnostic) -> types.Diagnostic:
    first, *causes = fixes.labels(document, found)
    related = [
        types.DiagnosticRelatedInformation(
            types.Location(document.uri, _range(document, each)), printable(each.message)
        )
        for each in causes
    ]
    return types.Diagnostic(
        _range(document, first),
        fixes.message(found),
        _SEVERITIES[found.severity],
        found.code,
        source="vsm",
        related_information=related or None,
    )


def ends(document: Document, found: Diagnostic) -> Iterator[types.Diagnostic]:
    """The problem, then a hint at each cause, since few editors mark related information."""
    yield main_end(document, found)
    for cause in found.labels[1:]:
        message = printable(f"{cause.message}; see line {found.line}")
        hint = types.DiagnosticSeverity.Hint
        yield types.Diagnostic(_range(document, cause), message, hint, found.code, source="vsm")


def edits(document: Document, found: Diagnostic) -> Iterator[tuple[str, types.TextEdit]]:
    """The title and the edit of each fix."""
    for fix in fixes.fixes(document, found):
        where = span(document, fix.line, fix.start, fix.end)
        yield fix.message, edit(document, where, fix.replacement)
