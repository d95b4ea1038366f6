"""What a trace or the debugger runs: a program alone, or a solution in its testcase."""

from bisect import bisect_left
from collections.abc import Collection
from functools import lru_cache
from itertools import accumulate, pairwise

from vsm import named
from vsm.arch import ALU, Opcode
from vsm.arch.statements import DataLine, Expression, Operand, Statement, Step
from vsm.assembler.program import Program, listing_of
from vsm.engine.access import Write
from vsm.engine.engine import Engine, Output
from vsm.engine.hardware import Schedule
from vsm.engine.initial import Initial
from vsm.engine.pruning import Needs
from vsm.engine.shape import WHOLE_CHIP, Shape
from vsm.engine.state import State
from vsm.ir.ops import Op
from vsm.judge import testcase as judging
from vsm.judge.selfcheck import Result, Watcher, run_alone
from vsm.judge.testcase import Options, Testcase
from vsm.judge.verdict import Verdict
from vsm.syntax.parse import parse_line
from vsm.syntax.printer import operand_text, statement_text
from vsm.text.clock import Tick
from vsm.text.diagnostics import Diagnostic, RunError
from vsm.text.listing import Listing
from vsm.text.names import names_of
from vsm.text.source import Source, code_of

_WORDS = ("j", "i", "m")


@lru_cache(maxsize=1 << 12)
def _alu_opcode(code: str) -> Opcode | None:
    step, problems = parse_line(code)
    if problems or not isinstance(step, Step) or ALU not in step.units:
        return None
    return step.units[ALU].opcode


