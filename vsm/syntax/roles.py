"""Which operands may stand where in a PE expression (SDM 3.6)."""

from collections.abc import Callable

from vsm.arch import ALU, COLLECT, EMIT, L2BM, MAU, MREAD, MWRITE, PLACES, Opcode
from vsm.arch.chip import PES
from vsm.arch.statements import NO_SPAN, Expression, Operand
from vsm.arch.transfers import l1bm_rate
from vsm.syntax.operands import check_alignment, check_plain
from vsm.text.diagnostics import Mark, Problem, counted

_READABLE = ("grf", "lm", "t", "forward")
_WRITABLE = ("grf", "lm", "t", "base", "nowrite")
L1BM_SIDE = ("l1bm", "turnaround")
_READ_ADVICE = {
    "l1bm": "bring the data to the PEs first, as in `l1bmd $lb0 $lr0v`",
    "turnaround": "`l1bmm`, `l1bmm4` and `l1bmd` read it",
    "matrix": "`mread` and the first input of a matrix product read it",
    "flags": "an entry is read only as a mask, after `/`: `$lr0/$imr1`",
    "base": "a base register can only be written",
}
_WRITE_ADVICE = {
    **dict.fromkeys(
        ("l2bm", "pdm", "dram"),
        "data leaves a PE level by level: `l1bmd` to L1BM, `l2bmd` to L2BM, `mvp` to PDM or DRAM",
    ),
    "l1bm": "an L1BM expression sends data there, as in `l1bmd $lr0v $lb0`",
    "matrix": "`mwrite` stores rows there, as in `fmwrite $lr0v $lx0`",
    "flags": "only the ALU and MAU arithmetic produce flags",
    "forward": "every result is forwarded anyway; to store it nowhere else, write `$nowrite`",
}


def input_count(opcode: Opcode) -> int:
    if opcode.unit == ALU:
        return int(opcode.row["inputs"])
    if "ports" in opcode.row:
        return len(opcode.row["ports"])
    return int(opcode.unit in (EMIT, COLLECT, L2BM))


def validated(expression: Expression) -> Expression:
    """The expression, if its operands suit its opcode."""
    opcode = expression.opcode
    check = _CHECKS.get(opcode.unit)
    if check is None:
        if expression.outputs:
            raise Problem("S5", f"`{opcode.mnemonic}` takes no operand", expression.outputs[0].span)
        return expression
    if not expression.outputs:
        wanted = counted(input_count(opcode), "input")
        raise Problem(
            "S4",
            f"`{opcode.mnemonic}` takes {wanted} and then at least one output",
            help="an input or the output is missing; `$nowrite` is an output that stores nothing",
        )
    for operand in expression.inputs:
        if operand.mask:
            advice = f"to zero part of the result, put it on the opcode: `{opcode.mnemonic}/1000`"
            raise Problem("S3", "an input takes no write mask", operand.span, advice)
    for operand in expression.outputs:
        if operand.negate or operand.convert:
            raise Problem("S28", "`-`, `e` and `r` apply to inputs only", operand.span)
    if opcode.unit == L2BM:
        expression = _without_turnaround(expression)
    check(expression)
    return expression


def _without_turnaround(expression: Expression) -> Expression:
    """In an L2BM expression, the vendor's assembler takes `$lbi` for address 0."""
    gathers = expression.opcode.name == "l2bmd" and expression.opcode.row["agent"] == "UP"
    caveats = ("gathered lbi" if gathers else "other lbi",)
    inputs, outputs = (
        tuple(
            each._replace(place="b", addresses=(0,), caveats=caveats)
            if each.place == "bi"
            else each
            for each in operands
        )
        for operands in (expression.inputs, expression.outputs)
    )
    return expression._replace(inputs=inputs, outputs=outputs)


def _is_first_only(operand: Operand) -> bool:
    return operand.kind == "constant" or operand.place == "mreadf"


