"""Assembled programs, and the assembler that makes them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice, repeat

from vsm.arch.chip import CYCLES
from vsm.arch.shapes import Row, Shape, Shaped, templates
from vsm.arch.statements import DataLine, DebugGet, DebugSet, HostLine, Move, Statement, Step
from vsm.encoding.encode import encode
from vsm.encoding.shapes import Encoded, encoded
from vsm.encoding.words import MODES, Word
from vsm.rules import sequence as rules
from vsm.syntax import caveats
from vsm.syntax.parse import UNREADABLE
from vsm.syntax.shapes import parse_shapes
from vsm.text import limits
from vsm.text.clock import Tick, batches
from vsm.text.diagnostics import AssemblyError, Diagnostic, Problem, counted
from vsm.text.listing import Listing
from vsm.text.progress import progress
from vsm.text.source import Source

# Gives the statements of a source, and what is wrong with them. It may raise AssemblyError.
Reader = Callable[[Source, Tick | None], tuple[Listing, list[Diagnostic]]]


class Program:
    """Machine words and debug statements, each with its source line.

    `vsm.assemble` and `vsm.load` make one; `Machine.run` runs it.
    """

    steps: int
    """The number of PE words: `j` or `i` lines."""
    moves: int
    """The number of MV words: `m` lines."""
    warnings: tuple[Diagnostic, ...]

    def __init__(self, listing: Listing, warnings: Sequence[Diagnostic] = ()) -> None:
        self._listing = listing  # a `Shaped`, in which each step and MV is `Encoded`
        self.warnings = tuple(warnings)
        self.steps, self.moves = listing.sizes()

    @property
    def score(self) -> int:
        """The contest's line count: PE words plus MV words."""
        return self.steps + self.moves

    @property
    def cycles(self) -> int:
        """Cycles of PE work, without the time spent in `wait`."""
        return CYCLES * self.steps

    @cached_property
    def board_cycles(self) -> int:
        """The estimated time on a board, with MVs and waits."""
        if not self.moves:
            return self.cycles
        from vsm.rules import timing

        return timing.board_cycles(self._listing, mode_of(self))

    def to_asm(self) -> str:
        """The text that the vendor's assembler prints."""
        return "".join(asm_lines(self))

    def __repr__(self) -> str:
        sizes = f"{counted(self.steps, 'step')}, {counted(self.moves, 'MV')}"
        return f"<Program {self._listing.source.name}: score {self.score}, {sizes}>"

    def _repr_html_(self) -> str:
        from vsm.text import markup

        statements, lines, source = self._listing
        starts, step = {}, 0
        for statement, line in zip(templates(statements), lines, strict=True):
            if isinstance(statement, Step):
                starts[line], step = step, step + statement.repeat
        numbered = enumerate(source.text.rstrip().split("\n"), source.first)
        rows = [(line, starts.get(line, ""), text) for line, text in numbered]
        caption = f"score {self.score}, {counted(self.cycles, 'cycle')}"
        return markup.table(caption, ("line", "step", "source"), rows) + markup.notes(self.warnings)


def writes_dram(program: Program) -> bool:
    """Whether it has an MV to DRAM, or a data line that may write there."""
    for shape in set(Shaped.of(program._listing.statements).shapes):
        each = shape.template
        if isinstance(each, Move) and each.destination.memory == "d":
            return True
        if isinstance(each, DebugSet | HostLine) and each.target.place == "d":
            return True
    return False


def listing_of(program: Program) -> Listing:
    return program._listing


def shapes_of(program: Program) -> Iterator[tuple[Shape, Row]]:
    """Of each statement. All but the data lines are `Encoded`."""
    statements = Shaped.of(program._listing.statements)
    return zip(statements.shapes, statements.rows, strict=True)


def mode_of(program: Program) -> str:
    """That of its first PE word. MV words are the same in both modes."""
    modes = {kind: mode for mode, kind in MODES.items()}
    kinds = (shape.kind for shape, _ in shapes_of(program) if isinstance(shape, Encoded))
    return next((modes[kind] for kind in kinds if kind in modes), "flat")


def records(program: Program) -> Iterator[tuple[Statement, Word | None, int]]:
    """Each statement with its word, if it has one, and its line."""
    statements, lines, _ = program._listing
    words = (x.word(row) if isinstance(x, Encoded) else None for x, row in shapes_of(program))
    return zip(statements, words, lines, strict=True)


def asm_lines(program: Program) -> Iterator[str]:
    for shape, row in shapes_of(program):
        if isinstance(shape, Encoded):
            yield from repeat(shape.word(row).text() + "\n", shape.repeat)
        elif isinstance(shape.template, DataLine):
            yield shape.template.text + "\n"


