"""The op of each PE expression: one function for each unit (SDM 3.6.7 - 3.6.12)."""

from collections.abc import Callable

from vsm.arch import ALU, COLLECT, DARW, EMIT, L2BM, MAU, MREAD, MWRITE
from vsm.arch.chip import BUS_WORDS, CYCLES, L1B_PES, PES
from vsm.arch.formats import (
    BLOCK_BITS,
    FLOATS,
    HALF,
    LOWER,
    SINGLE,
    Format,
    lane_count,
    result_format,
)
from vsm.arch.statements import Expression, Operand
from vsm.arch.transfers import LOW_OFFSET, l1bm_rate, l1bm_shape
from vsm.ir import routes
from vsm.ir.ops import Access, Conversion, Kind, Op, Pointers, Taps
from vsm.ir.ports import Ports, matrix_lines, matrix_rows
from vsm.ir.spaces import DAR, DAR_BUFFER, SPACES, TURNAROUND

_ROTATIONS = {"msl": 1, "msr": -1}
_LITERALS = {"zero": (0, 0, 0, 0), "imm": (1, 1, 1, 1), "immu": (1, 0, 1, 0)}  # its words
_BLOCKS = {"bfn": False, "bfe": True}  # whether extended
_MULTIPLYING = {"": range(PES), "u": range(PES // 2), "d": range(PES // 2, PES)}
_REDUCTION_WIDENS = Conversion(HALF, SINGLE, 4, keeps=True)


def _result(
    ports: Ports, kind: Kind, inputs: tuple[Access, ...], words: int, /, **rest: object
) -> Op:
    """The op of a unit that writes to the PE."""
    expression, outputs = ports.expression, ports.outputs()
    opcode = expression.opcode
    shared = ports.steering, words, expression, expression.flush, opcode.precision
    return Op(kind, opcode.unit, inputs, outputs, *shared, **rest)  # type: ignore[arg-type]


def _alu(ports: Ports) -> Op:
    expression = ports.expression
    opcode, inputs = expression.opcode, tuple(map(ports.read, expression.inputs))
    name = opcode.name
    if name in _LITERALS:
        words = tuple(expression.value * holds for holds in _LITERALS[name])
        return _result(ports, Kind.LITERAL, (), BUS_WORDS, values=words)
    if name in _ROTATIONS:
        source = inputs[0]._replace(taps=routes.rotation(_ROTATIONS[name]).source)
        return _result(ports, Kind.COPY, (source,), 2)
    # The first input's second long word passes through, or is a second block of halves.
    size = 2 if inputs[0].convert else max(2, inputs[0].width)
    if name in _BLOCKS:
        values = expression.value or BLOCK_BITS[opcode.precision], _BLOCKS[name]
        size = size if opcode.precision == "h" else 2
        return _result(ports, Kind.BLOCKS, inputs, size, values=values)
    flag = opcode.row["flag"].replace("never", "")
    return _result(
        ports, Kind.LANES, inputs, size, function=name, flag=flag, unsigned=opcode.unsigned
    )


def _widening(form: Format, precision: str) -> Conversion | None:
    return Conversion(LOWER[form], form, lane_count(precision)) if form in LOWER else None


def _matrix(operand: Operand, precision: str) -> Access:
    return Access(operand.place, matrix_rows(precision), 2, "PE", operand)


def _mau_input(ports: Ports, port: str, operand: Operand) -> Access:
    precision = ports.expression.opcode.precision
    if port == "M":
        return _matrix(operand, precision)
    form = result_format(precision) if port == "c" else FLOATS[precision]
    return ports.read(operand, _widening(form, precision) if operand.convert else None)


def _mau(ports: Ports) -> Op:
    opcode = ports.expression.opcode
    names = opcode.row["ports"]
    pairs = zip(names, ports.expression.inputs, strict=True)
    inputs = tuple([_mau_input(ports, port, operand) for port, operand in pairs])
    kind = Kind.MATRIX if "M" in names else Kind.VECTOR
    words = (4 if opcode.precision == "h" else 2) >> opcode.rounds
    pes = _MULTIPLYING[opcode.half]
    return _result(ports, kind, inputs, words, rounds=opcode.rounds, ports=names, pes=pes)


def _mwrite(ports: Ports) -> Op:
    expression = ports.expression
    (target,), precision = expression.outputs, expression.opcode.precision
    source = _mau_input(ports, "b", expression.inputs[0])
    lines = matrix_lines(target, precision)[:: target.length // 2]
    rows = tuple(matrix_rows(precision)[line] for line in lines)
    outputs = (Access(target.place, rows, target.length, "PE", target),)
    shared = ports.steering, target.length, expression
    return Op(Kind.COPY, MWRITE, (source,), outputs, *shared, precision=precision)


def _mread(ports: Ports) -> Op:
    (source,), precision = ports.expression.inputs, ports.expression.opcode.precision
    columns = tuple(matrix_lines(source, precision))
    inputs = (_matrix(source, precision),)
    return _result(ports, Kind.TRANSPOSE, inputs, source.length, values=columns)


def _beats(first: int, rate: int) -> range:
    return range(first, first + CYCLES * rate, rate)


def _in_l1bm(expression: Expression, side: Operand, taps: Taps, agent: str) -> Access:
    addresses = _beats(side.address, l1bm_rate(expression.opcode, side))
    return Access("b", addresses, side.length // 2, agent, side, taps=taps, gap=LOW_OFFSET)


def _in_turnaround(side: Operand, long_words: int, taps: Taps, agent: str) -> Access:
    operand = side if side.place == TURNAROUND else None
    addresses = _beats(0, 2 * L1B_PES)
    return Access(TURNAROUND, addresses, long_words, agent, operand, taps=taps, gap=L1B_PES)


def _emit(ports: Ports) -> Op:
    expression = ports.expression
    (side,) = expression.inputs
    if expression.turnaround:  # the word names no shape, and both long words come
        taps = routes.l1bm(*ports.context.turnaround, inward=True).source
        source = _in_turnaround(side, 2, taps, "EMIT")
    else:
        streams, length, shift = l1bm_shape(expression)
        streams *= l1bm_rate(expression.opcode, side) > 1
        taps = routes.l1bm(streams, length, shift, inward=True).source
        source = _in_l1bm(expression, side, taps, "EMIT")
    op = _result(ports, Kind.COPY, (source,), 2 * source.width)
    grfs = [each for each in op.outputs if each.space in ("r", "s")]
    if len(grfs) < 2:
        return op
    # The vendor's hazard check sees only the first GRF output.
    outputs = (each._replace(seen=0) if each is grfs[1] else each for each in op.outputs)
    return op._replace(outputs=tuple(outputs))


def _collect(ports: Ports) -> Op:
    expression = ports.expression
    opcode, (operand,), (side,) = expression.opcode, expression.inputs, expression.outputs
    streams, length, shift = l1bm_shape(expression)
    sender = expression.value if opcode.name.endswith("@") else None
    route = routes.l1bm(streams, length, shift, False, sender)
    halves = opcode.precision == "h"  # they pass through the circuit for singles
    convert = _REDUCTION_WIDENS if halves or operand.convert else None
    source = ports.read(operand)._replace(taps=route.source, convert=convert)
    outputs = []
    if side.place == "b":
        outputs.append(_in_l1bm(expression, side, route.destination, "COLLECT"))
    if ports.updates:  # the register's reader applies the shift
        taps = routes.l1bm(streams, length, 0, False, sender).destination
        outputs.append(_in_turnaround(side, length // 2, taps, "COLLECT"))
    return Op(
        *(Kind.COPY, COLLECT, (source,), tuple(outputs), ports.steering, length, expression),
        precision="f" if halves else opcode.precision,
        function=opcode.reduction,
        rounds=opcode.rounds or halves,
        tree=route.tree if opcode.reduction else (),
    )


def _l2bm(ports: Ports) -> Op:
    expression = ports.expression
    opcode, (source,), (target,) = expression.opcode, expression.inputs, expression.outputs
    if target.place == DAR:
        return _send_addresses(expression, ports.context.dar)
    agent = opcode.row["agent"]
    rates = int(opcode.row["source_rate"]), int(opcode.row["destination_rate"])
    width, multicasts = min(rates), source.place == target.place
    if multicasts:
        route = routes.multicast(expression.l1bs)
    else:
        route = routes.l2bm(max(rates) // width, width, expression.l1bs, target.place == "b")
    read, write = (
        Access(side.place, _beats(side.address, rate), width, agent, side, taps=taps)
        for side, rate, taps in zip((source, target), rates, route[:2], strict=True)
    )
    outputs = (write._replace(wraps=False) if multicasts else write,)
    return Op(
        *(Kind.COPY, L2BM, (read,), outputs, (), 2 * width, expression),
        precision=opcode.precision,
        function=opcode.reduction,
        tree=route.tree if opcode.reduction else (),
    )


def _send_addresses(expression: Expression, pointers: Pointers) -> Op:
    (source,), (target,), words = expression.inputs, expression.outputs, SPACES[DAR_BUFFER].size
    route = routes.to_each_group(pointers.l2b)
    read = Access("c", source.addresses, words // 2, "DARS", source, taps=route.source)
    write = Access(DAR_BUFFER, (0,), words, "DARS", target, taps=route.destination)
    return Op(Kind.COPY, L2BM, (read,), (write,), (), words, expression)


def _write_addresses(ports: Ports) -> Op:
    pointers, route = ports.context.dar, routes.to_each_group(None)
    read = Access(DAR_BUFFER, _beats(pointers.slot, 1), 1, "DARW", taps=route.source)
    write = Access(DAR, _beats(pointers.entry, 1), 1, "DARW", taps=route.destination)
    return Op(Kind.COPY, DARW, (read,), (write,), (), 1, ports.expression, late=True)


# In the order of the ops. Where two write one address of L1BM in a cycle, the later one wins.
UNITS: dict[str, Callable[[Ports], Op]] = {
    ALU: _alu,
    MAU: _mau,
    MWRITE: _mwrite,
    MREAD: _mread,
    EMIT: _emit,
    COLLECT: _collect,
    L2BM: _l2bm,
    DARW: _write_addresses,
}
