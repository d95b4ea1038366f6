"""Runs two programs from the same random state and compares what they leave.

A whole chip of junk is large. So only the addresses that an op touches get any, and one state
shrinks to digests before the next is made.
"""

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from vsm.arch import PLACES
from vsm.arch.chip import L1B_PES, LEVELS, PES
from vsm.arith.lanes import Array
from vsm.assembler.program import Program, listing_of, translate
from vsm.engine.cells import ALL, Cells
from vsm.engine.engine import Engine
from vsm.engine.initial import Initial
from vsm.engine.pruning import Needs
from vsm.engine.state import BLOCK_MEMORIES, State
from vsm.ir.effects import touched
from vsm.ir.lower import Lowered, filling
from vsm.ir.rewrites import reduces_bitwise
from vsm.ir.spaces import DAR_BUFFER, SPACES
from vsm.ir.stream import each_lowered
from vsm.judge.selfcheck import Watcher
from vsm.optimizer.analysis.forwarding import REGISTERS
from vsm.optimizer.analysis.gaps import unmatched_waits
from vsm.optimizer.analysis.regions import EVERYTHING, Range, member_count
from vsm.text.diagnostics import AssemblyError, Diagnostic, RunError
from vsm.text.listing import Listing
from vsm.text.source import Source

_ARRAYS = SPACES.keys() - REGISTERS - set(BLOCK_MEMORIES)  # registers only carry values on
_IN_PE = {name for name, space in SPACES.items() if space.level == "p"}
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
    listing: Listing,
    state: State,
    words: dict[str, Array],
    kept: Sequence[Range],
    host_tags: set[int],
) -> dict[str, bytes]:
    """Runs the program. The state keeps only L2BM, PDM and DRAM."""
    for name, chosen in words.items():
        state.start_with(name, chosen)
    dump = sha256()
    output = Watcher(listing, lambda lines: dump.update("".join(lines).encode()), checks=False)
    Engine(state, host_tags, check_blocks=False).run(listing, output, goes_on=False)
    found = {"the dump": dump}
    for name, chosen in words.items():
        matters = np.zeros(SPACES[name].size, bool)
        for part in (each for each in kept if each.space == name):
            matters[part.start : part.stop] = True
        rows = chosen[matters[chosen // SPACES[name].words]]
        found[_TITLES[name]] = digest = sha256()
        for member in state.arrays.pop(name):
            digest.update(member[rows])
    return {title: digest.digest() for title, digest in found.items()}


def _same_block(states: list[State], part: Range) -> bool:
    """Only pages that a program has touched can differ."""
    first, second = (state.block(part.space) for state in states)
    members = np.array(sorted(part.members or range(member_count(part.space))))[:, None]
    for start, stop in {*first.extents(), *second.extents()}:
        if start < part.stop and part.start < stop:
            addresses = np.arange(max(start, part.start), min(stop, part.stop))
            if not np.array_equal(first.read(members, addresses), second.read(members, addresses)):
                return False
    return True


def _periods(program: Sequence[Lowered]) -> list[int]:
    """A bitwise reduction of junk gives all ones or zeros, so its inputs also get equal junk."""
    ops = (op for each in set(program) for op in each.ops if reduces_bitwise(op))
    return sorted({0, *(PES if op.inputs[0].space in _IN_PE else L1B_PES for op in ops)})


def difference(
    first: Listing, second: Listing, seed: int = 0, kept: Sequence[Range] = EVERYTHING
) -> str | None:
    """What differs in the dump or in `kept`, in words. Raises RunError if a program faults.

    One member of a level stands for the others, unless either program tells them apart. Junk is
    no block float, so malformed blocks are let through.
    """
    needs = Needs()
    needs.program(first.statements)
    needs.program(second.statements)
    needs.may_fault = True  # which asks for every member that may differ from the rest
    if kept is not EVERYTHING and any(each.space == "c" for each in kept):
        needs.observe(Cells("c", 2, np.zeros(1, int), np.full((1, len(LEVELS)), ALL)))
    program = each_lowered(first.statements)
    host_tags = {tag for _, tag in unmatched_waits(program)}
    words = _touched_words({*program, *each_lowered(second.statements)})
    for period in _periods(program):
        initial = Initial(seed, "junk", tame=True, period=period)
        states = [State(needs.shape(), initial) for _ in range(2)]
        before = _digests(first, states[0], words, kept, host_tags)
        after = _digests(second, states[1], words, kept, host_tags)
        found = [title for title in before if before[title] != after[title]]
        blocks = (each for each in kept if each.space in BLOCK_MEMORIES)
        found += (_TITLES[each.space] for each in blocks if not _same_block(states, each))
        if found:
            return found[0]
    return None


def verified(before: Listing, text: str, kept: Sequence[Range] = EVERYTHING) -> Program:
    """The program of `text`, if it is legal and does what `before` does."""
    name = before.source.name
    try:
        after = translate(Source(text, f"{name}, shortened"))
        different = difference(before, listing_of(after), kept=kept)
    except (AssemblyError, RunError) as error:
        if error.diagnostics[0].file == name:  # the input itself faults
            raise
        different = f"a new error, {error.diagnostics[0].code}"
    if different:
        message = f"the result differs from the original ({different}), so it is not used"
        advice = "this is a defect of vsm; `vsm schedule --nops-only` may still work"
        raise AssemblyError(Diagnostic("X2", message, name, help=advice))
    return after
