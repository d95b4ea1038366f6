"""Which expressions can share a step (SDM 3.6.4): each claims parts of the one word."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vsm import arch
from vsm.arch import COLLECT, EMIT, MAU, MREAD, MWRITE, PLACES
from vsm.arch.statements import Expression, Operand, Span
from vsm.text.diagnostics import Mark, Problem

_MAU_SIDE = (MAU, MWRITE, MREAD)


class Claim(NamedTuple):
    part: str
    value: object  # None if the part cannot be shared at all
    rule: str
    span: Span


Claims = dict[str, Claim]


def claims(expression: Expression) -> Iterator[Claim]:
    opcode, span, unit = expression.opcode, expression.span, expression.unit
    rule = "P12" if unit in (EMIT, COLLECT) else "P16" if opcode.name == "l2bmdars" else "P1"
    yield Claim(_UNIT_NAMES.get(unit, f"the `{unit}` field"), None, rule, span)
    if unit == COLLECT or (unit == EMIT and not expression.turnaround):
        yield Claim("the PE-side port of L1BM", None, "P13", span)
    if unit in _MAU_SIDE:
        yield Claim("the MAU's precision field", opcode.precision, "P4", span)
        for port, operand in zip(opcode.row["ports"], expression.inputs, strict=True):
            if port == "b":
                value = operand.port, operand.negate, operand.convert
                # Two readers of a name may find it in different places.
                shared = None if operand.name else value
                yield Claim("port B of the MAU", shared, "P5", operand.span)
    if opcode.name in ("imm", "immu"):
        yield Claim("the port of LM0", None, "P14", span)
    if expression.flush:
        yield Claim("the zero flush", None, "P10", span)
        yield Claim("the mask selection", expression.flush, "P9", span)
    for operand in expression.inputs:
        yield from port_claims(operand, False)
    for operand in expression.outputs:
        yield from port_claims(operand, True)
        if operand.mask:
            yield Claim("the mask selection", operand.mask, "P9", operand.span)


def port_claims(operand: Operand, writes: bool, memory: str = "") -> Iterator[Claim]:
    """What it takes to read or write an operand. A named value needs to be given its `memory`."""
    if operand.name and not memory:
        return
    place = PLACES[memory or operand.memory]
    if place.kind == "matrix":
        yield Claim(place.title, None, "P6", operand.span)
    elif writes and place.kind in ("grf", "lm", "t", "flags"):
        yield Claim(f"the write port of {place.title}", None, "P11", operand.span)
    if place.kind == "lm":
        rule = "P8" if writes else "P7"
        yield Claim(f"the port of {place.title}", operand.port, rule, operand.span)
    elif place.kind == "grf" and not writes:
        yield Claim(f"the read port of {place.title}", operand.port, "P7", operand.span)


_UNIT_NAMES = {
    arch.ALU: "the ALU",
    MAU: "the MAU",
    MWRITE: "the matrix write",
    MREAD: "the matrix read",
    EMIT: "the path from L1BM to the PEs",
    COLLECT: "the path from the PEs to L1BM",
    arch.L2BM: "the path between L2BM and L1BM",
}
_ADVICE = {
    "P4": "MAU arithmetic, `mwrite` and `mread` in one step have the same precision letter",
    "P5": "beside `vfma` or `vmul`, `mwrite` can only store their second input, as it is",
    "P6": "use the other matrix register, or another step",
    "P7": "a memory is read at one address a cycle: keep one of the values in another memory",
    "P8": "a step must read and write an LM at the same addresses; use a GRF or the other LM",
    "P9": "all write masks and the zero flush of a step name one entry and one width",
    "P13": "only a read of `$lbi` can share a step with a transfer to L1BM",
    "P14": "the literal is stored in LM0's address fields: use another memory, or another step",
}


def _clash(held: Claim | None, claim: Claim) -> bool:
    return held is not None and (claim.value is None or claim.value != held.value)


def _mau_side_full(held: Claims) -> bool:
    return all(_UNIT_NAMES[unit] in held for unit in _MAU_SIDE)


def merged(held: Claims, wanted: Sequence[Claim]) -> Claims | None:
    """The claims of a step after it takes on `wanted`, or None if it cannot."""
    for claim in wanted:
        if _clash(held.get(claim.part), claim):
            return None
    result = held | {claim.part: claim for claim in wanted}
    return None if _mau_side_full(result) else result


def conflicts(expressions: Sequence[Expression]) -> list[Problem]:
    """What keeps these expressions from being one step: at most one problem for each."""
    problems = []
    held: Claims = {}
    for expression in expressions:
        for claim in claims(expression):
            if _clash(held.get(claim.part), claim):
                problems.append(_conflict(held[claim.part], claim))
                break
            held[claim.part] = claim
    if not problems and _mau_side_full(held):
        message = "a step holds at most two of MAU arithmetic, `mwrite` and `mread`"
        problems.append(Problem("P3", message, help="move one of them to another step"))
    others = [each for each in expressions if each.unit not in (arch.NOP, arch.WAIT)]
    idle = [each for each in expressions if each.unit == arch.NOP]
    if idle and others:
        other = Mark(others[0].span, "makes the step busy")
        message = "`nop` shares a line only with `wait`"
        problems.append(Problem("P2", message, idle[0].span, "drop the `nop`", other=other))
    if not idle and not others:
        problems.append(Problem("P15", "`wait` needs a step to ride on", help="add `nop; `"))
    return problems


def _conflict(held: Claim, claim: Claim) -> Problem:
    # The more specific rule has the higher number: a write over a read, `imm` over both.
    rule = max(held.rule, claim.rule, key=lambda code: int(code[1:]))
    exclusive = held.value is None or claim.value is None
    how = "twice in one step" if exclusive else "in two different ways in one step"
    return Problem(
        rule,
        f"{claim.part} is used {how}",
        claim.span,
        _ADVICE.get(rule, "move one of the two to another step"),
        "needs it too" if exclusive else "needs it set differently",
        Mark(held.span, f"takes {claim.part}"),
    )
