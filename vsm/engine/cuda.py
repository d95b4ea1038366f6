"""The CUDA engine: keeps a state on the GPU through CuPy, and launches the kernel of c/gpu.cu."""

import re
import struct
import warnings
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from vsm.arch.chip import CYCLES, L1B_PES, L1BS, L2BS
from vsm.arith.lanes import Array
from vsm.engine.blockmemory import PAGE, BlockMemory
from vsm.engine.native import with_room
from vsm.engine.packing import ALIGNMENT, NONE, STATEMENT_BYTES
from vsm.engine.plan import Plan
from vsm.engine.remote import RemoteArray
from vsm.engine.shape import positions
from vsm.engine.state import BLOCK_MEMORIES, State
from vsm.ir.spaces import SPACES

# The lane code relies on each float operation rounding by itself.
OPTIONS = ("--fmad=false", "--std=c++17")
LAUNCH_STATEMENTS = 8192  # then Python shows progress and sees Ctrl-C
# Copying this much takes an H100 about as long as a meeting of all blocks, or a T4 five.
BYTES_PER_MEETING = 1 << 20
_THREADS = CYCLES * L1B_PES
_MOST_MOVE_WORDS = 1 << 19
_MULTIPLIES, _CONTROL_WORDS = 7, 4  # that field of a Statement; the size of Control
_SPACE, _LEVELS = struct.Struct("6q4I"), struct.Struct(f"{2 + L2BS + 2 * L1BS}iq")


def source(path: Path = Path(__file__).parent / "c" / "gpu.cu") -> str:
    """The kernel with its headers in place, so that CuPy's cache notices a change in any."""
    text = path.read_text(encoding="utf-8")
    return re.sub(r'(?m)^#include "(.+?)".*', lambda match: source(path.parent / match[1]), text)


@cache
def _cupy() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a toolkit that it cannot find; `lack` says so
        return import_module("cupy")


@cache
def _kernel() -> Any:
    """Its attribute `kernel` is compiled and loaded for the current device."""
    return _cupy().RawKernel(source(), "run", options=OPTIONS)


def lack() -> str | None:
    """What keeps this process from running the engine on the current device."""
    try:
        cupy = _cupy()
    except ImportError:
        return "the CUDA engine needs CuPy; install vsm with its `cuda` or `cuda12` extra"
    try:
        cupy.cuda.runtime.getDeviceCount()
        # All blocks wait for each other, so all must be on the GPU at once.
        occupancy = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        blocks = occupancy(_kernel().kernel.ptr, _THREADS, 0)
        blocks *= cupy.cuda.Device().attributes["MultiProcessorCount"]
    except Exception as error:  # CuPy has no common base for a missing driver, device or NVRTC
        cause = str(error).strip().partition("\n")[0]
        return f"the CUDA engine finds no usable GPU ({cause})"
    if blocks < L2BS * L1BS:
        return (
            f"the CUDA engine needs a GPU that runs 64 L1Bs at a time, and this one runs {blocks}"
        )
    return None


class _Words:
    """A plain allocation on a GPU."""

    def __init__(self, words: Any) -> None:
        self.words = words

    def _index(self, positions: Array | slice) -> Any:
        return positions if isinstance(positions, slice) else _cupy().asarray(positions)

    def fetch(self, positions: Array | slice) -> Array:
        with self.words.device:
            return np.asarray(self.words[self._index(positions)].get())

    def store(self, positions: Array | slice, words: Array) -> None:
        with self.words.device:
            self.words[self._index(positions)] = _cupy().asarray(words)

    def extended(self, count: int) -> "_Words":
        with self.words.device:
            words = _cupy().zeros(count, np.uint32)
            words[: len(self.words)] = self.words
        return _Words(words)


def _on_gpu(device: Any, array: Array) -> Array:
    if isinstance(array, RemoteArray):
        return array
    with device:
        return cast(Array, RemoteArray(_Words(_cupy().asarray(array.reshape(-1))), array.shape))


def _words(array: Any) -> Any:
    return array.buffer.words


class _Uploaded:
    """A plan on the GPU, with an entry for each statement that has an op."""

    def __init__(self, plan: Plan) -> None:
        code = np.frombuffer(plan.code, np.uint32)
        headers = plan.starts // code.itemsize
        busy = np.flatnonzero(code[headers] > STATEMENT_BYTES)
        entries = np.ones((len(busy) + 2, 2), np.int32)
        entries[:-2] = np.stack([plan.starts[busy], code[headers[busy]]], axis=1) // ALIGNMENT
        self.code, self.entries = _cupy().asarray(code), _cupy().asarray(entries)
        self.positions = np.append(busy, len(headers))  # of each entry, then of the end
        self.products = np.append(0, code[headers[busy] + _MULTIPLIES].cumsum())  # before each
        self.fresh = 0  # the first entry that has never run


