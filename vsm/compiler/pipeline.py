"""The list of passes, from a traced function to the text of its kernel."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

from vsm.arith.lanes import Array
from vsm.assembler.program import assemble
from vsm.compiler import ports, report
from vsm.compiler.front.function import Function
from vsm.compiler.layout.assignment import Places, with_layouts
from vsm.compiler.layout.digits import with_digits
from vsm.compiler.layout.placement import Placement
from vsm.compiler.layout.steps import Fetch, ShardedGraph
from vsm.compiler.link import linker, padding
from vsm.compiler.link.linker import Linked, Routines
from vsm.compiler.link.routines import Library, cells
from vsm.compiler.link.unroll import far_writes, unrolled, words_of
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.options import Options
from vsm.compiler.origin import here
from vsm.compiler.ports import Port
from vsm.compiler.relayout.moves import Mover
from vsm.compiler.tensor import form
from vsm.compiler.tensor.builder import numpy_type
from vsm.compiler.tensor.form import Graph, Node
from vsm.compiler.tensor.fusion import FusedGraph, fused, parts_of
from vsm.compiler.tensor.lookups import with_lookups
from vsm.compiler.tensor.simplify import simplified
from vsm.compiler.tile.form import TileProgram
from vsm.compiler.tile.lowering import Selector, with_calls
from vsm.compiler.tile.memory import new_arenas, with_memory, workspace
from vsm.compiler.tile.tiling import tiled
from vsm.optimizer import block as optimizer
from vsm.optimizer.analysis.regions import Range
from vsm.text import limits
from vsm.text.clock import Tick
from vsm.text.diagnostics import printable
from vsm.text.progress import progress

# Up to so many statements, a kernel is also optimised as one block: by its objective.
_ONE_BLOCK = {"cycles": 400, "words": 4000}
_SEARCHED = {"cycles": 40, "words": 4000}
# Long words of each GRF for small tensors. There they leave the LMs' ports free, which saves words.
_IN_GRF = {"cycles": 0, "words": 48}


class Form(Protocol):
    def verify(self) -> None:
        """Raises an exception if it breaks a rule of its form."""


_Form = TypeVar("_Form", bound=Form)


@dataclass(frozen=True, repr=False)
class Stage:
    """The program after one pass."""

    name: str
    seconds: float
    form: Form

    @cached_property
    def text(self) -> str:
        return str(self.form)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Stage {self.name}: {self.seconds:.2f} s>"


class Compiled(NamedTuple):
    source: str
    inputs: list[Port]
    constants: list[tuple[Port, Array]]
    outputs: list[Port]
    groups: list[report.Work]
    owners: list[int]  # for each statement, its group
    stages: list[Stage]
    scratch: dict[str, range]  # the addresses of PDM and DRAM that it may overwrite


def _run(stages: list[Stage], name: str, work: Callable[[Tick | None], _Form]) -> _Form:
    start = time.perf_counter()
    with progress(name) as tick:
        made = work(tick)
    stages.append(Stage(name, time.perf_counter() - start, made))
    return made


class _Compilation:
    """What the tries at one function share: its ports, and every block that has been made."""

    def __init__(
        self, function: Function, options: Options, live: Sequence[Range], foreign: frozenset[int]
    ) -> None:
        self.options, self.live, self.foreign = options, live, foreign
        own = [*function.inputs, *function.outputs[options.carry :]]
        arenas, count = new_arenas(), len(function.inputs)
        own = ports.with_bases([x.row_major() if options.layout else x for x in own], arenas)
        self.inputs = own[:count]
        names = (each.name for each in function.outputs)
        self.outputs = [
            x._replace(name=name)
            for x, name in zip((*own[: options.carry], *own[count:]), names, strict=True)
        ]
        ports.check_apart(self.inputs if options.keeps_inputs else [], self.outputs)
        try:
            self.space = workspace(arenas, _IN_GRF[options.objective])
        except NoRoom as error:
            raise here().too_large(error) from None
        given = ports.placements([*self.inputs, *self.outputs])
        self.graph, given = with_digits(function.graph, given)
        self.places = Places(given[:count], given[count:], self.space.tensor_room)
        self.selector, self.library = Selector(self.space.registers), Library(self.space)

    def search_effort(self, effort: int) -> int:
        """The optimiser's. On a board its search gains little, so the default leaves it out."""
        is_worth_it = self.statements <= _SEARCHED[self.options.objective]
        return effort if is_worth_it else max(0, effort - 1)

    def tries(self, graph: FusedGraph, effort: int, before: list[Stage]) -> Iterator[Compiled]:
        """The passes after fusion."""
        options, space, stages = self.options._replace(effort=effort), self.space, [*before]
        searches = options.objective == "words" or effort > 1
        mover = Mover(space.room, space.registers, options.objective, searches)
        sharded = _run(
            stages, "layouts", lambda tick: with_layouts(graph, self.places, options, mover, tick)
        )
        loops = _run(stages, "tile", lambda _: tiled(sharded))
        calls = _run(stages, "select", lambda tick: with_calls(loops, mover, self.selector, tick))
        self.statements = _checked_length(calls)
        program = _run(stages, "memory", lambda _: with_memory(calls, space, mover))
        instances, sections = unrolled(program), program.sections
        inputs, constants, outputs = self._ports(sharded, program)
        given = (
            padding.given_cells(x.place for x in inputs) if options.objective == "cycles" else None
        )
        head = "".join(
            f"# {printable(str(x))}\n" for x in (*inputs, *(x for x, _ in constants), *outputs)
        )

        in_dram, made = Counter[Node](), {x for step in graph.steps for x, _ in parts_of(step)}
        fetched = {x.table.buffer: x.node.size for _, x in sharded.steps if isinstance(x, Fetch)}
        nodes = *graph.graph.inputs, *(x for x, _ in sharded.constants), *graph.graph.results
        for node, port in zip(nodes, sharded.ports, strict=True):
            size = fetched.get(port.buffer, node.size) * (port.place == "d")
            in_dram[node if node in made else node.base] += size
        written = far_writes(instances)

        def compiled(linked: Linked, own: list[Stage]) -> Compiled:
            groups = report.work_of(graph, in_dram)
            return Compiled(
                head + linked.text, inputs, constants, outputs, groups, linked.owners, own, written
            )

        if self.statements <= _ONE_BLOCK[options.objective]:
            kept = [*(inputs if options.keeps_inputs else ()), *(x for x, _ in constants), *outputs]
            live = self.live or [cells(x.place.place, x.place.footprint) for x in kept]
            how = optimizer.Options(
                self.search_effort(effort), objective=options.objective, foreign=self.foreign
            )
            own = [*stages]
            linked = _run(
                own,
                "optimize",
                lambda _: linker.as_one_block(instances, sections, live, given, how),
            )
            yield compiled(linked, own)
            return
        library = self.library
        blocks = _run(
            stages,
            "optimize",
            lambda _: Routines(
                instances, [library.routine(x, self.search_effort(effort)) for x in instances]
            ),
        )
        linked = _run(stages, "link", lambda tick: linker.by_blocks(blocks, sections, given, tick))
        yield compiled(linked, stages)

    def _ports(
        self, graph: ShardedGraph, program: TileProgram
    ) -> tuple[list[Port], list[tuple[Port, Array]], list[Port]]:
        def placed(port: Port, own: Placement) -> Port:
            assert program.addresses is not None
            start = program.addresses[own.buffer] + own.layout.base
            return port._replace(layout=port.layout or own.layout.at(start))

        constants = [
            (placed(Port(f"constant {k}", numpy_type(node.dtype), node.shape), own), node.detail)
            for k, (node, own) in enumerate(graph.constants)
        ]
        return (
            [*map(placed, self.inputs, graph.inputs)],
            constants,
            [*map(placed, self.outputs, graph.outputs)],
        )


