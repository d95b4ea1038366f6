"""The MAU and its matrix registers (SDM 3.6.9 - 3.6.11)."""

from functools import partial

import numpy as np

from vsm import isa
from vsm.arith import lanes, mau
from vsm.arith.floats import narrow_bus, widen_bus
from vsm.arith.lanes import Array
from vsm.engine.ports import Binder, Workspace
from vsm.engine.state import State
from vsm.isa import MAU, MREAD, MWRITE, PLACES
from vsm.isa.chip import CYCLES, PES
from vsm.isa.formats import FLOATS, MATRIX_SIZES, Format, lane_count, result_format
from vsm.isa.statements import NOWRITE, Expression, Operand, Step

_MULTIPLYING = {"": (0, PES), "u": (0, PES // 2), "d": (PES // 2, PES)}


def logical_rows(state: State, place: str, precision: str) -> Array:
    """[row, word, PE]: a matrix register as one precision sees it."""
    physical = PLACES[place].size
    return state.array(place).reshape(physical, 2, -1)[:: physical // MATRIX_SIZES[precision]]


def matrix_lines(operand: Operand, precision: str) -> list[list[int]]:
    """For each cycle, the rows that `mwrite` writes or the columns that `mread` reads."""
    size, count = MATRIX_SIZES[precision], operand.length // 2
    first = operand.address - operand.address % count
    return [[(first + count * cycle + k) % size for k in range(count)] for cycle in range(CYCLES)]


def malformed_marks(space: Workspace) -> Array:
    return space.scratch("malformed", 1, space.pes // PES)


def _converted(binder: Binder, operand: Operand, port: str, form: Format, count: int) -> Array:
    bus = binder.read(operand)
    if operand.convert == "r":
        return binder.staged(f"port {port}", 2, partial(narrow_bus, bus))
    if operand.convert == "e":
        return binder.staged(
            f"port {port}", count * form.width // 32, partial(widen_bus, bus, form, count)
        )
    return bus


def bind(binder: Binder, expression: Expression) -> None:
    opcode, space, out = expression.opcode, binder.space, binder.result(MAU)
    precision, form = opcode.precision, FLOATS[opcode.precision]
    operands = dict(zip(opcode.row["ports"], expression.inputs, strict=True))
    matrix = operands.pop("M", None)
    buses = {"c": space.scratch("absent", 0)}
    for port, operand in operands.items():
        port_form = result_format(precision) if port == "c" else form
        buses[port] = _converted(binder, operand, port, port_form, lane_count(precision))
    negated = [port for port, operand in operands.items() if operand.negate]
    operation = mau.Operation(
        precision,
        opcode.rounds,
        ("a" in negated) != ("b" in negated),
        "c" in negated,
        *_MULTIPLYING[opcode.half],
        *(mau.MATRIX_WINDOWS if matrix else mau.VECTOR_WINDOWS)[precision],
    )
    if matrix:
        rows = logical_rows(binder.state, matrix.place, precision)
        arguments = operation, rows, buses["a"], buses["c"], out, malformed_marks(space)

        def multiply() -> None:
            space.malformed = space.kernels.matrix_fma(*arguments)

        binder.reads.append(multiply)
    else:
        b = buses["b"] if "b" in buses else space.constant("one", form.width, form.one)
        binder.reads.append(
            partial(binder.kernels.vector_fma, operation, buses["a"], b, buses["c"], out)
        )
    flags = binder.flags(expression)
    if flags is not None:
        binder.reads.append(lambda: np.copyto(flags, mau.flags(operation, out)))
    binder.deliver(expression, out)


def bind_write(binder: Binder, expression: Expression) -> None:
    precision, (source,), (target,) = (
        expression.opcode.precision,
        expression.inputs,
        expression.outputs,
    )
    form = FLOATS[precision]
    bus = _converted(binder, source, "written", form, lane_count(precision))
    data = binder.staged("rows", target.length, lambda: bus[:, : target.length])
    if source.negate:
        signs = binder.space.constant("msb1", form.width, 1 << (form.width - 1))[:, : target.length]
        binder.reads.append(partial(np.bitwise_xor, data, signs, data))
    rows = logical_rows(binder.state, target.place, precision)
    lines = [row for cycle in matrix_lines(target, precision) for row in cycle]
    binder.writes.append(partial(rows.__setitem__, lines, data.reshape(len(lines), 2, -1)))


def bind_read(binder: Binder, expression: Expression) -> None:
    precision, (source,), out = expression.opcode.precision, expression.inputs, binder.result(MREAD)
    rows = logical_rows(binder.state, source.place, precision)
    width, count = FLOATS[precision].width, lane_count(precision)
    pes, halves = np.divmod(matrix_lines(source, precision), count)

    def transpose() -> None:
        # [PE that gets the row, its lane, lane that holds the column, that PE, MAB]
        elements = lanes.split(rows, width, count).reshape(PES, count, count, PES, -1)
        columns = elements[:, :, halves, pes].transpose(2, 3, 1, 0, 4)
        lanes.put(out, lanes.join(columns.reshape(CYCLES, -1, out.shape[-1]), width))

    binder.reads.append(transpose)
    binder.deliver(expression, out)


def hidden_read(step: Step) -> Expression:
    """The transposed read that a step without `mread` does all the same, into `$mreadf`."""
    arithmetic, write = step.units.get(MAU), step.units.get(MWRITE)
    named = write or arithmetic
    precision = named.opcode.precision if named else "d"
    avoided, column = "x", 0
    if write:
        avoided = write.outputs[0].place
    elif arithmetic and arithmetic.is_product:
        avoided = arithmetic.inputs[0].place
    if write and arithmetic:  # the column shares its four bits with the arithmetic
        row = arithmetic.opcode.row
        negated = {
            p for p, each in zip(row["ports"], arithmetic.inputs, strict=True) if each.negate
        }
        column = 8 * ("a" in negated) + 4 * ("c" in negated) + int(row["passa"] + row["zeroc"], 2)
    matrix = Operand("y" if avoided == "x" else "x", 4 if precision == "h" else 2, (column,))
    return Expression(isa.opcode(precision + MREAD), (matrix,), (NOWRITE,))
