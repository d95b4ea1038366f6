"""MVs that no wait covers. On a board, only the time until their data is used can do that."""

from vsm.arch.statements import Move
from vsm.ir.stream import stream
from vsm.rules.timing import Traffic
from vsm.text.diagnostics import Diagnostic, Problem
from vsm.text.listing import Listing


def _margins(listing: Listing) -> list[tuple[int, int | None]]:
    """For each MV, its line and the cycles from its end to its first race or the program's end.

    None if a wait comes first.
    """
    traffic, margins = Traffic(), {}
    for position, lowered in enumerate(stream(listing.statements)):
        traffic.wait(lowered.wait)
        for flight, _, _ in list(traffic.races(lowered)):
            if flight.position not in margins:
                margins[flight.position] = traffic.clock - flight.end
                traffic.flying.remove(flight)
        traffic.issue(lowered, position)
    margins |= {flight.position: traffic.clock - flight.end for flight in traffic.flying}
    moves = (k for k, statement in enumerate(listing.statements) if type(statement) is Move)
    return [(listing.lines[position], margins.get(position)) for position in moves]


def lost_cover(before: Listing, after: Listing) -> list[Diagnostic]:
    """One warning, if an MV had time to finish and now has less. MVs keep their order.

    The latency of a board is unpublished, so no part of such a gap is known to be spare.
    """
    lines = [
        line
        for (line, old), (_, new) in zip(_margins(before), _margins(after), strict=True)
        if old is not None and new is not None and old >= 0 and new < old
    ]
    if not lines:
        return []
    others = f" and {len(lines) - 1:,} more" if len(lines) > 1 else ""
    message = f"only a gap covers this MV{others} on a board, and the result shortens the gap"
    advice = "`vsm check --hardware` says where to put a `wait`, which the scheduler keeps"
    return [before.source.diagnose(lines[0], Problem("W13", message, help=advice), "warning")]
