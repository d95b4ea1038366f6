"""The two ways from blocks to a program: each by itself, or a short kernel as one block."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vsm.arch import REACH
from vsm.arch.statements import Statement, Step
from vsm.assembler.program import assemble
from vsm.compiler.link import padding, text
from vsm.compiler.link.routines import Library, Routine
from vsm.compiler.link.schedule import Line, Scheduler
from vsm.compiler.link.unroll import Instance
from vsm.compiler.tile.form import Section
from vsm.optimizer import block as optimizer
from vsm.optimizer.analysis.regions import Range
from vsm.optimizer.form import Block, Note, verify
from vsm.optimizer.linking import seam_nops
from vsm.optimizer.scheduling.padding import padded
from vsm.syntax.parse import NOP
from vsm.text.clock import Tick
from vsm.text.diagnostics import printable


@dataclass(frozen=True)
class Linked:
    """`owners` has the fused step behind each statement of `text`."""

    text: str
    owners: list[int]

    def __str__(self) -> str:
        return self.text

    def verify(self) -> None:
        assemble(self.text)


class Routines(NamedTuple):
    """The machine form: the blocks in their sequential order, each finished."""

    instances: list[Instance]
    routines: list[Routine]

    @classmethod
    def of(
        cls, instances: list[Instance], library: Library, effort: int, tick: Tick | None = None
    ) -> "Routines":
        routines = []
        for done, instance in enumerate(instances):
            if tick:
                tick(done, len(instances))
            routines.append(library.routine(instance, effort))
        return cls(instances, routines)

    def __str__(self) -> str:
        calls = Counter(self.routines)
        return "".join(
            f"block {number}, {count} calls:\n"
            + "".join(f"  {x}\n" for x in str(routine.code).splitlines())
            for number, (routine, count) in enumerate(calls.items())
        )

    def verify(self) -> None:
        for routine in dict.fromkeys(self.routines):
            verify(routine.code.at(routine.origin), finished=True)


def _lines(block: Block, section: int = 0) -> list[Line]:
    found = []
    for statement, note in zip(block.statements, block.notes, strict=True):
        section = note.lines[0] if note.lines else section
        found.append(
            Line(text.statement(statement) + f"  {note.beside}" * bool(note.beside), section)
        )
    return found


def _prologue(missing: padding.Cells, given: padding.Cells) -> Block:
    block = padded(Block.of(padding.prologue(missing, given)))
    assert block
    block.notes[0] = Note(beside="# what ran before must not show")
    return block


def _linked(lines: Iterable[Line], sections: Sequence[Section], skipped: int) -> Linked:
    """A section's comments stand before its first statement, apart from the `skipped` first."""
    texts, owners, seen = list[str](), list[int](), set[int]()
    for code, number in lines:
        if number not in seen and len(owners) >= skipped:
            seen.add(number)
            texts += (f"# {printable(each)}" for each in sections[number].comments)
        texts.append(code)
        owners.append(sections[number].owner if sections else 0)
    return Linked("\n".join([*texts, ""]), owners)


def by_blocks(
    program: Routines, sections: Sequence[Section], given: padding.Cells | None, tick: Tick | None
) -> Linked:
    """`given` is what the inputs fill, for a board. Without it there is no prologue and no wait."""
    first = []
    if given is not None:
        block = _prologue(padding.unwritten_in_calls(*program), given)
        first = _lines(
            Block([*block.statements, Step(NOP.expressions, REACH)], [*block.notes, Note()])
        )
    lines = Scheduler(*program, waits=given is not None).lines(tick)
    return _linked((*first, *lines), sections, len(first))


def as_one_block(
    instances: Sequence[Instance],
    sections: Sequence[Section],
    live_out: Sequence[Range],
    given: padding.Cells | None,
    options: optimizer.Options,
) -> Linked:
    """The optimiser then forwards from block to block, and overlaps them word by word."""
    statements, notes = list[Statement](), list[Note]()
    for code, addresses, section in instances:
        block = code.at(addresses)
        statements += block.statements
        notes += (note._replace(lines=(section,)) for note in block.notes)
    body, first = optimizer.optimize_block(Block(statements, notes), live_out, (), options), []
    if given is not None:
        block = _prologue(padding.unwritten_in_block(body), given)
        if nops := seam_nops(block, body):
            block = Block([*block.statements, Step(NOP.expressions, nops)], [*block.notes, Note()])
        first = _lines(block) if statements else []
    return _linked((*first, *_lines(body)), sections, len(first))
