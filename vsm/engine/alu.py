"""The ALU (SDM 3.6.12)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from vsm.arith import alu, lanes
from vsm.arith.floats import narrow_bus
from vsm.arith.lanes import Array
from vsm.engine.ports import Action, Binder
from vsm.isa import ALU
from vsm.isa.chip import PES
from vsm.isa.formats import BLOCK_BITS, WIDTHS
from vsm.isa.statements import Expression


def bind(binder: Binder, expression: Expression) -> None:
    opcode, out = expression.opcode, binder.result(ALU)
    width = WIDTHS[opcode.precision or "l"]
    inputs = []
    for port, operand in zip("xy", expression.inputs, strict=False):
        bus = binder.read(operand, width)
        if operand.convert:
            if width != 16:
                binder.fault("R4", "the ALU can round an input with `r` in 16-bit operations only")
            bus = binder.staged(f"rounded {port}", 2, partial(narrow_bus, bus))
        inputs.append(bus)
    flags = binder.flags(expression)
    if flags is not None and opcode.row["flag"] == "never":
        binder.reads.append(partial(flags.fill, 0))
        flags = None
    if opcode.name in _WHOLE_BUS:
        binder.reads.append(_WHOLE_BUS[opcode.name](binder, expression, inputs, out))
    elif opcode.name == "passa" and flags is None:
        binder.reads.append(partial(lanes.put, out, inputs[0]))
    else:
        binder.reads.append(_lane_wise(expression, inputs[0], inputs[-1], out, flags))
    binder.deliver(expression, out)


def _lane_wise(
    expression: Expression, x: Array, y: Array, out: Array, flags: Array | None
) -> Action:
    opcode = expression.opcode
    kind = alu.LaneType(opcode.precision, opcode.unsigned)
    low, passed = out[:, 2:], x[:, 2:] if x.shape[1] > 2 else 0

    def run() -> None:
        operands = alu.lane_wise(opcode.name, kind, x, y, out)
        low[...] = passed
        if flags is not None:
            raised = alu.FLAGS[opcode.row["flag"]](kind, *operands)
            flags[...] = lanes.flag_bits(raised, kind.width // 16)

    return run


def _immediate(binder: Binder, expression: Expression, inputs: list[Array], out: Array) -> Action:
    if expression.opcode.name != "immu":
        return partial(out.fill, expression.value)
    return partial(out.__setitem__, ..., np.array([[expression.value], [0]] * 2, np.uint32))


def _rotation(binder: Binder, expression: Expression, inputs: list[Array], out: Array) -> Action:
    shift = out.shape[-1] // PES * (1 if expression.opcode.name == "msl" else -1)
    return lambda: lanes.put(out, np.roll(inputs[0][:, :2], shift, axis=-1))


def _blocks(binder: Binder, expression: Expression, inputs: list[Array], out: Array) -> Action:
    opcode = expression.opcode
    keep = expression.value or BLOCK_BITS[opcode.precision]
    return partial(
        binder.kernels.to_blocks, opcode.precision, keep, opcode.name == "bfe", inputs[0], out
    )


# The operations that do not work lane by lane.
_WHOLE_BUS: dict[str, Callable[[Binder, Expression, list[Array], Array], Action]] = {
    "zero": _immediate,
    "imm": _immediate,
    "immu": _immediate,
    "msl": _rotation,
    "msr": _rotation,
    "bfn": _blocks,
    "bfe": _blocks,
}
