"""Warnings for missing waits, which the vendor's emulator forgives and a board does not.

After each warning, the wait that it asks for is taken as given. So a batch of MVs gets one.
"""

from collections.abc import Iterator, Sequence

from vsm.arch import PLACES
from vsm.arch.shapes import Row, Shape, Shaped, instance
from vsm.arch.statements import Move
from vsm.ir.effects import is_exact, slot_of
from vsm.ir.lower import Lowered, lower
from vsm.ir.stream import placed
from vsm.rules.timing import Extent, Flight, Traffic, extents
from vsm.text.clock import Tick, ticking
from vsm.text.diagnostics import Diagnostic, Problem
from vsm.text.listing import Listing

_RACES = {  # by whether the MV writes
    True: ("W2", "{} is used before the MV that fills it has finished"),
    False: ("W3", "{} is overwritten before the MV that reads it has finished"),
}


def _mend(listing: Listing, traffic: Traffic, flight: Flight, where: str) -> str:
    """Finishes the batch that the MV belongs to, and tells how the program can."""
    batch = [each for each in traffic.flying if each.follows(flight)]
    last = next((each for each in batch if each.move.tag), batch[-1])
    traffic.finish(last)
    if last.move.tag:
        return f"put `wait i{last.move.tag:02x}` {where}"
    line = listing.lines[last.position]
    return f"give the MV on line {line} a tag, as in `/n64i01`, and put `wait i01` {where}"


def _sure_race(traffic: Traffic, lowered: Lowered) -> tuple[Flight, Extent, Extent] | None:
    """Where `$di` points is unknown, so it gets the benefit of the doubt."""
    for flight, early, late in traffic.races(lowered):
        if is_exact(early.access) and is_exact(late.access):
            return flight, early, late
    return None


def _may_race(traffic: Traffic, template: Lowered, shape: Shape, row: Row) -> bool:
    """Without building the statement."""
    for late in extents(template):
        if slot := slot_of(late.access, late.writes, shape):
            late = Extent(
                late.access, late.writes, late.holders, late.start + row[slot[0]], late.size
            )
        if any(early.clashes(late) for flight in traffic.flying for early in flight.extents):
            return True
    return False


def missing_waits(
    listing: Listing, program: Sequence[Lowered], tick: Tick | None = None
) -> Iterator[Diagnostic]:
    """`program` is the `stream` of the listing's templates."""
    source, lines, traffic = listing.source, listing.lines, Traffic()
    statements = Shaped.of(listing.statements)
    shapes, rows, tags = statements.shapes, statements.rows, statements.tags()
    for position, lowered in enumerate(ticking(program, tick)):
        if lowered.wait:
            traffic.wait(tags.get(position, lowered.wait))
        shape, row = shapes[position], rows[position]
        suspect = traffic.flying and _may_race(traffic, lowered, shape, row)
        while suspect and (race := _sure_race(traffic, placed(lowered, statements[position]))):
            flight, early, late = race
            code, message = _RACES[early.writes]
            spelt = lower(statements[flight.position])
            mv = extents(spelt)[flight.extents.index(early)]
            labels = (
                source.label(lines[position], late.access.span),
                source.label(lines[flight.position], mv.access.span, "still running"),
            )
            message = message.format(PLACES[early.access.space].title)
            advice = _mend(listing, traffic, flight, "before this line")
            yield Diagnostic(code, message, source.name, labels, advice, severity="warning")
        if row and type(shape.template) is Move:
            lowered = lower(instance(shape, row))
        traffic.issue(lowered, position)
    while traffic.flying:
        flight = traffic.flying[-1]
        message = "the program ends without a `wait` for this MV, so its result may be missing"
        problem = Problem("W8", message, help=_mend(listing, traffic, flight, "at the end"))
        yield source.diagnose(lines[flight.position], problem, "warning")
