"""What a program keeps busy, where its cycles go, which nops it needs, and how short it could be.

`timeline` is quick, and serves a program of any length. `details` is not, so the summary and the
grid of a long program leave it out.
"""

from collections import Counter
from dataclasses import asdict
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from vsm import arch
from vsm.arch.chip import CLOCK_HZ, CYCLES, MAB_COUNT, PES
from vsm.arch.formats import MATRIX_SIZES
from vsm.arch.statements import Step
from vsm.assembler.program import check_size, translate, word_kind
from vsm.ir.lower import lower
from vsm.optimizer.allocation.declarations import declared
from vsm.optimizer.profile import summary
from vsm.optimizer.profile.dead_stores import DeadStore
from vsm.optimizer.profile.details import UNITS, Details, Line, Nop
from vsm.optimizer.profile.idle import IdleSlot, nearest
from vsm.optimizer.profile.picture import picture
from vsm.optimizer.profile.timeline import Stall, Timeline
from vsm.optimizer.profile.trace_events import trace_events
from vsm.optimizer.source.reading import located_in, read, sequential
from vsm.rules import sequence as rules
from vsm.syntax.shapes import parse_shapes
from vsm.text import markup
from vsm.text.diagnostics import counted
from vsm.text.listing import Listing
from vsm.text.names import has_names
from vsm.text.output import write_file
from vsm.text.progress import progress
from vsm.text.source import Path, Source, encode

if TYPE_CHECKING:
    from vsm.judge.testcase import Testcase

LONG = 10_000  # PE and MV statements; the details of so many take some seconds
_MOST_CAUSES, _MOST_STORES = 6, 10
_DITTO = '  "'
_VALUES = (
    *("file", "score", "steps", "legal", "lower_bound", "unit_pressure", "critical_path", "busy"),
    *("flops", "peak_flops", "board_cycles", "bottleneck", "cycles", "busy_cycles", "bound_by"),
)
_RECORDS = "lines", "nops", "idle", "dead_stores", "stalls"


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


