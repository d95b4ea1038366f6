"""A quick price of a mapping, as if each operand lay in DRAM in the layout that suits it.

No layout is made, so a search can afford hundreds of these. Only its best get a `Plan`.
"""

from collections.abc import Iterable
from functools import lru_cache
from math import inf, prod

from vsm.compiler.cost import Cost
from vsm.compiler.layout.dram import position
from vsm.compiler.layout.l1bm import l1bm_load
from vsm.compiler.layout.mapping import (
    Mapping,
    epilogue_mapping,
    nest,
    operand_shardings,
    partial_members,
    steps,
)
from vsm.compiler.layout.pieces import Piece, families, footprint
from vsm.compiler.layout.placement import first_carry, transfer_function
from vsm.compiler.layout.plan import HOISTED, RESIDENT
from vsm.compiler.layout.sharding import Bit, Sharding, bit_count
from vsm.compiler.layout.steps import result_sharding
from vsm.compiler.relayout import legs
from vsm.compiler.relayout.layouts import BLOCK, LONG_WORD
from vsm.compiler.tensor.fusion import Group

_LOCAL_BITS = 8  # beyond so many, the cost of a leg only scales
_DETOUR = 8  # steps for each long word of a PE, where no single leg will do


@lru_cache(maxsize=1 << 12)
def _leg(members: frozenset[Bit], spread: frozenset[Bit], local: int, inward: bool) -> Cost:
    """Between DRAM and the PEs, for `local` address bits. `spread` get copies, or are summed."""
    near = (*sorted(map(position, members)), *[legs.LOCAL] * local)
    end = (*near, *sorted(map(position, spread)))
    source, destination = (None, end) if inward else (end, None)
    cost = legs.exchange(legs.Exchange(source, destination, tuple(range(len(near)))))[1]
    if cost is None:
        return _leg(members, frozenset(), local, inward).times(2) + Cost(_DETOUR << local)
    return cost


def _long_words(sharding: Sharding, width: int) -> float:
    """Of one tile in each PE. Two elements without a lane each can share one."""
    slots = sharding.slot_count(range(len(sharding.shape))) * sharding.parts(width)
    return slots if sharding.lane_axis is not None or width != 32 else -(-slots // 2)


def _trips(sharding: Sharding) -> int:
    return prod(loop.trips for loop in sharding.loops)


def _tiles(
    sharding: Sharding, width: int, spread: frozenset[Bit], trips: int, inward: bool
) -> Cost:
    size, members = _long_words(sharding, width), sharding.members()
    local = min(_LOCAL_BITS, bit_count(int(size)))
    cost = _leg(members, spread, local, inward)
    scaled = cost.times(trips * size / (1 << local))
    return scaled._replace(serial=cost.serial, moves=max(scaled.moves, trips * min(2, cost.moves)))


def _staging(piece: Piece, width: int) -> float:
    """How many times its own load a shifted piece costs, on its way back and forth."""
    shifted = [x for x in piece.index if first_carry(x, piece.shape) is not None]
    sizes = [prod(piece.shape[axis] for axis in x.axes) for x in shifted]
    sizes = [size for size in sizes if size > 1]
    if not sizes:
        return 0
    run, turns = prod(piece.shape) / prod(sizes), 1
    if run < BLOCK and len(sizes) > 1:  # as `axis_by_axis` does
        run, turns = prod(piece.shape) / max(sizes), len(sizes)
    return 2 * turns * max(1, BLOCK * LONG_WORD / width / run) - 1


def _operands(group: Group, mapping: Mapping) -> Iterable[tuple[bool, Cost]]:
    """Each with whether it overlaps the arithmetic."""
    loops = nest(group, mapping.sharding)
    for number, sharding in enumerate(operand_shardings(group, mapping)):
        is_passing = mapping.roles is not None and mapping.roles.stationary != number
        for family in families(group.formulas[number]):
            node, maps = family[0].node, tuple(term.index for term in family)
            width = node.dtype.width
            for _, piece in footprint(node.shape, maps, sharding).pieces:
                trips, own = piece.loads(loops), _trips(piece.sharding)
                once = _tiles(piece.sharding, width, piece.shared, own, True)
                if times := _staging(piece, width):
                    yield False, _tiles(piece.sharding, width, frozenset(), own, True).times(times)
                is_small = own * _long_words(piece.sharding, width) <= HOISTED
                if not piece.sharding.loops or (is_small and trips > own):
                    yield False, once
                else:
                    cost = _tiles(piece.sharding, width, piece.shared, trips, True)
                    yield True, cost._replace(pe=0) if is_passing and l1bm_load(piece) else cost


def sketch(group: Group, mapping: Mapping, preferred: int | None) -> float:
    """In steps. `preferred` is the axis of the result that its readers want in lanes and PEs."""
    streaming, phases = Cost(steps(group, mapping)), list[Cost]()
    for overlaps, cost in _operands(group, mapping):
        streaming, phases = (streaming + cost, phases) if overlaps else (streaming, [*phases, cost])
    result, dtype = result_sharding(group, mapping), group.node.dtype
    members, trips = partial_members(group, mapping.sharding), _trips(result)
    size = trips * _long_words(result, dtype.width)
    can_combine = not (members and group.reduction) or bool(
        group.reduction and transfer_function(group.reduction.op, dtype, members)
    )
    cost = _tiles(result, dtype.width, members if can_combine else frozenset(), trips, False)
    if size > RESIDENT:
        if not (can_combine and result.loops):
            return inf
        streaming += cost
    else:
        phases.append(cost.times(1 if can_combine else 2 << len(members)))
    if result.must_turn(preferred):
        phases.append(cost + Cost(size))
    if group.epilogue and members:  # it needs the sums whole, and so a trip of its own
        phases.append(_tiles(result, dtype.width, frozenset(), trips, False).times(2))
    elif group.epilogue:
        phases.append(Cost(steps(group.epilogue, epilogue_mapping(group, mapping))))
    return sum(each.score("cycles") for each in (streaming, *phases))
