"""A kernel as loops over tiles. Its operations have their sequential meaning.

Each buffer lies in one level of memory. A copy is asynchronous in that only what reads its
destination waits for it: the linker starts each call as soon as its buffers allow.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from vsm.arch import PLACES
from vsm.compiler.layout.placement import Placement
from vsm.compiler.layout.sharding import Loop
from vsm.compiler.machine.blocks import Relocatable
from vsm.compiler.machine.buffers import RINGS, Buffer, Call, Counter, Ref
from vsm.compiler.origin import Origin, require
from vsm.compiler.select.task import Task
from vsm.compiler.tensor.form import Node
from vsm.compiler.tensor.fusion import Group
from vsm.compiler.tensor.lookups import Rows
from vsm.tensors.dtypes import Dtype


class For(NamedTuple):
    counter: Counter
    trips: int
    body: tuple["Op", ...]


class Copy(NamedTuple):
    source: Placement
    destination: Placement
    refs: tuple[Ref, Ref]


class Evaluate(NamedTuple):
    """One tile of a group."""

    group: Group
    task: Task
    refs: tuple[Ref, ...]
    counters: dict[Loop, Counter]


class Fill(NamedTuple):
    """Writes a constant tensor."""

    node: Node
    result: Placement
    refs: tuple[Ref]


class Assign(NamedTuple):
    """Sets each lane of a long word to the sum of some counters times their strides.

    A second reference adds its own address, in chunks.
    """

    dtype: Dtype
    strides: tuple[tuple[Counter, int], ...]
    refs: tuple[Ref, ...]


class Gather(NamedTuple):
    """Fetches a run of a table for each of `count` entries."""

    rows: Rows
    count: int  # type: ignore[assignment]
    refs: tuple[Ref, Ref, Ref]  # the table, the entries and the result


class Acquire(NamedTuple):
    """Takes the next free range of a ring. Each iteration thus gets a buffer of its own, and the
    next tile can arrive while this one is in use."""

    buffer: Buffer
    size: int


class Release(NamedTuple):
    buffer: Buffer


Op = For | Copy | Evaluate | Fill | Assign | Gather | Call | Acquire | Release


class Section(NamedTuple):
    owner: int  # the fused step that it serves
    origin: Origin
    comments: tuple[str, ...]
    ops: tuple[Op, ...]


def leaves(ops: Iterable[Op]) -> Iterator[Op]:
    for op in ops:
        yield from leaves(op.body) if isinstance(op, For) else (op,)


def refs_of(op: Op) -> tuple[Ref, ...]:
    return () if isinstance(op, For | Acquire | Release) else op.refs


def rewritten(ops: Iterable[Op], change: Callable[[Op], Iterable[Op]]) -> tuple[Op, ...]:
    """With each operation but the loops replaced."""
    found: list[Op] = []
    for op in ops:
        found += (
            [op._replace(body=rewritten(op.body, change))] if isinstance(op, For) else change(op)
        )
    return tuple(found)


@dataclass(frozen=True)
class TileProgram:
    sections: tuple[Section, ...]
    ports: tuple[Buffer, ...]
    addresses: dict[Buffer, int] | None = None  # once memory is planned; none for those in rings
    rings: dict[str, range] = field(default_factory=dict)

    @property
    def blocks(self) -> dict[Relocatable, int]:
        """Each with its number."""
        calls = (
            op for section in self.sections for op in leaves(section.ops) if isinstance(op, Call)
        )
        return {code: k for k, code in enumerate(dict.fromkeys(call.code for call in calls))}

    def __str__(self) -> str:
        printer = _Printer(self)
        for section in self.sections:
            printer.lines += [f"# {each}" for each in section.comments]
            printer.write(section.ops, "")
        for code, number in printer.blocks.items():
            printer.lines += [f"block {number}:", *(f"  {line}" for line in str(code).splitlines())]
        return "".join(f"{line}\n" for line in printer.lines)

    def verify(self) -> None:
        acquired = set[Buffer]()
        for section in self.sections:
            self._verify(section.ops, set(), acquired)
        require(not acquired, "a buffer stays in its ring")

    def _verify(self, ops: Sequence[Op], counters: set[Counter], acquired: set[Buffer]) -> None:
        for op in ops:
            if isinstance(op, For):
                require(op.trips > 1, "a loop has less than two trips")
                self._verify(op.body, counters | {op.counter}, acquired)
            elif isinstance(op, Acquire | Release):
                require((op.buffer in acquired) == isinstance(op, Release), "a ring is out of step")
                acquired ^= {op.buffer}
            elif isinstance(op, Call):
                places = [ref.buffer.place for ref in op.refs]
                require(places == [x.place for x in op.code.slots], "a call does not fit its block")
            for ref in refs_of(op):
                require(
                    counters.issuperset(dict(ref.strides)), "a counter is used outside its loop"
                )
                is_placed = self.addresses is None or ref.buffer in self.addresses
                require(is_placed or ref.buffer in acquired, "a buffer has no address")


class _Printer:
    def __init__(self, program: TileProgram) -> None:
        self.program, self.blocks = program, program.blocks
        self.lines: list[str] = []
        self.names: dict[Buffer | Counter, str] = {}

    def name(self, thing: Buffer | Counter, indent: str) -> str:
        """A buffer is declared before its first use."""
        if thing not in self.names:
            count = sum(type(each) is type(thing) for each in self.names)
            self.names[thing] = f"{'b' if isinstance(thing, Buffer) else 'i'}{count}"
            if isinstance(thing, Buffer):
                address = (self.program.addresses or {}).get(thing, thing.address)
                is_ring = self.program.addresses is not None and thing.place in RINGS
                where = f" at {address}" if address is not None else " in the ring" * is_ring
                title = PLACES[thing.place].title
                self.lines.append(
                    f"{indent}buffer {self.names[thing]}: {title}[{thing.size}]{where}"
                )
        return self.names[thing]

    def sum(self, offset: int, strides: Iterable[tuple[Counter, int]]) -> str:
        terms = [f"{stride}*{self.names[counter]}" for counter, stride in strides if stride]
        return " + ".join([*terms, *[str(offset)] * bool(offset)]) or "0"

    def write(self, ops: Sequence[Op], indent: str) -> None:
        for op in ops:
            if isinstance(op, For):
                self.lines.append(
                    f"{indent}for {self.name(op.counter, indent)} in range({op.trips}):"
                )
                self.write(op.body, indent + "  ")
                continue
            refs = [
                f"{self.name(x.buffer, indent)}[{self.sum(x.offset, x.strides)}]"
                for x in refs_of(op)
            ]
            if isinstance(op, Acquire | Release):
                text = f"{type(op).__name__.lower()} {self.name(op.buffer, indent)}"
            elif isinstance(op, Copy):
                how = f" by {op.source.function}" * bool(op.source.partial)
                text = (
                    f"copy {refs[0]} {op.source.layout} -> {refs[1]} {op.destination.layout}{how}"
                )
            elif isinstance(op, Assign):
                value = f"address of {refs[1]}" if refs[1:] else self.sum(0, op.strides)
                text = f"{refs[0]} = {value}"
            else:
                verb = (
                    op.task.phase.value if isinstance(op, Evaluate) else type(op).__name__.lower()
                )
                verb = f"call block {self.blocks[op.code]}" if isinstance(op, Call) else verb
                text = f"{verb}({', '.join(refs)})"
            self.lines.append(indent + text)
