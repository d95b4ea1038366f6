"""How a step reaches the PE memories: operands become array views and small functions."""

from collections.abc import Callable
from functools import partial

import numpy as np

from vsm.arith import lanes
from vsm.arith.kernels import Kernels
from vsm.arith.lanes import Array
from vsm.arith.masks import enables
from vsm.engine.shape import coordinates
from vsm.engine.state import State
from vsm.isa import FORWARDS, PLACES
from vsm.isa.chip import BUS_WORDS, CYCLES, L2BS_PER_GROUP, PES
from vsm.isa.statements import Expression, Operand, Step
from vsm.text.diagnostics import Problem

Action = Callable[[], object]
# From the coordinates n, c, b, m, p of a PE.
_CONSTANTS: dict[str, Callable[[Array], Array]] = {
    "l2bid": lambda at: L2BS_PER_GROUP * at[0] + at[1],
    "l1bid": lambda at: at[2],
    "mabid": lambda at: at[3],
    "peid": lambda at: PES * at[3] + at[4],
    "subpeid": lambda at: at[4],
}


def addresses(state: State, operand: Operand) -> Array:
    """[cycle, PE]: the first word that a GRF or LM operand reaches in each PE, now."""
    found = np.repeat(np.array(operand.addresses)[:, None], state.shape.pe_count, axis=1)
    if operand.place in state.based:
        found += state.array(operand.place + "b")
    if operand.indirect:
        found += state.bus("t")[:, 1]
    if operand.offset is not None:
        found += operand.length * (coordinates(state.shape)[-1] <= operand.offset)
    return np.asarray(found & (PLACES[operand.place].size - operand.length))


def stored_words(operand: Operand) -> slice:
    """The words of the bus that an output takes."""
    return slice(operand.length - 1 if operand.kind == "base" else 0, operand.length)


def write_enables(state: State, operand: Operand) -> Array:
    """[cycle, word, PE]: the bits of the bus that an output stores under its mask."""
    entry, selectors = 0, bytes([15] * 8)
    if operand.mask:
        entry, selectors = operand.mask.entry, operand.mask.selectors(operand.place)
    enable = enables(selectors, state.flags(entry), operand.length)[:, stored_words(operand)]
    return enable & 0xFFF if operand.kind == "base" else enable


