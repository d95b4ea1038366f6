"""Warnings for programs that pass on the vendor's emulator and would fail on a board."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from vsm import isa
from vsm.ir.effects import is_exact, lowest, region, touched
from vsm.ir.lower import lower
from vsm.ir.ops import Kind
from vsm.ir.spaces import FLAGS, TURNAROUND
from vsm.ir.stream import BULK, stream
from vsm.isa import PLACES, PRODUCERS
from vsm.isa.chip import CHUNK, CYCLES, L2BS_PER_GROUP
from vsm.isa.statements import FIXED_ENTRIES, Move, Span, Statement, Step
from vsm.isa.transfers import far_size, groups_of, l2bs_of
from vsm.text import limits
from vsm.text.diagnostics import Diagnostic, Problem
from vsm.text.listing import Listing

_IN_FLIGHT = 256  # older transfers are taken to have finished


class _Extent(NamedTuple):
    """A run of long words in PDM, DRAM or L2BM."""

    memory: str
    units: frozenset[int] | None  # None: all
    start: int
    size: int
    writes: bool
    span: Span

    def overlaps(self, other: "_Extent") -> bool:
        if self.memory != other.memory or (
            self.units and other.units and not self.units & other.units
        ):
            return False
        ahead = (other.start - self.start) % PLACES[self.memory].size
        return ahead < self.size or ahead + other.size > PLACES[self.memory].size


@lru_cache(maxsize=1 << 14)
def _extents(statement: Step | Move) -> list[_Extent]:
    found = []
    if isinstance(statement, Move) and statement.moves:
        for writes, side in (False, statement.source), (True, statement.destination):
            size = far_size(statement) if side is statement.sides[0] else statement.size
            units = frozenset(
                L2BS_PER_GROUP * g + l2b for g in groups_of(side) for l2b in l2bs_of(side)
            )
            if side.place != "di":
                found.append(_Extent(side.place, units, side.address, size, writes, side.span))
    elif isinstance(statement, Step) and (transfer := statement.units.get(isa.L2BM)):
        for writes, side in (False, transfer.inputs[0]), (True, transfer.outputs[0]):
            if side.place == "c":
                rate = int(transfer.opcode.row["destination_rate" if writes else "source_rate"])
                found.append(_Extent("c", None, side.address, CYCLES * rate, writes, side.span))
    return found


def _races(listing: Listing) -> Iterator[Diagnostic]:
    source = listing.source
    flying: list[tuple[Move, int]] = []
    for statement, line in zip(listing.statements, listing.lines, strict=True):
        if not isinstance(statement, Step | Move):
            continue
        if isinstance(statement, Step) and isa.WAIT in statement.units:
            flying = [each for each in flying if each[0].tag != statement.units[isa.WAIT].value]
        for move, issued in list(flying) if _extents(statement) else ():
            pairs = ((a, b) for a in _extents(move) for b in _extents(statement))
            clash = next(
                ((a, b) for a, b in pairs if (a.writes or b.writes) and a.overlaps(b)), None
            )
            if clash is None:
                continue
            flying.remove((move, issued))
            early, late = clash
            title = PLACES[early.memory].title
            code, message = "W2", f"{title} is used before the MV that fills it has finished"
            if not early.writes:
                code, message = (
                    "W3",
                    f"{title} is overwritten before the MV that reads it has finished",
                )
            advice = _advice(move, "before this line")
            labels = (
                source.label(line, late.span),
                source.label(issued, early.span, "still running"),
            )
            yield Diagnostic(code, message, source.name, labels, advice, severity="warning")
        if isinstance(statement, Move):
            flying = [*flying[-_IN_FLIGHT:], (statement, line)]
    for move, issued in flying:
        if move.moves:
            message = "the program ends without a `wait` for this MV, so its result may be missing"
            problem = Problem("W8", message, help=_advice(move, "at the end"))
            yield source.diagnose(issued, problem, "warning")


def _advice(move: Move, where: str) -> str:
    if move.tag:
        return f"put `wait i{move.tag:02x}` {where}"
    return f"give the MV a tag, as in `/n64i01`, and `wait i01` {where}"


def _unwritten(listing: Listing, inputs: Iterable[Statement]) -> Iterator[Diagnostic]:
    written = defaultdict(int, dict.fromkeys((*PRODUCERS, TURNAROUND), -1))
    written[FLAGS] = region(FLAGS, CYCLES * FIXED_ENTRIES, CYCLES * FIXED_ENTRIES + CYCLES)
    statements = [*inputs, *listing.statements]
    lines = [0] * (len(statements) - len(listing.lines)) + listing.lines
    for statement, lowered, line in zip(statements, stream(statements), lines, strict=True):
        ops = (lower(statement) if lowered is BULK else lowered).ops
        for read in (read for op in ops if op.kind != Kind.DATA for read in op.reads):
            if read.space in ("p", "d") or not (missing := touched(read) & ~written[read.space]):
                continue
            if not is_exact(read) and written[read.space]:
                continue
            written[read.space] |= missing
            place, first = PLACES.get(read.space, PLACES["dar"]), lowest(missing)
            where = f" address {first}" if place.size > CHUNK and place.kind != "dar" else ""
            what = f"mask entry {first // CYCLES}" if place.kind == "flags" else place.title + where
            yield Diagnostic(
                "W4",
                f"{what} is read, but nothing has written it",
                listing.source.name,
                (listing.source.label(line, read.operand and read.operand.span),),
                "the emulator starts with zeros, a board with whatever ran before",
                severity="warning",
            )
        for write in (write for op in ops for write in op.outputs):
            if write.space not in ("p", "d"):
                written[write.space] |= touched(write)


def hardware_warnings(listing: Listing, inputs: Iterable[Statement] = ()) -> list[Diagnostic]:
    """`inputs` are statements that run before the program, such as a testcase's `d set` lines."""
    finders = _races(listing), _unwritten(listing, inputs)
    return [warning for finder in finders for warning in islice(finder, limits.ERRORS)]
