"""The steps for nodes that need no arithmetic: constants, reshapes, and rows of tables."""

from dataclasses import replace
from math import prod

from vsm.compiler.layout import dram
from vsm.compiler.layout.builder import ShardedBuilder
from vsm.compiler.layout.placement import Placement, level_copies
from vsm.compiler.layout.plan import Plan
from vsm.compiler.layout.rows import for_entries, in_rows
from vsm.compiler.layout.sharding import Bit, bits_of
from vsm.compiler.layout.steps import Address, Fetch, Immediates
from vsm.compiler.machine.buffers import in_pe
from vsm.compiler.options import Options
from vsm.compiler.relayout.layouts import ChipLayout
from vsm.compiler.tensor import form
from vsm.compiler.tensor.form import Node
from vsm.tensors.layout import LANE

_FEW = 1 << 10  # elements, which may lie so that they must move one by one


def _reshaped(placement: Placement, shape: tuple[int, ...]) -> Placement | None:
    view = placement.for_move().reshaped((1, *shape))
    if view is None or (prod(shape) > _FEW and None in map(bits_of, view.axes, view.shape)):
        return None
    return placement._replace(layout=replace(view, axes=view.axes[1:], shape=shape))


def _constant(built: ShardedBuilder, node: Node, options: Options) -> None:
    if node.size <= options.immediates:
        layout = ChipLayout.row_major("n", node.shape, node.dtype.width)
        placement = Placement.new(layout, "n", level_copies(layout))
        built.add(Immediates(node, placement), node, placement)


def _reshape(built: ShardedBuilder, node: Node, options: Options) -> None:
    (source,), plan, width = node.inputs, Plan(built.inventory), node.dtype.width
    if not plan.placements(source):
        carried = built.graph.inputs[: options.carry]
        is_private = built.inventory.uses[source] == 1 and source not in carried
        if source.op == form.INPUT and is_private:
            built.aliases[source] = node
            return
        built.place(source, dram.for_reshape(source.shape, node.shape, width, None))
    sources = plan.settled(source)
    found = [*filter(None, (_reshaped(each, node.shape) for each in sources))]
    if not found:
        first = min(sources, key=lambda each: not in_pe(each.place))
        staged = dram.for_reshape(source.shape, node.shape, width, first)
        found = [*filter(None, [_reshaped(plan.move(source, first, staged), node.shape)])]
    built.commit(plan)
    built.inventory.placements[node] = found


def _lying(built: ShardedBuilder, node: Node, wanted: Placement) -> Placement:
    """The tensor in just this layout."""
    plan = Plan(built.inventory)
    if not plan.placements(node):
        built.place(node, wanted)
    for each in built.inventory.placements[node]:
        if each.layout == wanted.layout and each.buffer.address is None and not each.partial:
            return each
    plan.move(node, plan.nearest(plan.settled(node), wanted), wanted)
    built.commit(plan)
    built.inventory.placements[node].append(wanted)
    return wanted


def _address(built: ShardedBuilder, node: Node, _: Options) -> None:
    (table,), layout = node.inputs, ChipLayout.row_major("n", node.shape, node.dtype.width)
    rows = _lying(built, table, in_rows(table, node.detail.depth, node.detail))
    result = Placement.new(layout, "n", {*level_copies(layout), Bit(LANE, 1)})
    built.add(Address(node, rows, result), node, result)


def _rows(built: ShardedBuilder, node: Node, _: Options) -> None:
    table, entries = node.inputs
    rows = _lying(built, table, in_rows(table, node.detail.depth, node.detail))
    result = in_rows(node, len(entries.shape) - 1, node.detail)
    step = Fetch(node, rows, _lying(built, entries, for_entries(entries)), result)
    built.add(step, node, result)


MOVES = {form.CONSTANT: _constant, form.RESHAPE: _reshape, form.ADDRESS: _address, form.ROWS: _rows}
