"""The tables and texts of isa/ as pages, for `vsm explain` and the generated docs."""

import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from vsm import arch
from vsm.arch import PLACES, PREFIXES, Opcode, Row
from vsm.arch.chip import CYCLES
from vsm.arch.formats import WIDTHS
from vsm.arch.statements import Mask, Operand, has_cycle
from vsm.syntax import hints, printer
from vsm.syntax.grammar import Token
from vsm.syntax.operands import parse_operand, split_place
from vsm.text.diagnostics import Problem, counted, suggestion

Pairs = tuple[tuple[str, str], ...]

FAMILIES = {
    "H": "Hazards between statements",
    "P": "What can share a step",
    "F": "Forwarding and turnaround",
    "S": "Single operands and statements",
    "T": "Files and text",
    "L": "Limits",
    "M": "Machine code",
    "R": "Faults at run time",
    "J": "Testcases and expectations",
    "W": "Warnings",
    "X": "Scheduling",
    "C": "Compiling",
}
_CHECK = "vsm check"
_LEVEL_NAMES = {"n": "group", "c": "L2B", "b": "L1B", "m": "MAB", "p": "PE"}
# Memories by the manual's names, such as `dram`.
_TITLES = {p.title.lower(): f"${PREFIXES[p.lengths[0]]}{p.name}" for p in reversed(PLACES.values())}


class Page(NamedTuple):
    name: str
    title: str
    text: str
    facts: Pairs = ()
    examples: Pairs = ()
    """Each is a caption and source text."""


@cache
def rules() -> dict[str, dict[str, str]]:
    """Every diagnostic code, from one file in isa/rules/ for each family.

    `command` (default: `vsm check`) reports exactly that code for a file that holds `rejected`, and
    nothing for one that holds `accepted`. `testcase` is the text of its testcase.vsm.
    """
    return tomllib.loads("\n".join(arch.read(f"rules/{letter}.toml") for letter in FAMILIES))


@cache
def examples() -> dict[str, dict[str, str]]:
    return tomllib.loads(arch.read("examples.toml"))


def is_warning(code: str) -> bool:
    return code[0] == "W" or rules()[code].get("severity") == "warning"


def rule_page(code: str) -> Page:
    rule = rules()[code]
    by = f" by `{rule['command']}`" if rule.get("command", _CHECK) != _CHECK else ""
    captions = {
        "testcase": "With this testcase.vsm",
        "rejected": ("Warned of" if is_warning(code) else "Rejected") + by,
        "accepted": "Accepted",
    }
    shown = tuple((caption, rule[key].strip()) for key, caption in captions.items() if key in rule)
    return Page(code, rule["title"], rule["text"].strip(), (), shown)


def _choice(letters: str) -> str:
    return letters if len(letters) == 1 else f"({'|'.join(letters)})"


def _alu_syntax(row: Row) -> str:
    head = "[u]" * (row["unsigned"] == "yes") + _choice(row["precisions"]).strip("-") + row["name"]
    inputs = ["LITERAL"] if row["name"].startswith("imm") else "xy"[: int(row["inputs"])]
    return " ".join([head + "/BITS" * (row["iselb"] == "bits"), *inputs, "OUTPUT..."])


def _mau_syntax(row: Row) -> str:
    head = _choice(row["precisions"]) + row["name"]
    if row["name"] == arch.MWRITE:
        return f"{head} INPUT $l(x|y)ROW"
    if row["name"] == arch.MREAD:
        return f"{head} $l(x|y)COLUMN OUTPUT..."
    names = {"M": "$l(x|y)", "a": "x" if row["mmode"] == "1" else "a"}
    inputs = " ".join(names.get(port, port) for port in row["ports"])
    return f"{head}{'[u|d]' * (row['passa'] == '0')}[r] {inputs} OUTPUT..."


def _l1bm_syntax(row: Row) -> str:
    suffix = {"l1bmd": "[+N|-N]"}.get(row["name"], "MAB" * row["name"].endswith("@"))
    head = row["name"] + suffix + "REDUCTION[r]" * (row["reduces"] == "yes")
    side = "$l[l]bA" if row["wide"] == "yes" else "$lbA"
    return f"{head} {side} OUTPUT..." if row["direction"] == "emit" else f"{head} INPUT {side}"


def _l2bm_syntax(row: Row) -> str:
    l1bs = {"optional": "[@SET]", "required": "@SET", "one": "@L1B", "none": ""}[row["set"]]
    operands = f"$l{row['source']}A $l{row['destination']}A"
    if row["agent"] == "DARS":
        operands = "$lcA@.L $darA"
    return f"{row['name']}{'REDUCTION' * (row['reduces'] == 'yes')}{l1bs} {operands}"


