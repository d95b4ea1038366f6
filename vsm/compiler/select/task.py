"""All that a block depends on, so that tiles and groups which are alike can share it."""

from enum import Enum
from typing import NamedTuple

from vsm.compiler.layout.mapping import Mapping
from vsm.compiler.layout.pieces import Footprint
from vsm.compiler.layout.placement import Addressing
from vsm.compiler.layout.sharding import Loop
from vsm.tensors.dtypes import Dtype


class Phase(Enum):
    """A reduction whose terms take several tiles has three blocks."""

    WHOLE = "compute"
    CLEAR = "clear"
    ADD = "accumulate"
    FINISH = "finish"


class Access(NamedTuple):
    slot: int
    addressing: Addressing
    has_lane_copies: bool = False
    load: str = ""  # the mnemonic that brings it from L1BM, where `addressing` counts half words


class Leaf(NamedTuple):
    footprint: Footprint
    accesses: tuple[Access, ...]  # for each of its pieces


class Task(NamedTuple):
    mapping: Mapping
    phase: Phase
    places: tuple[str, ...]  # of the slots
    leaves: tuple[tuple[Leaf, ...], ...]  # for each formula, in the order of its own
    result: Access | None
    sums: int | None  # the slot of the running totals
    trips: tuple[tuple[Loop, range], ...]  # for each loop, the iterations that use this block


class Parameter(NamedTuple):
    """A further slot, in each lane of which the block expects a multiple of some loops' counts."""

    dtype: Dtype
    strides: tuple[tuple[Loop, int], ...]
