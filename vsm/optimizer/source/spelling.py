"""A program in as few bytes as we can spell it. The contest counts no comment, so those stay."""

import struct
from collections.abc import Iterator
from functools import lru_cache

from vsm.arch import FORWARDS
from vsm.arch.chip import BUS_WORDS
from vsm.arch.statements import NOWRITE, Expression, Move, Operand, Step
from vsm.ir.ops import Kind
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.liveness import has_explicit_forwarding, may_be_invalid
from vsm.optimizer.analysis.regions import accesses
from vsm.syntax.parse import parse, parse_line
from vsm.syntax.printer import expression_text, statement_text
from vsm.text.source import Source, comment_of

_T = Operand("t", BUS_WORDS)
_SINGLE_DIGITS = 9


def _literals(word: int) -> Iterator[str]:
    single, signed = struct.unpack("f", struct.pack("I", word))[0], word - (word >> 31 << 32)
    yield from (f'i"{signed}"', f'ui"{word}"', f'i"{signed:#x}"')
    if word >> 16 == word & 0xFFFF:
        yield f's"{signed >> 16}"'
    for digits in range(1, _SINGLE_DIGITS + 1):
        plain = f"{single:.{digits}g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
        yield f'f"{plain.replace("0.", ".", plain.lstrip("-").startswith("0."))}"'


@lru_cache(maxsize=1 << 10)
def _literal(word: int) -> str:
    def gives_it(text: str) -> bool:
        step, problems = parse_line(f"imm {text} $t")
        found = step.expressions[0] if isinstance(step, Step) and not problems else None
        return found is not None and found.value == word and not found.caveats

    return min(filter(gives_it, _literals(word)), key=len)


def _text(expression: Expression, literal: bool) -> str:
    words = expression_text(expression).split()
    if literal and '"' in words[1]:
        words[1] = _literal(expression.value)
    return " ".join(words)


def shortest(text: str, keeps_t: bool) -> str:
    """If nothing needs T, it takes the place of `$nowrite`."""
    source = Source(text)
    listing = parse(source)[0]
    program, lines = each_lowered(listing.statements), list(source.lines)
    t_is_free = not keeps_t and all(each.space != "t" for each in accesses(program))
    t_is_free, invalid = t_is_free and has_explicit_forwarding(program), may_be_invalid(program)
    for index, (lowered, number) in enumerate(zip(program, listing.lines, strict=True)):
        line = source.line(number)
        statement, spare = parse_line(line).content, t_is_free
        literals = [op.unit for op in lowered.ops if op.kind == Kind.LITERAL]
        if isinstance(statement, Step) and statement.repeat == 1:
            parts = []
            for each in statement.expressions:
                idle = each.unit in FORWARDS and each.outputs[0].place == NOWRITE.place
                takes = spare and idle and (index, each.unit) not in invalid
                parts.append(
                    _text(each._replace(outputs=(_T,)) if takes else each, each.unit in literals)
                )
                spare &= not takes
            code = ";".join(parts)
        elif isinstance(statement, Step | Move):
            code = statement_text(statement)
        else:
            continue
        lines[number - source.first] = f"{code} {comment_of(line)}".rstrip()
    return "\n".join(lines)
