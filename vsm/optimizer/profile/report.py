"""What a program keeps busy, which of its nops are needed, and how short it could be."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any

from vsm import arch
from vsm.arch.chip import CLOCK_HZ, CYCLES, MAB_COUNT, PES
from vsm.arch.formats import MATRIX_SIZES
from vsm.arch.statements import Move, Step
from vsm.ir.lower import Lowered
from vsm.ir.stream import each_lowered
from vsm.optimizer.analysis.gaps import judge_padding
from vsm.optimizer.analysis.regions import EVERYTHING, Range
from vsm.optimizer.profile.dead_stores import DeadStore, dead_stores
from vsm.optimizer.profile.idle import IdleSlot, idle_slots, nearest
from vsm.optimizer.scheduling.dependences import critical_path, graph
from vsm.optimizer.scheduling.pressure import pressures
from vsm.optimizer.source.reading import sequential
from vsm.rules import sequence as rules
from vsm.rules.timing import board_cycles
from vsm.text import markup
from vsm.text.diagnostics import Problem, counted
from vsm.text.source import Source, code_of

if TYPE_CHECKING:
    from vsm.judge.testcase import Testcase

UNITS = (*arch.WORKING_UNITS, arch.MV)
_MOST_CAUSES, _MOST_STORES = 6, 10
_DITTO = '  "'


def _flops(precision: str, ports: str, pes: int) -> int:
    """Of one MAU in one cycle, given the fields of its op. A product and a sum count one each."""
    size = MATRIX_SIZES[precision]
    lanes = size * pes // PES
    if "M" not in ports:
        return lanes * (len(ports) - 1)
    terms = PES if precision == "f" else size
    return lanes * (2 * terms - ("c" not in ports))


def _peak(precision: str) -> int:
    return _flops(precision, "Mac", PES // 2 if precision == "d" else PES)


@dataclass(frozen=True)
class Line:
    line: int
    text: str
    words: int
    units: dict[str, str]  # the mnemonic in each busy unit


@dataclass(frozen=True)
class Nop:
    line: int
    steps: int
    needed: int
    rule: str | None
    writer: int | None  # the two lines that need it
    reader: int | None

    def __str__(self) -> str:
        if not self.needed:
            return "can go"
        spare = f"; {self.steps - self.needed} can go" if self.needed < self.steps else ""
        return f"{self.rule}: lines {self.writer} and {self.reader}{spare}"


@dataclass(frozen=True, repr=False)
class Profile:
    """What `vsm.profile` found. `str()` gives the summary; a notebook also shows the grid."""

    file: str
    score: int
    steps: int
    legal: bool
    """False if nops are missing."""
    lower_bound: int
    """No order of these expressions scores less: the MVs, plus the larger of the next two."""
    unit_pressure: int
    """The steps that the busiest unit or port needs."""
    critical_path: int
    """The steps that the longest chain of dependences needs, with forwarding."""
    busy: dict[str, int]
    """For each unit, the words in which it works."""
    flops: int
    """Float operations of the MAUs of the whole chip."""
    peak_flops: int
    """What matrix products would do in as many steps, in the precision that does most here."""
    lines: tuple[Line, ...]
    """Each word's `line`, `text`, `words`, and `units` with the mnemonic in each busy one."""
    nops: tuple[Nop, ...]
    """Each nop's `line`, `steps`, how many are `needed`, and the `rule`, `writer` and `reader`."""
    board_cycles: int = 0
    """The estimated time on a board, with MVs and waits, as `vsm run` gives it."""
    bottleneck: str = ""
    """The unit or port that `unit_pressure` counts."""
    idle: tuple[IdleSlot, ...] = ()
    """Each idle slot's `line` and `unit`, and why line `candidate` is not there: the `kind` of
    obstacle (`dependence`, `port`, `hazard`, `forwarding`, or `fits` for none), `what` it is, and
    the `other` line that causes it."""
    dead_stores: tuple[DeadStore, ...] = ()
    """The `line` and `operand` of each output that nothing uses, and whether its expression is
    still `needed`."""

    def to_dict(self) -> dict[str, Any]:
        """The form that `vsm profile --json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        steps, moves = max(self.steps, 1), self.score - self.steps
        nops, needed = sum(n.steps for n in self.nops), sum(n.needed for n in self.nops)
        shares = [
            f"{unit} {count / steps:.0%}"
            for unit, count in self.busy.items()
            if count and unit != arch.MV
        ]
        causes = Counter(each.cause for each in self.idle).most_common(_MOST_CAUSES)
        bottleneck = f" ({self.bottleneck})" * bool(self.bottleneck)
        lines = [
            f"score {self.score:,}: {counted(self.steps, 'step')}, {counted(moves, 'MV')}"
            + "; nops are missing, see `vsm check`" * (not self.legal),
            f"busy: {', '.join(shares) or 'nothing'}",
            *[f"idle slots: {', '.join(f'{cause} {n:,}' for cause, n in causes)}"] * bool(causes),
            f"nops: {nops:,}, of which {nops - needed:,} can go",
            f"lower bound {self.lower_bound:,}: busiest unit {self.unit_pressure:,}{bottleneck}, "
            f"critical path {self.critical_path:,}, plus {counted(moves, 'MV')}",
        ]
        if count := len(self.dead_stores):
            more = [f"and {count - _MOST_STORES:,} more"] * (count > _MOST_STORES)
            listed = (f"  {each}" for each in (*self.dead_stores[:_MOST_STORES], *more))
            lines[-1:-1] = f"dead stores: {count:,}", *listed
        if self.flops:
            cycles = max(self.board_cycles, CYCLES * steps)
            rate = f"{self.flops * CLOCK_HZ / cycles / 1e12:.3g} TFLOPS"
            share = self.flops / self.peak_flops * CYCLES * steps / cycles
            lines.insert(2, f"FLOPs: {self.flops:,} ({rate}), {share:.1%} of the matrix peak")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Profile {self.file}: score {self.score}, lower bound {self.lower_bound}>"

    def _repr_html_(self) -> str:
        summary = "\n".join(map(markup.text, str(self).splitlines()))
        return f"<pre>{summary}</pre>" + markup.table(self.file, *grid(self))


def grid(
    found: Profile, unit: str | None = None
) -> tuple[list[str], list[list[str]], set[tuple[int, int]]]:
    """The header, a row for each line, and the cells of nops that can go. A dot is a free unit.

    The last column explains the idle slots of `unit`, or else the nops and any unit's slots.
    """
    units = [each for each in UNITS if found.busy[each] or each in (arch.ALU, arch.MAU)]
    nops = {} if unit else {nop.line: nop for nop in found.nops}
    chosen = (each for each in found.idle if unit in (None, each.unit))
    idle = {line: nearest(slots) for line, slots in groupby(chosen, attrgetter("line"))}
    rows: list[list[str]] = []
    spare, previous = set(), ""
    for each in found.lines:
        nop, slot = nops.get(each.line), idle.get(each.line)
        if nop and nop.needed < nop.steps:
            spare.add((len(rows), len(units) + 1))
        note = f"{each.text}: {nop}" if nop else f"{slot.unit}: {slot}" if slot else ""
        shown, previous = _DITTO if slot and note == previous else note, note
        rows.append([str(each.line), *(each.units.get(name, ".") for name in units), shown])
    return ["line", *units, "notes"], rows, spare


def _kept(program: Sequence[Lowered], testcase: "Testcase | None") -> Sequence[Range] | None:
    if testcase is None:
        return EVERYTHING
    from vsm.judge.testcase import Testcase  # only a testcase needs numpy
    from vsm.optimizer.source.live_out import of_testcase
    from vsm.tensors.arguments import wrong_type

    if not isinstance(testcase, Testcase):
        raise wrong_type("testcase", "a Testcase", testcase)
    try:
        return of_testcase(testcase, program)
    except Problem:  # its suffix reads a forwarding register, so no store is sure to be dead
        return None


def profile(source: str, *, name: str = "<source>", testcase: "Testcase | None" = None) -> Profile:
    """Profiles VSM source text without running it. It may lack nops.

    A store is dead if it is overwritten unused, or with a `testcase`, if no output depends on it.
    Raises `AssemblyError` for any other error.
    """
    listing = sequential(Source(source, name))
    program, numbers, lines = each_lowered(listing.statements), listing.lines, []
    for statement, number in zip(listing.statements, numbers, strict=True):
        text = code_of(listing.source.line(number)).strip()
        if isinstance(statement, Move):
            lines.append(Line(number, text, 1, {arch.MV: statement.opcode.mnemonic}))
        elif isinstance(statement, Step):
            units = {u: each.opcode.mnemonic for u, each in statement.units.items() if u in UNITS}
            lines.append(Line(number, text, statement.repeat, units))
    work: Counter[str] = Counter()
    for op in (op for each in program for op in each.ops if op.unit == arch.MAU):
        work[op.precision] += _flops(op.precision, op.ports, len(op.pes))
    nops = []
    for index, steps, needed, gap in judge_padding(program):
        rule, writer, reader = (
            (gap.code, numbers[gap.writer], numbers[gap.reader]) if gap else (None, None, None)
        )
        nops.append(Nop(numbers[index], steps, needed, rule, writer, reader))
    busy = Counter(unit for line in lines for unit in line.units)
    score = sum(line.words for line in lines)
    steps = score - busy[arch.MV]
    legal = all(each.severity != "error" for each in rules.check(listing))
    nodes, kept = graph(program), _kept(program, testcase)
    bottleneck, pressure = max(pressures(nodes).items(), key=itemgetter(1), default=("", 0))
    path = critical_path(nodes)
    path = min(path, steps) if legal else path  # it may use a race that the vendor overlooks
    peak = _peak(work.most_common(1)[0][0] if work else "f")
    return Profile(
        name,
        score,
        steps,
        legal,
        max(pressure, path) + busy[arch.MV],
        pressure,
        path,
        {unit: busy[unit] for unit in UNITS},
        work.total() * CYCLES * MAB_COUNT,
        peak * steps * CYCLES * MAB_COUNT,
        tuple(lines),
        tuple(nops),
        board_cycles(listing),
        bottleneck,
        tuple(idle_slots(program, nodes, numbers)),
        () if kept is None else tuple(dead_stores(listing, kept)),
    )
