"""The native engine: hands a state and a plan to the C loop in c/."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType

from vsm.engine.blockmemory import PAGE
from vsm.engine.packing import LAYOUT
from vsm.engine.plan import Plan
from vsm.engine.state import BLOCK_MEMORIES, State
from vsm.ir.spaces import SPACES

# Starting a thread takes about as long as this many statements do in one L1B.
WORK_PER_THREAD = 1024


def builds() -> Iterator[ModuleType]:
    """Those that this CPU can run, the fastest first.

    There is none if `pip install` found no compiler, or if an editable install has changed since.
    """
    with suppress(ImportError):
        plain = import_module("vsm.engine._native")
        if plain.LAYOUT != LAYOUT or not hasattr(plain, "levels"):
            return
        for level in plain.levels():
            with suppress(ImportError):  # the compiler may have been too old for it
                if (module := import_module(f"{plain.__name__}_{level}")).LAYOUT == LAYOUT:
                    yield module
        yield plain


@cache
def extension() -> ModuleType | None:
    return next(builds(), None)


def _space(state: State, name: str) -> tuple[object, ...]:
    """As `read_space` takes it: the words, the members and the words of each; then any pages."""
    if name not in BLOCK_MEMORIES:
        array = state.array(name)
        return array, *array.shape[:2]
    memory = state.block(name)
    if name == "c":
        return memory.words[PAGE:], memory.units, 2 * memory.size
    pages = memory.slots, memory.used, memory.capacity, *memory.initial.recipe(name)
    return memory.words, memory.units, 2 * memory.size, *pages


def with_room(state: State, start: int, call: Callable[[], int]) -> int:
    """A compiled engine adds pages by itself, and stops when they fill the array of a memory."""
    while True:
        reached = call()
        grown = [memory.make_room() for memory in state.blocks.values()]
        if reached > start or not any(grown):
            return reached


def run(state: State, plan: Plan, start: int, stop: int, threads: int, check_blocks: bool) -> int:
    """Returns the position reached: earlier than `stop` after some time, or if it cannot go on."""
    module, shape = extension(), state.shape
    assert module
    threads = min(threads, 1 + (stop - start) * shape.l1b_count // WORK_PER_THREAD)
    levels = bytes(shape.chip_l2bs), bytes(shape.l1bs)

    def call() -> int:
        spaces = tuple([_space(state, name) if name in plan.spaces else None for name in SPACES])
        program = plan.code, plan.starts, start, stop
        return int(module.run(spaces, *levels, *program, threads, check_blocks))

    return with_room(state, start, call)
