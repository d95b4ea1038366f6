"""The list scheduler: each chain, in priority order, goes to the earliest steps that can take it.

That may be a hole among steps that are filled already. Where a memory is not ready, an input is
forwarded instead, and the steps in between get `noforward`. Every partial schedule is legal, since
the reservation table checks ports and hazards in both directions.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import count

from vsm import arch
from vsm.arch import REACH
from vsm.arch.statements import Statement
from vsm.optimizer.allocation.linear_scan import Allocation
from vsm.optimizer.form import NO_NOTE, Block, Note, merged_note, packed
from vsm.optimizer.scheduling.chains import Bundle, Chain
from vsm.optimizer.scheduling.dependences import forwarding_form
from vsm.optimizer.scheduling.nodes import CodeNode, Form, Mode
from vsm.optimizer.scheduling.padding import nops
from vsm.optimizer.scheduling.port_assignment import PortAssignment, PortOptions
from vsm.optimizer.scheduling.reservation_table import ReservationTable

_NEVER = 1 << 62
_PROBES = 96  # holes that a chain tries before it goes to the end; this keeps the time linear
_REFUSALS = 12  # chains that do not fit a hole, before later ones stop trying it


class ListScheduler:
    """After `fill`, each node has a step in `times`, and in `forms` its form there."""

    def __init__(self, nodes: list[CodeNode], plan: Allocation, port_options: PortOptions) -> None:
        self.nodes = nodes
        self.times = [0] * len(nodes)
        self.forms = [node.form for node in nodes]  # with forwarding put in
        self.length = 0
        self.slots = ReservationTable()
        self.ports = PortAssignment(nodes, plan, self.slots, port_options)
        self._busy: defaultdict[str, bytearray] = defaultdict(bytearray)  # to find holes quickly
        self._refusals = Counter[tuple[str, int]]()

    def fill(self, chains: Iterable[Chain], deadlines: Mapping[Chain, int]) -> bool:
        """False if a chain starts after its deadline or finds no place.

        The latter happens if a run of `l2bmdars` cannot stay together, or a value finds no memory.
        """
        for chain in chains:
            if not self._place(chain) or self.times[chain.number] > deadlines.get(chain, _NEVER):
                return False
        if arch.WAIT in self._busy:
            self._delay_waits()
        return True

    def _ready(self, bundle: Bundle, first: int = _NEVER) -> int:
        """The earliest step that dependences allow, not counting those on node `first` or later."""
        times, index, ready = self.times, bundle[0].index, 0
        for node in bundle:
            for each, steps in node.after.items():
                if times[each.number] + steps > ready and each.number < first:
                    ready = (
                        ready
                        if each.index == index and each in bundle
                        else times[each.number] + steps
                    )
        return ready

    def _place(self, chain: Chain) -> bool:
        bundles, end = chain.bundles, self.length
        start = self._ready(bundles[0])
        for position, bundle in enumerate(bundles[1:], 1):  # no forwarded value should wait long
            start = max(start, self._ready(bundle, chain.number) - REACH * position)
        unit = next(iter(bundles[0][0].form.units), "")
        busy = self._busy[unit]
        for probe in count():
            if probe == _PROBES:
                start = max(start, end - REACH - 1)
            start = max(start, busy.find(0, start))
            clear = start > end + REACH
            self.slots.journal.clear()
            delay = self._attempt(bundles, start, clear)
            if not delay:
                break
            self.slots.undo(0)
            if clear:
                return False
            if probe > REACH and start < len(busy) - 1:
                self._refusals[unit, start] += 1
                busy[start] |= self._refusals[unit, start] >= _REFUSALS
            start = min(start + delay, end + REACH + 1)
        for bundle in bundles:
            self._keep(bundle)
        return True

    def _keep(self, bundle: Bundle) -> None:
        time = self.times[bundle[0].number]
        self.length = max(self.length, time + bundle[0].takes_step)
        for node in bundle:
            self.ports.keep(node)
            for unit in node.form.units:
                busy = self._busy[unit]
                if len(busy) < time + 2:  # so that it ends with a free step
                    busy += bytes(time + 2 - len(busy))
                busy[time] = 1

    def _attempt(self, bundles: list[Bundle], start: int, clear: bool) -> int:
        """Places the bundles from `start` on. Returns 0, or how much later to try again.

        Past the end of the schedule (`clear`), they go one after the other, which cannot fail.
        """
        if not self._put(bundles[0], start):
            return 1
        previous = start
        for bundle in bundles[1:]:
            earliest = max(
                self._ready(bundle), previous + 1 if clear else start, previous - _PROBES
            )
            latest = max(earliest, previous) + REACH + 1
            for node in bundle:
                if node.follows:
                    earliest = max(earliest, self.times[node.follows.number] + 1)
                    latest = min(latest, self.times[node.follows.number] + 1)
                if node.links and not clear:
                    source = self.times[node.links[0].number]
                    latest = min(latest, max(previous, source) + REACH + 1)
            time = next((t for t in range(earliest, latest + 1) if self._put(bundle, t)), None)
            if time is None:
                return max(1, earliest - latest)
            previous = max(previous, time)
        return 0

    def _to_hold(self, source: int, time: int) -> range | None:
        """The steps that need `noforward` for `time` to read what `source` forwards.

        None if one of them must update, or already carries the result of another step.
        """
        if source >= time or self.slots[source].mode is Mode.HOLD:
            return None
        for step in reversed(range(source + 1, time)):
            slot = self.slots[step]
            if slot.passing == source:
                return range(step + 1, time)
            if slot.mode is Mode.UPDATE or slot.passing is not None:
                return None
        return range(source + 1, time)

    def _put(self, bundle: Bundle, time: int) -> bool:
        """Puts the bundle into a step: as it is, or else with forwarding from one earlier step."""
        slot, times = self.slots[time], self.times
        linked: set[int] = set()
        near: set[int] = set()  # the steps of the writers that could forward
        for node in bundle:
            if not slot.mode.admits(node.mode):
                return False
            for link in node.links:
                linked.add(times[link.number])
            for writer in node.sources.values():
                if time - times[writer.number] <= REACH:
                    near.add(times[writer.number])
        if len(linked) > 1:
            return False
        plain = [node.form for node in bundle]
        given, sources = min(linked, default=None), sorted(linked or near, reverse=True)
        if sources and sources[0] == time - 1 and any(form.named for form in plain):
            # A named value that is only forwarded needs no memory, so that comes first.
            forms = [self._forwarding(node, time - 1) for node in bundle]
            if forms != plain and self._try(bundle, forms, time, time - 1):
                return True
            del sources[0]
        if self._try(bundle, plain, time, given):
            return True
        for source in sources:
            forms = [self._forwarding(node, source) for node in bundle]
            if forms != plain and self._try(bundle, forms, time, source):
                return True
        return False

    def _forwarding(self, node: CodeNode, source: int) -> Form:
        writers = ((k, writer.number) for k, writer in node.sources.items())
        there = {k: self.forms[number] for k, number in writers if self.times[number] == source}
        return forwarding_form(node, there)

    def _try(self, bundle: Bundle, forms: list[Form], time: int, source: int | None) -> bool:
        slots, mark = self.slots, len(self.slots.journal)
        held = range(0) if source is None else self._to_hold(source, time)
        if held is None:
            return False
        for form in forms:
            if not slots.add(time, form):
                slots.undo(mark)
                return False
        if not self.ports.find(zip(bundle, forms, strict=True), time):
            slots.undo(mark)
            return False
        for node, form in zip(bundle, forms, strict=True):
            self.times[node.number], self.forms[node.number] = time, form
            if node.mode is not Mode.EITHER:
                slots.set_mode(time, node.mode)
        if source is not None:
            slots.set_mode(source, Mode.UPDATE)
            for step in held:
                slots.set_mode(step, Mode.HOLD, passing=source)
        return True

    def _delay_waits(self) -> None:
        """An early wait costs no word, but on a board it would stall work that need not wait."""
        latest = [self.length - 1] * len(self.nodes)
        for node in reversed(self.nodes):
            movable = node.form.units == [arch.WAIT] and not node.barrier
            if movable and not any(each.index == node.index for each in node.after):
                self.times[node.number] = max(self.times[node.number], latest[node.number])
            for each, steps in node.after.items():
                latest[each.number] = min(latest[each.number], self.times[node.number] - steps)

    def emit(self, given: Block) -> Block:
        """The finished block. `given` is the one that the nodes were cut from."""
        standing: list[list[CodeNode]] = [[] for _ in range(self.length + 1)]
        for node in self.nodes:
            standing[self.times[node.number]].append(node)
        notes, below = _notes(self.nodes, given)
        result, idle = Block([], [], below), 0

        def add(statement: Statement, nodes: list[CodeNode]) -> None:
            nonlocal idle
            if idle:
                result.statements.append(nops(idle))
                result.notes.append(NO_NOTE)
            result.statements.append(statement)
            result.notes.append(merged_note([notes[node.number] for node in nodes]))
            idle = 0

        for time, nodes in enumerate(standing):
            for node in nodes:
                if not node.takes_step:
                    add(given.statements[node.index], [node])
            working = [node for node in nodes if node.takes_step]
            parts = [x for n in working for x in self.ports.located(n, self.forms[n.number])]
            if parts:
                add(packed(parts, self.slots[time].mode is Mode.HOLD), working)
            else:
                idle += 1
        return result


def _notes(nodes: list[CodeNode], given: Block) -> tuple[list[Note], tuple[str, ...]]:
    """A note for each node, and the closing comments. A step's comments go to its first node."""
    counts = Counter(node.index for node in nodes)
    spread = given.replaced([each] * counts[k] for k, each in enumerate(given.statements))
    return spread.notes, spread.below
