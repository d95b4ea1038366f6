"""Machine words into statements. The emulator runs what this module makes of a word."""

from collections.abc import Iterator
from functools import cache
from typing import TypeVar

from vsm import arch
from vsm.arch import ALU, COLLECT, EMIT, L2BM, MAU, MREAD, MWRITE, PLACES, Opcode
from vsm.arch.chip import CHUNK, L2BS_PER_GROUP, MABS, PES
from vsm.arch.formats import BLOCK_BITS
from vsm.arch.statements import NOWRITE, Expression, L1BSet, Mask, Move, Operand, Step, strided
from vsm.encoding import words
from vsm.encoding.words import PRECISION_CODES, REDUCTION_CODES, Fields, Word
from vsm.syntax.roles import conversion
from vsm.text.diagnostics import Problem

Key = TypeVar("Key")
Value = TypeVar("Value")


def _inverse(table: dict[Key, Value]) -> dict[Value, Key]:
    return {value: key for key, value in table.items()}


_SOURCES, _ALU_SOURCES = _inverse(words.SELECTORS), _inverse(words.ALU_SELECTORS)
_LENGTHS, _UNITS = _inverse(words.LENGTH_CODES), _inverse(words.PRODUCER_CODES)
_FLOATS = "dfhg"  # by precision code
_IMMEDIATE, _EXTENDED_BLOCK = (int(arch.opcode(name).row["aluop"], 2) for name in ("imm", "hbfe"))
_SILENT_MMODE, _SILENT_TMODES = 0b111, (0b110, 0b111)


def _find(table: dict[Key, Value], key: Key, what: str) -> Value:
    if key not in table:
        raise Problem("M2", f"this word holds an invalid {what}")
    return table[key]


def _signatures(opcode: Opcode) -> Iterator[tuple[object, ...]]:
    """The field values that select an opcode."""
    row, precision = opcode.row, PRECISION_CODES.get(opcode.precision)
    if opcode.unit == ALU:
        given = row["iselb"]
        selectors = {"-": range(8), "bits": range(4)}.get(given) or [int(given, 2)]
        for selector in selectors:
            yield int(row["aluop"], 2), precision or 0, opcode.unsigned, selector
    elif opcode.unit == MAU:
        flags = (int(row[name]) for name in ("mmode", "passa", "zeroc"))
        yield precision, *flags, opcode.half == "d", opcode.rounds
    elif opcode.unit in (EMIT, COLLECT) and not opcode.reduction:
        yield (int(row["bmode"], 2),)
    elif opcode.unit == COLLECT:
        dmode, ext, round_out = words.L1BM_PRECISIONS[opcode.precision]
        for widened in (0, 1) if opcode.precision in "df" else (ext,):
            code = REDUCTION_CODES[opcode.reduction]
            yield int(row["bmode"], 2), code, dmode, widened, round_out or opcode.rounds
    elif opcode.unit == L2BM or "tmode" in row:  # an MV that moves something
        columns = ("gwrite", "lwrite", "bdmode") if opcode.unit == L2BM else ("mmode", "tmode")
        route = tuple(int(row[column], 2) for column in columns)
        yield (*route, precision, REDUCTION_CODES[opcode.reduction]) if opcode.reduction else route


@cache
def _opcodes(unit: str) -> dict[tuple[object, ...], Opcode]:
    """Where spellings share their bits, the first in the tables stands for all."""
    found: dict[tuple[object, ...], Opcode] = {}
    for opcodes in arch.OPCODES.values():
        for opcode in opcodes:
            if opcode.unit == unit and opcode.name not in ("zero", "imm", "immu"):
                for signature in _signatures(opcode):
                    found.setdefault(signature, opcode)
    return found


def decode(word: Word) -> Step | Move:
    """Raises Problem for bits that mean nothing."""
    fields = words.layout(word.kind).unpack(word.bits)
    return _move(fields) if word.kind == "m" else _Decoder(fields, word.kind).step()


