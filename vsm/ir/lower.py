"""A statement and its context into ops, and the context that follows."""

from copy import copy
from functools import lru_cache
from itertools import product

from vsm import arch
from vsm.arch import (
    ALU,
    COLLECT,
    EMIT,
    FORWARDS,
    L2BM,
    MAU,
    MREAD,
    MWRITE,
    PLACES,
    PRODUCERS,
    SPOILABLE,
)
from vsm.arch.caches import statement_cache
from vsm.arch.chip import BUS_WORDS, CHUNK, CYCLES, L1BS, members, number
from vsm.arch.formats import WIDTHS
from vsm.arch.statements import (
    NOWRITE,
    DataLine,
    DebugGet,
    Expression,
    HostLine,
    Move,
    Operand,
    Statement,
    Step,
)
from vsm.arch.transfers import LOW_OFFSET, l1bm_shape
from vsm.ir import routes
from vsm.ir.ops import START, Access, Context, Index, Kind, Op, Pointers, Taps
from vsm.ir.ports import Ports, live_cycles
from vsm.ir.spaces import BASES, DAR, DAR_BUFFER, FLAGS, SPACES
from vsm.ir.units import UNITS
from vsm.text.diagnostics import Problem

# A turnaround read with no transfer beside it overwrites the register like this expression.
_OVERWRITE = Expression(arch.opcode("l1bmm@"), (Operand("lbf"),), (Operand("bi", 2),))
_NO_REGISTERS = frozenset[str]()


class Lowered:
    """All that a statement does. Compared by identity, so that work on one is cached cheaply."""

    def __init__(self, statement: Statement, before: Context, ops: tuple[Op, ...] = ()) -> None:
        self.statement = statement
        self.before = self.after = before
        self.wait = 0  # first, it waits for this tag
        self.trap: Problem | None = None  # then, it stops the run with this fault
        self.ops = ops
        self.signal = 0  # last, it completes this tag
        self.steps = 0  # PE steps that it takes
        self.updates = False  # whether it replaces the forwarding registers
        self.uses = _NO_REGISTERS  # the forwarding registers that it reads
        self.spoils = _NO_REGISTERS  # those that it leaves invalid, if it updates

    def __repr__(self) -> str:
        return f"<Lowered {self.statement!r}>"


@statement_cache(1 << 14)
def lower(statement: Statement, context: Context = START) -> Lowered:
    """Without the hidden ops that fill `$lbf` and `$mreadf`; `stream` adds those that matter."""
    if isinstance(statement, Step):
        return _step(statement, context)
    return _move(statement, context) if isinstance(statement, Move) else _data(statement, context)


def _step(step: Step, before: Context) -> Lowered:
    units, updates = step.units, step.updates
    if L2BM in units and _casts_to_nobody(units[L2BM]):
        units = {unit: each for unit, each in units.items() if unit != L2BM}
    context = _with_pointers(before, units.get(L2BM))
    ops = [UNITS[unit](Ports(units[unit], context, updates)) for unit in UNITS if unit in units]
    collect = units.get(COLLECT)
    if updates and EMIT in units and step.only_reads_turnaround:
        collect = _OVERWRITE
        ops.insert(0, _hidden(collect, context))
    lowered = Lowered(step, before, tuple(ops))
    lowered.steps, lowered.updates = step.repeat, updates
    lowered.wait = units[arch.WAIT].value if arch.WAIT in units else 0
    for op in ops:
        for access in op.inputs:
            if access.space in PRODUCERS:
                lowered.uses |= {access.space}
            if access.convert or op.rounds:
                lowered.trap = _impossible_conversion(op, access) or lowered.trap
        context = _after(op, context)
    if updates:
        lowered.spoils = SPOILABLE.difference(map(FORWARDS.get, units))
        if collect:
            context = context._replace(turnaround=l1bm_shape(collect))
    lowered.after = before if context is before or context == before else context
    return lowered


def _casts_to_nobody(transfer: Expression) -> bool:
    """Only a machine word can make all L1Bs the senders of `l2bmi`."""
    return transfer.inputs[0].place == transfer.outputs[0].place and transfer.l1bs.free == L1BS - 1


def _with_pointers(context: Context, transfer: Expression | None) -> Context:
    """In a run of steps with `l2bmdars`, only the first sets the DAR's pointers."""
    sends = transfer is not None and transfer.outputs[0].place == DAR
    if sends == context.dar.sending:
        return context
    if transfer is None or not sends:
        return context._replace(dar=context.dar._replace(sending=False))
    pointers = Pointers(transfer.outputs[0].address, 0, transfer.inputs[0].l2b or 0, True)
    return context._replace(dar=pointers)


