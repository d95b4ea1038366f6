"""What makes one result better than another, and what is done to each before they are compared."""

from typing import NamedTuple

from vsm.ir.stream import each_lowered
from vsm.judge.verdict import byte_count
from vsm.optimizer.analysis.gaps import least_padding
from vsm.optimizer.scheduling.synchronization import with_waits
from vsm.optimizer.source import printing
from vsm.optimizer.source.spelling import shortest
from vsm.rules.timing import board_cycles
from vsm.syntax.parse import parse
from vsm.text.source import Source


class Goal(NamedTuple):
    hardware: bool = False  # the time on a board comes before the words
    foreign: frozenset[int] = frozenset()  # tags that a later program waits for
    terse: bool = False  # of equally short results, that with the fewest bytes
    keeps_t: bool = True

    def finish(self, text: str) -> str:
        text = with_waits(text, self.foreign) if self.hardware else text
        return shortest(text, self.keeps_t) if self.terse else text

    def cost(self, text: str) -> tuple[int, ...]:
        source = Source(text)
        listing = parse(source)[0]
        time = board_cycles(listing) if self.hardware else 0
        return time, sum(listing.sizes()), byte_count(source.lines) if self.terse else 0


def without_stalls(text: str) -> str:
    """A timed timeline idles while an MV runs. A wait does that at no cost in words."""
    listing = parse(Source(text))[0]
    padding = least_padding(each_lowered(listing.statements))
    return text if padding is None else printing.with_padding(listing, padding)
