"""Which comments of a program are expectations, and which only look like one.

This reads text alone, so that `vsm check` need not import numpy.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from weakref import WeakKeyDictionary

from vsm.text import limits
from vsm.text.diagnostics import Diagnostic, Problem
from vsm.text.source import Source, code_of

FORM = "# expect=[1.0, 2.0] / Float @[0],[1] atol=1e-05"
_EXPECTS = re.compile(r'[#!]\s*expect(?:=|\s*=\s*["\[])')
_GET = re.compile(r"\s*d\s+get")
_LISTS = re.compile(r"[^=]*=\s*\[([^\]]*)\][^@]*+(?:@(\S+))?")
# A word and then values, as in `expected: [1]`, `Expect 3` or `exepct=[1]`.
_LABEL = re.compile(r'\b([A-Za-z]{4,12})\b[\s=:＝]*+(?:["\[({]|[-+]?\.?[0-9]|-?inf\b)')
_ASSIGNS = re.compile(r'[=:]\s*+["\[]|expect=')
# `[1, 2] / Int` under any label, and labels that are ordinary words elsewhere.
_TYPED = re.compile(r'[\]"]\s*+/\s*+[A-Z]\w+|\b(?:values|except)\s*+[=:]\s*+["\[]')
# A machine may run one program thousands of times.
_known = WeakKeyDictionary[Source, tuple[Diagnostic, ...]]()


def expects(comment: str) -> bool:
    return _EXPECTS.match(comment) is not None


def misplaced(comment: str) -> bool:
    """Whether it is an error, on a statement that reads nothing."""
    return comment[1:].lstrip().startswith("expect=")


@lru_cache(maxsize=1 << 10)
def _means_expect(word: str) -> bool:
    """`expect`, a word made from it, or a slip of one key."""
    word = word.lower()
    slips = {word[:k] + word[k + 1 :] for k in range(len(word))} | {word}
    near = {"expect"[:k] + "expect"[k + 1 :] for k in range(6)} | {"expect"}
    return word.startswith("expect") or (word != "except" and not slips.isdisjoint(near))


def _unchecked(comment: str, reads: bool) -> str:
    """Why some of the comment's values are not checked, or nothing."""
    if reads and expects(comment):
        lists = _LISTS.match(comment)
        values = sum(bool(each.strip()) for each in lists[1].split(",")) if lists else None
        if values == 0 or re.match(r'[^=]*=\s*""', comment):
            return "this expectation lists no value"
        if lists and lists[2] and (values or 0) > lists[2].count("["):
            return "the values that lack an index are not checked"
        return ""
    if not reads and not _ASSIGNS.search(comment):
        return ""
    labels = _LABEL.findall(comment)
    if not reads:
        disabled = _GET.match(comment.lstrip("#! "))
        near = any(map(_means_expect, labels)) and not disabled
        return "an expectation is checked only on the line of its `d get`" if near else ""
    if any(map(_means_expect, labels)) or _TYPED.search(comment):
        return "this comment is not checked: an expectation starts with `# expect=[`"
    return ""


def _cause(line: str, ended: bool) -> str:
    code = code_of(line)
    comment, reads = line[len(code) :], _GET.match(code) is not None
    if ended and reads and expects(comment):
        return "this expectation is not checked: the program ends at `quit`"
    return comment and _unchecked(comment, reads)


def _overlooked(source: Source) -> Iterator[Diagnostic]:
    # `_cause` finds nothing in other lines.
    distinct = {x for x in source.lines if "=" in x or ":" in x or "get" in x or "quit" in x}
    quits = {line for line in distinct if "quit" in line and code_of(line).strip() == "quit"}
    doubtful = {line for line in distinct if _cause(line, bool(quits))}
    ended = False
    for number, line in enumerate(source.lines, source.first) if doubtful else ():
        ended = ended or line in quits
        if line in doubtful and (cause := _cause(line, ended)):
            span = len(code_of(line)), len(line)
            problem = Problem("J5", cause, span, f"the form is `{FORM}`")
            yield source.diagnose(number, problem, "warning")


def overlooked(source: Source) -> tuple[Diagnostic, ...]:
    """Warnings for the comments that their author may believe to be checked."""
    if source not in _known:
        _known[source] = tuple(islice(_overlooked(source), limits.ERRORS))
    return _known[source]
