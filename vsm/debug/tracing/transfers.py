"""Watches what lies above the PEs: L2BM expressions, the DAR and MV statements."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from vsm import isa
from vsm.arith.lanes import Array
from vsm.debug.tracing.marks import EVERY_CYCLE, StepView
from vsm.debug.tracing.origins import Origins, mark
from vsm.debug.tracing.records import Access, Record, precision_type
from vsm.debug.tracing.units import memory_name
from vsm.engine import cells, l2bm
from vsm.engine.blockmemory import BlockMemory
from vsm.engine.cells import ALL, Cells, Store
from vsm.engine.state import DAR_BUFFER, State
from vsm.isa import DARW, L2BM, PLACES
from vsm.isa.chip import CHUNK, CYCLES, L1BS, L2BS_PER_GROUP, LEVELS, Location, location_name
from vsm.isa.statements import Expression, Move, Operand
from vsm.isa.transfers import far_size, groups_of
from vsm.syntax.printer import operand_text

SHOWN = 16  # long words of a longer transfer whose values a record holds
_BUFFER = "DAR buffer"
L1b = tuple[int, ...]


def _cells(place: str, addresses: Array, at: Sequence[int]) -> Cells:
    location = np.array([[*at, 0, 0, 0, 0][: len(LEVELS)]]).repeat(len(addresses), axis=0)
    return Cells(place, 2, addresses, location)


def _transfer(
    operand: Operand, memory: str, addresses: Array, words: Array, dtype: str, note: str = ""
) -> Access:
    """`words` may be only the start of what lies at `addresses`."""
    if (np.diff(addresses) != 1).any():
        note = f"not consecutive, ends at {addresses[-1]}"
    shown = tuple(words[:SHOWN].ravel().tolist())
    first, total = int(addresses[0]), len(addresses)
    return Access(operand_text(operand), memory, first, shown, dtype, note=note, total=total)


def _span(expression: Expression, side: str, cycle: int, l1b: int | None = None) -> Array:
    """The addresses of one side in one cycle. In L2BM, only the part that belongs to `l1b`."""
    row = expression.opcode.row
    operand = expression.inputs[0] if side == "source" else expression.outputs[0]
    rate = int(row[f"{side}_rate"])
    narrow = min(int(row["source_rate"]), int(row["destination_rate"]))
    addresses = operand.address + rate * cycle + np.arange(rate)
    if l1b is not None:
        addresses = addresses.reshape(-1, narrow)[l1b * (rate // narrow) // L1BS]
    if row["agent"] == "CAST" and side == "destination":
        return np.asarray(addresses[addresses < PLACES["b"].size])  # this one does not wrap
    return np.asarray(addresses % PLACES[operand.place].size)


def _receivers(expression: Expression) -> list[int]:
    members, cast = expression.l1bs.members, expression.opcode.row["agent"] == "CAST"
    return [l1b for l1b in range(L1BS) if (l1b in members) != cast]


def watch_l2bm(view: StepView, at: L1b, records: list[Record]) -> Iterator[None]:
    expression = view.step.units[L2BM]
    (source,), (target,), agent = (
        expression.inputs,
        expression.outputs,
        expression.opcode.row["agent"],
    )
    origins, l1b, members = view.origins, at[2], expression.l1bs.members
    records += [Record(L2BM, cycle, at) for cycle in EVERY_CYCLE]
    sender, note = at, ""
    if agent == "CAST" and l1b not in members:
        sender = (*at[:2], l2bm.sender_of(l1b, expression.l1bs))
        note = f"in {location_name(sender)}"
    elif agent == "UP" and l1b not in members:
        note = "not sent"
    dtype = precision_type(expression.opcode.precision)
    # l2bmdars moves all its addresses at once.
    for cycle, record in enumerate(records[:1] if agent == "DARS" else records):
        addresses = _span(expression, "source", cycle, l1b)
        if agent == "DARS":
            addresses = (source.address + np.arange(DAR_BUFFER // 2)) % PLACES["c"].size
            continues = view.state.dar_step == view.state.steps - 1
            sender, dtype = (at[0], view.state.dar_l2b if continues else source.l2b or 0), "UInt"
            note = f"in {location_name(sender)}"
        wanted = _cells(source.place, addresses, sender)
        marks = cells.read(view.shadow, wanted).ravel().tolist()
        rows = cells.word_rows(wanted).ravel()
        senders = origins.senders["b"][rows] if source.place == "b" else None
        dtype = dtype or origins.type_of(marks)
        words = cells.read(view.state, wanted)
        access = _transfer(source, memory_name(source.place), addresses, words, dtype, note)
        record.reads.append(access._replace(shares=origins.shares(marks, sender, senders)))
    yield
    origins.note_type(view.position, L2BM, dtype)
    if agent == "DARS":
        del records[1:]
        records[0].writes.append(
            records[0]
            .reads[0]
            ._replace(operand=operand_text(target), memory=_BUFFER, address=0, shares=(), note="")
        )
        return
    note = "reduced over the L1Bs" * bool(expression.opcode.reduction)
    for cycle, record in enumerate(
        records if agent == "UP" or l1b in _receivers(expression) else ()
    ):
        addresses = _span(expression, "destination", cycle, l1b)
        if len(addresses):
            words = cells.read(view.state, _cells(target.place, addresses, at))
            memory = memory_name(target.place)
            record.writes.append(_transfer(target, memory, addresses, words, dtype, note))


def mark_l2bm(view: StepView) -> None:
    """Marks what the L2BM expression writes anywhere. Call it after the step."""
    expression = view.step.units[L2BM]
    place = expression.outputs[0].place
    if place == "dar":
        view.origins.buffered = mark(view.position, L2BM)
        return
    l1bs = _receivers(expression)
    l1bs = [ALL] if place == "c" or len(l1bs) == L1BS else l1bs
    for cycle in EVERY_CYCLE:
        addresses = _span(expression, "destination", cycle)
        locations = np.full((len(l1bs) * len(addresses), len(LEVELS)), ALL)
        locations[:, 2] = np.repeat(l1bs, len(addresses))
        marks = np.full((len(locations), 2), mark(view.position, L2BM, cycle), np.uint32)
        store = Store(Cells(place, 2, np.tile(addresses, len(l1bs)), locations), marks)
        view.l1bm_marks.append((cycle, partial(cells.write, view.shadow, store)))


def watch_dar(view: StepView, group: int, records: list[Record]) -> Iterator[None]:
    """Its pointers are known only after the step, since `l2bmdars` beside it may set them."""
    yield
    state, origins = view.state, view.origins
    origins.note_type(view.position, DARW, "UInt")
    for cycle in EVERY_CYCLE:
        slot = (state.dar_read - CYCLES + cycle) % DAR_BUFFER
        entry = (state.dar_write - CYCLES + cycle) % PLACES["dar"].size
        view.shadow.array("dar")[:, entry] = mark(view.position, DARW, cycle)
        words = (int(state.array("dar")[group, entry]),)
        shares = origins.shares([origins.buffered], (group,))
        read = Access(DARW, _BUFFER, slot, words, "UInt", shares)
        records.append(
            Record(DARW, cycle, (group,), [read], [Access(DARW, "DAR", entry, words, "UInt")])
        )


class _Tap:
    """Stands in for a block memory while an MV runs, and keeps what passes."""

    def __init__(self, memory: BlockMemory, log: list[tuple[bool, Array, Array, Array]]) -> None:
        self.memory, self.log = memory, log

    def read(self, units: Array, addresses: Array) -> Array:
        words = self.memory.read(units, addresses)
        self.log.append((False, units, addresses, words))
        return words

    def write(self, units: Array, addresses: Array, words: Array) -> None:
        self.memory.write(units, addresses, words)
        self.log.append((True, units, addresses, words))


def _dar_reads(state: State, origins: Origins, move: Move) -> Iterator[Access]:
    far = move.sides[0]
    count = -(-far_size(move) // (CHUNK * move.run)) if move.run else 1
    entries = (far.address + np.arange(count)) % PLACES["dar"].size
    for group in groups_of(far) if far.place == "di" and move.size else ():
        words = tuple(state.array("dar")[group, entries[: 2 * SHOWN]].tolist())
        shares = origins.shares(origins.shadow.array("dar")[group, entries].tolist(), (group,))
        note = f"the first of {count:,} entries" * (count > len(words))
        yield Access(
            operand_text(far), f"DAR n{group}", far.address, words, "UInt", shares, note=note
        )


def watch_move(
    state: State, origins: Origins, position: int, move: Move, l2bs: set[int], record: Record
) -> Iterator[None]:
    """Shows every PDM and DRAM that takes part, and of the L2BMs those in `l2bs` if any do."""
    log: list[tuple[bool, Array, Array, Array]] = []
    record.reads += _dar_reads(state, origins, move)
    real = {side.memory: state.block(side.memory) for side in move.sides}
    state.blocks.update({name: _Tap(memory, log) for name, memory in real.items()})  # type: ignore[misc]
    try:
        yield
    finally:
        state.blocks.update(real)
    dtype = precision_type(move.opcode.precision)
    for writes, units, addresses, words in log:
        operand = move.destination if writes else move.source
        marked, in_l2bm = origins.shadow.block(operand.memory), operand.place == "c"
        shape = np.broadcast_shapes(units.shape, addresses.shape, words.shape[:-1])
        words = np.broadcast_to(words, (*shape, 2))
        units, addresses = np.broadcast_to(units, shape), np.broadcast_to(addresses, shape)
        touched = np.unique(units).tolist()
        for unit in [each for each in touched if in_l2bm and each in l2bs] or touched:
            at: Location = divmod(unit, L2BS_PER_GROUP) if in_l2bm else (unit,)
            own = units == unit
            # In the order of the addresses, before they wrap.
            reached, first = np.unique(addresses[own][::-1], return_index=True)
            reached, data = reached % marked.size, words[own][::-1][first]
            marks = [] if writes else marked.read(np.array(unit), reached).ravel().tolist()
            dtype = dtype or (origins.type_of(marks) if marks else "")
            memory = f"{memory_name(operand.memory)} {location_name(at)}"
            access = _transfer(operand, memory, reached, data, dtype)
            shares = origins.shares(marks, at)
            (record.writes if writes else record.reads).append(access._replace(shares=shares))
        if writes:
            own = np.full((*shape, 2), mark(position, isa.MV), np.uint32)
            marked.write(units, addresses, own)
    origins.note_type(position, isa.MV, dtype)