def _not_first(expression: Expression, operand: Operand) -> Problem:
    message = f"`${operand.place}` can only be the first input of the ALU"
    name, first = expression.opcode.name, expression.inputs[0]
    # The flag of max and min says which input was chosen.
    keeps_flags = any(each.kind == "flags" for each in expression.outputs)
    commutes = name in ("add", "and", "or", "xor") or (name in ("max", "min") and not keeps_flags)
    if expression.unit == ALU and commutes and not _is_first_only(first):
        return Problem("F1", message, operand.span, swap=Mark(first.span, "swap the inputs"))
    advice = f"pass it through the ALU first: `lpassa ${operand.place} $nowrite`"
    return Problem("F1", message, operand.span, advice)


def _check_input(expression: Expression, operand: Operand, modifiers: str) -> None:
    """A PE-side input, which may carry the given ones of `-`, `e` and `r`."""
    name = f"`{expression.opcode.mnemonic}`"
    if _is_first_only(operand):
        if expression.unit != ALU or operand is not expression.inputs[0]:
            raise _not_first(expression, operand)
    elif operand.kind not in _READABLE:
        message = f"{name} cannot read {_title(operand)} here"
        raise Problem("S32", message, operand.span, _READ_ADVICE.get(operand.kind, ""))
    for modifier in "-" * operand.negate + operand.convert:
        if modifier not in modifiers:
            allowed = ", ".join(f"`{each}`" for each in modifiers) or "no modifier"
            message = f"`{modifier}` is not allowed on this input of {name}"
            negation = "only the MAU negates, and only floats; `sub` subtracts integers"
            advice = negation if modifier == "-" else f"it takes {allowed}"
            raise Problem("S28", message, operand.span, advice)


def _title(operand: Operand) -> str:
    return "`$nowrite`" if operand.kind == "nowrite" else PLACES[operand.place].title


def _check_outputs(expression: Expression) -> None:
    """The PE-side outputs."""
    kinds = (*_WRITABLE, "flags") if expression.unit in (ALU, MAU) else _WRITABLE
    seen: dict[str, Operand] = {}
    for operand in expression.outputs:
        if operand.kind not in kinds:
            name, inputs = expression.opcode.mnemonic, counted(len(expression.inputs), "input")
            advice = f"`{name}` takes {inputs}; every further operand is an output"
            advice = _WRITE_ADVICE.get(operand.kind, advice)
            raise Problem("S5", f"`{name}` cannot write to {_title(operand)}", operand.span, advice)
        if operand.memory in seen:
            other = Mark(seen[operand.memory].span, "first named here")
            message = (
                f"{operand.name or _title(Operand(operand.memory))} is named twice as an output"
            )
            raise Problem("S6", message, operand.span, other=other)
        seen[operand.memory] = operand
    if "nowrite" in seen and len(seen) > 1:
        advice = "drop `$nowrite`: a result is forwarded whatever its outputs"
        raise Problem("S7", "`$nowrite` must be the only output", seen["nowrite"].span, advice)


def _check_alu(expression: Expression) -> None:
    for operand in expression.inputs:
        _check_input(expression, operand, "r")
    _check_outputs(expression)


def _check_matrix(expression: Expression, operand: Operand, code: str) -> None:
    name = f"`{expression.opcode.mnemonic}`"
    if operand.kind != "matrix":
        raise Problem(code, f"{name} needs a matrix register here, `$lx` or `$ly`", operand.span)
    check_plain(operand, "a matrix register")
    if expression.unit == MAU:
        if operand.address:
            raise Problem("S18", f"{name} uses the whole matrix, without address", operand.span)
        return
    if not operand.addresses:
        message = f"{name} needs its first {'row' if expression.unit == MWRITE else 'column'}"
        raise Problem("S18", f"{message}, as in `$l{operand.place}0`", operand.span)
    half = expression.opcode.precision == "h"
    if operand.length == 4 and not half:
        raise Problem("S18", "only half precision moves two rows or columns a cycle", operand.span)
    if operand.length != 4 and half and expression.unit == MREAD:
        message = f"`hmread` reads two columns a cycle: write `$ll{operand.place}`"
        raise Problem("S18", message, operand.span)


def _check_mau(expression: Expression) -> None:
    opcode = expression.opcode
    for port, operand in zip(opcode.row["ports"], expression.inputs, strict=True):
        if port == "M":
            _check_matrix(expression, operand, "S20")
        else:
            _check_input(expression, operand, "-" + conversion(opcode, port))
    if opcode.unit != MWRITE:
        _check_outputs(expression)
    elif len(expression.outputs) > 1:
        raise Problem("S19", "`mwrite` has one output", expression.outputs[1].span)
    else:
        _check_matrix(expression, expression.outputs[0], "S19")


