"""The CUDA engine: keeps a state on the GPU through CuPy, and launches the kernel of c/gpu.cu."""

import re
import struct
import warnings
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from vsm.arch.chip import CYCLES, L1B_PES, L1BS, L2BS
from vsm.arith.lanes import Array
from vsm.engine import access
from vsm.engine.blockmemory import PAGE, BlockMemory
from vsm.engine.packing import ALIGNMENT, NONE, STATEMENT_BYTES
from vsm.engine.plan import Plan
from vsm.engine.remote import RemoteArray
from vsm.engine.shape import positions
from vsm.engine.state import BLOCK_MEMORIES, State
from vsm.ir.lower import lower
from vsm.ir.spaces import SPACES

# The lane code relies on each float operation rounding by itself.
OPTIONS = ("--fmad=false", "--std=c++17")
LAUNCH_STATEMENTS = 8192  # then Python shows progress and sees Ctrl-C
_THREADS = CYCLES * L1B_PES
_MOST_MOVE_WORDS = 1 << 19
_SPACE, _LEVELS = struct.Struct("6q"), struct.Struct(f"{2 + L2BS + 2 * L1BS}iq")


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
    return _cupy().RawKernel(source(), "run", options=OPTIONS).kernel


@cache
def lack() -> str | None:
    """What keeps this machine from running the engine."""
    try:
        cupy = _cupy()
    except ImportError:
        return "the CUDA engine needs CuPy; install vsm with its `cuda` extra"
    try:
        cupy.cuda.runtime.getDeviceCount()
        # All blocks wait for each other, so all must be on the GPU at once.
        occupancy = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        blocks = occupancy(_kernel().ptr, _THREADS, 0)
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
    """A plain allocation on the GPU."""

    def __init__(self, array: Array) -> None:
        self.words = _cupy().asarray(array.reshape(-1))

    def fetch(self, positions: Array | None) -> Array:
        chosen = self.words if positions is None else self.words[_cupy().asarray(positions)]
        return np.asarray(chosen.get())

    def store(self, positions: Array, words: Array) -> None:
        self.words[_cupy().asarray(positions)] = _cupy().asarray(words)


def _on_gpu(array: Array) -> Array:
    if isinstance(array, RemoteArray):
        return array
    return cast(Array, RemoteArray(_Words(array), array.shape))


def _address(array: Any) -> int:
    return int(array.buffer.words.data.ptr)


class _Uploaded:
    """A plan on the GPU, with an entry for each statement that has an op."""

    def __init__(self, plan: Plan) -> None:
        code = np.frombuffer(plan.code, np.uint32)
        sizes = code[plan.starts // code.itemsize]
        busy = np.flatnonzero(sizes > STATEMENT_BYTES)
        entries = np.ones((len(busy) + 2, 2), np.int32)
        entries[:-2, 0], entries[:-2, 1] = plan.starts[busy] // ALIGNMENT, sizes[busy] // ALIGNMENT
        self.code, self.entries = _cupy().asarray(code), _cupy().asarray(entries)
        self.positions = np.append(busy, len(sizes))  # of each entry, then of the end
        self.fresh = 0  # the first entry that has never run


class Gpu:
    """Moves a state to the GPU, where it stays."""

    def __init__(self, state: State) -> None:
        state.move(_on_gpu)
        self._plans: WeakKeyDictionary[Plan, _Uploaded] = WeakKeyDictionary()
        self._slots: dict[str, tuple[int, Any]] = {}  # each page table, and its pages in use
        self._chip: tuple[bytes, Any] = b"", None
        self._buffer = _cupy().empty(_MOST_MOVE_WORDS, np.uint32)
        self._control = _cupy().empty(2, np.int32)

    def _pages(self, memory: BlockMemory) -> int:
        """The host adds pages. This is the address of the GPU's copy of their table."""
        cupy, used = _cupy(), int(memory.used[0])
        known, slots = self._slots.get(memory.place) or (0, cupy.zeros(len(memory.slots), np.int32))
        if known != used:
            fresh = memory.pages[known:]
            slots[cupy.asarray(fresh)] = cupy.asarray(memory.slots[fresh])
        self._slots[memory.place] = used, slots
        return int(slots.data.ptr)

    def _space(self, state: State, name: str) -> bytes:
        """As c/chip.h declares it."""
        if name not in BLOCK_MEMORIES:
            array = state.array(name)
            return _SPACE.pack(_address(array), array.shape[1], 0, 0, 0, 0)
        memory = state.block(name)
        if name == "c":
            return _SPACE.pack(_address(memory.words) + 8 * PAGE, 2 * memory.size, 0, 0, 0, 0)
        pages = self._pages(memory), 0, memory.capacity, memory.initial.is_zero(name)
        return _SPACE.pack(_address(memory.words), 2 * memory.size, *pages)

    def _describe(self, state: State, plan: Plan) -> Any:
        shape, absent = state.shape, bytes(_SPACE.size)
        spaces = [self._space(state, name) if name in plan.spaces else absent for name in SPACES]
        levels = _LEVELS.pack(
            *(len(shape.chip_l2bs), len(shape.l1bs)),
            *[*shape.chip_l2bs, *[NONE] * L2BS][:L2BS],
            *[*shape.l1bs, *[NONE] * L1BS][:L1BS],
            *positions(shape)[2, :L1BS].tolist(),
            0,
        )
        chip = b"".join(spaces) + levels
        if chip != self._chip[0]:
            self._chip = chip, _cupy().asarray(np.frombuffer(chip, np.uint8))
        return self._chip[1]

    def _launch(self, state: State, plan: Plan, start: int, stop: int, check_blocks: bool) -> int:
        if plan not in self._plans:
            self._plans[plan] = _Uploaded(plan)
        uploaded = self._plans[plan]
        first, end = uploaded.positions.searchsorted([start, stop]).tolist()
        end = min(end, first + LAUNCH_STATEMENTS)
        if first < end:
            self._control.set(np.array([0, end], np.int32))
            program = self._describe(state, plan), uploaded.code, uploaded.entries
            numbers = map(np.int32, (first, end, uploaded.fresh, check_blocks))
            arguments = *program, *numbers, self._buffer, self._control
            grid = (state.shape.l1b_count,)
            _kernel()(grid, (_THREADS,), arguments, enable_cooperative_groups=True)
            end = int(self._control.get()[1])
            uploaded.fresh = max(uploaded.fresh, end)
        return min(stop, int(uploaded.positions[end]))

    def run(
        self, state: State, plan: Plan, start: int, stop: int, threads: int, check_blocks: bool
    ) -> int:
        """As `native.run`. An MV that lacks a page gets it here, and then runs on the GPU too."""
        reached = self._launch(state, plan, start, stop, check_blocks)
        if reached > start or plan.templates[start].steps:
            return reached
        (move,) = lower(plan.listing.statements[plan.part[start]]).ops
        for side, writing in (move.inputs[0], False), (move.outputs[0], True):
            access.reach(state, side).cells(state, writing)
        return self._launch(state, plan, start, stop, check_blocks)
