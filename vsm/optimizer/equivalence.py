"""Runs two programs from the same random state and compares everything they leave.

A whole chip of junk is large. So only the addresses that an op touches get any, and one state
shrinks to digests before the next is made.
"""

from collections import Counter
from hashlib import sha256

import numpy as np

from vsm.arith.lanes import Array
from vsm.engine.engine import Engine
from vsm.engine.initial import Initial
from vsm.engine.pruning import Needs
from vsm.engine.state import BLOCK_MEMORIES, State
from vsm.ir.effects import touched
from vsm.ir.lower import Lowered, filling
from vsm.ir.spaces import DAR_BUFFER, SPACES
from vsm.ir.stream import each_lowered
from vsm.isa import PLACES
from vsm.judge.selfcheck import Watcher
from vsm.optimizer.liveness import REGISTERS
from vsm.optimizer.spacing import unmatched_waits
from vsm.text.listing import Listing

_ARRAYS = SPACES.keys() - REGISTERS - set(BLOCK_MEMORIES)  # registers only carry values on
_TITLES = {name: place.title for name, place in PLACES.items()} | {DAR_BUFFER: "the DAR's buffer"}


def _touched_words(statements: set[Lowered]) -> dict[str, Array]:
    cells: Counter[str] = Counter()
    for op in (op for each in statements for op in filling(each).ops):
        for access in (*op.reads, *op.outputs):
            if access.space in _ARRAYS:
                cells[access.space] |= touched(access)
    return {
        name: np.flatnonzero(np.repeat([bit == "1" for bit in f"{cells[name]:b}"[::-1]], words))
        for name, (_, _, words) in SPACES.items()
        if cells[name]
    }


def _digests(
    listing: Listing, state: State, words: dict[str, Array], host_tags: set[int]
) -> dict[str, bytes]:
    """Runs the program. The state keeps only L2BM, PDM and DRAM."""
    for name, chosen in words.items():
        state.start_with(name, chosen)
    dump = sha256()
    output = Watcher(listing, lambda lines: dump.update("".join(lines).encode()), checks=False)
    Engine(state, host_tags, check_blocks=False).run(listing, output, goes_on=False)
    found = {"the dump": dump}
    for name, chosen in words.items():
        found[_TITLES[name]] = digest = sha256()
        for member in state.arrays.pop(name):
            digest.update(member[chosen])
    return {title: digest.digest() for title, digest in found.items()}


def difference(first: Listing, second: Listing, seed: int = 0) -> str | None:
    """What differs, in words. Raises RunError if a program faults.

    One member of a level stands for the others, unless either program tells them apart. Junk is
    no block float, so malformed blocks are let through.
    """
    needs = Needs()
    needs.program(first.statements)
    needs.program(second.statements)
    needs.may_fault = True  # which asks for every member that may differ from the rest
    program = each_lowered(first.statements)
    host_tags = {tag for _, tag in unmatched_waits(program)}
    words = _touched_words({*program, *each_lowered(second.statements)})
    states = [State(needs.shape(), Initial(seed, "junk", tame=True)) for _ in range(2)]
    before = _digests(first, states[0], words, host_tags)
    after = _digests(second, states[1], words, host_tags)
    found = [title for title in before if before[title] != after[title]]
    found += (_TITLES[name] for name in states[0].differences(states[1], BLOCK_MEMORIES))
    return found[0] if found else None
