"""Fills the generated parts of the docs from isa/ and the code: `python docs/generate.py`.

A part stands between `<!-- generated: NAME ARGUMENT... -->` and `<!-- end -->`.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

import vsm
from vsm import arch
from vsm.assembler import machinecode
from vsm.optimizer.selection.rules import RULES
from vsm.syntax import manual
from vsm.text import limits

DOCS = Path(__file__).resolve().parent
PART = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)

# For each table of isa/, the columns that the docs show between the syntax and the summary.
_COLUMNS = {
    "l1bm": {"rate": "Long words a cycle"},
    "l2bm": {"source_rate": "Source rate", "destination_rate": "Output rate"},
    "mv": {"rate": "Rate"},
    "operands": {"title": "Names"},
}
_AGENTS = {
    "UP": "L1BM to L2BM",
    "DOWN": "L2BM to L1BM",
    "CAST": "`l2bmi`",
    "EMIT": "L1BM to PE",
    "COLLECT": "PE to L1BM",
    "PE": "any unit",
    "MV": "MV",
}
# What each limit bounds, and the code that reports it.
_LIMITS = {
    "FILE_BYTES": ("Size of a file, also once unpacked", "L1"),
    "LINES": ("Lines of a file", "L1"),
    "DATA_LINE_CHARACTERS": ("Characters of any line", "L2"),
    "STATEMENT_CHARACTERS": ("Characters of a PE or MV statement, without its comment", "L2"),
    "NUMBER_DIGITS": ("Digits of an address, count or integer literal", "L2"),
    "WORDS": ("PE and MV words of a program", "L3"),
    "DUMP_LINES": ("Lines that the `d get` statements of a program print", "L4"),
    "ERRORS": ("Errors reported for one file", "L5"),
    "DRAM_BYTES": ("DRAM that a run writes to, or reads under `--dirty`, in whole pages", "L6"),
    "TRACE_RECORDS": ("Records of a trace", "L7"),
    "TENSOR_ELEMENTS": ("Elements of a tensor, and words of one `Machine.get` or `set`", ""),
    "SUBMISSION_BYTES": ("Size of a solution in a ranking (`--size-limit`)", "L1"),
    "SUBMISSION_SECONDS": ("Seconds for a solution in a ranking (`--time-limit`)", ""),
    "HUNG_SECONDS": ("Seconds past its time limit for a worker of `--jobs N`, times N", ""),
    "CLUSTER_SECONDS": ("Seconds that a ranking waits on a Dask cluster without workers", "T1"),
}
_RACE = "linc $lm0v $lr0v\nlinc $lr0v $ls0v\n"
_LISTED = "linc $lr0v $ln8v; l1bmm@0 $lr0v $lb4\nnop/2\nmvb/n64i01 $d16 $lc0\n"


def _grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    escaped = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def _fenced(text: str, language: str = "vsm") -> str:
    return "\n".join([f"```{language}", text.strip("\n"), "```"])


def _link(code: str, page: str) -> str:
    return f"[{code}]({page}#{code.lower()})" if code else ""


def table(name: str) -> str:
    columns, flagged = _COLUMNS.get(name, {}), name == "alu"
    return _grid(
        ["Syntax", *columns.values(), "Meaning", *["Flag is 1 where"] * flagged],
        (
            [f"`{manual.TABLES[name].syntax(row)}`", *map(row.get, columns), row["summary"]]
            + ([manual.flag_text(row)] if flagged else [])
            for row in manual.rows(name)
        ),
    )


def example(name: str, *key: str) -> str:
    return _fenced(manual.examples()[name][" ".join(key)])


def hazards() -> str:
    def cells(row: arch.Row) -> list[str]:
        distance = int(row["distance"])
        per_cycle = row["kind"] == "race"
        return [
            _link(row["code"], "../errors.md"),
            ", ".join(arch.PLACES[memory].title for memory in row["memories"].split()),
            _AGENTS[row["writer"]],
            ", ".join(_AGENTS[reader] for reader in row["readers"].split()),
            f"{distance} {'cycles' if per_cycle else 'steps'}",
            "any" if row["kind"] == "port" else "the same",
        ]

    header = ["Rule", "Memory", "Writer", "Reader", "Least distance", "Address"]
    return _grid(header, map(cells, arch.table("hazards")))


def titles(family: str) -> str:
    rules = [(code, rule) for code, rule in manual.rules().items() if code[0] == family]
    rows = ([_link(code, "../errors.md"), rule["title"]] for code, rule in rules)
    return _grid(["Rule", "Rejected"], rows)


def rules() -> str:
    parts = []
    for family, title in manual.FAMILIES.items():
        parts.append(f"## {title}")
        for page in (manual.rule_page(code) for code in manual.rules() if code[0] == family):
            text = re.sub(r"docs/([\w/]+\.md)", r"[\1](\1)", page.text)
            parts += f"### {page.name}", f"**{page.title}.**\n{text}"
            parts += (f"{caption}:\n\n{_fenced(source)}" for caption, source in page.examples)
    return "\n\n".join(parts)


def fields(name: str, *kinds: str) -> str:
    return _grid(
        ["Field", "Bits", *(f"Position in `{kind}`" for kind in kinds), "Idle", "Meaning"],
        (
            [f"`{row['name']}`", row["width"], *map(row.get, kinds), row["idle"], row["summary"]]
            for row in arch.table(name)
        ),
    )


def codes(name: str, *columns: str) -> str:
    """The bit patterns that the rows of a table put into fields."""
    rows = [row for row in manual.rows(name) if any(row[column] != "-" for column in columns)]
    return _grid(
        ["Syntax", *(f"`{column}`" for column in columns)],
        ([f"`{manual.TABLES[name].syntax(row)}`", *map(row.get, columns)] for row in rows),
    )


def bounds() -> str:
    values = {name: value for name, value in vars(limits).items() if name.isupper()}
    if values.keys() != _LIMITS.keys():
        raise KeyError(f"limits and descriptions differ: {values.keys() ^ _LIMITS.keys()}")
    shown = {
        name: f"{value >> 20:,} MiB" if name.endswith("BYTES") else f"{value:,.0f}"
        for name, value in values.items()
    }
    return _grid(
        ["What", "At most", "Code"],
        ([what, shown[name], _link(code, "errors.md")] for name, (what, code) in _LIMITS.items()),
    )


def diagnostic(form: str) -> str:
    (found,) = vsm.check(_RACE, name="race.vsm")
    text = json.dumps([found.to_dict()], indent=1) if form == "json" else str(found)
    return _fenced(text, form)


def listing() -> str:
    return _fenced("".join(machinecode.listing_lines(vsm.assemble(_LISTED))), "text")


@cache
def _kernel() -> vsm.Kernel:
    return vsm.compile(lambda x: (x * x + 1)[None], np.zeros(3 << 22, np.float32))


def stage(name: str) -> str:
    return _fenced(re.sub(r"(?m)^#.*\n", "", _kernel().stages[name].text), "text")


def block(lines: str) -> str:
    """The start of the kernel's block of arithmetic."""
    blocks = re.split(r"block \d+:\n", _kernel().stages["select"].text)[1:]
    found = next(each for each in blocks if "fvfma" in each).splitlines()
    return _fenced("\n".join(each.strip() for each in found[: int(lines)]), "text")


