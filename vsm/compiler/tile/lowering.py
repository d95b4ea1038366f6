"""Turns each copy and each tile into calls of blocks. What is alike shares one block."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from vsm.compiler.machine.arena import NoRoom
from vsm.compiler.machine.blocks import Relocatable
from vsm.compiler.machine.buffers import Buffer, Call, Ref
from vsm.compiler.relayout.moves import Mover
from vsm.compiler.select.constants import constant_block
from vsm.compiler.select.evaluator import PARAMETERS, Frame
from vsm.compiler.select.fetching import Fetcher
from vsm.compiler.select.lanewise import Lanewise
from vsm.compiler.select.products import Product
from vsm.compiler.select.task import Parameter
from vsm.compiler.tile.form import Assign, Copy, Evaluate, Fill, Gather, Op, TileProgram, rewritten
from vsm.text.clock import Tick


def copy_calls(mover: Mover, op: Copy) -> list[Call]:
    source, destination, refs = op
    return mover.calls(
        refs, source.for_move(), destination.for_move(is_destination=True), source.function
    )


class Selector:
    """It may serve several programs."""

    def __init__(self, registers: tuple[str, int]) -> None:
        self.registers = registers
        self._blocks: dict[Hashable, tuple[Relocatable, list[Parameter]]] = {}

    def calls(self, op: Evaluate) -> Iterator[Op]:
        key = op.group.signature, op.task
        if key not in self._blocks:
            frame = Frame(op.task, self.registers)
            (Product if op.group.precision else Lanewise)(op.group, frame).run()
            self._blocks[key] = frame.code.block.finish(), [*frame.parameters]
        code, parameters = self._blocks[key]
        refs = [Ref(Buffer(PARAMETERS, 1)) for _ in parameters]
        for (dtype, strides), ref in zip(parameters, refs, strict=True):
            yield Assign(
                dtype, tuple((op.counters[loop], stride) for loop, stride in strides), (ref,)
            )
        yield Call(code, (*op.refs, *refs))


def with_calls(
    program: TileProgram, mover: Mover, selector: Selector, tick: Tick | None
) -> TileProgram:
    def lowered(op: Op) -> Iterator[Op]:
        if isinstance(op, Copy):
            yield from copy_calls(mover, op)
        elif isinstance(op, Evaluate):
            yield from selector.calls(op)
        elif isinstance(op, Gather):
            yield from Fetcher(op.rows, op.count, selector.registers).calls(*op.refs)
        elif isinstance(op, Fill):
            yield Call(constant_block(op.node, op.result.layout), op.refs)
        else:
            yield op

    sections = []
    for done, section in enumerate(program.sections):
        if tick:
            tick(done, len(program.sections))
        try:
            sections.append(section._replace(ops=rewritten(section.ops, lowered)))
        except NoRoom as error:
            raise section.origin.too_large(error) from None
    return replace(program, sections=tuple(sections))
