"""MV transfers among PDM, DRAM and L2BM (SDM 3.5). Each completes when it is issued."""

from collections.abc import Callable

import numpy as np

from vsm.arith import reductions
from vsm.arith.lanes import Array
from vsm.engine.state import State
from vsm.isa import PLACES
from vsm.isa.chip import CHUNK, GROUPS, L2BS, L2BS_PER_GROUP
from vsm.isa.statements import Move
from vsm.isa.transfers import groups_of, l2bs_of
from vsm.text.diagnostics import Problem

# For chunk i of the near memory of group g and L2B l: the far group and the far chunk.
# A far operand that names its group overrides the first.
_SPREADS: dict[str, Callable[[Array, Array, Array], tuple[Array, Array]]] = {
    "same": lambda g, l2b, i: (g, i),
    "pairs": lambda g, l2b, i: (i % GROUPS, i // GROUPS * L2BS_PER_GROUP + l2b),
    "slots": lambda g, l2b, i: (i % GROUPS, i // GROUPS),
    "deal": lambda g, l2b, i: (g, L2BS * i + L2BS_PER_GROUP * g + l2b),
}


def _far_chunks(state: State, move: Move, groups: Array, chunks: Array) -> Array:
    far, _ = move.sides
    if far.place != "di":
        return np.asarray(far.address // CHUNK + chunks)
    entries, within = np.divmod(chunks, move.run) if move.run else (0 * chunks, chunks)
    return np.asarray(
        state.array("dar")[groups, (far.address + entries) % PLACES["dar"].size] + within
    )


def transfer(state: State, move: Move) -> None:
    if not move.moves:
        return
    if not move.size:
        raise Problem("R5", "an MV of size 0 cannot run")
    (far, near), opcode = move.sides, move.opcode
    # The axes are [group, L2B, chunk, long word]. The far side lacks those it is shared by.
    group, l2b, chunk, word = np.ix_(
        groups_of(near), l2bs_of(near), range(move.size // CHUNK), range(CHUNK)
    )
    near_units = L2BS_PER_GROUP * group + l2b if near.place == "c" else group
    near_addresses = near.address + CHUNK * chunk + word
    far_units, far_chunks = _SPREADS[opcode.row["spread"]](group, l2b, chunk)
    if far.group is not None:
        far_units = np.full((1, 1, 1, 1), far.group)
    far_addresses = CHUNK * _far_chunks(state, move, far_units, far_chunks) + word
    far_memory, near_memory = state.block(far.memory), state.block(near.memory)
    if move.inward:
        near_memory.write(near_units, near_addresses, far_memory.read(far_units, far_addresses))
        return
    values = near_memory.read(near_units, near_addresses)
    far_shape = np.broadcast_shapes(far_units.shape, far_addresses.shape)
    for axis in 1, 0:  # within the groups first, then across them
        if values.shape[axis] > far_shape[axis]:
            inputs = np.moveaxis(values, (axis, -1), (0, -2))
            reduced = reductions.node(opcode.reduction, opcode.precision, inputs)
            values = np.expand_dims(reduced.swapaxes(-1, -2), axis)
    # Chunks are written in ascending order, so that of two with one address the later stays.
    in_order = (np.moveaxis(each, 2, 0) for each in (far_units, far_addresses, values))
    far_memory.write(*in_order)
