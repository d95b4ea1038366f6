"""What to say of the word under the cursor: its page of `vsm explain`, and what it touches here."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.arch.chip import CYCLES
from vsm.arch.statements import Operand, Step
from vsm.assembler.disassemble import disassemble
from vsm.assembler.machinecode import read_asm
from vsm.ir.effects import cells, extent
from vsm.ir.lower import Lowered
from vsm.ir.ops import Access, Kind
from vsm.ir.spaces import SPACES
from vsm.ir.stream import stream
from vsm.lsp.analysis import Findings
from vsm.lsp.markup import PlainText
from vsm.lsp.words import STATEMENTS
from vsm.syntax import manual
from vsm.text import limits
from vsm.text.diagnostics import Error
from vsm.text.listing import Listing
from vsm.text.source import Source, code_of

_MOST_LINES = 8
_WORD = re.compile(r"^[ \t]*d[ \t]+[a-z]+|[^ \t;]+")  # `d get` is one word
_LOCATION = re.compile(r"(?<=[0-9txy])(?:[ncbmp][0-9]+)+$")
_BY_CYCLE = ("grf", "lm", "l1bm", "l2bm")  # the kinds whose addresses an operand spells
_MOST_RUNS = 4


def _run(first: int, count: int) -> str:
    return f"{first}" if count == 1 else f"{first} to {first + count - 1}"


def _runs(addresses: int) -> str:
    runs = [_run(each.start(), len(each[0])) for each in re.finditer("1+", f"{addresses:b}"[::-1])]
    shown = runs if len(runs) <= _MOST_RUNS else [*runs[: _MOST_RUNS - 1], "...", runs[-1]]
    return ", ".join(shown) or "none: masked"


def _addresses(verb: str, access: Access) -> str:
    unit = "words" if SPACES[access.space].words == 1 else "long words"
    head, index = f"{verb} {PLACES[access.space].title}, {unit}", access.indexing
    if access.agent == "MV":
        return f"{head} {'that the DAR names' if index else _run(*extent(access))}."
    added = ["T" * index.by_t, "the base register" * bool(index.base)] if index else []
    head += "".join(f", plus {each}" for each in added if each)
    rows = (f"- cycle {cycle}: {_runs(each)}" for cycle, each in enumerate(cells(access)))
    return "\n".join([f"{head}:", *rows])


def _touched(lowered: Lowered, start: int) -> Iterator[str]:
    """By the operand that starts at this column."""
    for op in lowered.ops:
        if op.hidden or op.kind == Kind.DATA:
            continue
        for verb, accesses in ("Reads", op.inputs), ("Writes", op.outputs):
            for each in accesses:
                if not (each.operand and each.span[0] == start):
                    continue
                in_cycles = each.operand.kind in _BY_CYCLE and len(each.addresses) == CYCLES
                if in_cycles or each.agent == "MV":
                    yield _addresses(verb, each)


def _named_value(listing: Listing, index: int, start: int) -> Iterator[str]:
    """The lines that make the value, and those that read it."""
    uses = [
        (line, writes, operand)
        for step, line in zip(listing.statements, listing.lines, strict=True)
        if isinstance(step, Step)
        for writes, operands in ((False, step.inputs()), (True, step.outputs()))
        for operand in operands
        if operand.name
    ]
    here = next((x for x in uses if x[0] == listing.lines[index] and x[2].span[0] == start), None)
    values: list[list[tuple[int, bool, Operand]]] = [[]]
    for use in (each for each in uses if here and each[2].name == here[2].name):
        if use[1] and not use[2].mask:  # a masked write keeps the rest of the old value
            values.append([])
        values[-1].append(use)
    own = next((each for each in values if here in each), [])

    def lines(writes: bool) -> str:
        numbers = [str(k) for k in dict.fromkeys(x[0] for x in own if x[1] == writes)]
        text = ", ".join(numbers[:_MOST_LINES]) + " and more" * (len(numbers) > _MOST_LINES)
        return f"line{'s' * (len(numbers) > 1)} {text}" if numbers else "no line"

    yield f"A named value, written by {lines(True)} and read by {lines(False)}."
    yield "`vsm optimize` forwards it, or chooses a memory for it."


def _in_program(analysis: Findings, line: int, word: re.Match[str]) -> Iterator[str]:
    """What only the statement and those before it tell."""
    listing = analysis.listing
    index = bisect_left(listing.lines, line) if listing else 0
    if not listing or listing.lines[index : index + 1] != [line]:
        return
    *earlier, lowered = stream(listing.statements[: index + 1])
    if word[0].lstrip("-")[:1] == "%":
        yield from _named_value(listing, index, word.start())
        return
    yield from dict.fromkeys(_touched(lowered, word.start()))
    for op in lowered.ops:
        span = op.expression.span if op.expression else (0, 0)
        if op.kind == Kind.LITERAL and '"' in word[0] and span[0] < word.start() < span[1]:
            yield f"The words `{' '.join(f'{each:08x}' for each in op.values)}`."
    if lowered.steps and not analysis.has_names and not word.string[: word.start()].strip():
        step = sum(each.steps for each in earlier)
        cycles = _run(CYCLES * step, CYCLES * lowered.steps)
        yield f"Step {_run(step, lowered.steps)}, cycles {cycles}."


def _disassembled(code: str, style: PlainText) -> str:
    try:
        return style.source(disassemble(read_asm(Source(code))).rstrip())
    except Error:  # the diagnostics say why
        return ""


def _pages(code: str, word: re.Match[str]) -> list[manual.Page]:
    text = word[0]
    if text.lstrip("-")[:1] == "$":
        return manual.lookup(_LOCATION.sub("", text) if code.split()[0] == "d" else text)
    if code[: word.start()].rpartition(";")[2].strip() or text.upper() in manual.rules():
        return []
    pages = manual.lookup(text)  # `r` and `c` also name memories
    return [each for each in pages if each.name in STATEMENTS] or [
        each for each in pages if each.name[0] != "$"
    ]


class Hover(NamedTuple):
    text: str
    start: int  # the columns of the word
    end: int


def hover(analysis: Findings, line: int, column: int, style: PlainText) -> Hover | None:
    code = code_of(analysis.document.line(line))[: limits.STATEMENT_CHARACTERS]
    word = next(
        (each for each in _WORD.finditer(code) if each.start() <= column < each.end()), None
    )
    if word is None:
        return None
    if not analysis.is_source and code.split()[0] in ("j", "i", "m"):
        parts = [_disassembled(code, style)]
    else:
        parts = ["\n\n".join(_in_program(analysis, line, word))]
        parts += map(style.page, _pages(code, word))
    codes = {
        each.code: None
        for each in analysis.diagnostics
        if each.line == line and each.labels[0].start <= column < each.labels[0].end
    }
    parts += (style.page(manual.rule_page(each)._replace(examples=())) for each in codes)
    content = style.content(parts)
    return Hover(content, *word.span()) if content else None