def conversion(opcode: Opcode, port: str) -> str:
    """The one conversion that an input port of the MAU can do."""
    return "r" if opcode.precision == "h" and port != "c" else "e"


def _check_l1bm_side(expression: Expression, operand: Operand, advice: str) -> None:
    opcode = expression.opcode
    if operand.kind not in L1BM_SIDE:
        position = "first" if opcode.unit == EMIT else "last"
        message = f"the {position} operand of `{opcode.mnemonic}` must be L1BM or `$lbi`"
        raise Problem("S22", message, operand.span, advice)
    if operand.length == 4 and opcode.row["wide"] == "no":
        raise Problem("S33", f"`{opcode.name}` has no form for two long words", operand.span)
    if opcode.name != "l1bmp":
        # The word of `l1bmd` keeps the shift in the low bits of the address.
        # The others are checked against what one MAB moves in a cycle, whatever their rate.
        one_mab = PES * operand.length // 2
        check_alignment(operand, l1bm_rate(opcode, operand) if opcode.name == "l1bmd" else one_mab)
    elif operand.place == "bi":
        raise Problem("F4", "`l1bmp` cannot read the turnaround register", operand.span)


def _check_emit(expression: Expression) -> None:
    (source,) = expression.inputs
    _check_l1bm_side(expression, source, "`l1bmm@0` and `l1bmm4@0` go from the PEs to L1BM")
    check_plain(source, "L1BM")
    _check_outputs(expression)
    for operand in expression.outputs:
        if operand.name and operand.span != NO_SPAN:  # as it was spelt, without a length
            continue
        if source.length == 4 and operand.length != 4 and operand.kind != "nowrite":
            message = "a transfer of two long words needs outputs of two long words"
            raise Problem("S33", message, operand.span, other=Mark(source.span, "two long words"))
        distributes = expression.opcode.name == "l1bmd" and not expression.turnaround
        if distributes and operand.length == 4 and operand.kind != "t":
            advice = "it brings one long word a cycle: drop an `l`"
            raise Problem("S33", "`l1bmd` takes no output of two long words", operand.span, advice)


def _check_collect(expression: Expression) -> None:
    opcode, (source,), target = expression.opcode, expression.inputs, expression.outputs[0]
    _check_l1bm_side(expression, target, "the source comes first, then L1BM")
    if len(expression.outputs) > 1:
        raise Problem("S5", f"`{opcode.mnemonic}` has one output", expression.outputs[1].span)
    _check_input(expression, source, "e" if opcode.precision in ("d", "f") else "")


def _check_l2bm(expression: Expression) -> None:
    row, name = expression.opcode.row, f"`{expression.opcode.mnemonic}`"
    if len(expression.outputs) > 1:
        raise Problem("S5", f"{name} has one output", expression.outputs[1].span)
    sides = {"source": expression.inputs[0], "destination": expression.outputs[0]}
    for side, operand in sides.items():
        if operand.place != row[side] or operand.length == 4:
            titles = " to ".join(PLACES[row[each]].title for each in sides)
            spelling = "$dar" if row[side] == "dar" else f"$l{row[side]}"
            raise Problem("S22", f"{name} goes from {titles}", operand.span, f"use `{spelling}`")
        check_plain(operand, name)
        names_l2b = row["agent"] == "DARS" and side == "source"
        if operand.group is not None or (operand.l2b is not None) != names_l2b:
            wanted = "needs `@.0` or `@.1`" if names_l2b else "takes no `@`: all L2Bs take part"
            raise Problem("S31", f"this operand of {name} {wanted}", operand.span)
        check_alignment(operand, int(row[f"{side}_rate"]))


_CHECKS: dict[str, Callable[[Expression], None]] = {
    ALU: _check_alu,
    MAU: _check_mau,
    MWRITE: _check_mau,
    MREAD: _check_mau,
    EMIT: _check_emit,
    COLLECT: _check_collect,
    L2BM: _check_l2bm,
}
