"""Chooses the memories of named values while the list scheduler fills the steps.

A writer reserves one memory that all its readers can use, the allocator's choice if that port is
free. A reader that finds this port taken may add another memory to the writer's outputs. When the
last reader is placed, the memories that nobody has read are given up. So a value that is always
forwarded is never stored.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from vsm.arch import REACH
from vsm.arch.caches import statement_cache
from vsm.arch.chip import CYCLES
from vsm.arch.statements import NOWRITE, Expression, Operand
from vsm.ir.forwarding import can_forward
from vsm.ir.ops import Access, Kind, Op
from vsm.optimizer.allocation.linear_scan import (
    Allocation,
    FreeQuads,
    LiveRange,
    NamedValue,
    locator,
)
from vsm.optimizer.analysis.names import Use
from vsm.optimizer.analysis.regions import BANKS, GRFS, LMS
from vsm.optimizer.scheduling.nodes import CodeNode, Form, Part
from vsm.optimizer.scheduling.reservation_table import ReservationTable
from vsm.rules.hazards import Footprint
from vsm.syntax import coissue

_SPARE = 24  # quads of a memory that only the plan may use
_T_DELAY = 2  # steps from a write of T to its read


class PortOptions(NamedTuple):
    """The choices that a search varies."""

    order: tuple[str, ...] = (*GRFS, "t", *LMS)  # in which memories are tried
    bold: bool = False  # depart from the plan even if a later reader may then find no port


@cache
def _footprint(memory: str, writes: bool) -> Footprint:
    """A form knows the hazards of a value's own words. An LM adds those of its port."""
    accesses = (Access(memory, (0,) * CYCLES, 1),) * (memory in LMS)
    return Footprint([Op(Kind.COPY, "", accesses * (not writes), accesses * writes, (), 1)])


class _Ports(dict[str, Part]):
    """What one use of a name takes of its step, by the memory that holds the value."""

    def __init__(self, use: Use) -> None:
        self.use = use

    def __missing__(self, memory: str) -> Part:
        claims = list(coissue.port_claims(*self.use, memory))
        return self.setdefault(memory, Part(claims, _footprint(memory, self.use.writes)))


@statement_cache(1 << 14)
def _ports_of(form: Form) -> list[_Ports]:
    return list(map(_Ports, form.named))


class _Visit(NamedTuple):
    """A use of a value in a step."""

    time: int
    ports: _Ports
    node: CodeNode
    form: Form


