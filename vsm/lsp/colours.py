"""Semantic tokens. Each has a standard type, and its kind of word as a modifier."""

from functools import lru_cache
from itertools import chain

from lsprotocol import types

from vsm.lsp.document import Document
from vsm.lsp.positions import common_ends, margin, units
from vsm.lsp.words import COLOURED, COLOURS
from vsm.text import limits

_TYPES = list(dict.fromkeys(each.semantic for each in COLOURS))
LEGEND = types.SemanticTokensLegend(_TYPES, [each.name for each in COLOURS])
_CLASSES = {each.name: (_TYPES.index(each.semantic), 1 << k) for k, each in enumerate(COLOURS)}
# A request for the whole of a longer file gets this many lines. A range may lie anywhere.
MOST_LINES = 20_000

# For each line with tokens: the lines since the last such, and the numbers that follow that one.
Rows = list[tuple[int, tuple[int, ...]]]


@lru_cache(maxsize=1 << 15)
def _numbers(line: str, encoding: str, indent: int) -> tuple[int, ...]:
    numbers: list[int] = []
    previous = 0
    for match in COLOURED.finditer(line, 0, limits.STATEMENT_CHARACTERS):
        step = units(line[previous : match.start()], encoding) + (0 if numbers else indent)
        numbers += 0, step, units(match[0], encoding), *_CLASSES[match.lastgroup or ""]
        previous = match.start()
    return tuple(numbers[1:])


def rows(document: Document, first: int = 0, stop: int = MOST_LINES) -> Rows:
    """Of these lines, which count from 0."""
    found, previous = [], 0
    for index, line in enumerate(document.lines[first : min(stop, first + MOST_LINES)], first):
        if numbers := _numbers(line, document.encoding, 0 if index else margin(document, 1)):
            found.append((index - previous, numbers))
            previous = index
    return found


def flat(found: Rows) -> list[int]:
    return list(chain.from_iterable((lines, *numbers) for lines, numbers in found))


def change(old: Rows, new: Rows) -> types.SemanticTokensEdit:
    head, tail = common_ends(old, new, min(len(old), len(new)))
    start = sum(1 + len(numbers) for _, numbers in old[:head])
    gone, come = (flat(each[head : len(each) - tail]) for each in (old, new))
    return types.SemanticTokensEdit(start, len(gone), come)
