"""Calls that fetch rows of a table through the DAR, a batch of entries at a time."""

from collections.abc import Iterator

from vsm import arch
from vsm.arch.chip import CHUNK, CYCLES, GROUPS
from vsm.arch.statements import Expression, Move, Operand
from vsm.compiler.machine.blocks import BlockBuilder, Relocatable
from vsm.compiler.machine.buffers import Buffer, Call, Ref, long_words_of
from vsm.compiler.relayout.layouts import BLOCK
from vsm.compiler.tensor.lookups import Rows

BATCH = 512  # the entries that one `l2bmdars` takes
_DAR = Buffer("dar", BATCH, 0)
_DRAM = Buffer("d", 0, 0)  # for the order of MVs, an entry may lead anywhere


def _end(block: BlockBuilder, place: str, size: int, writes: bool) -> Operand:
    """A new slot, of which so many long words are used."""
    block.touch(start := block.slot(place), size, writes)
    return Operand(place, 2 if place == "c" else 1, (start,), l2b=0 if place == "c" else None)


def _move(form: tuple[str, str], source: Operand, destination: Operand, size: int) -> Move:
    """`form` is as in isa/mv.tsv."""
    forms = ((x.row["source"], x.row["destination"], x) for x in arch.OPCODES["mvp"])
    return Move(next(x[2] for x in forms if x[:2] == form), source, destination, size)


def _inward(source: Operand, destination: Operand, size: int, group: int | None) -> Move:
    """From the DRAM of group 0 to the first L2BM of `group`, or else within each group."""
    if group is None:
        return _move(("d", "c@.L"), source, destination, size)
    ends = source._replace(group=0), destination._replace(group=group)
    return _move(("d@G", "c@G.L"), *ends, size)


def _outward(source: Operand, destination: Operand, size: int, group: int | None) -> Move:
    form = ("c@.L", "d") if group is None else ("c@G.L", "d@G")
    return _move(form, source._replace(group=group), destination._replace(group=group), size)


class Fetcher:
    """The four blocks for batches of `count` entries."""

    def __init__(self, rows: Rows, count: int, registers: tuple[str, int]) -> None:
        self.size, group = count * rows.run * CHUNK, None if rows.groups > 1 else 0
        blocks = loading, setting, fetching, storing = [BlockBuilder(registers) for _ in range(4)]
        size = -(-count // (2 * BLOCK)) * BLOCK
        entries, copy = _end(loading, "d", size, False), _end(loading, "c", size, True)
        for each in range(GROUPS if group is None else 1):
            loading.add(_inward(entries, copy, size, each))
        copy = _end(setting, "c", BATCH // 2, False)
        _end(setting, "dar", BATCH, True)
        write = Expression(arch.opcode("l2bmdarw"), (), ())
        setting.add(Expression(arch.opcode("l2bmdars"), (copy,), (Operand("dar", 1, (0,)),)), write)
        for _ in range(CYCLES, count, CYCLES):
            setting.add(write)
        _end(fetching, "d", long_words_of("d"), False)
        _end(fetching, "dar", BATCH, False)
        fetched = _end(fetching, "c", self.size, True)
        fetching.slot("d")  # keeps the table alive
        fetching.add(
            _inward(Operand("di", 1, (0,)), fetched, self.size, group)._replace(run=rows.run)
        )
        ends = _end(storing, "c", self.size, False), _end(storing, "d", self.size, True)
        storing.add(_outward(*ends, self.size, group))
        self.blocks: list[Relocatable] = [each.finish() for each in blocks]

    def calls(self, table: Ref, entries: Ref, result: Ref) -> Iterator[Call]:
        copy, fetched = Ref(Buffer("c", BATCH // 2)), Ref(Buffer("c", self.size))
        refs = (
            (entries, copy),
            (copy, Ref(_DAR)),
            (Ref(_DRAM), Ref(_DAR), fetched, table),
            (fetched, result),
        )
        return map(Call, self.blocks, refs)