class Profile:
    """What `vsm.profile` found. `str()` gives the summary; a notebook adds timeline and grid."""

    file: str
    score: int
    steps: int
    legal: bool
    """False if nops are missing."""
    busy: dict[str, int]
    """For each unit, the words in which it works."""
    flops: int
    """Float operations of the MAUs of the whole chip."""
    peak_flops: int
    """What matrix products would do in as many steps, in the precision that does most here."""
    board_cycles: int
    """The estimated time on a board, with MVs and waits, as `vsm run` gives it."""
    cycles: dict[str, int]
    """How those divide into `work`, `nops`, `waits`, `MV slots` and `last MVs`."""
    busy_cycles: dict[str, int]
    """For each unit, each DRAM and any other memory of an MV, the cycles in which it works."""
    bound_by: str
    """The busiest of those, or else the nops, waits or MV slots that take even longer."""
    stalls: tuple[Stall, ...]
    """Each stall's `cause` as in `cycles`, `start`, `cycles`, `line`, `tag` and `mv_line`."""

    def __init__(
        self, listing: Listing, legal: bool, mode: str, testcase: "Testcase | None", details: bool
    ) -> None:
        timeline = self._timeline = Timeline(listing, mode)
        self._details = Details(listing, testcase)
        self.file, self.legal = listing.source.name, legal
        self.steps, moves = listing.sizes()
        self.score = self.steps + moves
        self._is_detailed = details or bool(testcase) or timeline.steps.total() + moves <= LONG
        self.busy = {unit: timeline.busy.get(unit, 0) // CYCLES for unit in UNITS} | {
            arch.MV: moves
        }
        work: Counter[str] = Counter()
        for step, count in timeline.steps.items():
            for op in lower(Step((step.units[arch.MAU],))).ops if arch.MAU in step.units else ():
                work[op.precision] += count * _flops(op.precision, op.ports, len(op.pes))
        self.flops = work.total() * CYCLES * MAB_COUNT
        peak = _peak(work.most_common(1)[0][0] if work else "f")
        self.peak_flops = peak * self.steps * CYCLES * MAB_COUNT
        self.board_cycles, self.stalls = timeline.end, tuple(timeline.stalls)
        self.cycles, self.busy_cycles = dict(timeline.uses), dict(timeline.busy)
        self.bound_by = summary.bound_by(timeline)

    @property
    def lower_bound(self) -> int:
        """No order of these expressions scores less: the MVs, plus the larger of the next two."""
        return max(self.unit_pressure, self.critical_path) + self.busy[arch.MV]

    @property
    def unit_pressure(self) -> int:
        """The steps that the busiest unit or port needs."""
        return self._details.pressure[1]

    @property
    def critical_path(self) -> int:
        """The steps that the longest chain of dependences needs, with forwarding."""
        path = self._details.critical_path  # the program may use a race that the vendor overlooks
        return min(path, self.steps) if self.legal else path

    @property
    def bottleneck(self) -> str:
        """The unit or port that `unit_pressure` counts."""
        return self._details.pressure[0]

    @property
    def lines(self) -> tuple[Line, ...]:
        """Each word's `line`, `text`, `words`, and `units` with the mnemonic in each busy one."""
        return self._details.lines

    @property
    def nops(self) -> tuple[Nop, ...]:
        """Each nop's `line`, `steps`, how many are `needed`, and the `rule`, `writer`, `reader`."""
        return self._details.nops

    @property
    def idle(self) -> tuple[IdleSlot, ...]:
        """Each idle slot's `line` and `unit`, and why line `candidate` is not there: the `kind` of
        obstacle (`dependence`, `port`, `hazard`, `forwarding`, or `fits` for none), `what` it is,
        and the `other` line that causes it."""
        return self._details.idle

    @property
    def dead_stores(self) -> tuple[DeadStore, ...]:
        """The `line` and `operand` of each output that nothing uses, and whether its expression is
        still `needed`."""
        return self._details.dead_stores

    def to_dict(self) -> dict[str, Any]:
        """The form that `vsm profile --json` prints."""
        records = {name: tuple(map(asdict, getattr(self, name))) for name in _RECORDS}
        return {name: getattr(self, name) for name in _VALUES} | records

    def save_timeline(self, path: Path) -> None:
        """Writes the timeline in Chrome's trace event format, which Perfetto opens."""
        with progress("writing the timeline") as tick:
            write_file(path, map(encode, trace_events(self._timeline, tick)))

    def _detail_lines(self) -> list[str]:
        if not self._is_detailed:
            return [
                f"over {LONG:,} statements, so no details: ask with `--lines A-B` or `--details`"
            ]
        nops, needed = sum(n.steps for n in self.nops), sum(n.needed for n in self.nops)
        causes = Counter(each.cause for each in self.idle).most_common(_MOST_CAUSES)
        lines = [
            *[f"idle slots: {', '.join(f'{cause} {n:,}' for cause, n in causes)}"] * bool(causes),
            f"nops: {nops:,}, of which {nops - needed:,} can go",
        ]
        if count := len(self.dead_stores):
            more = [f"and {count - _MOST_STORES:,} more"] * (count > _MOST_STORES)
            listed = (f"  {each}" for each in (*self.dead_stores[:_MOST_STORES], *more))
            lines += f"dead stores: {count:,}", *listed
        bottleneck = f" ({self.bottleneck})" * bool(self.bottleneck)
        return [
            *lines,
            f"lower bound {self.lower_bound:,}: busiest unit {self.unit_pressure:,}{bottleneck}, "
            f"critical path {self.critical_path:,}, plus {counted(self.busy[arch.MV], 'MV')}",
        ]

    @cached_property
    def _summary(self) -> str:
        shares = [
            f"{unit} {count / self.steps:.0%}"
            for unit, count in self.busy.items()
            if count and unit != arch.MV
        ]
        sizes = f"{counted(self.steps, 'step')}, {counted(self.busy[arch.MV], 'MV')}"
        remark = "; nops are missing, see `vsm check`" * (not self.legal)
        if has_names(self._timeline.source.text):
            remark = ", as written; `vsm optimize` gives the real score of named values"
        lines = [
            f"score {self.score:,}: {sizes}{remark}",
            f"busy: {', '.join(shares) or 'nothing'}",
        ]
        if self.flops:
            rate = f"{self.flops * CLOCK_HZ / self.board_cycles / 1e12:.3g} TFLOPS"
            share = self.flops / self.peak_flops * CYCLES * self.steps / self.board_cycles
            lines.append(f"FLOPs: {self.flops:,} ({rate}), {share:.1%} of the matrix peak")
        with progress("profiling"):
            lines += self._detail_lines()
        return "\n".join(lines + summary.time_lines(self._timeline))

    def __str__(self) -> str:
        return self._summary

    def __repr__(self) -> str:
        bound = f", lower bound {self.lower_bound}" if self._is_detailed else ""
        return f"<Profile {self.file}: score {self.score}{bound}>"

    def _repr_html_(self) -> str:
        text = "\n".join(map(markup.text, str(self).splitlines()))
        lines = None if self._is_detailed else range(self._timeline.source.first + markup.ROWS)
        table = markup.table(self.file + ", the start" * bool(lines), *grid(self, None, lines))
        return f"<pre>{text}</pre>{picture(self._timeline)}{table}"


