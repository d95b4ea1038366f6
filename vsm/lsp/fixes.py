"""What an editor says of a diagnostic, and the edits that it offers."""

import re
from collections.abc import Iterator
from dataclasses import replace

from vsm.lsp.document import Document
from vsm.syntax.parse import parse_line
from vsm.text.diagnostics import Diagnostic, Fix, Label, printable, quoted
from vsm.text.source import code_of

# Advice that ends in the text to write, as opposed to an example.
_SPELLINGS = re.compile(r"(?:mean|write|with|letter:|case:|MAU:) (`.*`\??|a plain space)$")


def labels(document: Document, found: Diagnostic) -> tuple[Label, ...]:
    """A problem of the whole file stands on its first line."""
    return found.labels or (Label(1, 0, len(document.line(1)), "", ""),)


def message(found: Diagnostic) -> str:
    """With any help on a second line."""
    note = found.labels[0].message if found.labels else ""
    parts = found.message + f" ({note})" * bool(note), found.help
    return "\n".join(map(printable, filter(None, parts)))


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


def fixes(document: Document, found: Diagnostic) -> Iterator[Fix]:
    """The cheapest first."""
    for fix in found.fixes or _respellings(found):
        text, line = fix.replacement, document.line(fix.line)
        if text.endswith("\n"):  # a new line is indented like the one that it precedes
            text = line[: len(line) - len(line.lstrip())] + text
        yield replace(fix, message=fix.message[:1].upper() + fix.message[1:], replacement=text)
