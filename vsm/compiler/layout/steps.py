"""The graph once every tensor has its layouts: moves of whole tensors, and sharded groups."""

from dataclasses import dataclass
from typing import NamedTuple

from vsm.compiler.layout.mapping import Mapping
from vsm.compiler.layout.placement import Placement
from vsm.compiler.layout.plan import Move, Reading
from vsm.compiler.layout.sharding import Sharding
from vsm.compiler.machine.buffers import Buffer
from vsm.compiler.origin import require
from vsm.compiler.tensor.form import Node
from vsm.compiler.tensor.fusion import Group, Term
from vsm.compiler.tensor.index import permutation


class Compute(NamedTuple):
    group: Group
    mapping: Mapping
    readings: tuple[dict[Term, Reading], ...]  # for each formula
    result: Placement
    tile: Placement | None = None  # where each tile is made, if they are streamed to `result`
    sums: Buffer | None = None  # the running totals of a reduction with loops, on the vector unit
    epilogue: "Compute | None" = None  # runs on each tile of the result, which is then not kept


def result_axes(group: Group) -> tuple[int | None, ...]:
    axes = permutation(group.result)
    assert axes is not None
    return axes


def result_sharding(group: Group, mapping: Mapping) -> Sharding:
    return mapping.sharding.along(result_axes(group))


class Immediates(NamedTuple):
    """A constant that the program writes into every PE."""

    node: Node
    result: Placement


class Address(NamedTuple):
    """Writes into every PE where a table starts in DRAM, in chunks."""

    node: Node
    table: Placement
    result: Placement


class Fetch(NamedTuple):
    """Rows of a table, from DRAM to DRAM."""

    node: Node
    table: Placement
    entries: Placement
    result: Placement


Step = Move | Compute | Immediates | Address | Fetch
_VERBS = {Immediates: "spell", Address: "locate", Fetch: "fetch"}


def described(node: Node, placement: Placement) -> str:
    layout = placement.layout
    return f"{node.dtype.name} {list(layout.shape)} in {layout}"


def _operands(step: Compute) -> list[Placement]:
    return [x.whole for own in step.readings for each in own.values() for x in each.operands]


def _lines(step: Step, names: dict[Node, str]) -> list[str]:
    if not isinstance(step, Compute):
        verb = _VERBS.get(type(step), "move")
        new = step.destination if isinstance(step, Move) else step.result
        return [f"{verb} {names.get(step.node, 'partial')}: {described(step.node, new)}"]
    node = step.group.node
    lines = [f"compute {names.get(node, 'partial')} over {step.mapping.sharding}"]
    for term, reading in (each for own in step.readings for each in own.items()):
        for _, whole, tile in reading.operands:
            verb = "stream" if tile else "read"
            lines.append(
                f"  {verb} {names.get(term.node, 'partial')}: {described(term.node, whole)}"
            )
    lines.append(f"  {'stream' if step.tile else 'write'} result: {described(node, step.result)}")
    return [*dict.fromkeys(lines), *(_lines(step.epilogue, names) if step.epilogue else ())]


@dataclass(frozen=True)
class ShardedGraph:
    """Each step has the number of the fused step that it serves."""

    names: dict[Node, str]
    steps: tuple[tuple[int, Step], ...]
    inputs: tuple[Placement, ...]
    constants: tuple[tuple[Node, Placement], ...]
    outputs: tuple[Placement, ...]

    @property
    def ports(self) -> list[Placement]:
        return [*self.inputs, *(each for _, each in self.constants), *self.outputs]

    def __str__(self) -> str:
        return "".join(f"{line}\n" for _, step in self.steps for line in _lines(step, self.names))

    def verify(self) -> None:
        written = {each.buffer for each in self.ports[: -len(self.outputs)]}
        for _, step in self.steps:
            own: Step | None = step
            while own:
                reads = [own.source] if isinstance(own, Move) else []
                reads += _operands(own) if isinstance(own, Compute) else []
                reads += [own.table, own.entries] if isinstance(own, Fetch) else []
                require(all(x.buffer in written for x in reads), "a step reads an unwritten buffer")
                written.add((own.destination if isinstance(own, Move) else own.result).buffer)
                own = own.epilogue if isinstance(own, Compute) else None
        require(all(each.buffer in written for each in self.outputs), "a result is never written")
