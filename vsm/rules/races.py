"""Warnings for missing waits, which the vendor's emulator forgives and a board does not.

After each warning, the wait that it asks for is taken as given. So a batch of MVs gets one.
"""

from collections.abc import Iterator, Sequence

from vsm.arch import PLACES
from vsm.ir.effects import is_exact
from vsm.ir.lower import Lowered
from vsm.rules.timing import Extent, Flight, Traffic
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


def missing_waits(listing: Listing, program: Sequence[Lowered]) -> Iterator[Diagnostic]:
    source, lines, traffic = listing.source, listing.lines, Traffic()
    for position, lowered in enumerate(program):
        traffic.wait(lowered.wait)
        while traffic.flying and (race := _sure_race(traffic, lowered)):
            flight, early, late = race
            code, message = _RACES[early.writes]
            labels = (
                source.label(lines[position], late.access.span),
                source.label(lines[flight.position], early.access.span, "still running"),
            )
            message = message.format(PLACES[early.access.space].title)
            advice = _mend(listing, traffic, flight, "before this line")
            yield Diagnostic(code, message, source.name, labels, advice, severity="warning")
        traffic.issue(lowered, position)
    while traffic.flying:
        flight = traffic.flying[-1]
        message = "the program ends without a `wait` for this MV, so its result may be missing"
        problem = Problem("W8", message, help=_mend(listing, traffic, flight, "at the end"))
        yield source.diagnose(lines[flight.position], problem, "warning")
