"""The tags and waits of MVs: an emulator needs none, and a board needs one before each race.

The passes work on a block without its *private* tags, those that only order the block's own MVs.
New ones are placed last, when the order is settled. A tag that someone else can see keeps its
number, its MV and its waits.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby

from vsm import arch
from vsm.arch.statements import Expression, HostLine, Move, Statement, Step, is_padding
from vsm.ir.effects import is_exact
from vsm.ir.lower import Lowered
from vsm.ir.stream import each_lowered
from vsm.optimizer.form import NO_NOTE, Block, Note, packed
from vsm.optimizer.scheduling.padding import nops
from vsm.rules.timing import Flight, Traffic
from vsm.syntax.parse import NOP

_TAGS = range(1, 0x40)
_LOOK_BACK = 4  # statements in which a wait may find a step to ride on


def _uses_pdm(move: Move) -> bool:
    return any(side.place == "p" for side in move.sides)


def _has_moves(block: Block) -> bool:
    return Move in map(type, block.statements)


def tags_of(block: Block) -> set[int]:
    lowered = each_lowered(block.statements)
    return {tag for each in lowered for tag in (each.wait, each.signal) if tag}


def host_tags(block: Block) -> frozenset[int]:
    """The tags that can tell a host something.

    A host reaches the PDM alone, so those are the tags of MVs that use it. A tag that the block
    does not wait for, or that `mvnop` sends, can only be meant for someone else as well. A host
    counts how often a tag completes, so all MVs with such a number are its business.
    """
    found, pending = set(), set()
    for lowered in each_lowered(block.statements):
        pending.discard(lowered.wait)
        move = lowered.statement
        if lowered.signal in pending or isinstance(move, HostLine):
            found |= {lowered.signal, lowered.wait}
        elif isinstance(move, Move) and (_uses_pdm(move) or not move.moves):
            found.add(move.tag)
        pending.add(lowered.signal)
    return frozenset((found | pending) - {0})


def _without_wait(step: Step) -> Step:
    return packed([each for each in step.expressions if each.unit != arch.WAIT])


def without_waits(block: Block, foreign: Collection[int], visible: Collection[int]) -> Block:
    """Without the private tags and their waits.

    A later program waits for the `foreign` tags that are left pending. The `visible` ones stay.
    """
    statements = list(block.statements)
    pending: dict[int, list[int]] = {}
    for index, lowered in enumerate(each_lowered(statements)):
        senders, step = pending.pop(lowered.wait, []), lowered.statement
        move = statements[senders[0]] if len(senders) == 1 else None
        if isinstance(move, Move) and isinstance(step, Step):
            statements[senders[0]], statements[index] = move._replace(tag=0), _without_wait(step)
        if lowered.signal and lowered.signal not in visible:
            pending.setdefault(lowered.signal, []).append(index)
    for index in (each for tag in pending if tag not in foreign for each in pending[tag]):
        move = statements[index]
        if isinstance(move, Move) and not _uses_pdm(move):
            statements[index] = move._replace(tag=0)
    return block._replace(statements=statements)


def is_safe(block: Block) -> bool:
    """Whether each MV is known to have ended before anything races with it, as a board needs."""
    if not _has_moves(block):
        return True
    traffic = Traffic()
    for position, lowered in enumerate(each_lowered(block.statements)):
        traffic.wait(lowered.wait)
        if any(is_exact(a.access) and is_exact(b.access) for _, a, b in traffic.races(lowered)):
            return False
        traffic.issue(lowered, position)
    return all(each.move.tag for each in traffic.flying)  # someone else can wait for those


def _vouches(late: Flight, early: Flight) -> bool:
    """Two MVs that share a memory end in their order, wherever the waits come to stand."""
    return late.follows(early) and any(
        a.access.space == b.access.space and not (a.holders or set()).isdisjoint(b.holders or ())
        for a in late.extents
        for b in early.extents
    )


class _WaitPlacement:
    """Follows a block, and waits for each MV as late as it can."""

    def __init__(
        self, program: Sequence[Lowered], foreign: Collection[int], own: Collection[int]
    ) -> None:
        self.program, self.foreign, self.traffic = program, foreign, Traffic()
        used = {tag for each in program for tag in (each.wait, each.signal)}
        # The numbers that the block had come first: the host's next kernel may use another.
        self.order = sorted(set(_TAGS) - used - set(foreign), key=lambda x: (x not in own, x))
        self.held: dict[int, int] = {}  # the tag set aside for each MV in flight, by position
        self.tagged: dict[int, int] = {}  # those of them that are waited for
        self.riding: dict[int, int] = {}  # the wait that each step gets
        self.before: dict[int, list[int]] = {}  # the waits that need a step of their own
        self.pending = Counter[int]()  # completions of the tags that stay, since their last wait
        self.hoisted: set[int] = set()  # those of them whose wait now comes earlier
        self.dropped: set[int] = set()  # the steps that had such a wait

    def run(self) -> None:
        traffic = self.traffic
        for position, lowered in enumerate(self.program):
            if lowered.wait:
                self._given_wait(lowered.wait, position)
            races = {flight.position: flight for flight, _, _ in traffic.races(lowered)}
            self._await(list(races.values()), position)
            if lowered.signal:  # a host that sees it may read what earlier MVs have written
                self._await([x for x in self._untagged() if _uses_pdm(x.move)], position)
                self.pending[lowered.signal] += 1
                self.hoisted.discard(lowered.signal)
            needs_tag = isinstance(lowered.statement, Move) and lowered.ops and not lowered.signal
            if needs_tag and len(self.held) == len(self.order):
                self._await(self._untagged()[:1], position)
            traffic.issue(lowered, position)
            if needs_tag and len(self.held) < len(self.order):
                taken = set(self.held.values())
                self.held[position] = next(tag for tag in self.order if tag not in taken)
        # The last transfer to or from the PDM is the host's to wait for, if it has a tag.
        last = [x for x in traffic.flying if not (x.move.tag and _uses_pdm(x.move))]
        self._await(last, len(self.program))

    def _untagged(self) -> list[Flight]:
        return [each for each in self.traffic.flying if each.position in self.held]

    def _given_wait(self, tag: int, position: int) -> None:
        if tag in self.hoisted:
            self.hoisted.remove(tag)
            self.dropped.add(position)
            return
        del self.pending[tag]
        self._end(next((x for x in self.traffic.flying if x.move.tag == tag), None))
        flying = self.traffic.flying.copy()  # without those that the wait is sure to vouch for
        self.traffic.wait(tag)
        self.traffic.flying = flying

    def _end(self, flight: Flight | None) -> None:
        flying = self.traffic.flying
        for each in [x for x in flying if flight and (x is flight or _vouches(flight, x))]:
            flying.remove(each)
            self.held.pop(each.position, 0)

    def _await(self, flights: list[Flight], position: int) -> None:
        for flight in sorted(flights, key=lambda each: -each.position):
            tag = flight.move.tag
            if flight.position in self.held:
                self.tagged[flight.position] = tag = self.held[flight.position]
            elif (
                self.pending[tag] == 1 and tag not in self.foreign and flight in self.traffic.flying
            ):
                del self.pending[tag]
                self.hoisted.add(tag)
            else:
                continue
            self._place(tag, flight.position, position)
            self._end(flight)

    def _place(self, tag: int, sent: int, position: int) -> None:
        """A tag that is free again may go to the next MV, so no wait comes after `position`."""
        last = min(position, len(self.program) - 1)
        for index in range(last, max(sent, position - _LOOK_BACK), -1):
            step = self.program[index]
            if step.steps and not step.wait and index not in self.riding:
                self.riding[index] = tag
                return
        self.before.setdefault(position, []).append(tag)


def _wait(tag: int) -> Expression:
    return Expression(arch.opcode(arch.WAIT), value=tag)


def with_waits(block: Block, foreign: Collection[int], own: Collection[int]) -> Block:
    """A finished block with the waits that a board needs. It has no private tags yet.

    The `foreign` tags are left to others, and new tags are taken from `own` first.
    """
    if not _has_moves(block):
        return block
    single = block.replaced(
        [NOP] * x.repeat if isinstance(x, Step) and is_padding(x) else [x] for x in block.statements
    )
    awaited_by_lines = [x.wait for x in block.statements if isinstance(x, HostLine)]
    waits = _WaitPlacement(each_lowered(single.statements), {*foreign, *awaited_by_lines}, own)
    waits.run()
    pairs: list[tuple[Statement, Note]] = []
    for position, (statement, note) in enumerate(zip(single.statements, single.notes, strict=True)):
        pairs += ((packed([_wait(tag)]), NO_NOTE) for tag in waits.before.get(position, ()))
        if isinstance(statement, Move) and position in waits.tagged:
            statement = statement._replace(tag=waits.tagged[position])
        elif isinstance(statement, Step) and position in waits.riding:
            statement = Step((*statement.expressions, _wait(waits.riding[position])))
        elif isinstance(statement, Step) and position in waits.dropped:
            statement = _without_wait(statement)
        pairs.append((statement, note))
    pairs += ((packed([_wait(tag)]), NO_NOTE) for tag in waits.before.get(len(single.notes), ()))
    result = Block([], [], single.below)
    for (statement, note), run in groupby(pairs):
        count = len(list(run))
        result.statements.extend([nops(count)] if statement is NOP else [statement] * count)
        result.notes.extend([note] * (1 if statement is NOP else count))
    return result
