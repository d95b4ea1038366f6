"""The native engine: hands a state and a plan to the C loop in c/."""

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


@cache
def extension() -> ModuleType | None:
    """None if `pip install` found no compiler, or if an editable install has changed since."""
    try:
        module = import_module("vsm.engine._native")
    except ImportError:
        return None
    return module if module.LAYOUT == LAYOUT else None


def _space(state: State, name: str) -> tuple[object, ...]:
    """As `read_space` takes it: the words, the members and the words of each; then any pages."""
    if name not in BLOCK_MEMORIES:
        array = state.array(name)
        return array, *array.shape[:2]
    memory = state.block(name)
    if name == "c":
        return memory.words[PAGE:], memory.units, 2 * memory.size
    pages = memory.slots, memory.used, memory.capacity, memory.initial.is_zero(name)
    return memory.words, memory.units, 2 * memory.size, *pages


def run(state: State, plan: Plan, start: int, stop: int, threads: int, check_blocks: bool) -> int:
    """Returns the position reached: earlier than `stop` after some time, or if it cannot go on."""
    module, shape = extension(), state.shape
    assert module
    spaces = tuple([_space(state, name) if name in plan.spaces else None for name in SPACES])
    threads = min(threads, 1 + (stop - start) * shape.l1b_count // WORK_PER_THREAD)
    levels = bytes(shape.chip_l2bs), bytes(shape.l1bs)
    return int(
        module.run(spaces, *levels, plan.code, plan.starts, start, stop, threads, check_blocks)
    )
