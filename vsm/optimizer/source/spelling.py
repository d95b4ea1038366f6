"""Statements in as few bytes as we can spell them, for the tie-break of the contest."""

import struct
from collections.abc import Iterator
from functools import lru_cache

from vsm.arch import FORWARDS
from vsm.arch.chip import BUS_WORDS
from vsm.arch.statements import NOWRITE, Expression, Operand, Statement, Step
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.liveness import has_explicit_forwarding, may_be_invalid
from vsm.optimizer.analysis.regions import accesses
from vsm.optimizer.form import Block
from vsm.syntax.parse import parse_line
from vsm.syntax.printer import expression_text, statement_text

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


def _text(expression: Expression) -> str:
    words = expression_text(expression).split()
    if len(words) > 1 and '"' in words[1]:
        words[1] = _literal(expression.value)
    return " ".join(words)


def terse_text(statement: Statement) -> str:
    if isinstance(statement, Step) and statement.repeat == 1:
        return ";".join(map(_text, statement.expressions))
    return statement_text(statement)


def with_t_for_nowrite(block: Block, keeps_t: bool) -> Block:
    """If nothing needs T, one `$nowrite` of each step becomes the shorter `$t`."""
    program = each_lowered(block.statements)
    uses_t = any(each.space == "t" for each in accesses(program))
    if keeps_t or uses_t or not has_explicit_forwarding(program):
        return block
    invalid, statements = may_be_invalid(program), list(block.statements)
    for index, step in enumerate(statements):
        parts = list(step.expressions) if isinstance(step, Step) else []
        for position, each in enumerate(parts):
            idle = each.unit in FORWARDS and each.outputs[0].place == NOWRITE.place
            if idle and (index, each.unit) not in invalid:
                parts[position] = each._replace(outputs=(_T,))
                statements[index] = Step(tuple(parts))
                break
    return block._replace(statements=statements)
