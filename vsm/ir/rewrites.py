"""Expressions that give the same bits as others. Only here does a rewrite choose an opcode."""

from vsm import isa
from vsm.isa.statements import Expression, Operand


def copy(source: Operand, outputs: tuple[Operand, ...]) -> Expression:
    """All four words of the bus, through the ALU."""
    return Expression(isa.opcode("lpassa"), (source,), outputs)
