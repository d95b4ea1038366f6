"""A long block that repeats itself, as a few pieces that are optimised once and then linked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vsm.arch.statements import is_padding
from vsm.optimizer.analysis.constraints import Constraints
from vsm.optimizer.analysis.liveness import LivenessAnalysis
from vsm.optimizer.analysis.regions import Range
from vsm.optimizer.analysis.repeats import Pattern, moved, patterns
from vsm.optimizer.form import Block, Note, merged_note
from vsm.optimizer.linking import joined, relocated


class Piece(NamedTuple):
    block: Block  # its notes give each statement's index as its line
    constraints: Constraints  # that hold for all its instances
    share: float  # of the whole block, and so of the effort


class Rerolled:
    def __init__(self, block: Block) -> None:
        self.block = block.replaced([each] * (not is_padding(each)) for each in block.statements)
        self.patterns = patterns(self.block.statements)

    def pieces(self, constraints: Constraints) -> Iterator[Piece]:
        """One for each pattern."""
        ends = {stretch.stop for each in self.patterns for stretch, _ in each.instances}
        live = LivenessAnalysis(self.block, constraints).live_before(self.block, ends)
        for pattern in self.patterns:
            statements = self.block.statements[pattern.template.start : pattern.template.stop]
            block = Block(statements, [Note(lines=(k,)) for k in range(len(statements))])
            share = len(pattern.instances) * len(statements) / len(self.block.statements)
            yield Piece(block, _constraints(pattern, live, constraints), share)

    def linked(self, finished: Sequence[Block]) -> Block:
        """The whole block, from a finished one for each piece."""
        instances = [
            (stretch, relocated(block, offsets))
            for pattern, block in zip(self.patterns, finished, strict=True)
            for stretch, offsets in pattern.instances
        ]
        instances.sort(key=lambda each: each[0].start)
        result = joined(self._with_own_notes(*each) for each in instances)
        return result._replace(below=result.below + self.block.below)

    def _with_own_notes(self, stretch: range, finished: Block) -> Block:
        part = slice(stretch.start, stretch.stop)
        own = Block(self.block.statements[part], self.block.notes[part])
        left = sorted({index for note in finished.notes for index in note.lines})
        survives = set(left).__contains__
        kept = own.replaced([each] * survives(k) for k, each in enumerate(own.statements))
        unused = dict(zip(left, kept.notes, strict=True))  # a comment goes to the first taker
        notes = [
            merged_note([unused.pop(k, Note(lines=own.notes[k].lines)) for k in note.lines])
            for note in finished.notes
        ]
        return Block(finished.statements, notes, kept.below)


def _constraints(pattern: Pattern, live: dict[int, list[Range]], outer: Constraints) -> Constraints:
    live_out: dict[Range, None] = {}
    reserved = list(outer.reserved)
    for stretch, offsets in pattern.instances:
        live_out.update(dict.fromkeys(live[stretch.stop]))
        for buffer, offset in offsets.items():
            reserved.append(there := moved(buffer, offset))
            for part in live[stretch.stop]:
                start, stop = max(part.start, there.start), min(part.stop, there.stop)
                if part.space == there.space and start < stop:
                    live_out[Range(part.space, start - offset, stop - offset)] = None
    return Constraints([*live_out], reserved, [*outer.buffers, *pattern.buffers])
