"""Slices, reshapes and constant tables. Most slices and reshapes only rename what is there."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from vsm.arith.lanes import Array
from vsm.compiler import graph
from vsm.compiler.back import choices
from vsm.compiler.back.grid import Grid, Held, operand, vectors
from vsm.compiler.back.stages import StageTools
from vsm.compiler.back.storage import described
from vsm.compiler.graph import TensorNode
from vsm.compiler.lanes.code import LaneValue
from vsm.compiler.planner import ChipLayout, gather
from vsm.tensors.layout import ADDRESS, LANE, Factor

_LOCAL = 512  # long words that a PE is given to rearrange by itself


def _renaming(node: TensorNode) -> Callable[[ChipLayout], ChipLayout | None]:
    """It takes a layout with the planner's first axis."""
    if node.op == graph.RESHAPE:
        return lambda layout: layout.reshaped((1, *node.shape))
    return lambda layout: layout.sliced(node.detail[0] + 1, node.detail[1])


def _renamed(node: TensorNode, held: Held) -> Held | None:
    view = _renaming(node)(held.for_planner())
    if view is None:
        return None
    return replace(held, layout=replace(view, axes=view.axes[1:], shape=node.shape))


def _changed_axes(node: TensorNode) -> tuple[int, int]:
    """How many axes at the front and at the back stay as they are."""
    old, new = node.inputs[0].shape, node.shape
    if node.op == graph.SLICE:
        return node.detail[0], len(old) - node.detail[0] - 1
    pairs = list(zip(old, new, strict=False))
    front = next((k for k, (x, y) in enumerate(pairs) if x != y), len(pairs))
    pairs = list(zip(old[front:][::-1], new[front:][::-1], strict=False))
    return front, next((k for k, (x, y) in enumerate(pairs) if x != y), len(pairs))


def _sources(node: TensorNode, old: graph.Shape, front: int) -> Array:
    """For each new element of these axes, the number of the old one."""
    numbers = np.arange(prod(old)).reshape(old)
    return numbers.take(node.detail[1], front) if node.op == graph.SLICE else numbers


def _within_pes(tools: StageTools, node: TensorNode) -> bool:
    """The axes that change are made local, and each PE copies from address to address."""
    storage, (source,), (front, back) = tools.storage, node.inputs, _changed_axes(node)
    old, new = (range(front, len(each.shape) - back) for each in (source, node))
    grid, width = choices.all_local(source.shape), node.dtype.width
    others = grid.other_axes(old)
    grid = choices.within_mab(grid, others, node.dtype.lanes if back else 1)
    grid = next(choices.spread(grid, others, ()))
    middle = choices.all_local(node.shape).bits[new.start : new.stop]
    target = Grid(node.shape, (*grid.bits[:front], *middle, *grid.bits[old.stop :]))
    theirs, ours = graph.own_axes(source.shape), graph.own_axes(node.shape)
    if max(grid.layout(theirs, width).extent, target.layout(ours, width).extent) > _LOCAL:
        return False
    held, reading = storage.operand(source, theirs, grid)
    result = Held(target.layout(ours, width, pack=True), held.copies - {(LANE, 1)})
    storage.add(node, result := storage.place(result))
    writing = target.reach(result.layout, ours)
    assert writing
    tools.code.emitter.comment(f"{node.op} into {described(node, result)}")
    tools.code.forget()
    sizes = source.shape[old.start : old.stop]
    origins = np.transpose(np.unravel_index(_sources(node, sizes, 0).ravel(), sizes)).tolist()
    origin = dict(zip(np.ndindex(node.shape[new.start : new.stop]), origins, strict=True))
    for vector in vectors(target.slots(range(len(node.shape)))):
        read = tuple((*s[:front], *origin[s[front : new.stop]], *s[new.stop :]) for s in vector)
        tools.code.store(LaneValue(reading.operand(read)), writing.operand(vector))
    return True


def _dense(node: TensorNode) -> ChipLayout:
    """Row-major with no padding and one element in a long word, so that any view can be named."""
    axes = tuple((Factor(n, ADDRESS, prod(node.shape[k + 1 :])),) for k, n in enumerate(node.shape))
    return ChipLayout("d", axes, node.shape, node.dtype.width)


def rearrange(tools: StageTools, node: TensorNode) -> None:
    storage, (source,) = tools.storage, node.inputs

    def rename(*copies: Held) -> bool:
        for held in copies:
            if view := _renamed(node, held):
                storage.add(node, view, base=held)
        return node in storage

    def rename_in(layout: ChipLayout) -> bool:
        return bool(_renamed(node, Held(layout))) and rename(storage.fetch(source, Held(layout)))

    row_major = storage.row_major(source)
    if rename(*storage.settled(source)) or _within_pes(tools, node):
        return
    if not rename_in(row_major) and not rename_in(_dense(source)):
        held, result = (
            storage.pin(storage.settled(source)[0]),
            storage.place(Held(storage.row_major(node))),
        )
        index = _sources(node, source.shape, node.detail[0])[None]
        gather(tools.code.emitter, held.for_planner(), result.for_planner(), index)
        storage.add(node, result)


def spell(tools: StageTools, node: TensorNode) -> None:
    """Writes a table into every PE, from immediates."""
    layout = ChipLayout.row_major("n", node.shape, node.dtype.width)
    held = tools.storage.place(Held.given(layout))
    tools.storage.add(node, held)
    where, dtype = held.layout.coordinates(), node.dtype
    lanes = np.zeros((layout.extent, dtype.lanes), f"u{dtype.width // 8}")
    lanes[where[ADDRESS] - held.layout.base, where[LANE]] = dtype.encode(node.detail)
    tools.code.emitter.comment(f"constant {described(node, held)}")
    for k, word in enumerate(dtype.pack(lanes).ravel().tolist()):
        value = tools.code.afresh("imm", f'ui"{word:#x}"')
        tools.code.store(value, operand(held.layout.place, [held.layout.address + k] * 4, 1))
