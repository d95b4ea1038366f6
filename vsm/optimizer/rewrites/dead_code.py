"""Dead code elimination, and the unpacking of steps that lets later passes move their parts."""

from collections.abc import Iterator, Sequence

from vsm.arch import FORWARDS
from vsm.arch.statements import NOWRITE, Expression, Statement, Step, is_padding
from vsm.ir.lower import Lowered
from vsm.ir.ops import Op
from vsm.optimizer.analysis.forwarding import live_registers
from vsm.optimizer.analysis.liveness import CONTEXT, Demand, Liveness
from vsm.optimizer.form import Block, packed


def _live_parts(step: Step, demands: list[Demand]) -> Iterator[Expression]:
    by_unit = {each.op.unit: each for each in demands}
    for expression in step.expressions:
        demand = by_unit.get(expression.unit)
        if demand is None:
            yield expression
        elif demand.grid and expression.unit in FORWARDS:
            pairs = zip(demand.op.outputs, demand.stored, strict=True)
            outputs = tuple([x.operand for x, cells in pairs if cells and x.operand]) or (NOWRITE,)
            same = outputs == expression.outputs
            yield expression if same else expression._replace(outputs=outputs)
        elif demand.grid:
            yield expression


def rebuilt(analysis: Liveness, groups: Sequence[Sequence[Statement]]) -> Block:
    """With these statements in the place of each. Padding goes, unless it parts DAR transfers."""
    if not any(each.after.dar.sending for each in analysis.program):
        groups = [[each for each in group if not is_padding(each)] for group in groups]
    return analysis.block.replaced(groups)


def without_dead_code(analysis: Liveness) -> Block:
    """Without the outputs, expressions and MVs whose results nothing uses."""
    groups: list[list[Statement]] = []
    for lowered, demands in zip(analysis.program, analysis.demands, strict=True):
        statement = lowered.statement
        if isinstance(statement, Step):
            parts = tuple(_live_parts(statement, demands))
            groups.append([statement if parts == statement.expressions else packed(parts)])
        else:
            groups.append([statement] * bool(lowered.signal or any(x.grid for x in demands)))
    return rebuilt(analysis, groups)


def unpacked(analysis: Liveness) -> Block:
    """With a step for each expression, wherever that means the same."""
    live = live_registers(analysis.program)
    groups: list[list[Statement]] = []
    for index, lowered in enumerate(analysis.program):
        step = lowered.statement
        tied = live[index] or live[index + 1] or lowered.wait or lowered.after.dar.sending
        ops = None if tied or not isinstance(step, Step) else _readers_first(analysis, lowered)
        if ops and isinstance(step, Step) and len(step.expressions) > 1:
            groups.append([Step((op.expression,)) for op in ops if op.expression])
        else:
            groups.append([step])
    return rebuilt(analysis, groups)


def _readers_first(analysis: Liveness, lowered: Lowered) -> list[Op] | None:
    def spoils(op: Op, other: Op) -> bool:
        return any(
            write.memory == access.memory and touched(write) & touched(access)
            for write in op.outputs
            for access in (*other.reads, *other.outputs)
        )

    touched, rest, found = analysis.regions.touched, list(lowered.ops), []
    if len(rest) > 1 and any(x.space in CONTEXT for op in rest for x in op.outputs):
        return None
    while rest:
        op = next((x for x in rest if not any(spoils(x, y) for y in rest if y is not x)), None)
        if op is None:
            return None
        found.append(op)
        rest = [each for each in rest if each is not op]
    return found