class PortAssignment:
    def __init__(
        self,
        nodes: list[CodeNode],
        plan: Allocation,
        slots: ReservationTable,
        port_options: PortOptions,
    ) -> None:
        self.plan, self.slots, self.port_options = plan, slots, port_options
        self.rooms = {memory: FreeQuads(len(quads)) for memory, quads in plan.space.items()}
        self.reserved: dict[NamedValue, str] = {}  # where it differs from the plan
        self.writes: dict[NamedValue, list[_Visit]] = {value: [] for value in plan.values.values()}
        # For each value and memory that holds it: when each of its quads there became free.
        self.homes: dict[NamedValue, dict[str, list[int]]] = {value: {} for value in self.writes}
        self.reads: dict[NamedValue, dict[tuple[CodeNode, Operand], tuple[str, int]]] = {
            value: {} for value in self.writes
        }
        self.unplaced = Counter(plan.values[x.operand.name] for n in nodes for x in n.form.named)
        order = port_options.order  # a writer tries the planned memory first
        self.orders = {home: [home, *(x for x in order if x != home)] for home in BANKS}
        self.ranges: list[LiveRange] = []

    def find(self, forms: Iterable[tuple[CodeNode, Form]], time: int) -> bool:
        """Finds ports for the named operands of a step's new forms. The caller undoes a failure."""
        wanted = [_Visit(time, x, node, form) for node, form in forms for x in _ports_of(form)]
        return not wanted or self._search(wanted, 0)

    def _search(self, wanted: list[_Visit], done: int) -> bool:
        """Backtracks over the memories for each use."""
        visit, mark = wanted[done], len(self.slots.journal)
        operand, writes = visit.ports.use
        for _ in (self._write if writes else self._read)(self.plan.values[operand.name], visit):
            if done + 1 == len(wanted) or self._search(wanted, done + 1):
                return True
            self.slots.undo(mark)
        return False

    def _note(self, table: dict[Any, Any], key: object, entry: object) -> None:
        if key not in table:
            self.slots.journal.append((table.pop, key))
        table[key] = entry

    def _open(self, value: NamedValue, memory: str, time: int, planned: bool) -> bool:
        """Takes room for the value from step `time` on."""
        size = CYCLES if memory == "t" else value.size
        spare = 0 if planned or memory == "t" else min(_SPARE, len(self.plan.space[memory]) // 4)
        taken = self.rooms[memory].take(size, time, spare)
        if taken is not None:
            self.slots.journal.append((self.rooms[memory].give, taken))
            self._note(self.homes[value], memory, taken)
        return taken is not None

    def _may_reserve(self, value: NamedValue, memory: str) -> bool:
        if memory not in BANKS or memory in value.barred:
            return False
        reserved = self.reserved
        for peer in value.written_with if self.port_options.bold else value.interferes:
            if memory in value.interferes[peer] and reserved.get(peer, peer.home) == memory:
                return False
        return True

    def _write(self, value: NamedValue, write: _Visit) -> Iterator[None]:
        """Yields after each way to make the write."""
        slots, homes, time = self.slots, self.homes[value], write.time
        mark = len(slots.journal)
        if homes:  # of an earlier write to a part of it
            options = [memory for memory, since in homes.items() if max(since) <= time]
        else:
            options = self.orders[value.home]
        first = not homes
        for memory in options:
            planned = memory == value.home
            if first and not planned and not self._may_reserve(value, memory):
                continue
            if slots.add(time, write.ports[memory]) and (
                not first or self._open(value, memory, time, planned)
            ):
                if first and not planned:
                    self._note(self.reserved, value, memory)
                self.writes[value].append(write)
                slots.journal.append((self.writes[value].pop, -1))
                yield
            slots.undo(mark)

    def _read(self, value: NamedValue, read: _Visit) -> Iterator[None]:
        """Yields after each way to make the read: from a memory that has the value, or can."""
        slots, homes, writes = self.slots, self.homes[value], self.writes[value]
        mark, complete = len(slots.journal), len(writes) == value.writers
        for memory in self._memories(homes) if complete else list(reversed(homes)):
            if memory == "t" and not self._fits_t(value, read):
                continue
            if slots.add(read.time, read.ports[memory]) and (
                memory in homes
                or (
                    self._open(value, memory, min(each.time for each in writes), False)
                    and all(slots.add(each.time, each.ports[memory]) for each in writes)
                )
            ):
                self._note(
                    self.reads[value], (read.node, read.ports.use.operand), (memory, read.time)
                )
                yield
            slots.undo(mark)

    def _memories(self, homes: dict[str, list[int]]) -> Iterator[str]:
        yield from list(reversed(homes))
        yield from [each for each in self.port_options.order if each not in homes]

    def _fits_t(self, value: NamedValue, read: _Visit) -> bool:
        """T holds a result as a forwarding register does."""
        write = self.writes[value][0]
        ops = write.form.ops, read.form.ops
        if value.writers > 1 or read.time - write.time < _T_DELAY or max(map(len, ops)) > 1:
            return False
        return all(
            can_forward(ops[0][0], ops[1][0], position, write.node.steady)
            for position, each in enumerate(ops[1][0].inputs)
            if each.operand == read.ports.use.operand
        )

    def keep(self, node: CodeNode) -> None:
        """The node ranges where it is. Values that it is the last to use give up their room."""
        for use in node.form.named:
            value = self.plan.values[use.operand.name]
            self.unplaced[value] -= 1
            if not self.unplaced[value]:
                self._release(value)

    def _release(self, value: NamedValue) -> None:
        times, homes = [each.time for each in self.writes[value]], self.homes[value]
        for memory, since in list(homes.items()):
            if reads := [time for used, time in self.reads[value].values() if used == memory]:
                # The next value's reader must not race with this one's writer.
                stop = max(*reads, max(times) + REACH - 1)
                self.ranges.append(LiveRange(min(times), stop, value.name, memory, len(since)))
                since = [stop] * len(since)
            else:
                del homes[memory]
                for write in self.writes[value]:
                    self.slots[write.time].remove(write.ports[memory])
            self.rooms[memory].give(since)

    @cached_property
    def _locate(self) -> Callable[[Operand, str], Operand]:
        return locator(self.ranges, self.plan.space)

    def located(self, node: CodeNode, form: Form) -> Iterator[Expression]:
        """The expressions of a form without their names, once all is placed."""
        values = self.plan.values
        for expression in form.expressions:
            inputs = [
                self._locate(x, self.reads[values[x.name]][node, x][0]) if x.name else x
                for x in expression.inputs
            ]
            outputs = [
                self._locate(x, memory) if memory else x
                for x in expression.outputs
                for memory in (self.homes[values[x.name]] if x.name else [""])
            ]
            outputs = outputs or [NOWRITE] * bool(expression.outputs)
            yield expression._replace(inputs=tuple(inputs), outputs=tuple(outputs))