class Workspace:
    """Buffers and views that the steps bound to one state share."""

    def __init__(self, state: State, kernels: Kernels) -> None:
        self.state = state
        self.kernels = kernels
        self.pes = state.shape.pe_count
        self.malformed = False  # whether the last matrix product met a malformed block
        self._arrays: dict[object, Array] = {}

    def scratch(self, name: str, words: int = BUS_WORDS, pes: int = 0) -> Array:
        key = name, words, pes
        if key not in self._arrays:
            self._arrays[key] = np.zeros((CYCLES, words, pes or self.pes), np.uint32)
        return self._arrays[key]

    def constant(self, name: str, width: int, value: int = 0) -> Array:
        """A bus with a constant operand, or else `value`, in every lane."""
        key = name, width, value
        if key not in self._arrays:
            row = np.empty((1, 128 // width, self.pes), lanes.UNSIGNED[width])
            row[:] = (
                _CONSTANTS[name](coordinates(self.state.shape)) if name in _CONSTANTS else value
            )
            self._arrays[key] = np.broadcast_to(
                lanes.join(row, width), (CYCLES, BUS_WORDS, self.pes)
            )
        return self._arrays[key]

    def view(self, operand: Operand) -> Array | None:
        """[cycle, word, PE] in the memory itself, if the addresses are evenly spaced."""
        first, second, third, fourth = operand.addresses
        if not second - first == third - second == fourth - third:
            return None
        row = 4 * self.pes
        shape, strides = (CYCLES, operand.length, self.pes), ((second - first) * row, row, 4)
        return np.ndarray(shape, np.uint32, self.state.array(operand.place), first * row, strides)

    def is_dynamic(self, operand: Operand) -> bool:
        """Whether its addresses differ between PEs."""
        return operand.indirect or operand.offset is not None or operand.place in self.state.based

    def flat_indices(self, operand: Operand) -> Array:
        """[cycle, word, PE]: indices into the flattened memory."""
        first = addresses(self.state, operand) * self.pes + np.arange(self.pes)
        return np.asarray(first[:, None] + self.pes * np.arange(operand.length)[:, None])


class Binder:
    """Collects the actions of one step: first all that read, then all that write."""

    def __init__(self, space: Workspace, step: Step) -> None:
        self.space = space
        self.state = space.state
        self.kernels = space.kernels
        self.step = step
        self.reads: list[Action] = []
        self.writes: list[Action] = []
        self.late_writes: list[Action] = []  # T, then the masks: other writes use their old values
        self.l1bm_writes: list[Callable[[slice], None]] = []  # each writes the given cycles
        self._replaced: set[str] = set()
        self._inputs: dict[str, Array] = {}

    def result(self, unit: str) -> Array:
        """Where a unit puts its result. Ask for it before the unit's inputs."""
        if not self.step.updates:
            return self.space.scratch(unit)
        self._replaced.add(FORWARDS[unit])
        return self.state.bus(FORWARDS[unit])

    def flags(self, expression: Expression) -> Array | None:
        """Where the unit puts its flags, if the expression stores them."""
        wanted = any(output.place == "omr" for output in expression.outputs)
        return self.space.scratch("flags", 1) if wanted else None

    def fault(self, code: str, message: str) -> None:
        """Makes the step stop the run."""

        def stop() -> None:
            raise Problem(code, message)

        self.reads.append(stop)

    def read(self, operand: Operand, width: int = 64) -> Array:
        """The bus of an input, valid until the writes begin. `width` is for constants."""
        place, kind = operand.place, operand.kind
        if kind == "constant":
            return self.space.constant(place, width, 1 << (width - 1))
        if place in self._replaced:
            if place not in self._inputs:  # save it before any unit runs
                self._inputs[place] = self.space.scratch(place)
                self.reads.insert(0, partial(np.copyto, self._inputs[place], self.state.bus(place)))
            return self._inputs[place]
        if kind in ("t", "forward"):
            return self.state.bus(place)
        if place not in self._inputs:  # a memory has one read port
            self._inputs[place] = self._gather(operand)
        return self._inputs[place]

    def _gather(self, operand: Operand) -> Array:
        space, memory = self.space, self.state.array(operand.place)
        dynamic = space.is_dynamic(operand)
        view = None if dynamic else space.view(operand)
        if view is not None:
            return view
        bus = space.scratch(operand.place, operand.length)
        if dynamic:
            self.reads.append(
                lambda: memory.take(space.flat_indices(operand), out=bus, mode="clip")
            )
        else:
            rows = np.add.outer(operand.addresses, range(operand.length))
            self.reads.append(partial(memory.take, rows, 0, bus, "clip"))
        return bus

    def staged(self, name: str, words: int, compute: Callable[[], Array]) -> Array:
        """A buffer that `compute` fills among the reads."""
        bus = self.space.scratch(name, words)
        self.reads.append(lambda: lanes.put(bus, compute()))
        return bus

    def deliver(self, expression: Expression, bus: Array) -> None:
        """The zero flush and the outputs of a result."""
        if expression.flush:
            selectors, flags = (
                expression.flush.selectors(),
                self.state.flags(expression.flush.entry),
            )
            self.reads.append(
                lambda: np.bitwise_and(bus, enables(selectors, flags, BUS_WORDS), out=bus)
            )
        for output in expression.outputs:
            if output.place == "omr":
                allowed = self.state.flags(output.mask.entry if output.mask else 0)
                fresh, entry = self.space.scratch("flags", 1), self.state.flags(output.address)
                self.late_writes.append(partial(np.bitwise_and, fresh, allowed, entry))
            elif output.place == "t":
                self.late_writes.insert(0, self._store(output, bus, self.state.bus("t")))
            elif output.kind == "base":
                self.writes.append(partial(self._store_base, output, bus))
            elif output.addresses:
                self.writes += self._scatter(output, bus)

    def _store(
        self, output: Operand, bus: Array, target: Array, cycles: slice = slice(None)
    ) -> Action:
        if output.mask:
            flags = self.state.flags(output.mask.entry)[cycles]
            selectors = output.mask.selectors(output.place)
            return partial(self.kernels.blend, selectors, flags, bus[cycles], target)
        if not target.strides[0]:  # one address for all cycles: the last one stays
            return partial(target.__setitem__, -1, bus[-1, : output.length])
        return partial(target.__setitem__, ..., bus[cycles, : output.length])

    def _scatter(self, output: Operand, bus: Array) -> list[Action]:
        memory = self.state.array(output.place)
        if self.space.is_dynamic(output):
            return [partial(self._store_dynamic, output, bus)]
        view = self.space.view(output)
        if view is not None:
            return [self._store(output, bus, view)]
        rows = (memory[start : start + output.length] for start in output.addresses)
        return [
            self._store(output, bus, row.reshape(1, *row.shape), slice(cycle, cycle + 1))
            for cycle, row in enumerate(rows)
        ]

    def _store_dynamic(self, output: Operand, bus: Array) -> None:
        memory = self.state.array(output.place).reshape(-1)
        enable = write_enables(self.state, output) if output.mask else None
        for cycle, indices in enumerate(self.space.flat_indices(output)):
            fresh = bus[cycle, : output.length]
            if enable is not None:
                fresh = fresh & enable[cycle] | memory[indices] & ~enable[cycle]
            memory[indices] = fresh

    def _store_base(self, output: Operand, bus: Array) -> None:
        register = self.state.array(output.place)
        for fresh, enable in zip(
            bus[:, stored_words(output)], write_enables(self.state, output), strict=True
        ):
            register ^= (register ^ fresh) & enable
        self.state.based |= {output.memory}

    def all_writes(self) -> list[Action]:
        """Where both sides write L1BM, the later cycle wins, and then the later side."""
        both = len(self.l1bm_writes) > 1
        parts = [slice(cycle, cycle + 1) for cycle in range(CYCLES)] if both else [slice(None)]
        l1bm = [partial(write, cycles) for cycles in parts for write in self.l1bm_writes]
        return [*l1bm, *self.writes, *self.late_writes]