def timeline_of(found: Profile) -> Timeline:
    return found._timeline


def is_detailed(found: Profile) -> bool:
    return found._is_detailed


def grid(
    found: Profile, unit: str | None = None, lines: range | None = None
) -> tuple[list[str], list[list[str]], set[tuple[int, int]]]:
    """The header, a row for each of `lines`, and the cells of nops that can go.

    A dot is a free unit. The last column explains the idle slots of `unit`, or else the nops and
    any unit's slots.
    """
    details = found._details
    if lines is not None and not found._is_detailed:
        details = details.around(lines)
    units = [each for each in UNITS if found.busy[each] or each in (arch.ALU, arch.MAU)]
    nops = {} if unit else {nop.line: nop for nop in details.nops}
    chosen = (each for each in details.idle if unit in (None, each.unit))
    idle = {line: nearest(slots) for line, slots in groupby(chosen, attrgetter("line"))}
    rows: list[list[str]] = []
    spare, previous = set(), ""
    for each in (each for each in details.lines if lines is None or each.line in lines):
        nop, slot = nops.get(each.line), idle.get(each.line)
        if nop and nop.needed < nop.steps:
            spare.add((len(rows), len(units) + 1))
        note = f"{each.text}: {nop}" if nop else f"{slot.unit}: {slot}" if slot else ""
        shown, previous = _DITTO if slot and note == previous else note, note
        rows.append([str(each.line), *(each.units.get(name, ".") for name in units), shown])
    return ["line", *units, "notes"], rows, spare


def _with_names(source: Source) -> Listing:
    """They get no memory, whose ports would only be those of one choice among many."""
    with located_in(source):
        block = declared(read(source, names=True).block)
    return Listing(block.statements, [each.lines[0] for each in block.notes], source)


def _statements(source: Source, mode: str) -> tuple[Listing, bool]:
    """And whether they have all their nops. Raises AssemblyError for any other error."""
    with progress("reading") as tick:
        if has_names(source.text):
            return _with_names(source), False
        listing, problems = parse_shapes(source, tick)
        problems += rules.check(listing, tick)
        legal = all(each.severity != "error" for each in problems) and not check_size(listing)
        if not legal:
            listing = sequential(source)
        if mode != "flat":  # only the encoder knows what its words cannot hold
            translate(source, mode, False, tick)
    return listing, legal


def profile(
    source: str,
    *,
    name: str = "<source>",
    testcase: "Testcase | None" = None,
    mode: str = "flat",
    details: bool = False,
) -> Profile:
    """Profiles VSM source text without running it. It may lack nops, and have named values.

    A store is dead if it is overwritten unused, or with a `testcase`, if no output depends on it.
    `mode` sets the distance of the MV slots. The summary and the grid of a long program explain
    every line only with `details` or a `testcase`. Raises `AssemblyError` for any other error.
    """
    word_kind(mode)
    if testcase is not None:
        from vsm.judge.testcase import Testcase  # only a testcase needs numpy
        from vsm.tensors.arguments import wrong_type

        if not isinstance(testcase, Testcase):
            raise wrong_type("testcase", "a Testcase", testcase)
    with progress("profiling"):
        return Profile(*_statements(Source(source, name), mode), mode, testcase, details)