class _PageTable:
    """The GPU's copy of the table of a paged memory. Either side may add pages."""

    def __init__(self, memory: BlockMemory) -> None:
        self.memory, self.known = memory, 0
        self.slots = _cupy().zeros(len(memory.slots), np.int32)
        self.used = _cupy().zeros(len(memory.used), np.int32)

    def send(self) -> None:
        cupy, memory, count = _cupy(), self.memory, len(self.memory.pages)
        if count != self.known:
            fresh = memory.pages[self.known :]
            self.slots[cupy.asarray(fresh)] = cupy.asarray(memory.slots[fresh])
            self.used[: 1 + count].set(memory.used[: 1 + count])
            self.known = count

    def receive(self) -> None:
        count = int(self.used[0])
        self.memory.record(self.used[1 + self.known : 1 + count].get())
        self.known = count


class Gpu:
    """Moves a state to the current device, where it stays."""

    def __init__(self, state: State) -> None:
        self._device = _cupy().cuda.Device()
        state.move(partial(_on_gpu, self._device))
        self._plans: WeakKeyDictionary[Plan, _Uploaded] = WeakKeyDictionary()
        self._tables: dict[str, _PageTable] = {}
        self._chip: tuple[bytes, Any] = b"", None
        self._buffer = _cupy().empty(_MOST_MOVE_WORDS, np.uint32)
        self._control = _cupy().empty(_CONTROL_WORDS, np.int32)
        self._met_malformed = False

    def _space(self, state: State, name: str) -> tuple[bytes, list[Any]]:
        """As c/chip.h declares it, and the arrays that a launch may change."""
        unpaged = (0,) * 8
        if name not in BLOCK_MEMORIES:
            array = state.array(name)
            return _SPACE.pack(_words(array).data.ptr, array.shape[1], *unpaged), [_words(array)]
        memory = state.block(name)
        words = _words(memory.words)
        if name == "c":
            return _SPACE.pack(words.data.ptr + 8 * PAGE, 2 * memory.size, *unpaged), [words]
        table = self._tables[name] = self._tables.get(name) or _PageTable(memory)
        table.send()
        pages = table.slots.data.ptr, table.used.data.ptr, memory.capacity
        space = _SPACE.pack(words.data.ptr, 2 * memory.size, *pages, *memory.initial.recipe(name))
        return space, [words, table.slots, table.used]

    def _describe(self, state: State, plan: Plan) -> tuple[Any, list[Any]]:
        absent: tuple[bytes, list[Any]] = bytes(_SPACE.size), []
        spaces = [self._space(state, name) if name in plan.spaces else absent for name in SPACES]
        shape = state.shape
        levels = _LEVELS.pack(
            *(len(shape.chip_l2bs), len(shape.l1bs)),
            *[*shape.chip_l2bs, *[NONE] * L2BS][:L2BS],
            *[*shape.l1bs, *[NONE] * L1BS][:L1BS],
            *positions(shape)[2, :L1BS].tolist(),
            0,
        )
        chip = b"".join(space for space, _ in spaces) + levels
        if chip != self._chip[0]:
            self._chip = chip, _cupy().asarray(np.frombuffer(chip, np.uint8))
        return self._chip[1], [array for _, arrays in spaces for array in arrays]

    def _launch(self, state: State, plan: Plan, start: int, stop: int, check_blocks: bool) -> int:
        """No L1B may pass a malformed block, so all must meet at each product. Where it costs
        less, they run on without meeting, and a copy of the chip is the way back."""
        if plan not in self._plans:
            self._plans[plan] = _Uploaded(plan)
        uploaded = self._plans[plan]
        first, end = uploaded.positions.searchsorted([start, stop]).tolist()
        end = min(end, first + LAUNCH_STATEMENTS)
        if first == end:
            return stop
        chip, arrays = self._describe(state, plan)
        products = int(uploaded.products[end] - uploaded.products[first]) * check_blocks
        worth_a_copy = products * BYTES_PER_MEETING > sum(array.nbytes for array in arrays)
        saved = [each.copy() for each in arrays] if worth_a_copy and not self._met_malformed else []
        self._control.set(np.array([0, end, 0, 0], np.int32))
        numbers = map(np.int32, (first, end, uploaded.fresh, check_blocks and not saved))
        arguments = chip, uploaded.code, uploaded.entries, *numbers, self._buffer, self._control
        grid = (state.shape.l1b_count,)
        _kernel().kernel(grid, (_THREADS,), arguments, enable_cooperative_groups=True)
        _, end, malformed, has_new_pages = self._control.get().tolist()
        self._met_malformed |= bool(malformed)
        if saved and malformed:
            for array, before in zip(arrays, saved, strict=True):
                array[...] = before
            return self._launch(state, plan, start, stop, check_blocks)
        for table in self._tables.values() if has_new_pages else ():
            table.receive()
        uploaded.fresh = max(uploaded.fresh, end)
        return min(stop, int(uploaded.positions[end]))

    def run(
        self, state: State, plan: Plan, start: int, stop: int, threads: int, check_blocks: bool
    ) -> int:
        """As `native.run`."""
        with self._device:
            return with_room(
                state, start, lambda: self._launch(state, plan, start, stop, check_blocks)
            )