def selection() -> str:
    def cell(lines: Iterable[str]) -> str:
        return "<br>".join(f"`{line}`" for line in lines)

    def cells(name: str, statements: list[str]) -> list[str]:
        keep = ["LM1", "$lr0:8"]
        return [
            name,
            cell(statements),
            cell(vsm.optimize("\n".join(statements), keep=keep).splitlines()),
        ]

    rows = (cells(rule.name, rule.example.split(" / ")) for rule in RULES)
    return _grid(["Rule", "Example", "Optimised"], rows)


_PARTS: dict[str, Callable[..., str]] = {
    part.__name__: part
    for part in (
        table,
        example,
        hazards,
        titles,
        rules,
        fields,
        codes,
        bounds,
        diagnostic,
        listing,
        selection,
    )
} | {"stage": stage, "block": block}


def pages() -> list[Path]:
    own = [
        DOCS / f"{name}.md"
        for name in ("errors", "limits", "formats", "shortening-reference", "architecture")
    ]
    return own + sorted((DOCS / "isa").glob("*.md"))


def filled(text: str) -> str:
    def part(match: re.Match[str]) -> str:
        name, *arguments = match[2].split()
        return f"{match[1]}\n{_PARTS[name](*arguments)}\n\n{match[3]}"

    return PART.sub(part, text)


if __name__ == "__main__":
    for path in pages():
        path.write_text(filled(path.read_text("utf-8")), "utf-8", newline="\n")