def _mv_syntax(row: Row) -> str:
    sides = (f"${'l' * (s[0] == 'c')}{s[0]}A{s[1:]}" for s in (row["source"], row["destination"]))
    return f"{row['name']}{'REDUCTION' * row['name'].startswith('mvr')}/nSIZE {' '.join(sides)}"


def _operand_syntax(row: Row) -> str:
    place = PLACES[row["name"]]
    address = {"t": "", "matrix": "[A]"}.get(place.kind, "A" * bool(place.size))
    return " ".join(f"${PREFIXES[length]}{place.name}{address}" for length in place.lengths)


class Table(NamedTuple):
    title: str
    syntax: Callable[[Row], str]
    apart: str = ""
    """The column that tells rows of one name apart."""


TABLES = {
    "alu": Table("ALU", _alu_syntax, "precisions"),
    "mau": Table("MAU", _mau_syntax),
    "l1bm": Table("L1BM", _l1bm_syntax, "direction"),
    "l2bm": Table("L2BM", _l2bm_syntax, "agent"),
    "mv": Table("MV", _mv_syntax, "form"),
    "control": Table("Control", lambda row: row["name"] + " TAG" * (row["name"] == arch.WAIT)),
    "statements": Table("Statement", lambda row: row["syntax"]),
    "operands": Table("Operand", _operand_syntax),
    "reductions": Table("Reduction", lambda row: _choice(row["precisions"]) + row["name"]),
}


def rows(table: str) -> list[Row]:
    """The rows that source text can name."""
    return [row for row in arch.table(table) if row.get("form") != "-"]


def example_key(table: str, row: Row) -> str:
    shared = sum(each["name"] == row["name"] for each in rows(table)) > 1
    return f"{row['name']} {row[TABLES[table].apart]}" if shared else row["name"]


def flag_text(row: Row) -> str:
    return next(each["summary"] for each in arch.table("flags") if each["name"] == row["flag"])


def _facts(table: str, row: Row) -> Iterator[tuple[str, str]]:
    syntax = TABLES[table].syntax(row)
    yield "Syntax", syntax
    if table == "alu":
        yield "Flag", "always 0" if row["flag"] == "never" else f"1 where {flag_text(row)}"
    if table == "alu" and row["flag"] != "never" and row["name"] != "passa":
        yield "Lanes", "those of the first long word only; the second long word of x passes through"
    if "[u|d]" in syntax:
        yield "u, d", "required for doubles, and only there: PEs 0 and 1, or 2 and 3, multiply"
    if "REDUCTION" in syntax:
        yield "REDUCTION", " ".join(map(TABLES["reductions"].syntax, rows("reductions")))
    if table == "reductions":
        yield "Follows", "l1bmr l1bmr4 l2bmr l2bmr2 mvr mvr2 mvr4"
        if row["name"] == "fadd":
            yield "See also", "vadd, which adds floats within a PE"
    if table == "l1bm":
        yield "Advances", f"{counted(int(row['rate']), 'long word')} a cycle with $lb"
    if table == "l2bm" and row["agent"] != "DARS":
        rates = row["source_rate"], row["destination_rate"]
        yield "Advances", "{} long words a cycle in the source, {} in the output".format(*rates)


def row_page(table: str, row: Row, more: Pairs = ()) -> Page:
    name, title = row["name"], TABLES[table].title
    if table == "operands":
        name, title = f"${PREFIXES[PLACES[name].lengths[0]]}{name}", row["title"]
    example = examples()[table][example_key(table, row)].strip()
    return Page(name, title, row["summary"], (*_facts(table, row), *more), (("Example", example),))


def _spelling(opcode: Opcode) -> Pairs:
    """What the letters around the row's name mean."""
    meanings = []
    if letter := opcode.precision:
        kind = "integers" if letter in "lis" else "pseudo-singles" if letter == "g" else "floats"
        meanings.append(f"{WIDTHS[letter]}-bit {kind}")
    if opcode.mnemonic[0] == "u":
        meanings.append("unsigned" if opcode.row["unsigned"] == "yes" else "u has no effect")
    if opcode.half:
        meanings.append(f"PEs {'0 and 1' if opcode.half == 'u' else '2 and 3'} multiply")
    if opcode.rounds:
        meanings.append("the result is rounded to the next lower precision")
    facts = [(opcode.mnemonic, "; ".join(meanings))] if meanings else []
    facts += [
        (r["name"], r["summary"]) for r in rows("reductions") if r["name"] == opcode.reduction
    ]
    return tuple(facts)


