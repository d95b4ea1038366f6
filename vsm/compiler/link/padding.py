"""Sets the state that a kernel reads without having written it.

Transfers move whole blocks, so they carry junk along beside the elements. No result depends on it,
but a board check cannot know that, and the padding of a result would show what ran before. The base
registers do change results: they are added to every address in an LM.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from vsm import arch
from vsm.arch import COLLECT, L2BM, PLACES
from vsm.arch.chip import BUS_WORDS, CYCLES
from vsm.arch.formats import MATRIX_SIZES
from vsm.arch.statements import FIXED_ENTRIES, Expression, Operand, Step
from vsm.compiler.link.routines import Routine
from vsm.compiler.link.unroll import Instance
from vsm.compiler.machine.blocks import T, address_unit, in_pe_memory
from vsm.compiler.machine.buffers import long_words_of
from vsm.compiler.relayout.layouts import BLOCK, ChipLayout
from vsm.ir.effects import bits, is_exact, region, spelt
from vsm.ir.spaces import BASES, FLAGS
from vsm.ir.stream import stream
from vsm.optimizer.form import Block
from vsm.rules.unwritten import unwritten
from vsm.tensors.layout import ADDRESS
from vsm.text.listing import Listing
from vsm.text.source import Source

Cells = dict[str, int]  # for each memory, a set of addresses
_STEP = CYCLES * BLOCK  # long words that a step writes to L1BM or L2BM
_CLEARED = {*"mnrsbcxyt", FLAGS}
_WRITABLE = region(FLAGS, CYCLES, CYCLES * (FIXED_ENTRIES - 1))


def given_cells(inputs: Iterable[ChipLayout]) -> Cells:
    """Not all that they span: nobody writes a long word that is only padding."""
    found = defaultdict[str, int](int)
    for layout in (each for each in inputs if each.place in _CLEARED):
        unit = address_unit(layout.place)
        for address in {*layout.coordinates()[ADDRESS].ravel().tolist()}:
            found[layout.place] |= region(layout.place, unit * address, unit)
    return found


def unwritten_in_block(block: Block) -> Cells:
    """Those that reach a result, as the board check finds them."""
    listing, found = (
        Listing(block.statements, [1] * len(block.statements), Source("")),
        defaultdict[str, int](int),
    )
    for _line, read, cells in unwritten(listing, stream(listing.statements)):
        found[read.space] |= cells
    return found


def _effects(routine: Routine) -> list[tuple[str, int | None, int, int]]:
    """For each memory and slot, what it reads before writing it, and what it writes."""
    reads, writes = defaultdict[str, int](int), defaultdict[str, int](int)
    for each in routine.lowered:
        ops = [op for op in each.ops if not op.hidden]
        for read in (x for op in ops for x in op.reads if x.space in _CLEARED and is_exact(x)):
            reads[read.space] |= spelt(read) & ~writes[read.space]
        for write in (x for op in ops for x in op.outputs if x.space in _CLEARED):
            writes[write.space] |= spelt(write)
    found: list[tuple[str, int | None, int, int]] = []
    for number, (at, slot) in enumerate(zip(routine.origin, routine.code.slots, strict=True)):
        place, unit, span = slot.place, address_unit(slot.place), slot.span
        if place in _CLEARED:
            own = region(place, unit * (at + span.start), unit * len(span))
            found.append((place, number, reads[place] & own, writes[place] & own))
            reads[place], writes[place] = reads[place] & ~own, writes[place] & ~own
    return found + [
        (x, None, reads[x], writes[x]) for x in {*reads, *writes} if reads[x] or writes[x]
    ]


def unwritten_in_calls(instances: Sequence[Instance], routines: Sequence[Routine]) -> Cells:
    """Without a look at where they go, so that each distinct block is looked at once."""
    effects = {routine: _effects(routine) for routine in dict.fromkeys(routines)}
    missing, written = defaultdict[str, int](int), defaultdict[str, int](int)
    for instance, routine in zip(instances, routines, strict=True):
        for place, slot, reads, writes in effects[routine]:
            if slot is not None:
                shift = address_unit(place) * (instance.addresses[slot] - routine.origin[slot])
                reads, writes = (x << shift if shift > 0 else x >> -shift for x in (reads, writes))
            missing[place] |= reads & ~written[place]
            written[place] |= writes
    return missing


def _blocks(cells: int, taken: int, place: str) -> list[int]:
    """The starts of steps that cover these addresses and spare the taken ones."""
    found, end = [], 0
    for address in bits(cells):
        start = min(address - address % BLOCK, long_words_of(place) - _STEP)
        if address >= end and not taken & region(place, start, _STEP):
            found.append(start)
            end = start + _STEP
    return found


def _zero(*outputs: Operand) -> Expression:
    return Expression(arch.opcode("zero"), (), outputs)


def _in_pes(missing: Cells) -> Iterator[Expression]:
    for place, cells in missing.items():
        if place == FLAGS:
            entries = sorted({k // CYCLES for k in bits(cells & _WRITABLE)})
            yield from (_zero(Operand(FLAGS, addresses=(entry,))) for entry in entries)
        elif PLACES[place].kind == "matrix" and cells:
            for row in range(0, MATRIX_SIZES["h"], 2 * CYCLES):
                yield Expression(arch.opcode("hmwrite"), (T,), (Operand(place, BUS_WORDS, (row,)),))
        elif PLACES[place].kind in ("grf", "lm"):
            free = sorted({word - word % 2 for word in bits(cells)})
            for k in range(0, len(free), CYCLES):
                yield _zero(in_pe_memory(place, (free[k : k + CYCLES] * CYCLES)[:CYCLES]))


def prologue(missing: Cells, given: Cells) -> list[Step]:
    """In their sequential meaning."""
    missing = {place: cells & ~given.get(place, 0) for place, cells in sorted(missing.items())}
    in_l1bm, in_l2bm = (_blocks(missing.pop(x, 0), given.get(x, 0), x) for x in "bc")
    if in_l2bm and not in_l1bm:
        in_l1bm = _blocks(region("b", 0, long_words_of("b")), given.get("b", 0), "b")[:1]
    uses_t = bool(in_l1bm) or any(cells for place, cells in missing.items() if place in "xyt")
    found = [_zero(*map(Operand, BASES.values()), *[T] * uses_t)]
    found += (
        Expression(arch.opcode("l1bmd", COLLECT), (T,), (Operand("b", 2, (x,)),)) for x in in_l1bm
    )
    gather = next(x for x in arch.OPCODES["l2bmd"] if x.unit == L2BM and x.row["source"] == "b")
    for zeros in in_l1bm[:1]:
        found += (
            Expression(gather, (Operand("b", 2, (zeros,)),), (Operand("c", 2, (x,)),))
            for x in in_l2bm
        )
    return [Step((each,)) for each in (*found, *_in_pes(missing))]
