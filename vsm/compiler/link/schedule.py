"""A list scheduler for whole blocks, on the chip's three queues. It places the tags and the waits.

The PEs, the path between L2BM and L1BM, and the MVs each take the earliest block whose
predecessors have finished. The first two share their words. With buffers taken in turn from rings,
this alone pipelines a loop: one tile is fetched, the last goes down to L1BM, and the one before is
worked on. The clock of `rules.timing` says when an MV has ended, and only then is it waited for.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import repeat
from typing import NamedTuple

from vsm.arch import L2BM, MV, REACH
from vsm.arch.chip import CYCLES
from vsm.arch.statements import Move
from vsm.compiler.link.dependences import predecessors
from vsm.compiler.link.routines import PES, Routine
from vsm.compiler.link.unroll import Instance
from vsm.ir.lower import Lowered
from vsm.rules.hazards import BREAKABLE
from vsm.rules.timing import SLOT_CYCLES, Clock, held_memories
from vsm.syntax.printer import nop_text, statement_text
from vsm.text.clock import Tick

_TAGS = range(1, 0x40)
_AHEAD = 256  # cycles of MVs that may be queued, beyond which only one more block of them starts


class Line(NamedTuple):
    text: str
    section: int


def _distance(writes: Sequence[int], reads: Sequence[int]) -> int:
    """The least steps from the last step of one block to the first of another, by their `edges`."""
    least = 1
    for back, written in enumerate(writes):
        for ahead, read in enumerate(reads):
            if rules := written & read:
                needed = next((k for k in range(REACH + 1) if not BREAKABLE[k] & rules), REACH + 1)
                least = max(least, needed - back - ahead)
    return least


def _needs_tag(lowered: Sequence[Lowered]) -> list[bool]:
    """An MV needs none if a later one of its form, and as long, queues behind it in a memory."""
    later: dict[tuple[object, ...], int] = {}
    found = []
    for each in reversed(lowered):
        move = each.statement
        assert isinstance(move, Move)
        keys = [(move.opcode, memory) for memory in held_memories(each)]
        found.append(all(later.get(key, 0) < move.size for key in keys))
        later.update({key: max(later.get(key, 0), move.size) for key in keys})
    return found[::-1]


class _Queue:
    """One of the two that run steps."""

    def __init__(self) -> None:
        self.ready: list[int] = []  # a heap
        self.number = -1  # of the block that runs, or that ran last
        self.steps: deque[tuple[str, str]] = deque()
        self.recent: deque[tuple[int, list[int]]] = deque(maxlen=REACH)  # last steps and writes


class Scheduler:
    def __init__(
        self, instances: Sequence[Instance], routines: Sequence[Routine], waits: bool
    ) -> None:
        self.instances, self.routines, self.waits = instances, routines, waits
        before = predecessors(instances)
        self.missing = list(map(len, before))
        self.successors: list[list[int]] = [[] for _ in instances]
        for number, own in enumerate(before):
            for each in own:
                self.successors[each].append(number)
        self.earliest = [0] * len(instances)  # the step
        self.queues = {PES: _Queue(), L2BM: _Queue()}
        self.ready_moves: list[int] = []
        self.issuing: deque[tuple[int, Move, Lowered, bool]] = deque()
        self.flying: list[tuple[int, int, int]] = []  # a heap of the end, the tag and the block
        self.unawaited = [0] * len(instances)
        self.free_tags = deque(_TAGS)
        self.tagged: dict[Routine, list[bool]] = {}
        self.clock, self.step, self.last_move, self.finished = Clock(), 0, -SLOT_CYCLES["flat"], 0
        for number in (k for k, count in enumerate(self.missing) if not count):
            self._enqueue(number)

    def _enqueue(self, number: int) -> None:
        queue = self.routines[number].queue
        heappush(self.ready_moves if queue == MV else self.queues[queue].ready, number)

    def _finish(self, number: int) -> None:
        """Its last step, if it has steps, is the one just issued."""
        self.finished += 1
        writes = self.routines[number].edges[1]
        for each in self.successors[number]:
            if writes:
                least = self.step - 1 + _distance(writes, self.routines[each].edges[0])
                self.earliest[each] = max(self.earliest[each], least)
            self.missing[each] -= 1
            if not self.missing[each]:
                self._enqueue(each)

    def _start(self, queue: _Queue) -> None:
        """Rules on ports hold between any two blocks of a queue, whatever their addresses."""
        number = queue.ready[0]
        routine = self.routines[number]
        reads = routine.edges[0]
        if self.earliest[number] <= self.step and all(
            last + _distance(writes, reads) <= self.step for last, writes in queue.recent
        ):
            queue.number = heappop(queue.ready)
            queue.steps += zip(
                routine.lines(self.instances[number].addresses), routine.comments, strict=True
            )
            if not queue.steps:
                self._finish(number)

    def _is_early(self) -> bool:
        """Whether the next block of MVs must keep its distance from a step."""
        return bool(self.ready_moves) and self.earliest[self.ready_moves[0]] > self.step

    def _is_idle(self) -> bool:
        return not any(queue.steps or queue.ready for queue in self.queues.values())

    def _start_moves(self, number: int) -> None:
        routine = self.routines[number]
        if routine not in self.tagged:
            self.tagged[routine] = _needs_tag(routine.lowered)
        moves, tagged = routine.moves(self.instances[number].addresses), self.tagged[routine]
        self.unawaited[number] = sum(tagged)
        self.issuing += zip(repeat(number), moves, routine.lowered, tagged, strict=False)

    def _moves(self, is_idle: bool) -> Iterator[Line]:
        """Those that can be issued now. With other work at hand, none that would stall it."""
        clock = self.clock
        while is_idle or not self.waits or clock.clock >= self.last_move + SLOT_CYCLES["flat"]:
            if not self.issuing:
                is_full = len({x[2] for x in self.flying}) > 1 and clock.end > clock.clock + _AHEAD
                if is_full or not self.ready_moves or self._is_early():
                    return
                self._start_moves(heappop(self.ready_moves))
            number, move, lowered, is_tagged = self.issuing[0]
            if is_tagged and self.waits and not self.free_tags:
                return
            self.issuing.popleft()
            tag = self.free_tags.popleft() if is_tagged and self.waits else 0
            cycles = clock.advance(lowered, tag)
            self.last_move = clock.clock
            if tag and cycles:
                heappush(self.flying, (cycles.stop, tag, number))
            elif not (self.waits or self.issuing):
                self._finish(number)
            yield Line(statement_text(move._replace(tag=tag)), self.instances[number].section)

    def _wait(self) -> tuple[str, int]:
        _, tag, number = heappop(self.flying)
        self.clock.wait(tag)
        self.free_tags.append(tag)
        self.unawaited[number] -= 1
        if not self.unawaited[number]:
            self._finish(number)
        return f"; wait i{tag:02x}", self.instances[number].section

    def lines(self, tick: Tick | None) -> Iterator[Line]:
        pes, l2bm, clock = self.queues[PES], self.queues[L2BM], self.clock
        section, nops = 0, 0
        while self.finished < len(self.instances):
            moves = list(self._moves(self._is_idle())) if self.issuing or self.ready_moves else []
            wait, has_ended = "", bool(self.flying) and self.flying[0][0] <= clock.clock
            if has_ended or (self.flying and self._is_idle() and not self._is_early()):
                wait, section = self._wait()
            for queue in (pes, l2bm):
                if queue.ready and not queue.steps:
                    self._start(queue)
            own, comment = pes.steps[0] if pes.steps else ("", "")
            if l2bm.steps:  # a nop of the PEs holds the forwarding registers, and so must this
                other = l2bm.steps[0][0]
                own = f"{own}; {other}" if own else f"{other}; noforward" if pes.steps else other
            if nops and (moves or own or wait):
                yield Line(nop_text(nops), section)
                nops = 0
            yield from moves
            if self.finished == len(self.instances) and not wait:
                break
            self.step, clock.clock = self.step + 1, clock.clock + CYCLES
            for queue in (l2bm, pes):
                if queue.steps:
                    section = self.instances[queue.number].section
                    queue.steps.popleft()
                    if not queue.steps:
                        queue.recent.append((self.step - 1, self.routines[queue.number].edges[1]))
                        self._finish(queue.number)
                        if tick:
                            tick(self.finished, len(self.instances))
            if own or wait:
                yield Line(f"{own or 'nop'}{wait}{comment}", section)
            else:
                nops += 1
        if nops:
            yield Line(nop_text(nops), section)