def _after(op: Op, context: Context) -> Context:
    for write in op.outputs:
        if write.space == FLAGS:
            live = list(context.live)
            live[write.addresses[0] // CYCLES] = live_cycles(write.mask, context)
            context = context._replace(live=tuple(live))
        elif write.space == DAR:
            entry = (context.dar.entry + CYCLES) % SPACES[DAR].size
            slot = (context.dar.slot + CYCLES) % SPACES[DAR_BUFFER].size
            context = context._replace(dar=context.dar._replace(entry=entry, slot=slot))
        elif write.space in BASES.values() and write.operand:
            memory = {write.operand.memory}
            clears = op.kind == Kind.LITERAL and not (op.values[write.first_word] or write.mask)
            based = context.based - memory if clears else context.based | memory
            context = context._replace(based=based)
    return context


def _impossible_conversion(op: Op, access: Access) -> Problem | None:
    """The vendor's assembler takes these, and its emulator stops at them."""
    span = access.operand.span if access.operand else None
    if op.unit == COLLECT and op.precision == "d":
        return Problem("R4", "an L1BM reduction of doubles cannot convert with `e` or `r`", span)
    if op.unit == ALU and WIDTHS[op.precision or "l"] != 16:
        message = "the ALU can round an input with `r` in 16-bit operations only"
        return Problem("R4", message, span)
    return None


def _hidden(expression: Expression, context: Context) -> Op:
    return UNITS[expression.unit](Ports(expression, context, True))._replace(hidden=True)


def _hidden_emit(step: Step) -> Expression:
    if COLLECT in step.units:
        return Expression(arch.opcode("l1bmm"), (Operand("bi", 2),), (NOWRITE,))
    return Expression(arch.opcode("l1bmp"), (Operand("b", 2, (0,)),), (NOWRITE,))


def _hidden_mread(step: Step) -> Expression:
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
        pairs = zip(row["ports"], arithmetic.inputs, strict=True)
        negated = {port for port, each in pairs if each.negate}
        column = 8 * ("a" in negated) + 4 * ("c" in negated) + int(row["passa"] + row["zeroc"], 2)
    matrix = Operand("y" if avoided == "x" else "x", 4 if precision == "h" else 2, (column,))
    return Expression(arch.opcode(precision + MREAD), (matrix,), (NOWRITE,))


# Every step that updates fills these two registers, whatever it says.
_FILLS = {FORWARDS[EMIT]: _hidden_emit, FORWARDS[MREAD]: _hidden_mread}
ALWAYS_FILLED = frozenset(_FILLS)


@statement_cache(1 << 14)
def filling(lowered: Lowered, registers: frozenset[str] = ALWAYS_FILLED) -> Lowered:
    """With the hidden ops that fill those of `registers` whose unit the step does not name."""
    step = lowered.statement
    if not (isinstance(step, Step) and step.updates):
        return lowered
    idle = [name for name in _FILLS if name in registers and PRODUCERS[name] not in step.units]
    if not idle:
        return lowered
    twin = copy(lowered)
    twin.ops += tuple(_hidden(_FILLS[name](step), lowered.before) for name in idle)
    return twin


def _move(move: Move, context: Context) -> Lowered:
    lowered = Lowered(move, context, (_transfer(move),) if move.moves and move.size else ())
    lowered.signal = move.tag
    if move.moves and not move.size:
        lowered.trap = Problem("R5", "an MV of size 0 cannot run")
    return lowered


def _transfer(move: Move) -> Op:
    (far, near), opcode, inward = move.sides, move.opcode, move.inward
    route = routes.move(opcode.row["spread"], near.place, near.group, near.l2b, far.group, inward)
    spread = routes.SPREADS[opcode.row["spread"]]
    beats = move.size // (CHUNK * spread.near)

    def side(operand: Operand, chunks: int, taps: Taps) -> Access:
        indirect = operand.place == "di"
        index = Index(dar_entry=operand.address, dar_run=move.run) if indirect else None
        first, rate = 0 if indirect else operand.address, CHUNK * chunks
        addresses = range(first, first + beats * rate, rate)
        return Access(operand.memory, addresses, CHUNK, "MV", operand, index, taps=taps)

    source = side(move.source, spread.far if inward else spread.near, route.source)
    target = side(move.destination, spread.near if inward else spread.far, route.destination)
    steering: tuple[Access, ...] = ()
    if far.place == "di":
        entries = -(-beats * spread.far // move.run) if move.run else 1
        groups = _each_of("", (route.source if inward else route.destination).chosen)
        steering = (Access(DAR, far.addresses, entries, "MV", far, taps=groups),)
    return Op(
        *(Kind.COPY, arch.MV, (source,), (target,), steering, 2 * CHUNK),
        precision=opcode.precision,
        function=opcode.reduction,
        tree=route.tree if opcode.reduction else (),
    )


@lru_cache(maxsize=1 << 10)
def _each_of(scope: str, chosen: frozenset[int]) -> Taps:
    return Taps(scope, [(member, 0) for member in sorted(chosen)])


def _data(line: DataLine, context: Context) -> Lowered:
    """Engines run data lines in bulk, and take only their tags and traps from here."""
    reads = isinstance(line, DebugGet) or (isinstance(line, HostLine) and line.letter == "e")
    accesses = (_target(line),) if line.target.count else ()
    inputs, outputs = (accesses, ()) if reads else ((), accesses)
    lowered = Lowered(line, context, (Op(Kind.DATA, "", inputs, outputs, (), 0),))
    if isinstance(line, HostLine):
        lowered.wait, lowered.signal = line.wait, line.tag
    elif isinstance(line, DebugGet) and not line.printable:
        message = "a single word is printed with a dtype only: `d getf` or `d geth`"
        lowered.trap = Problem("R6", message)
    return lowered


def _target(line: DataLine) -> Access:
    """In a PE memory or L1BM, it does not say which members of the chip the line selects."""
    place, length, address, location, count = line.target
    kind, level = PLACES[place].kind, PLACES[place].level
    if kind == "matrix":
        return Access(place, (0,), SPACES[place].size, "DEBUG")
    if kind in ("t", "flags"):
        unit = BUS_WORDS if kind == "t" else CYCLES
        return Access(place, (unit * address,), unit * count, "DEBUG")
    if level == "p":
        return Access(place, (address & ~1 if length > 1 else address,), count * length, "DEBUG")
    if level == "b":
        addresses = (address, address + LOW_OFFSET)[: length // 2]
        return Access(place, addresses, count, "DEBUG")
    chosen = frozenset(map(number, product(*members(location, level))))
    return Access(place, (address,), count, "DEBUG", taps=_each_of("", chosen))
