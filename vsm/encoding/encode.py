"""Statements into machine words."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vsm import arch
from vsm.arch import ALU, COLLECT, EMIT, L2BM, MAU, MREAD, MWRITE, PLACES
from vsm.arch.chip import CHUNK, L2BS_PER_GROUP, MABS, PES
from vsm.arch.formats import BLOCK_BITS
from vsm.arch.shapes import Site, site_of
from vsm.arch.statements import Expression, Mask, Move, Operand, Step
from vsm.arch.transfers import l1bm_side
from vsm.encoding import words
from vsm.encoding.words import PRECISION_CODES, PRODUCER_CODES, REDUCTION_CODES, Fields, Word
from vsm.text.diagnostics import Problem


class AddressField(NamedTuple):
    """A field of the word that holds the address of one site in one cycle, or else the tag."""

    name: str
    site: Site | None = None
    cycle: int = 0
    address: int = 0  # of the statement that was encoded
    unit: int = 1


def encode(statement: Step | Move, kind: str) -> Word:
    """The word of a statement that passed the single-line checks. `kind` is `j` or `i`."""
    return encode_template(statement, kind)[0]


def encode_template(statement: Step | Move, kind: str) -> tuple[Word, list[AddressField]]:
    """Also tells where the addresses and the tag went."""
    if isinstance(statement, Move):
        encoder = _Encoder("m")
        encoder.move(statement)
        return encoder.layout.pack(encoder.fields), encoder.addresses
    encoder = _Encoder(kind, MWRITE in statement.units)
    encoder.fields["ll"] = words.LL_NORMAL
    for expression in statement.expressions:
        encoder.opcode = expression.opcode
        _UNITS[expression.unit](encoder, expression)
    if statement.setting:
        encoder.select(statement.setting.mask)
        encoder.fields |= {words.MASK_TARGETS[memory]: 1 for memory in statement.setting.targets}
    return encoder.layout.pack(encoder.fields), encoder.addresses


class _Encoder:
    def __init__(self, kind: str, writes_matrix: bool = False) -> None:
        self.opcode = arch.opcode("nop")  # of the expression at hand
        self.layout = words.layout(kind)
        self.writes_matrix = writes_matrix
        self.fields: Fields = {}
        self.addresses: list[AddressField] = []

    def address(self, names: Sequence[str], operand: Operand, writes: bool, unit: int = 1) -> None:
        """Puts the operand's address of each cycle into the field for that cycle."""
        site = site_of(self.opcode, operand, writes)
        for cycle, (name, address) in enumerate(zip(names, operand.addresses, strict=False)):
            self.fields[name] = address // unit
            self.addresses.append(AddressField(name, site, cycle, address, unit))

    def tag(self, name: str, tag: int) -> None:
        self.fields[name] = tag
        self.addresses.append(AddressField(name, address=tag))

    def port(self, operand: Operand, writes: bool) -> None:
        """The address fields of a GRF or LM operand."""
        fields = self.fields
        address, length = words.address_fields(operand.place, writes)
        fields[length] = words.LENGTH_CODES[operand.length]
        if self.layout.kind == "j":
            self.address(words.cycle_fields(address), operand, writes)
        else:
            self.address([address], operand, writes)
            self.stride(f"{address}i", operand)
        group = words.GROUPS[operand.place]
        if operand.indirect:
            fields[f"{group}.tregadr"] = 1
        if operand.offset is not None:
            fields[f"{group}.maadj"], fields[f"{group}.madpe"] = 1, operand.offset

    def stride(self, name: str, operand: Operand) -> None:
        if operand.stride is None:
            message = "auto-stride words hold no list of addresses"
            advice = "assemble in flat mode, which the contest's judge uses"
            raise Problem("S11", message, operand.span, advice)
        greatest = ((1 << self.layout.widths[name]) - 1) * operand.length
        if operand.stride > greatest:
            raise Problem("S9", f"this stride can be at most {greatest}", operand.span)
        self.fields[name] = operand.stride // operand.length

    def source(self, selector: str, operand: Operand) -> None:
        codes = words.ALU_SELECTORS if selector == "aluc.isela" else words.SELECTORS
        self.fields[selector] = codes[operand.place]
        if operand.addresses:
            self.port(operand, writes=False)

    def select(self, mask: Mask) -> None:
        self.fields["mrc.imr"], self.fields["mrc.wl"] = mask

    def results(self, expression: Expression) -> None:
        """The outputs and the zero flush of an expression that writes to the PE."""
        fields, producer = self.fields, PRODUCER_CODES[expression.unit]
        if expression.flush:
            self.select(expression.flush)
            fields["mrc.zero"], fields["mrc.zero_sel"] = 1, producer
        for output in expression.outputs:
            if output.mask:
                self.select(output.mask)
                fields[words.MASK_TARGETS[output.memory]] = 1
            if output.place == "omr":
                fields["mrc.omr"], fields["mrc.ifsel"] = output.address, expression.unit == MAU
            elif group := words.GROUPS.get(output.memory):
                fields[f"{group}.write"], fields[f"{group}.isel"] = 1, producer
                if output.kind == "base":
                    fields[f"{group}.madpe"] = words.BASE_REGISTER
                    fields[f"{group}.wl"] = words.LENGTH_CODES[output.length]
                elif output.addresses:
                    self.port(output, writes=True)

    def alu(self, expression: Expression) -> None:
        opcode, fields = expression.opcode, self.fields
        fields["aluc.aluop"] = int(opcode.row["aluop"], 2)
        fields["aluc.is_unsigned"] = opcode.unsigned
        fields["aluc.dmode"] = PRECISION_CODES[opcode.precision or "l"]
        if opcode.row["iselb"] == "bits":
            fields["aluc.iselb"] = BLOCK_BITS["h"] - expression.value
        elif opcode.row["iselb"] != "-":
            fields["aluc.iselb"] = int(opcode.row["iselb"], 2)
        for port, operand in zip("ab", expression.inputs, strict=False):
            self.source(f"aluc.isel{port}", operand)
            fields[f"aluc.round{port}"] = bool(operand.convert)
        if opcode.name == "zero":
            fields |= words.ZERO_FIELDS
        elif opcode.name in ("imm", "immu"):
            fields |= self.layout.spread(expression.value, words.PAYLOAD_FIELDS)
            if self.layout.kind == "j":
                fields |= dict.fromkeys(words.cycle_fields("lm0.adr"), fields["lm0.adr"])
        self.results(expression)

    def mau_inputs(self, expression: Expression) -> None:
        self.fields["mauc.dmode"] = PRECISION_CODES[expression.opcode.precision]
        for port, operand in zip(expression.opcode.row["ports"], expression.inputs, strict=True):
            if port != "M":
                self.source(f"mauc.isel{port}", operand)
                self.fields[f"mauc.sign{port}"] = operand.negate
                self.fields[f"mauc.ext{port}"] = bool(operand.convert)

    def mau(self, expression: Expression) -> None:
        opcode, fields = expression.opcode, self.fields
        self.mau_inputs(expression)
        fields["mauc.enfma"], fields["mauc.round_out"] = 1, opcode.rounds
        fields |= {f"mauc.{name}": int(opcode.row[name]) for name in ("mmode", "passa", "zeroc")}
        if opcode.half == "d":
            fields["mauc.mdw"] = 1
        if expression.is_product:
            fields["mauc.readh"] = expression.inputs[0].place == "y"
        self.results(expression)

    def mwrite(self, expression: Expression) -> None:
        (matrix,) = expression.outputs
        self.mau_inputs(expression)
        self.fields |= {"mauc.mw": 1, "mauc.ma": matrix.address, "mauc.readh": matrix.place == "x"}
        if matrix.length == 4:
            self.fields["mauc.mdw"] = 1

    def mread(self, expression: Expression) -> None:
        (matrix,) = expression.inputs
        self.mau_inputs(expression)
        if self.writes_matrix:
            self.fields |= self.layout.spread(matrix.address, words.COLUMN_FIELDS)
        else:
            self.fields |= {"mauc.ma": matrix.address, "mauc.readh": matrix.place == "x"}
        self.results(expression)

    def l1bm(self, expression: Expression) -> None:
        opcode, side = expression.opcode, l1bm_side(expression)
        shift = -PES * expression.value % (PES * MABS) if opcode.name == "l1bmd" else 0
        self.address(["l1bm.ladr"], side, opcode.unit == COLLECT)
        self.fields |= {
            "l1bm.bmode": int(opcode.row["bmode"], 2),
            "l1bm.me": side.place == "b",
            "l1bm.ladr": side.address + shift,
            "l1bm.wl": side.length == 4,
        }

    def emit(self, expression: Expression) -> None:
        if expression.turnaround:
            self.fields["l1bm.lwrite"] = 1
        else:
            self.l1bm(expression)
        self.results(expression)

    def collect(self, expression: Expression) -> None:
        opcode, fields, (source,) = expression.opcode, self.fields, expression.inputs
        self.l1bm(expression)
        self.source("l1bm.isel", source)
        fields["l1bm.lwrite"] = 1
        number = expression.value if opcode.name.endswith("@") else 0
        if opcode.reduction:
            number = REDUCTION_CODES[opcode.reduction]
            dmode, ext, round_out = words.L1BM_PRECISIONS[opcode.precision]
            fields["l1bm.rmode"], fields["l1bm.dmode"] = 1, dmode
            fields["l1bm.ext"] = ext or bool(source.convert)
            fields["l1bm.round_out"] = round_out or opcode.rounds
        fields["l1bm.mabadr"] = fields["l1bm.opcode"] = number

    def l2bm(self, expression: Expression) -> None:
        opcode, row, fields = expression.opcode, expression.opcode.row, self.fields
        (source,), (destination,) = expression.inputs, expression.outputs
        outward = source.place == "b"
        near, far = (source, destination) if outward else (destination, source)
        self.address(["l2bm.ladr"], far, outward, CHUNK)
        if row["agent"] == "DARS":
            fields["l2bm.darsend"] = 1
            fields |= self.layout.spread(near.address << 2 | (far.l2b or 0), words.DAR_FIELDS)
            return
        self.address(["l1bm.gadr"], near, not outward, words.L1BM_BLOCK)
        fields["l1bm.gwrite"], fields["l2bm.lwrite"] = int(row["gwrite"]), int(row["lwrite"])
        fields["l2bm.bdmode"] = int(row["bdmode"], 2)
        fields["l2bm.l1adr"], fields["l2bm.immode"] = expression.l1bs
        if row["agent"] == "UP":  # a plain move is a 64-bit bor
            fields["l2bm.dmode"] = PRECISION_CODES[opcode.precision or "l"]
            fields["l2bm.opcode"] = REDUCTION_CODES[opcode.reduction or "bor"]

    def move(self, move: Move) -> None:
        if not move.moves:
            return
        self.opcode = opcode = move.opcode
        fields, (far, near) = self.fields, move.sides
        fields |= {
            "valid": 1,
            "mmode": int(opcode.row["mmode"], 2),
            "tmode": int(opcode.row["tmode"], 2),
            "destid": _unit_id(move.destination),
            "srcid": _unit_id(move.source),
            "nw": move.size // CHUNK,
            "priority": move.priority,
        }
        self.tag("mvid", move.tag)
        self.address(["adrb"], near, move.inward, CHUNK)
        if far.place == "di":
            fields["indirect"], fields["adra"] = 1, move.run * PLACES["di"].size + far.address
        else:
            self.address(["adra"], far, not move.inward, CHUNK)
        if opcode.reduction:
            top, fields["srcid"] = divmod(REDUCTION_CODES[opcode.reduction], 8)
            fields["destid"] += top
            fields["dmode"] = PRECISION_CODES[opcode.precision]


_UNITS: dict[str, Callable[[_Encoder, Expression], None]] = {
    ALU: _Encoder.alu,
    MAU: _Encoder.mau,
    MWRITE: _Encoder.mwrite,
    MREAD: _Encoder.mread,
    EMIT: _Encoder.emit,
    COLLECT: _Encoder.collect,
    L2BM: _Encoder.l2bm,
    arch.DARW: lambda encoder, _: encoder.fields.update({"l2bm.darwrite": 1}),
    arch.NOP: lambda encoder, _: encoder.fields.update(ll=words.LL_NOP),
    arch.NOFORWARD: lambda encoder, _: encoder.fields.update(ll=words.LL_NOFORWARD),
    arch.WAIT: lambda encoder, wait: encoder.tag("wd", wait.value),
}


def _unit_id(operand: Operand) -> int:
    return L2BS_PER_GROUP * (operand.group or 0) + (operand.l2b or 0)
