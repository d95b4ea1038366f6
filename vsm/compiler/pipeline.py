"""The list of passes, from a traced function to the text of its kernel."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import mode
from typing import TypeVar

from vsm.assembler.program import assemble
from vsm.compiler import ports, report
from vsm.compiler.compiled import Compiled, Form, Stage
from vsm.compiler.front.function import Function
from vsm.compiler.interface import Interface, elements_in_dram
from vsm.compiler.layout.assignment import Places, with_layouts
from vsm.compiler.layout.digits import with_digits
from vsm.compiler.link import padding
from vsm.compiler.link.linker import Linked, Routines, as_one_block, by_blocks
from vsm.compiler.link.routines import Library
from vsm.compiler.link.unroll import far_writes, unrolled, words_of
from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.options import Options
from vsm.compiler.origin import here
from vsm.compiler.relayout.moves import Mover
from vsm.compiler.tensor import form
from vsm.compiler.tensor.form import Graph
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
from vsm.text.progress import progress

# These three go by the objective. Up to so many statements, a kernel is optimised as one block,
_ONE_BLOCK = {"cycles": 400, "words": 4000}
# and up to so many the optimiser searches at the default effort. On a board that gains little.
_SEARCHED = {"cycles": 40, "words": 4000}
# Long words of each GRF for small tensors. There they leave the LMs' ports free, which saves words.
_IN_GRF = {"cycles": 0, "words": 48}
_TOO_LONG = f"a program has at most {limits.WORDS:,} words"

_Form = TypeVar("_Form", bound=Form)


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
        arenas, count = new_arenas(), len(function.inputs)
        self.interface = Interface.given(function, options, arenas)
        try:
            self.space = workspace(arenas, _IN_GRF[options.objective])
        except NoRoom as error:
            raise here().too_large(error) from None
        self.graph, given = with_digits(function.graph, ports.placements(self.interface.ports))
        self.places = Places(given[:count], given[count:], self.space.tensor_room)
        self.selector, self.library = Selector(self.space.registers), Library(self.space)
        self.statements = 0  # of the last try

    def front(self, stages: list[Stage]) -> FusedGraph:
        """The passes that do not depend on the effort."""
        simple = _run(stages, "simplify", lambda _: simplified(self.graph, self.options))
        graph = _run(stages, "look-ups", lambda _: with_lookups(simple))
        return _run(stages, "fuse", lambda _: fused(graph))

    def back(self, stages: list[Stage], groups: FusedGraph, effort: int) -> Compiled:
        """The others."""
        options, space = self.options._replace(effort=effort), self.space
        for_board = options.objective == "cycles"
        mover = Mover(space.room, space.registers, options.objective, effort > 1 or not for_board)
        sharded = _run(
            stages, "layouts", partial(with_layouts, groups, self.places, options, mover)
        )
        loops = _run(stages, "tile", lambda _: tiled(sharded))
        calls = _run(stages, "select", partial(with_calls, loops, mover, self.selector))
        self.statements = _checked_length(calls)
        program = _run(stages, "memory", lambda _: with_memory(calls, space, mover))
        instances, sections = unrolled(program), program.sections
        interface, search = self.interface.placed(sharded, program), self.search_effort(effort)
        given = padding.given_cells(x.place for x in interface.inputs) if for_board else None
        if self.statements <= _ONE_BLOCK[options.objective]:
            live = self.live or interface.live_out(options.keeps_inputs)
            how = optimizer.Options(search, objective=options.objective, foreign=self.foreign)
            whole = partial(as_one_block, instances, sections, live, given, how)
            linked = _run(stages, "optimize", lambda _: whole())
        else:
            blocks = _run(stages, "optimize", partial(Routines.of, instances, self.library, search))
            linked = _run(stages, "link", partial(by_blocks, blocks, sections, given))
        _check_words(linked, groups)
        work = report.work_of(groups, elements_in_dram(groups, sharded))
        source = interface.comments + linked.text
        return Compiled(source, *interface, work, linked.owners, stages, far_writes(instances))

    def search_effort(self, effort: int) -> int:
        """The optimiser's."""
        is_worth_it = self.statements <= _SEARCHED[self.options.objective]
        return effort if is_worth_it else max(0, effort - 1)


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
            raise section.origin.too_large(_TOO_LONG)
    return total


def _check_words(linked: Linked, groups: FusedGraph) -> None:
    """The error is at the line of the longest group."""
    if len(linked.owners) > limits.WORDS:
        step = groups.steps[mode(linked.owners)]
        raise parts_of(step)[0][0].origin.too_large(_TOO_LONG)


def translate(
    function: Function,
    options: Options,
    live: Sequence[Range] = (),
    foreign: frozenset[int] = frozenset(),
) -> Compiled:
    """Each level of effort adds a try to those of the level before, and the best of all wins.

    `live` is what must be right at the end, where that is not simply the ports.
    """
    stages = [Stage("trace", 0.0, function.graph)]
    compilation = _Compilation(function, options, live, foreign)
    _check_size(function.graph)
    groups, found = compilation.front(stages), list[Compiled]()
    for effort in range(options.effort + 1):
        if effort != 1 or compilation.search_effort(effort):  # else it adds nothing
            found.append(compilation.back([*stages], groups, effort))

    def cost(each: Compiled) -> tuple[int, int]:
        program = assemble(each.source)
        return program.board_cycles * (options.objective == "cycles"), program.score

    return min(found, key=cost) if len(found) > 1 else found[0]
