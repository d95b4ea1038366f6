"""Statements back into source text."""

from vsm import arch
from vsm.arch import EMIT, PLACES, PREFIXES, Opcode
from vsm.arch.chip import MABS
from vsm.arch.statements import (
    FIXED_ENTRIES,
    Expression,
    L1BSet,
    Mask,
    Move,
    Operand,
    Statement,
    Step,
    strided,
)
from vsm.arch.transfers import l1bm_shape, l1bm_streams
from vsm.syntax.operands import acknowledgement


def mask_text(mask: Mask) -> str:
    wide = "ll" * mask.wide
    return f"{wide}{mask.cycles:04b}" if mask.entry >= FIXED_ENTRIES else f"${wide}imr{mask.entry}"


def stride_of(operand: Operand) -> int | None:
    """The stride that gives the four addresses of a GRF or LM operand, if one does."""
    if operand.stride is not None:
        return operand.stride
    first, second = operand.addresses[:2]
    ascends = second >= first and strided(operand.place, first, second - first) == operand.addresses
    return second - first if ascends else None


def _address_text(operand: Operand) -> str:
    if operand.kind not in ("grf", "lm"):
        return str(operand.address) if operand.addresses else ""
    stride = stride_of(operand)
    if stride is None:
        return f"[{','.join(map(str, operand.addresses))}]"
    return str(operand.address) + {0: "", operand.length: "v"}.get(stride, f"v{stride}")


def _name_text(operand: Operand) -> str:
    """Only inside the optimiser is a name addressed in part. That has no spelling in source."""
    plain = operand.addresses in ((), strided("r", 0, operand.length))
    part = "" if plain else f"[{','.join(map(str, operand.addresses))}]"
    mask = f"/{mask_text(operand.mask)}" if operand.mask else ""
    convert = f".{operand.convert}" if operand.convert else ""
    return f"{'-' * operand.negate}{operand.name}{part}{convert}{mask}"


def operand_text(operand: Operand) -> str:
    if operand.name:
        return _name_text(operand)
    bare = PLACES[operand.place].lengths == (1,)
    if operand.place == "t":  # spelt as wide as its mask, it surely needs no suffix
        bare = not (operand.mask and operand.mask.wide)
    text = f"{'-' * operand.negate}${'' if bare else PREFIXES[operand.length]}{operand.place}"
    text += "t" * operand.indirect + _address_text(operand)
    if operand.offset is not None:
        text += f"j{operand.offset}"
    text += operand.convert
    if operand.group is not None or operand.l2b is not None:
        text += "@" + ("" if operand.group is None else str(operand.group))
        text += "" if operand.l2b is None else f".{operand.l2b}"
    if operand.mask:
        text += f"/{mask_text(operand.mask)}{acknowledgement(operand, operand.mask)}"
    return text


def _head_text(expression: Expression) -> str:
    opcode, value, l1bs = expression.opcode, expression.value, expression.l1bs
    text = opcode.mnemonic
    if opcode.name.endswith("@"):
        text += str(value)
    elif opcode.name == "l1bmd" and value:
        text += f"{value if value <= MABS // 2 else value - MABS:+}"
    elif opcode.row.get("iselb") == "bits":
        text += f"/{value}"
    elif l1bs != L1BSet():
        text += f"@{l1bs.base}" + (f"/{l1bs.free}" if l1bs.free else "")
    return text + (f"/{mask_text(expression.flush)}" if expression.flush else "")


def expression_text(expression: Expression) -> str:
    words = [_head_text(expression)]
    if expression.opcode.name in ("imm", "immu"):
        words.append(f'ui"0x{expression.value:08x}"')
    elif expression.unit == arch.WAIT:
        words.append(f"i{expression.value:02x}")
    return " ".join([*words, *map(operand_text, expression.inputs + expression.outputs)])


def turnaround_opcode(streams: int) -> Opcode:
    """The opcode that reads back a transfer with this many streams."""
    readers = (arch.opcode(name, EMIT) for name in ("l1bmm", "l1bmm4", "l1bmd"))
    return next(opcode for opcode in readers if l1bm_streams(opcode) == streams)


def turnaround_text(write: Expression) -> str:
    """The start of an expression that reads back what `write` sent."""
    streams, length, shift = l1bm_shape(write)
    read = Expression(turnaround_opcode(streams), (Operand("bi", length),), value=shift)
    return expression_text(read)


def _move_text(move: Move) -> str:
    if not move.moves:
        return move.opcode.mnemonic
    given = {"nd": move.run, "i": f"{move.tag:02x}" if move.tag else "", "p": move.priority}
    parameters = "".join(f"{name}{value}" for name, value in given.items() if value)
    operands = f"{operand_text(move.source)} {operand_text(move.destination)}"
    return f"{move.opcode.mnemonic}/n{move.size}{parameters} {operands}"


def nop_text(count: int) -> str:
    return "nop" if count == 1 else f"nop/{count}"


def statement_text(statement: Statement) -> str:
    if isinstance(statement, Move):
        return _move_text(statement)
    if not isinstance(statement, Step):
        return statement.text
    if statement.repeat != 1:
        return nop_text(statement.repeat)
    return "; ".join(map(expression_text, statement.expressions))
