"""A file with named values as a legal program in its own order, for running and debugging.

Each name gets a memory as in the optimiser, and nothing is forwarded, moved or dropped. So every
statement keeps its line. Nops are added, and copies where two inputs would meet at one port.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from vsm.arch.statements import NO_SPAN, Operand, Statement, Step, is_padding
from vsm.ir.stream import each_lowered
from vsm.optimizer.allocation.declarations import declared
from vsm.optimizer.allocation.linear_scan import Allocation, allocated, with_addresses
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.names import MARK, as_spelt
from vsm.optimizer.analysis.regions import BANKS, Range
from vsm.optimizer.block import BROKEN_DAR_RUN
from vsm.optimizer.form import Block
from vsm.optimizer.scheduling.padding import padded
from vsm.optimizer.source import printing
from vsm.optimizer.source.reading import File, located_in, read
from vsm.syntax.printer import statement_text
from vsm.text.diagnostics import AssemblyError, Diagnostic, blaming
from vsm.text.listing import Listing
from vsm.text.names import NamedSource, Names, has_names
from vsm.text.source import Source

if TYPE_CHECKING:
    from vsm.judge.testcase import Testcase


def _kept(block: Block, testcase: "Testcase | None") -> Sequence[Range]:
    if testcase is None:
        return ()
    from vsm.optimizer.source.live_out import of_testcase  # only a testcase needs numpy

    with blaming(testcase.name):
        return of_testcase(testcase, each_lowered(block.statements))


def _lasting(plan: Allocation, end: int) -> Allocation:
    """Where a memory has room, no value takes over another's place, so a debugger can show both."""
    values = dict(plan.values)
    for memory in BANKS:
        own = [each for each in values.values() if each.home == memory]
        if sum(each.size for each in own) <= len(plan.space[memory]):
            values |= {each.name: replace(each, last=end) for each in own}
    return plan._replace(values=values)


def _is_added(step: Step) -> bool:
    return step.expressions[0].span == NO_SPAN


def _sides(step: Step) -> Iterator[tuple[Operand, ...]]:
    for expression in step.expressions:
        yield from (expression.inputs, expression.outputs)


def _as_written(placed: Step, written: Step) -> tuple[Step, list[tuple[Operand, str]]]:
    """With the spans of the user's operands, and the name that each operand stands for.

    A second output that doubles a value has no operand of its own in the source.
    """
    sides, names = [], []
    for own, spelt in zip(_sides(placed), _sides(written), strict=True):
        doubled = [each for each in spelt if each.name][:1] * (len(own) - len(spelt))
        pairs = list(zip(own, [*spelt, *doubled], strict=True))
        sides.append(tuple([new._replace(span=old.span) for new, old in pairs]))
        names += [(new, old.name) for new, old in pairs if old.name]
    expressions = tuple(
        each._replace(inputs=inputs, outputs=outputs)
        for each, inputs, outputs in zip(placed.expressions, sides[::2], sides[1::2], strict=True)
    )
    return (Step(expressions) if names else placed), names


class _Recorder:
    """Takes the finished statements in their order."""

    def __init__(self) -> None:
        self.names, self.step = Names(), 0

    def pause(self, nop: Step) -> None:
        self.names.added[self.step] = f"{statement_text(nop)}  # added"
        self.step += nop.repeat

    def work(self, placed: Step, named: Step, written: Step) -> Step:
        """`named` is the step before it got addresses, and `written` the user's on that line."""
        operands = [*placed.inputs(), *placed.outputs()]
        inner = [each.name for each in (*named.inputs(), *named.outputs())]
        if _is_added(placed):
            name = max(map(as_spelt, inner), key=len)  # a temporary is spelt `%`
            self.names.added[self.step] = f"lpassa {name} {name}  # added copy"
            spelt = [(each, name) for each in operands]
        else:
            placed, spelt = _as_written(placed, written)
        for operand, name in spelt:
            self.names.operands[self.step, operand.place, operand.address] = name
        for operand, own in zip(placed.outputs(), named.outputs(), strict=True):
            for word in (
                x + k for x in operand.addresses for k in range(operand.length) if own.name
            ):
                self.names.words.setdefault(operand.place, {}).setdefault(word, []).append(
                    self.step
                )
            if len(name := as_spelt(own.name)) > 1 and not own.name.endswith(MARK):
                write = self.step, operand._replace(mask=None)
                self.names.writes.setdefault(name, []).append(write)
        self.step += placed.repeat
        return placed


def _finished(file: File, testcase: "Testcase | None") -> tuple[Block, Block]:
    """With all its copies; and then with addresses and nops too."""
    source = file.listing.source
    with located_in(source):
        block = declared(file.block)
        block, plan = allocated(block, Constraints(_kept(block, testcase)))
    finished = padded(with_addresses(block, _lasting(plan, len(block.statements))))
    if finished is None:
        problem = BROKEN_DAR_RUN
        raise AssemblyError(
            Diagnostic(problem.code, problem.message, source.name, help=problem.help)
        )
    return block, finished


def in_order(source: Source, testcase: "Testcase | None" = None) -> Listing:
    """Its source is a `NamedSource`. An added nop has the line before it. Raises AssemblyError."""
    file = read(source, names=True)
    block, finished = _finished(file, testcase)
    written = dict(zip(file.listing.lines, file.listing.statements, strict=True))
    named = (each for each in block.statements if not is_padding(each))
    recorder, statements, lines = _Recorder(), list[Statement](), list[int]()
    for statement, note in zip(finished.statements, finished.notes, strict=True):
        lines.append(note.lines[0] if note.lines else lines[-1])
        if isinstance(statement, Step) and is_padding(statement):
            recorder.pause(statement)
        elif isinstance(before := next(named), Step):
            spelt = written[lines[-1]]
            assert isinstance(statement, Step)
            assert isinstance(spelt, Step)
            statement = recorder.work(statement, before, spelt)
        statements.append(statement)
    return Listing(statements, lines, NamedSource(source, recorder.names))


def without_names(source: Source) -> Source:
    """The same program as plain text. Its first comment lists the memory that the names took."""
    if not has_names(source.text):
        return source
    from vsm.optimizer.source import live_out  # it needs numpy

    file = read(source, names=True)
    block, finished = _finished(file, None)
    kept = live_out.by_default(each_lowered(block.statements))
    taken = ", ".join(live_out.taken(each_lowered(finished.statements), kept))
    head = f"# Named values overwrite {taken}\n" * bool(taken)
    return Source(head + printing.rearranged(file, finished), source.name)
