"""One operand: its spelling and ranges (SDM 3.6.1), whatever expression it stands in."""

from vsm.arch import LENGTHS, PLACES, PREFIXES, Place
from vsm.arch.caches import statement_cache
from vsm.arch.chip import BUS_WORDS, CYCLES, GROUPS, L2BS_PER_GROUP, PES
from vsm.arch.statements import FIXED_ENTRIES, Mask, Operand, named, strided
from vsm.syntax.grammar import Addresses, OperandParts, Token, parse
from vsm.syntax.hints import MASKS, malformed_advice, unknown_operand
from vsm.syntax.lalr import Unexpected
from vsm.text.diagnostics import At, Problem, counted, quoted, suggestion

_BANKS = ("grf", "lm")  # the kinds with an address for each cycle
_ADDRESSED = (*_BANKS, "flags", "l1bm", "l2bm", "dar", "pdm", "dram")
_RANGE_RULES = {"grf": "S8", "lm": "S8", "flags": "S15", "matrix": "S18", "l1bm": "S21"}


def parse_operand(word: Token) -> Operand:
    try:
        return Operand._make((*_operand(word.text)[:-1], word.span))
    except Problem:
        with At(word.span):  # entered only now, since this runs for every operand
            raise


def split_place(name: str) -> tuple[Place, int]:
    """The place and the length in words that a name such as `llm` stands for."""
    bare = name if name in PLACES else name.lstrip("l")
    place, length = PLACES[bare], LENGTHS[name.removesuffix(bare)]
    if length not in place.lengths:
        valid = " or ".join(f"`${PREFIXES[each]}{bare}`" for each in place.lengths)
        code = "S14" if place.kind == "base" else "S2"
        raise Problem(code, f"there is no `${name}`", help=f"{place.title} is written {valid}")
    return place, length


def check_range(place: Place, address: int) -> None:
    if address >= place.size:
        unit = " (addresses count 32-bit words)" if place.kind in _BANKS else ""
        message = f"address {address} is outside {place.title}, which ends at {place.size - 1}"
        raise Problem(_RANGE_RULES.get(place.kind, "S30"), message + unit)


def check_plain(operand: Operand, subject: str) -> None:
    if operand.negate or operand.convert:
        raise Problem("S28", f"{subject} takes no `-`, `e` or `r`", operand.span)


def check_alignment(operand: Operand, multiple: int) -> None:
    """For the block memories, whose alignment depends on the instruction."""
    extra = operand.address % multiple
    if extra:
        place, below = PLACES[operand.place], operand.address - extra
        raise Problem(
            _RANGE_RULES.get(place.kind, "S30"),
            f"this {place.title} address must be a multiple of {multiple}",
            operand.span,
            help=f"the nearest are {below} and {below + multiple}",
        )


@statement_cache(1 << 14)
def _operand(text: str) -> Operand:
    try:
        found: OperandParts = parse(text, "operand")
    except Unexpected as error:
        raise _malformed(text, error.column) from None
    if found.place[0] == "%":  # its length is not known yet, so its mask needs no suffix
        return named(found.place, BUS_WORDS)._replace(
            negate=bool(found.negate),
            convert=str(found.convert or ""),
            mask=found.write_mask and found.write_mask[0],
        )
    place, length = split_place(found.place[1:])
    _check_modifiers(place, found)
    addresses, stride = _addresses(place, length, found)
    group, l2b = found.position or (None, None)
    if (group or 0) >= GROUPS or (l2b or 0) >= L2BS_PER_GROUP:
        raise Problem("S31", "groups are 0 to 3, and the L2Bs of a group are 0 and 1")
    mask, suffix = found.write_mask or (None, None)
    indexing = addresses, stride, bool(found.indirect), found.offset
    modifiers = bool(found.negate), found.convert or "", mask
    width = 4 if place.kind == "t" else length
    operand = Operand(place.name, width, *indexing, *modifiers, group, l2b)
    if not mask:
        return operand
    caveats = _check_mask_width(operand, length, mask, suffix or "")
    return operand._replace(caveats=caveats + entry_caveats(text, mask))


def entry_caveats(token: str, mask: Mask | None) -> tuple[str, ...]:
    return ("fixed entry",) * bool(mask and not mask.variable and "imr" in token)