def check_size(listing: Listing) -> Diagnostic | None:
    """An error at the statement that takes the program past a limit."""
    words = dump_lines = 0
    for statement, line in zip(templates(listing.statements), listing.lines, strict=True):
        if type(statement) is Step:
            words += statement.repeat
        elif type(statement) is Move:
            words += 1
        elif type(statement) is DebugGet:
            dump_lines += statement.dump_lines
            if dump_lines > limits.DUMP_LINES:
                advice = "select fewer locations, as in `$lm0n0c0b0m0p0`, or a smaller count"
                message = f"a program prints at most {limits.DUMP_LINES:,} dump lines"
                return listing.source.diagnose(line, Problem("L4", message, help=advice))
        if words > limits.WORDS:
            message = f"a program has at most {limits.WORDS:,} words"
            return listing.source.diagnose(line, Problem("L3", message))
    return None


def word_kind(mode: str) -> str:
    if mode not in MODES:
        raise ValueError(f"mode must be 'flat' or 'auto-stride', not {mode!r}")
    return MODES[mode]


def in_order(diagnostics: list[Diagnostic], name: str) -> list[Diagnostic]:
    """Sorted by line, and cut off at the limit."""
    diagnostics = sorted(diagnostics, key=lambda each: each.line)
    errors = [each for each in diagnostics if each.severity == "error"]
    if len(errors) > limits.ERRORS:
        more = Diagnostic("L5", f"stopped after {limits.ERRORS} errors", name)
        return [*errors[: limits.ERRORS], more]
    return diagnostics


def translate(
    source: Source,
    mode: str = "flat",
    check: bool = True,
    tick: Tick | None = None,
    select: Callable[[Listing], Listing] | None = None,
    reader: Reader = parse_shapes,
) -> Program:
    """Assembles, or raises AssemblyError. `select` may drop statements after the checks."""
    kind = word_kind(mode)
    return program_of(*reader(source, tick), kind, check, tick, select)


def program_of(
    listing: Listing,
    problems: Sequence[Diagnostic],
    kind: str,
    check: bool = True,
    tick: Tick | None = None,
    select: Callable[[Listing], Listing] | None = None,
) -> Program:
    """The rest of `translate`, from what the parser gave."""
    doubts = caveats.warnings(listing, (caveats.UNKNOWN, caveats.MISLEADING))
    diagnostics = [*problems, *islice(doubts, limits.ERRORS)]
    if check:
        diagnostics += rules.check(listing, tick)
    listing, unfit = _encode_all(listing, kind, tick)
    if select:
        listing = select(listing)
    diagnostics += filter(None, [check_size(listing), *unfit])
    diagnostics = in_order(diagnostics, listing.source.name)
    if any(each.severity == "error" for each in diagnostics):
        raise AssemblyError(*diagnostics)
    return Program(listing, diagnostics)


def _encode_all(listing: Listing, kind: str, tick: Tick | None) -> tuple[Listing, list[Diagnostic]]:
    """Each shape is encoded once. Also returns an error for each statement that fits no word."""
    statements = Shaped.of(listing.statements)
    distinct = [x for x in set(statements.shapes) if isinstance(x.template, Step | Move)]
    done: dict[Shape, Shape] = {}
    failed = []
    for batch in batches(len(distinct), tick, 1024):
        for shape in distinct[batch]:
            try:
                if shape.template is not UNREADABLE:
                    done[shape] = encoded(shape, kind)
            except Problem:
                failed.append(shape)
    errors = []
    for position in islice(statements.positions(failed), limits.ERRORS + 1):
        statement = statements[position]
        assert isinstance(statement, Step | Move)
        try:
            encode(statement, kind)  # which fails again, with the spans of this line
        except Problem as problem:
            errors.append(listing.source.diagnose(listing.lines[position], problem))
    shapes = list(map(done.get, statements.shapes, statements.shapes))
    return listing._replace(statements=Shaped(shapes, statements.rows)), errors


def assemble(
    source: str, *, name: str = "<source>", mode: str = "flat", check: bool = True
) -> Program:
    """Assembles VSM source text.

    `name` stands for the file in diagnostics. `mode` is "flat" (`j` words, as in the contest)
    or "auto-stride" (`i` words). `check=False` skips the rules that look at neighbouring
    statements. Raises `AssemblyError`, which carries every problem found.
    """
    with progress("assembling") as tick:
        return translate(Source(source, name), mode, check, tick)