def _instruction_pages(word: str) -> list[Page]:
    """`word` is a mnemonic, with any suffix, or the bare name of a row."""
    name = re.sub(r"[/@+-].*|(?<=^l1bmd)[0-9]+", "", word)
    name = "mask" if re.fullmatch("maskl{0,2}[rstmnk]*", name) else name
    names = [name + "@"] if "@" in word and name + "@" in arch.OPCODES else [name, name + "@"]
    opcodes = [each for spelling in names for each in arch.OPCODES.get(spelling, ())]
    pages = []
    for table in TABLES:
        # As a mnemonic, `iadd` is the ALU's, and the reduction of that name would only confuse.
        if table == "operands" or (table == "reductions" and opcodes):
            continue
        for row in rows(table):
            opcode = next((each for each in opcodes if each.row is row), None)
            typed = table == "reductions" and name in (p + row["name"] for p in row["precisions"])
            if opcode or typed or row["name"] in names:
                pages.append(row_page(table, row, _spelling(opcode) if opcode else ()))
    return pages


def _mask_text(mask: Mask) -> str:
    if mask.variable:
        return f"written where the flags of entry {mask.entry} are 1"
    cycles = [str(cycle) for cycle in range(CYCLES) if has_cycle(mask.cycles, cycle)]
    if not cycles:
        return "written in no cycle"
    return f"written in cycle{'s' * (len(cycles) > 1)} {', '.join(cycles)}"


def _operand_facts(operand: Operand) -> Iterator[tuple[str, str]]:
    if operand.kind in ("grf", "lm"):
        starts = ", ".join(map(str, operand.addresses))
        size = counted(operand.length, "word")
        yield printer.operand_text(operand), f"{size} of 32 bits at {starts} in cycles 0 to 3"
    if operand.indirect:
        yield "t", "each PE adds the first long word of the cycle's slot of T to the address"
    if operand.offset is not None:
        yield f"j{operand.offset}", f"PEs 0 to {operand.offset} of each MAB use the next unit"
    if operand.negate:
        yield "-", "every element is negated"
    if operand.convert:
        change = "widened from" if operand.convert == "e" else "rounded to"
        yield operand.convert, f"the elements are {change} the next lower precision"
    if operand.mask:
        yield "/" + printer.mask_text(operand.mask), _mask_text(operand.mask)


def _location_text(location: str) -> str:
    parts = re.findall("([a-z])([0-9]+)", location)
    return " of ".join(f"{_LEVEL_NAMES[level]} {index}" for level, index in reversed(parts))


def _operand_pages(word: str) -> list[Page]:
    text = re.sub(r"^(-?)\$?", r"\1$", word)
    name = ""
    more: Pairs = ()
    if re.fullmatch(r"\$(ll)?imr[0-9]*", text):
        name = "omr"
    elif text[1:].lstrip("l") in PLACES or text[1:] in PLACES:  # no address is needed here
        with suppress(Problem, KeyError):
            name = split_place(text[1:])[0].name
    else:
        # A wrong value is shown with its place on the chip, as `d get` takes it.
        located = re.fullmatch(r"(\$l*[a-z]+[0-9]+)((?:[ncbmp][0-9]+)+)", text)
        text = located[1] if located else text
        with suppress(Problem):
            operand = parse_operand(Token(text, (0, len(text))))
            name, more = operand.place, tuple(_operand_facts(operand))
            more += ((located[2], _location_text(located[2])),) if located else ()
    return [row_page("operands", row, more) for row in rows("operands") if row["name"] == name]


def lookup(query: str) -> list[Page]:
    """The pages for a code, a mnemonic, an operand or a statement; none if it is unknown."""
    first, second, *_ = [*query.lower().split(), "", ""]
    if first.upper() in rules():
        return [rule_page(first.upper())]
    if debug := re.fullmatch("(?:d ?)?([gs]et)(?:b?[dfgh])?", f"{first} {second}".strip()):
        first = f"d {debug[1]}"
    first = _TITLES.get(first, first)
    pages = _instruction_pages(first) + _operand_pages(first)
    if first == "d":
        pages = _instruction_pages("d get") + _instruction_pages("d set") + pages
    return pages


def advice(query: str) -> str:
    """What to try in place of a query that `lookup` does not know, or nothing."""
    word = query.strip().lower()
    if code := re.fullmatch("([a-z])[0-9]+", word):
        known = [each for each in rules() if each[0] == code[1].upper()]
        if known:
            return f"the codes of this family are {known[0]} to {known[-1]}"
    if word.lstrip("-").startswith("$"):
        try:
            parse_operand(Token(word, (0, len(word))))
        except Problem as problem:
            return "; ".join(filter(None, [problem.message, problem.help]))
    names = [row["name"] for table in TABLES for row in rows(table)]
    return hints.opcode_advice(word) or suggestion(word, dict.fromkeys(names))


def contents() -> Iterator[tuple[str, list[str]]]:
    """Everything that can be looked up, under headings."""
    for table, (title, _, _) in TABLES.items():
        yield title, list(dict.fromkeys(row_page(table, row).name for row in rows(table)))
    for letter, title in FAMILIES.items():
        codes = [code for code in rules() if code[0] == letter]
        yield "Codes", [f"{codes[0]} to {codes[-1]}: {title}"]
