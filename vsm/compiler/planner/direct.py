"""Moves that one chain of transfers can make."""

from vsm.compiler.planner import spelling
from vsm.compiler.planner.bits import task_of
from vsm.compiler.planner.emitter import Allocator, Emitter
from vsm.compiler.planner.layouts import ChipLayout
from vsm.compiler.planner.plans import Plan, Room
from vsm.compiler.planner.search import best_plan
from vsm.compiler.planner.transfers import log2

_SCRATCH = "mnbcpd"


def _fits(plan: Plan, room: Room) -> bool:
    most = dict(room)
    return all(log2(size) <= most[plan.places[stage]] for stage, size in plan.sizes.items())


def _room(memory: Allocator) -> Room:
    """Half of what is free, since the stages on both sides of a transfer can be in one memory."""
    return tuple((place, log2(memory.room(place)) - (place in "mn")) for place in _SCRATCH)


_EMPTY = _room(Allocator())


def plan_of(
    memory: Allocator,
    source: ChipLayout,
    destination: ChipLayout,
    function: str = "",
    axes: tuple[int, ...] = (),
) -> Plan | None:
    task = task_of(source, destination, function, axes)
    plan = task and best_plan(task, _EMPTY)  # mostly it fits, and is then found only once
    if task and plan and not _fits(plan, _room(memory)):
        return best_plan(task, _room(memory))
    return plan or None


def attempt(
    emitter: Emitter,
    source: ChipLayout,
    destination: ChipLayout,
    function: str = "",
    axes: tuple[int, ...] = (),
) -> bool:
    """Whether there is such a chain. If so, its statements are emitted."""
    plan = plan_of(emitter.memory, source, destination, function, axes)
    if plan:
        spelling.write(emitter, plan, (source.base, destination.base))
    return plan is not None