class _Decoder:
    def __init__(self, fields: Fields, kind: str) -> None:
        self.fields = fields
        self.layout = words.layout(kind)
        self.immediate = fields["aluc.aluop"] == _IMMEDIATE
        self.mask = Mask(fields["mrc.imr"], bool(fields["mrc.wl"]))
        self.outputs: dict[str, list[Operand]] = {}
        self.flushed = _UNITS[fields["mrc.zero_sel"]] if fields["mrc.zero"] else None

    def step(self) -> Step:
        fields = self.fields
        wait = [Expression(arch.opcode("wait"), value=fields["wd"])] if fields["wd"] else []
        if fields["ll"] == words.LL_NOP:
            return Step((Expression(arch.opcode("nop")), *wait))
        if fields["ll"] not in (words.LL_NORMAL, words.LL_NOFORWARD):
            raise Problem("M2", "this word holds an invalid word control, `10`")
        self.find_outputs()
        expressions = [*self.alu(), *self.mau(), *self.l1bm(), *self.l2bm()]
        if self.outputs:
            raise Problem("M2", f"this word stores a result of the idle {next(iter(self.outputs))}")
        if fields["l2bm.darwrite"]:
            expressions.append(Expression(arch.opcode("l2bmdarw")))
        if fields["ll"] == words.LL_NOFORWARD:
            expressions.append(Expression(arch.opcode("noforward")))
        if not expressions:  # the one expression that sets no field
            expressions.append(self.produce(arch.opcode("dmread"), Operand("y", 2, (0,))))
        return Step((*expressions, *wait))

    def port(self, memory: str, writes: bool, mask: Mask | None = None) -> Operand:
        fields, group = self.fields, words.GROUPS[memory]
        if memory == "t":
            return Operand("t", 4, mask=mask)
        if memory == "m" and self.immediate:
            raise Problem("M2", "this word reads LM0, whose fields hold an immediate")
        address, length_field = words.address_fields(memory, writes)
        length = _find(_LENGTHS, fields[length_field], "length")
        adjusts, pe = fields.get(f"{group}.maadj"), fields.get(f"{group}.madpe")
        if writes and not adjusts and pe == words.BASE_REGISTER:
            return Operand(memory + "b", min(length, 2), mask=mask)
        aligned = -length  # the hardware ignores the low address bits
        stride = None
        if self.layout.kind == "i":
            stride = fields[f"{address}i"] * length
            addresses = strided(memory, fields[address] & aligned, stride)
        else:
            addresses = tuple([fields[name] & aligned for name in words.cycle_fields(address)])
        indirect = bool(fields.get(f"{group}.tregadr"))
        return Operand(
            memory, length, addresses, stride, indirect, pe if adjusts else None, mask=mask
        )

    def source(self, selector: str, negate: int = 0, convert: str = "") -> Operand:
        sources = _ALU_SOURCES if selector == "aluc.isela" else _SOURCES
        place = _find(sources, self.fields[selector], "input selector")
        operand = self.port(place, writes=False) if place in words.GROUPS else Operand(place)
        return (
            operand._replace(negate=bool(negate), convert=convert) if negate or convert else operand
        )

    def find_outputs(self) -> None:
        fields = self.fields
        for memory, group in words.GROUPS.items():
            if fields[f"{group}.write"] and not (memory == "m" and self.immediate):
                mask = self.mask if fields[words.MASK_TARGETS[memory]] else None
                unit = _UNITS[fields[f"{group}.isel"]]
                self.outputs.setdefault(unit, []).append(self.port(memory, True, mask))
        if fields["mrc.omr"]:
            mask = self.mask if fields["mrc.target_mr"] else None
            flags = Operand("omr", 1, (fields["mrc.omr"],), mask=mask)
            self.outputs.setdefault(MAU if fields["mrc.ifsel"] else ALU, []).append(flags)

    def is_used(self, unit: str) -> bool:
        return unit in self.outputs or self.flushed == unit

    def produce(self, opcode: Opcode, *inputs: Operand, value: int = 0) -> Expression:
        outputs = tuple(self.outputs.pop(opcode.unit, [NOWRITE]))
        flush = self.mask if self.flushed == opcode.unit else None
        return Expression(opcode, inputs, outputs, value, flush=flush)

    def alu(self) -> Iterator[Expression]:
        fields = self.fields
        code, precision, selector = fields["aluc.aluop"], fields["aluc.dmode"], fields["aluc.iselb"]
        if self.immediate:
            opcode = arch.opcode("immu" if fields["aluc.is_unsigned"] else "imm")
            yield self.produce(opcode, value=self.layout.gather(fields, words.PAYLOAD_FIELDS))
        elif (
            code == _EXTENDED_BLOCK and not selector and words.ZERO_FIELDS.items() <= fields.items()
        ):
            yield self.produce(arch.opcode("zero"))
        elif code or precision != self.layout.idle["aluc.dmode"]:
            signature = code, precision, fields["aluc.is_unsigned"], selector
            opcode = _find(_opcodes(ALU), signature, "ALU operation")
            inputs = (
                self.source(f"aluc.isel{port}", convert="r" * fields[f"aluc.round{port}"])
                for port in "ab"[: int(opcode.row["inputs"])]
            )
            bits = BLOCK_BITS["h"] - selector if opcode.row["iselb"] == "bits" else 0
            yield self.produce(opcode, *inputs, value=bits)

    def mau_source(self, opcode: Opcode, port: str) -> Operand:
        convert = conversion(opcode, port) * self.fields[f"mauc.ext{port}"]
        return self.source(f"mauc.isel{port}", self.fields[f"mauc.sign{port}"], convert)

    def mau(self) -> Iterator[Expression]:
        fields = self.fields
        precision, writes = _FLOATS[fields["mauc.dmode"]], fields["mauc.mw"]
        named, other = ("x", "y") if fields["mauc.readh"] else ("y", "x")
        if fields["mauc.enfma"]:
            mode, passa, zeroc = fields["mauc.mmode"], fields["mauc.passa"], fields["mauc.zeroc"]
            lower_half = bool(fields["mauc.mdw"]) and precision == "d" and not passa
            signature = (
                fields["mauc.dmode"],
                mode,
                passa,
                zeroc,
                lower_half,
                fields["mauc.round_out"],
            )
            opcode = _find(_opcodes(MAU), signature, "MAU operation")
            inputs = (
                Operand(other, 2) if port == "M" else self.mau_source(opcode, port)
                for port in opcode.row["ports"]
            )
            yield self.produce(opcode, *inputs)
        if writes:
            opcode = arch.opcode(precision + MWRITE)
            length = 4 if fields["mauc.mdw"] and precision == "h" else 2
            row = Operand(named, length, (fields["mauc.ma"],))
            yield Expression(opcode, (self.mau_source(opcode, "b"),), (row,))
        # A read has no enable bit: every word does one. Name it where the fields show it.
        column = self.layout.gather(fields, words.COLUMN_FIELDS) if writes else fields["mauc.ma"]
        if not fields["mauc.enfma"]:
            shown = column or (not writes and (fields["mauc.readh"] or fields["mauc.dmode"]))
        else:
            shown = not writes and (column or fields["mauc.readh"] > fields["mauc.mmode"])
        if shown or self.is_used(MREAD):
            matrix = Operand(other if writes else named, 4 if precision == "h" else 2, (column,))
            yield self.produce(arch.opcode(precision + MREAD), matrix)

    def l1bm(self) -> Iterator[Expression]:
        fields = self.fields
        mode, address, shift = fields["l1bm.bmode"], fields["l1bm.ladr"], 0
        length = 4 if fields["l1bm.wl"] else 2
        if _opcodes(EMIT)[mode,].name == "l1bmd":
            address, low_bits = address - address % (PES * MABS), address % (PES * MABS)
            shift, length = -(low_bits // PES) % MABS, 2
        memory = Operand("b", length, (address,))
        if not fields["l1bm.lwrite"]:
            if fields["l1bm.me"] or self.is_used(EMIT):
                yield self.produce(_opcodes(EMIT)[mode,], memory, value=shift)
            return
        if not mode or self.is_used(EMIT):  # the word does not say in which shape
            yield self.produce(arch.opcode("l1bmm"), Operand("bi", 2))
        if mode:
            yield self.collect(memory if fields["l1bm.me"] else Operand("bi", length), shift)

    def collect(self, target: Operand, shift: int) -> Expression:
        fields = self.fields
        if not fields["l1bm.rmode"]:
            opcode = _opcodes(COLLECT)[fields["l1bm.bmode"],]
            value = fields["l1bm.mabadr"] if opcode.name.endswith("@") else shift
            return Expression(opcode, (self.source("l1bm.isel"),), (target,), value)
        signature = tuple(
            fields[f"l1bm.{n}"] for n in ("bmode", "opcode", "dmode", "ext", "round_out")
        )
        opcode = _find(_opcodes(COLLECT), signature, "L1BM reduction")
        convert = "e" * fields["l1bm.ext"] if opcode.precision in "df" else ""
        return Expression(opcode, (self.source("l1bm.isel", convert=convert),), (target,))

    def l2bm(self) -> Iterator[Expression]:
        fields = self.fields
        far = fields["l2bm.ladr"] * CHUNK
        if fields["l2bm.darsend"]:
            entry, l2b = divmod(self.layout.gather(fields, words.DAR_FIELDS), 4)
            source = Operand("c", 2, (far,), l2b=l2b % L2BS_PER_GROUP)
            yield Expression(arch.opcode("l2bmdars"), (source,), (Operand("dar", 1, (entry,)),))
            return
        route = fields["l1bm.gwrite"], fields["l2bm.lwrite"], fields["l2bm.bdmode"]
        if not any(route[:2]):
            return
        l1bs = L1BSet(fields["l2bm.l1adr"], fields["l2bm.immode"])
        reduction = fields["l2bm.dmode"], fields["l2bm.opcode"]
        opcode = _opcodes(L2BM).get(route)
        copies = reduction == (0, REDUCTION_CODES["bor"]) and not l1bs.free
        if opcode is None or (opcode.row["set"] == "one" and not copies):
            opcode = _find(_opcodes(L2BM), route + reduction, "L2BM transfer")
        row, near = opcode.row, Operand("b", 2, (fields["l1bm.gadr"] * words.L1BM_BLOCK,))
        l1bs = L1BSet() if row["set"] == "none" else l1bs
        if row["source"] == "b":
            yield Expression(opcode, (near,), (Operand(row["destination"], 2, (far,)),), l1bs=l1bs)
        else:
            yield Expression(opcode, (Operand("c", 2, (far,)),), (near,), l1bs=l1bs)


def _move(fields: Fields) -> Move:
    route = fields["mmode"], fields["tmode"]
    if not fields["valid"]:
        return Move(arch.opcode("mvnop"))
    if route[0] == _SILENT_MMODE or route[1] in _SILENT_TMODES:
        return Move(arch.opcode("mvnop"), tag=fields["mvid"])
    ids = {"source": fields["srcid"], "destination": fields["destid"]}
    opcode = _opcodes(arch.MV).get(route)
    if opcode is None:
        code = fields["destid"] % 2 * 8 + fields["srcid"]
        opcode = _find(_opcodes(arch.MV), (*route, fields["dmode"], code), "MV form")
        ids["source"] = ids["destination"]
    operands = {}
    for side, number in ids.items():
        pattern, (group, l2b) = opcode.row[side], divmod(number, L2BS_PER_GROUP)
        operands[side] = Operand(
            pattern[0],
            PLACES[pattern[0]].lengths[0],
            group=group if "G" in pattern else None,
            l2b=l2b if "L" in pattern else None,
        )
    size = fields["nw"] * CHUNK
    if opcode.row["spread"] in ("pairs", "slots") and fields["nw"] % 4:
        raise Problem("M2", "this form of MV needs a size that is a multiple of 64")
    move = Move(opcode, operands["source"], operands["destination"], size, fields["mvid"])
    (far, near), run = move.sides, 0
    near_address = fields["adrb"] * CHUNK % PLACES[near.place].size
    near = near._replace(addresses=(near_address & -64 if near.place == "c" else near_address,))
    if fields["indirect"] and far.place == "d":
        run, entry = divmod(fields["adra"], PLACES["di"].size)
        far = far._replace(place="di", addresses=(entry,))
    else:
        far = far._replace(addresses=(fields["adra"] * CHUNK % PLACES[far.place].size,))
    source, destination = (far, near) if move.inward else (near, far)
    return Move(opcode, source, destination, size, move.tag, run % 32, fields["priority"])
