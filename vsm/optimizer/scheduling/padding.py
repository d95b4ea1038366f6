"""The nops of a block whose order is settled."""

from vsm.arch.statements import Statement, Step, is_padding
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.gaps import least_padding
from vsm.optimizer.form import NO_NOTE, Block, Note
from vsm.syntax.parse import NOP


def nops(count: int) -> Step:
    return NOP if count == 1 else Step(NOP.expressions, count)


def padded(block: Block) -> Block | None:
    """With the fewest nops that make it legal. None if one would break a run of `l2bmdars`."""
    padding = least_padding(each_lowered(block.statements))
    if padding is None:
        return None
    statements: list[Statement] = []
    notes: list[Note] = []
    goes = []
    for index, (statement, note) in enumerate(zip(block.statements, block.notes, strict=True)):
        if index in padding:
            statements.append(nops(padding[index]))
            notes.append(NO_NOTE)
            goes.append(False)
        statements.append(statement)
        notes.append(note)
        goes.append(is_padding(statement))
    groups = ([] if old else [each] for each, old in zip(statements, goes, strict=True))
    return Block(statements, notes, block.below).replaced(groups)
