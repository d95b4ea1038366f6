"""Machine code into source that assembles to the same bits."""

from functools import lru_cache

from vsm.arch import COLLECT
from vsm.arch.statements import Expression, Mask, MaskSetting, Move, Operand, Step
from vsm.arch.transfers import l1bm_shape
from vsm.assembler.program import Program, listing_of, records
from vsm.encoding import words
from vsm.encoding.encode import encode
from vsm.encoding.words import Word
from vsm.syntax import printer
from vsm.syntax.parse import parse, setting_text
from vsm.text.diagnostics import AssemblyError, Problem
from vsm.text.source import Source


def disassemble(program: Program) -> str:
    """Source text for a program. Assembled in the same mode, it gives the same words.

    Raises `AssemblyError` for a hand-made word that no statement assembles to.
    """
    lines: list[str] = []
    in_force = MaskSetting()
    shape = None
    nops = 0
    for statement, word, line in records(program):
        if isinstance(statement, Step) and word == words.layout(word.kind if word else "j").pack(
            {}
        ):
            nops += statement.repeat
            continue
        lines += [printer.nop_text(nops)] if nops else []
        nops = 0
        if word is None or not isinstance(statement, Step | Move):
            lines.append(printer.statement_text(statement))
            continue
        spelling = _spelling(statement, word, shape)
        if spelling is None:
            advice = f"the nearest is `{printer.statement_text(statement)}`"
            problem = Problem("M3", "no statement assembles to this word", help=advice)
            raise AssemblyError(listing_of(program).source.diagnose(line, problem))
        setting, text = spelling
        if isinstance(statement, Step) and not statement.idle:
            if setting != in_force:
                lines.append(setting_text(in_force := setting))
            if COLLECT in statement.units and (statement.updates or shape is None):
                shape = l1bm_shape(statement.units[COLLECT])
        lines.append(text)
    lines += [printer.nop_text(nops)] if nops else []
    return "".join(line + "\n" for line in lines)


def _reshaped(expression: Expression, shape: tuple[int, int, int] | None) -> Expression:
    """The word does not hold the shape of a turnaround read; it is that of the last write."""
    if not expression.turnaround or shape is None:
        return expression
    streams, length, shift = shape
    opcode = printer.turnaround_opcode(streams)
    return expression._replace(opcode=opcode, inputs=(Operand("bi", length),), value=shift)


def _unmasked(expression: Expression) -> Expression:
    return expression._replace(outputs=tuple(o._replace(mask=None) for o in expression.outputs))


@lru_cache(maxsize=1 << 14)
def _spelling(
    statement: Step | Move, word: Word, shape: tuple[int, int, int] | None
) -> tuple[MaskSetting, str] | None:
    """A mask statement and a line that give exactly this word."""
    candidates = [(MaskSetting(), printer.statement_text(statement))]
    if isinstance(statement, Step):
        fields = words.layout(word.kind).unpack(word.bits)
        targets = frozenset(m for m, field in words.MASK_TARGETS.items() if fields[field])
        setting = MaskSetting(Mask(fields["mrc.imr"], bool(fields["mrc.wl"])), targets)
        shaped = tuple(_reshaped(each, shape) for each in statement.expressions)
        plain = tuple(map(_unmasked, shaped))
        candidates = [
            (MaskSetting(), printer.statement_text(Step(shaped))),
            (setting, printer.statement_text(Step(plain))),
            *candidates,
        ]
    for setting, text in candidates:
        listing, problems = parse(Source(f"{setting_text(setting)}\n{text}"))
        again = listing.statements[0] if listing.statements and not problems else None
        try:
            if isinstance(again, Step | Move) and _same(encode(again, word.kind), word):
                return setting, text
        except Problem:
            continue
    return None


def _same(ours: Word, theirs: Word) -> bool:
    if ours.kind != "j" or theirs.kind != "j":
        return ours == theirs
    # Later releases of the vendor's assembler clear whichever of these two is unused.
    layout = words.layout("j")
    fields = layout.unpack(ours.bits)
    unused = "l1bm.mabadr" if fields["l1bm.rmode"] else "l1bm.opcode"
    return theirs in (ours, layout.pack(fields | {unused: 0}))
