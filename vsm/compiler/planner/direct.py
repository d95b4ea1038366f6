"""Moves that one chain of transfers can make."""

from vsm.compiler.planner import spelling
from vsm.compiler.planner.bits import task_of
from vsm.compiler.planner.emitter import Allocator, Emitter
from vsm.compiler.planner.layouts import ChipLayout
from vsm.compiler.planner.plans import MovePlan, ScratchBits
from vsm.compiler.planner.search import best_plan
from vsm.compiler.planner.transfers import log2

_SCRATCH = "mnbcpd"


def _room(memory: Allocator) -> ScratchBits:
    return tuple((place, log2(memory.room(place))) for place in _SCRATCH)


_EMPTY = _room(Allocator())


def plan_of(
    emitter: Emitter,
    source: ChipLayout,
    destination: ChipLayout,
    function: str = "",
    axes: tuple[int, ...] = (),
) -> MovePlan | None:
    task = task_of(source, destination, function, axes)
    if task is None:
        return None
    task, memory = task._replace(for_board=emitter.for_board), emitter.memory
    plan = best_plan(task, _EMPTY)  # mostly it fits, and is then found only once
    if plan and any(size > memory.room(place) for place, size in plan.scratch.items()):
        return best_plan(task, _room(memory))
    return plan


def attempt(
    emitter: Emitter,
    source: ChipLayout,
    destination: ChipLayout,
    function: str = "",
    axes: tuple[int, ...] = (),
) -> bool:
    """Whether there is such a chain. If so, its statements are emitted."""
    plan = plan_of(emitter, source, destination, function, axes)
    if plan:
        spelling.write(emitter, plan, source.base, destination.base)
    return plan is not None
