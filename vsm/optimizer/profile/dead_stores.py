"""Dead stores: the outputs whose values nothing uses, as the optimiser's liveness finds them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.liveness import has_explicit_forwarding, liveness
from vsm.optimizer.analysis.names import as_spelt
from vsm.optimizer.analysis.regions import Range
from vsm.optimizer.form import Block
from vsm.text.listing import Listing


@dataclass(frozen=True)
class DeadStore:
    line: int
    operand: str
    needed: bool  # its expression stays, for a forwarded result or another output

    def __str__(self) -> str:
        return f"line {self.line}: {self.operand}{'' if self.needed else ', with its expression'}"


def dead_stores(listing: Listing, kept: Sequence[Range]) -> Iterator[DeadStore]:
    """All of them can go together. There are none where a step's unspoken effects are read."""
    found = liveness(Block.of(listing.statements), Constraints(kept))
    if not has_explicit_forwarding(found.program):
        return
    for lowered, demands, line in zip(found.program, found.demands, listing.lines, strict=True):
        # A host may read what an MV with a tag has written.
        for demand in () if lowered.signal else demands:
            for write, used in zip(demand.op.outputs, demand.stored, strict=True):
                if write.operand and not used:
                    text = as_spelt(write.name) or listing.source.line(line)[slice(*write.span)]
                    yield DeadStore(line, text, bool(demand.grid))
