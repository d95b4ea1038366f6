"""Statements as the text of a kernel."""

from functools import lru_cache

import numpy as np

from vsm.arch.formats import SINGLE
from vsm.arch.statements import Expression, Statement, Step
from vsm.syntax.printer import expression_text, statement_text

_SMALL = 1 << 16


@lru_cache(maxsize=1 << 10)
def _literal(word: int) -> str:
    """As a reader would write it."""
    signed = word - (word >> 31 << 32)
    if abs(signed) < _SMALL:
        return f'i"{signed}"'
    is_normal = 0 < SINGLE.split(word)[1] < SINGLE.top
    return f'f"{np.uint32(word).view(np.float32)!s}"' if is_normal else f'ui"{word:#x}"'


def expression(own: Expression) -> str:
    text = expression_text(own)
    if own.opcode.name != "imm":
        return text
    head, _, rest = text.split(" ", 2)
    return f"{head} {_literal(own.value)} {rest}"


def statement(own: Statement) -> str:
    if isinstance(own, Step) and not own.idle:
        return "; ".join(map(expression, own.expressions))
    return statement_text(own)