def _malformed(text: str, column: int) -> Problem:
    if column <= text.startswith("-"):
        return unknown_operand(text)
    if text[column - 1 : column + 1] == "]v":
        return Problem("S10", "a list of addresses takes no `v`")
    if text[column - 1] == "/" and text.count("/") == 1:
        return Problem("S3", f"malformed write mask in {quoted(text)}", help=MASKS)
    if column == len(text):
        advice = "an operand holds no blanks, not even in a list"
        return Problem("S3", f"the operand {quoted(text)} is incomplete", help=advice)
    names = [f"${place.name}" for place in PLACES.values() if not place.size]
    advice = "operands are separated by blanks, not commas" if text[column] == "," else ""
    message = f"unexpected {quoted(text[column:])} after {quoted(text[:column])}"
    return Problem("S3", message, help=advice or malformed_advice(text) or suggestion(text, names))


def _check_modifiers(place: Place, found: OperandParts) -> None:
    if found.indirect and place.name != "m":
        raise Problem("S12", "only LM0 can be indexed by T")
    if found.offset is not None:
        if place.kind != "lm" or found.indirect:
            raise Problem("S12", "`j` applies to LM0 and LM1 only, and not together with `t`")
        if found.offset >= PES:
            raise Problem("S13", f"`j` takes a PE number from 0 to 3, not {found.offset}")
    if found.position == (None, None):
        raise Problem("S3", "`@` needs a group or `.` and an L2B after it")
    if found.position and place.kind not in ("l2bm", "pdm", "dram"):
        raise Problem("S3", f"{place.title} takes no `@`")
    if found.write_mask and place.kind not in (*_BANKS, "t", "base", "flags"):
        raise Problem("S3", f"`{found.place}` takes no write mask")


def _addresses(
    place: Place, length: int, found: OperandParts
) -> tuple[tuple[int, ...], int | None]:
    given = found.addresses or (Addresses((0,), "fixed") if found.indirect else None)
    if given is None:
        if place.kind in _ADDRESSED:
            raise Problem("S2", f"`{found.place}` needs an address, as in `{found.place}0`")
        return (), 0
    if place.kind not in (*_ADDRESSED, "matrix"):
        raise Problem("S3", f"`{found.place}` takes no address")
    if place.kind == "flags" and not 0 < given.numbers[0] < FIXED_ENTRIES:
        raise Problem("S15", "only mask entries 1 to 15 can be written")
    for address in given.numbers:
        check_range(place, address)
    if place.kind not in _BANKS:
        if given.form != "fixed":
            advice = "the instruction itself sets how far each cycle advances"
            raise Problem("S3", f"{place.title} takes no `v` and no list", help=advice)
        return given.numbers, 0
    stride = (length if given.stride is None else given.stride) if given.form == "strided" else 0
    if any(number % length for number in (*given.numbers, stride)):
        message = f"addresses and strides of `{found.place}` are multiples of {length}"
        advice = f"they count 32-bit words, and this operand is {counted(length, 'word')} long"
        if place.name == "m" and given.numbers == (1,):
            advice += f"; the memory LM1 is `${PREFIXES[length]}n0`"
        raise Problem("S9", message, help=advice)
    if given.form != "listed":
        return strided(place.name, given.numbers[0], stride), stride
    if len(given.numbers) != CYCLES:
        advice = "more need another step" if len(given.numbers) > CYCLES else "one may be repeated"
        raise Problem("S10", "a list has four addresses, one for each cycle", help=advice)
    return given.numbers, None


def acknowledgement(operand: Operand, mask: Mask) -> str:
    """The suffix that must confirm a mask whose width differs from its output's length."""
    if operand.kind in ("t", "flags") or mask.wide == (operand.length == 4):
        return ""
    return "t" if mask.wide else "p"


def _check_mask_width(operand: Operand, length: int, mask: Mask, given: str) -> tuple[str, ...]:
    """Returns the caveats."""
    needed = acknowledgement(operand, mask)
    if given == needed:
        return ()
    if not needed:
        return ("needless suffix",)
    width, change = (4, "drop `ll` from") if mask.wide else (2, "add `ll` to")
    raise Problem(
        "S17",
        f"the mask covers {width} words but the output is {counted(length, 'word')} long",
        help=f"{change} the mask, or confirm the mismatch with the suffix `{needed}`",
    )