class Job:
    """A position counts the statements of the program, then those of the testcase's suffix.

    In the hardware mode it is an index of their `Schedule`, so an MV has two: where it is issued,
    and where it takes effect.
    """

    def __init__(
        self,
        program: Program,
        initial: Initial = Initial(),
        host_tags: Collection[int] = (),
        testcase: Testcase | None = None,
        options: Options = Options(),
    ) -> None:
        self.program, self.initial, self.host_tags = program, initial, host_tags
        self.testcase, self.options = testcase, options
        # What a debugger has stored before a position. With any, the whole chip must be simulated.
        self.edits: dict[int, list[Write]] = {}
        self.dtype = judging.input_dtype(testcase) if testcase else ""
        main = self._as_written = listing_of(program)
        self.names = names_of(main.source)
        suffix = judging.suffix_program(testcase, options) if testcase else None
        rest = listing_of(suffix) if suffix else main._replace(statements=[], lines=[])
        self.schedule = Schedule([main, rest], options.hardware)
        self.main, self._suffix = self.schedule.listings
        self.statements = [*self.main.statements, *self._suffix.statements]
        self.lines = self.main.lines + self._suffix.lines
        self._issues = {each.issued: each for each in self.schedule.transfers}
        for position, transfer in self.schedule.effects.items():
            self.lines[position] = self.lines[transfer.issued]
        sizes = (each.repeat if type(each) is Step else 0 for each in self.statements)
        self.steps = list(accumulate(sizes, initial=0))  # how many come before each position

    @classmethod
    def solving(
        cls, testcase: Testcase, solution: Source, options: Options, tick: Tick | None = None
    ) -> "Job":
        """The run that the judge makes."""
        program = judging.assemble_solution(solution, options, tick, named.reader_for(testcase))
        return cls(program, options.initial, (), testcase, options)

    def _part(self, position: int) -> tuple[Listing, int]:
        """The listing that holds a position, and the position of its first statement."""
        size = len(self.main.statements)
        return (self.main, 0) if position < size else (self._suffix, size)

    def issued(self, position: int) -> int:
        """Where its statement stands in the program: earlier for an MV that takes effect."""
        transfer = self.schedule.effects.get(position)
        return transfer.issued if transfer else position

    def phase(self, position: int) -> str:
        """What an MV does here in the hardware mode."""
        if position in self._issues:
            return "is issued"
        return "takes effect" if position in self.schedule.effects else ""

    def written(self, position: int) -> Statement:
        """As the program has it, also where an MV is only issued."""
        transfer = self._issues.get(position)
        return transfer.flight.move if transfer else self.statements[position]

    def in_program(self, position: int) -> bool:
        """As opposed to the testcase's suffix."""
        return self.issued(position) < len(self.main.statements)

    def position_of(self, line: int) -> int | None:
        """The first statement at or after a line of the program."""
        lines = self._as_written.lines
        return self.schedule.index(k) if (k := bisect_left(lines, line)) < len(lines) else None

    def source(self, position: int) -> Source:
        return self._part(self.issued(position))[0].source

    def is_added(self, position: int) -> bool:
        """Whether it is a nop or a copy that named values have made necessary."""
        return type(self.statements[position]) is Step and self.steps[position] in self.names.added

    def text(self, position: int) -> str:
        """Its source line, or the disassembly of a line of machine code."""
        if self.is_added(position):
            return self.names.added[self.steps[position]]
        text = self.source(position).line(self.lines[position]).strip()
        return statement_text(self.written(position)) if text.split()[0] in _WORDS else text

    def name(self, position: int, operand: Operand | None) -> str:
        """The named value that an operand of this statement stands for, if any."""
        return self.names.of(self.steps[position], operand)

    def operand_text(self, position: int, operand: Operand) -> str:
        name = self.name(position, operand)
        return operand_text(operand._replace(name=name, addresses=()) if name else operand)

    def where(self, position: int) -> str:
        """`line 7`, or `suffix line 7` for a line of the testcase."""
        return f"{'suffix ' * (not self.in_program(position))}line {self.lines[position]}"

    def title(self, position: int) -> str:
        """`where` with the `phase`, as in `line 7 takes effect`."""
        return f"{self.where(position)} {self.phase(position)}".rstrip()

    def opcode(self, position: int, expression: Expression) -> Opcode:
        """As the source spells it: the word of `fpassa` decodes as `ipassa`."""
        opcode = _alu_opcode(code_of(self.text(position))) if expression.unit == ALU else None
        return opcode or expression.opcode

    def spelled(self, position: int, op: Op) -> Op:
        """With the type that the source gives it, which does not change its result."""
        if op.unit != ALU or not op.expression:
            return op
        opcode = self.opcode(position, op.expression)
        return op._replace(precision=opcode.precision, unsigned=opcode.unsigned)

    def needs(self) -> Needs:
        needs = judging.needs_of(self.testcase) if self.testcase else Needs()
        needs.program(self.statements)
        if self.initial.seed is not None:
            needs.dirty()
        return needs

    def start(self, shape: Shape = WHOLE_CHIP) -> State:
        """The state at position 0."""
        state = State(shape, self.initial)
        if self.testcase:
            judging.load_inputs(self.testcase, state)
        self._edit(state, 0)
        return state

    def _edit(self, state: State, position: int) -> None:
        for write in self.edits.get(position, ()):
            write.apply(state)

    def batch(self, position: int, stop: int) -> range:
        """One statement, or the run of data lines that starts here, which is quick as a whole."""
        listing, first = self._part(position)
        end, stop = position + 1, min(stop, first + len(listing.statements))
        if isinstance(self.statements[position], DataLine):
            while (
                end < stop and isinstance(self.statements[end], DataLine) and end not in self.edits
            ):
                end += 1
        return range(position, end)

    def run(self, engine: Engine, batch: range, output: Output) -> None:
        """Raises RunError for a fault, and for a wait that never ends."""
        listing, first = self._part(batch.start)
        engine.run(listing, output, range(batch.start - first, batch.stop - first))
        if engine.stall:
            raise RunError(engine.stall)
        self._edit(engine.state, batch.stop)

    def advance(self, engine: Engine, part: range) -> None:
        """Runs any statements in silence, as many at a time as can be."""
        cuts = (each for each in (len(self.main.statements), *self.edits) if each in part)
        for start, stop in pairwise(sorted({part.start, *cuts, part.stop})):
            self.run(engine, range(start, stop), Output())

    def culprit(self, batch: range, fault: Diagnostic) -> int:
        """The position of the statement that faulted."""
        there = (k for k in batch if self.lines[k] == fault.line and k not in self._issues)
        return next((each for each in there if self.source(each).name == fault.file), batch.start)

    def outcome(self, tick: Tick | None = None) -> Verdict | Result:
        """What `vsm judge` or `vsm run` says of the whole run."""
        if self.testcase:
            source = self.main.source
            return named.Solution(source.text, source.name).judge(self.testcase, self.options, tick)
        watcher = Watcher(self.main, lambda lines: None)
        tags, hardware = list(self.host_tags), self.options.hardware
        result, stall = run_alone(self.program, watcher, self.initial, tags, tick, None, hardware)
        if stall:
            raise RunError(stall)
        return result