def _check_size(graph: Graph) -> None:
    constants, bits = (x for x in graph.nodes if x.op == form.CONSTANT), 0
    for node in (*graph.inputs, *constants, *graph.results):
        if (bits := bits + node.size * node.dtype.width) > 8 * limits.DRAM_BYTES:
            raise node.origin.too_large(
                f"a program touches at most {limits.DRAM_BYTES >> 20:,} MiB of DRAM"
            )


def _checked_length(program: TileProgram) -> int:
    """The statements before they are packed, of which a word holds a few at most."""
    total = 0
    for section in program.sections:
        if (total := total + words_of(section.ops)) > 3 * limits.WORDS:
            raise section.origin.too_large(f"a program has at most {limits.WORDS:,} words")
    return total


def translate(
    function: Function,
    options: Options,
    live: Sequence[Range] = (),
    foreign: frozenset[int] = frozenset(),
) -> Compiled:
    """Each level of effort adds tries to those of the level before, and the best of all wins.

    `live` is what must be right at the end, where that is not simply the ports.
    """
    stages = [Stage("trace", 0.0, function.graph)]
    compilation = _Compilation(function, options, live, foreign)
    _check_size(function.graph)
    simple = _run(stages, "simplify", lambda _: simplified(compilation.graph, options))
    graph = _run(stages, "look-ups", lambda _: with_lookups(simple))
    groups = _run(stages, "fuse", lambda _: fused(graph))
    found: list[Compiled] = []
    for effort in range(options.effort + 1):
        if effort != 1 or compilation.search_effort(effort):  # else it adds nothing
            found += compilation.tries(groups, effort, stages)

    def cost(each: Compiled) -> tuple[int, int]:
        program = assemble(each.source)
        return program.board_cycles * (options.objective == "cycles"), program.score

    return min(found, key=cost) if len(found) > 1 else found[0]
