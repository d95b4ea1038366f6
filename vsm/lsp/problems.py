"""Diagnostics and their fixes, in the terms of the protocol."""

import re
from collections.abc import Iterator

from lsprotocol import types

from vsm.lsp.document import Document
from vsm.syntax.parse import parse_line
from vsm.text.diagnostics import Diagnostic, Fix, Label, printable, quoted
from vsm.text.source import code_of

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
# Advice that ends in the text to write, as opposed to an example.
_SPELLINGS = re.compile(r"(?:mean|write|with|letter:|case:|MAU:) (`.*`\??|a plain space)$")


def _range(document: Document, label: Label) -> types.Range:
    return document.range(label.line, label.start, label.end)


def main_end(document: Document, found: Diagnostic) -> types.Diagnostic:
    """A problem of the whole file stands on its first line."""
    first, *causes = found.labels or [Label(1, 0, len(document.line(1)), "", "")]
    message = found.message + f" ({first.message})" * bool(first.message)
    related = [
        types.DiagnosticRelatedInformation(
            types.Location(document.uri, _range(document, each)), printable(each.message)
        )
        for each in causes
    ]
    return types.Diagnostic(
        _range(document, first),
        "\n".join(map(printable, filter(None, (message, found.help)))),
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


def _mends(fix: Fix, text: str) -> bool:
    """Whether the parser then has no complaint about the new text."""
    end = fix.start + len(fix.replacement)
    problems = parse_line(text[: fix.start] + fix.replacement + text[fix.end :]).problems
    return all(
        each.span and (each.span[1] <= fix.start or each.span[0] >= end) for each in problems
    )


def _respellings(found: Diagnostic) -> Iterator[Fix]:
    """The spellings that the help of a syntax error offers, if they mend the line."""
    offered = _SPELLINGS.search(found.help)
    if not (offered and found.labels and parse_line(found.labels[0].text).problems):
        return
    label = found.labels[0]
    marked, code = label.text[label.start : label.end], code_of(label.text).rstrip()
    for spelling in re.findall("`([^`]*)`", offered[1]) or [" "]:
        # A suggested name leaves out what follows it: an address, or the suffix of a mnemonic.
        name = re.match(r"\$[a-z]+" if spelling[:1] == "$" else "[a-z0-9]+", marked)
        spans = [(label.start, label.start + name.end())] if name else []
        spans.append((label.start, label.end))
        if spelling == code.strip().lower():
            spans = [(len(code) - len(spelling), len(code))]
        title = f"write {'a plain space' if spelling == ' ' else quoted(spelling)}"
        tried = (Fix(title, label.line, *span, spelling) for span in spans)
        if fix := next((each for each in tried if _mends(each, label.text)), None):
            yield fix


def fixes(document: Document, found: Diagnostic) -> Iterator[tuple[str, types.TextEdit]]:
    """The title and the edit of each, the cheapest first."""
    for fix in found.fixes or _respellings(found):
        text, line = fix.replacement, document.line(fix.line)
        if text.endswith("\n"):  # a new line is indented like the one that it precedes
            text = line[: len(line) - len(line.lstrip())] + text
        title = fix.message[:1].upper() + fix.message[1:]
        yield title, document.edit(document.range(fix.line, fix.start, fix.end), text)
