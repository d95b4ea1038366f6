"""Where named values are, while a timeline is being filled.

A writer reserves one memory, which all readers can use. A reader that finds this port taken may
add another memory to the writer's outputs. When the last reader is placed, the memories that
nobody has read are given up; so a value that is always forwarded is never stored.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple

from vsm.arch import REACH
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
from vsm.optimizer.scheduling.nodes import CodeNode, Form
from vsm.optimizer.scheduling.reservation_table import ReservationTable
from vsm.rules.hazards import Footprint
from vsm.syntax import coissue

_SPARE = 24  # quads of a memory that only the plan may use
_T_DELAY = 2  # steps from a write of T to its read


class PortOptions(NamedTuple):
    """The choices that a search varies."""

    order: tuple[str, ...] = (*GRFS, "t", *LMS)  # in which memories are tried
    bold: bool = False  # depart from the plan even if a later reader may then find no port


class _PortUse(NamedTuple):
    claims: list[coissue.Claim]
    footprint: Footprint


@cache
def _footprint(memory: str, writes: bool) -> Footprint:
    """A form knows the hazards of a value's own words. An LM adds those of its port."""
    accesses = (Access(memory, (0,) * CYCLES, 1),) * (memory in LMS)
    return Footprint([Op(Kind.COPY, "", accesses * (not writes), accesses * writes, (), 1)])


@lru_cache(maxsize=1 << 16)
def _port(use: Use, memory: str) -> _PortUse:
    return _PortUse(list(coissue.port_claims(*use, memory)), _footprint(memory, use.writes))


class _Visit(NamedTuple):
    """A use of a value in a step."""

    time: int
    use: Use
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
        # For each memory that holds a value, the times since when its quads had been free.
        self.homes: dict[NamedValue, dict[str, list[int]]] = {value: {} for value in self.writes}
        self.reads: dict[NamedValue, dict[tuple[CodeNode, Operand], tuple[str, int]]] = {
            value: {} for value in self.writes
        }
        self.unplaced = Counter(plan.values[x.operand.name] for n in nodes for x in n.form.named)
        self.stays: list[LiveRange] = []

    def find(self, forms: Iterable[tuple[CodeNode, Form]], time: int) -> bool:
        """Finds ports for the named operands of a step's new forms. The caller undoes a failure."""
        wanted = [(node, form, use) for node, form in forms for use in form.named]
        return self._search(wanted, time)

    def _search(self, wanted: list[tuple[CodeNode, Form, Use]], time: int) -> bool:
        if not wanted:
            return True
        (node, form, use), mark = wanted[0], len(self.slots.journal)
        value = self.plan.values[use.operand.name]
        for _ in (self._write if use.writes else self._read)(value, _Visit(time, use, node, form)):
            if self._search(wanted[1:], time):
                return True
            self.slots.undo(mark)
        return False

    def _note(self, table: dict[Any, Any], key: object, entry: object) -> None:
        table[key] = entry
        self.slots.journal.append(partial(table.pop, key, None))

    def _open(self, value: NamedValue, memory: str, time: int, planned: bool) -> bool:
        size = CYCLES if memory == "t" else value.size
        spare = 0 if planned or memory == "t" else min(_SPARE, len(self.plan.space[memory]) // 4)
        taken = self.rooms[memory].take(size, time, spare)
        if taken is not None:
            self.slots.journal.append(partial(self.rooms[memory].give, taken))
            self._note(self.homes[value], memory, taken)
        return taken is not None

    def _may_reserve(self, value: NamedValue, memory: str) -> bool:
        if memory not in BANKS or memory in value.barred:
            return False
        reserved = self.reserved
        for neighbor in value.written_with if self.port_options.bold else value.interferes:
            if (
                memory in value.interferes[neighbor]
                and reserved.get(neighbor, neighbor.home) == memory
            ):
                return False
        return True

    def _write(self, value: NamedValue, write: _Visit) -> Iterator[None]:
        """Yields after each way to make the write."""
        slots, homes, time = self.slots, self.homes[value], write.time
        mark = len(slots.journal)
        if homes:  # of an earlier write to a part of it
            options = [memory for memory, since in homes.items() if max(since) <= time]
        else:
            options = [
                value.home,
                *(each for each in self.port_options.order if each != value.home),
            ]
        first = not homes
        for memory in options:
            planned = memory == value.home
            if first and not planned and not self._may_reserve(value, memory):
                continue
            if slots.add(time, _port(write.use, memory)) and (
                not first or self._open(value, memory, time, planned)
            ):
                if first and not planned:
                    self._note(self.reserved, value, memory)
                self.writes[value].append(write)
                slots.journal.append(self.writes[value].pop)
                yield
            slots.undo(mark)

    def _read(self, value: NamedValue, read: _Visit) -> Iterator[None]:
        """Yields after each way to make the read: from a memory that has the value, or can."""
        slots, homes, writes = self.slots, self.homes[value], self.writes[value]
        mark, complete = len(slots.journal), len(writes) == value.writers
        others = [each for each in self.port_options.order if each not in homes] if complete else []
        for memory in (*reversed(homes), *others):
            if memory == "t" and not self._fits_t(value, read):
                continue
            if slots.add(read.time, _port(read.use, memory)) and (
                memory in homes
                or (
                    self._open(value, memory, min(each.time for each in writes), False)
                    and all(slots.add(each.time, _port(each.use, memory)) for each in writes)
                )
            ):
                self._note(self.reads[value], (read.node, read.use.operand), (memory, read.time))
                yield
            slots.undo(mark)

    def _fits_t(self, value: NamedValue, read: _Visit) -> bool:
        """T holds a result as a forwarding register does."""
        write = self.writes[value][0]
        ops = write.form.ops, read.form.ops
        if value.writers > 1 or read.time - write.time < _T_DELAY or max(map(len, ops)) > 1:
            return False
        return all(
            can_forward(ops[0][0], ops[1][0], position, write.node.steady)
            for position, each in enumerate(ops[1][0].inputs)
            if each.operand == read.use.operand
        )

    def keep(self, node: CodeNode) -> None:
        """The node stays where it is. Values that it is the last to use give up their room."""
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
                self.stays.append(LiveRange(min(times), stop, value.name, memory, len(since)))
                since = [stop] * len(since)
            else:
                del homes[memory]
                for write in self.writes[value]:
                    self.slots.remove(write.time, _port(write.use, memory))
            self.rooms[memory].give(since)

    @cached_property
    def _locate(self) -> Callable[[Operand, str], Operand]:
        return locator(self.stays, self.plan.space)

    def located(self, node: CodeNode, form: Form) -> Iterator[Expression]:
        """The expressions of a form without their names, once the timeline is full."""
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
