"""The machine form: a block of typed statements, on named values and fixed addresses.

A block has its sequential meaning: each statement sees the results of all before it. So it needs
no nops, and a named value (a virtual register, `%x`) needs no memory. A block is *finished* when it
has no names and all its nops; then it assembles as it stands.

    imm f"0.5" %half                              imm f"0.5" $nowrite
    fvmul $lm0v %half %x        is finished as    fvmul $lm0v $aluf $nowrite
    fvadd %x $lr0v $ln0v                          fvadd $mauf $lr0v $ln0v
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from vsm import arch
from vsm.arch import REACH
from vsm.arch.statements import Expression, Move, Operand, Statement, Step
from vsm.rules import sequence
from vsm.syntax.parse import NOP, parse_line
from vsm.syntax.printer import statement_text
from vsm.text.diagnostics import Diagnostic, Problem, quoted
from vsm.text.listing import Listing
from vsm.text.source import Source

_NOFORWARD = Expression(arch.opcode(arch.NOFORWARD))


class Note(NamedTuple):
    """What travels with a statement."""

    above: tuple[str, ...] = ()  # comments and blank lines
    beside: str = ""  # a comment, with its `#`
    lines: tuple[int, ...] = ()  # where its parts come from; none for an inserted nop

    @property
    def comments(self) -> tuple[str, ...]:
        return (*self.above, self.beside) if self.beside else self.above


NO_NOTE = Note()


def merged_note(notes: Sequence[Note]) -> Note:
    """For statements that come to share a step."""
    if len(notes) == 1:
        return notes[0]
    return Note(
        tuple(line for each in notes for line in each.above),
        " ".join(each.beside for each in notes if each.beside),
        tuple(dict.fromkeys(line for each in notes for line in each.lines)),
    )


class Block(NamedTuple):
    statements: list[Statement]
    notes: list[Note]  # one for each statement
    below: tuple[str, ...] = ()  # comments after the last statement

    @classmethod
    def of(cls, statements: Iterable[Statement]) -> "Block":
        found = list(statements)
        return cls(found, [NO_NOTE] * len(found))

    @property
    def words(self) -> int:
        return sum(x.repeat if type(x) is Step else type(x) is Move for x in self.statements)

    def replaced(self, groups: Iterable[Sequence[Statement]]) -> "Block":
        """With a group in the place of each statement. One that goes hands on its comments."""
        statements: list[Statement] = []
        notes: list[Note] = []
        orphans: list[str] = []
        for group, note in zip(groups, self.notes, strict=True):
            if not group:
                orphans += note.comments
                continue
            statements += group
            notes.append(note._replace(above=(*orphans, *note.above)) if orphans else note)
            if len(group) > 1:
                notes += [Note(lines=note.lines)] * (len(group) - 1)
            orphans.clear()
        return Block(statements, notes, (*orphans, *self.below))

    def text_lines(self, spell: Callable[[Statement, Note], str]) -> list[str]:
        lines: list[str] = []
        for statement, note in zip(self.statements, self.notes, strict=True):
            code = spell(statement, note)
            lines += (*note.above, f"{code}  {note.beside}" if note.beside else code)
        return [*lines, *self.below]

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self.text_lines(lambda x, _: statement_text(x)))


class BlockError(Exception):
    """What is wrong with one statement of a block."""

    def __init__(self, problem: Problem, note: Note) -> None:
        super().__init__(f"{problem.code}: {problem}")
        self.problem = problem
        self.line = note.lines[0] if note.lines else 0


def packed(expressions: Sequence[Expression], holds: bool = False) -> Step:
    """One step of these; a nop if none does any work. `holds`: it has `noforward`."""
    if any(each.unit in arch.WORKING_UNITS for each in expressions):
        return Step((*expressions, _NOFORWARD) if holds else tuple(expressions))
    waits = [each for each in expressions if each.unit == arch.WAIT]
    return Step((*NOP.expressions, *waits)) if waits else NOP


def with_operands(statement: Statement, change: Callable[[Operand, bool], Operand]) -> Statement:
    """A step with each operand changed, given whether it is written. Inputs are asked for first."""
    if not isinstance(statement, Step):
        return statement
    inputs = [tuple([change(x, False) for x in each.inputs]) for each in statement.expressions]
    expressions = tuple(
        each._replace(inputs=new, outputs=tuple([change(x, True) for x in each.outputs]))
        for each, new in zip(statement.expressions, inputs, strict=True)
    )
    return statement if expressions == statement.expressions else Step(expressions)


def check_spaced(listing: Listing) -> list[Diagnostic]:
    """What the rules say of these statements if every nop that they could need is given."""
    pause = Step(NOP.expressions, REACH)
    spaced = [each for statement in listing.statements for each in (statement, pause)]
    return sequence.check(Listing(spaced, [n for n in listing.lines for _ in "ab"], listing.source))


def verify(block: Block, finished: bool = False) -> None:
    """Raises BlockError at the first statement that breaks a rule. It is slow, and for tests."""
    written: dict[str, str] = {}  # each name, and one that source text could have
    texts = []

    def as_in_source(operand: Operand, writes: bool) -> Operand:
        name = operand.name
        if name and finished:
            raise Problem("X3", f"the named value {quoted(name)} has no memory yet")
        if name and not writes and name not in written:
            raise Problem("X4", f"{quoted(name)} is read before it is written")
        plain = written.setdefault(name, f"%{len(written)}")
        return operand._replace(name=plain, addresses=()) if name else operand

    for statement, note in zip(block.statements, block.notes, strict=True):
        try:
            texts.append(statement_text(with_operands(statement, as_in_source)))
            for problem in parse_line(texts[-1]).problems:  # the parser knows each operand's rules
                raise problem
        except Problem as problem:
            raise BlockError(problem, note) from None
    listing = Listing(block.statements, [*range(1, len(texts) + 1)], Source("\n".join(texts)))
    for each in (sequence.check if finished else check_spaced)(listing):
        if each.severity == "error":
            raise BlockError(Problem(each.code, each.message), block.notes[each.line - 1])
