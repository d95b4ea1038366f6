"""Standings as a table with notes, as rows for CSV, as JSON and as one HTML page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from vsm.judge.verdict import ACCEPTED
from vsm.problems.standings import Row, Standings, Submission
from vsm.problems.submissions import SKIPPED
from vsm.text.markup import text

JSON_FORMAT = 1
_TOTALS = ("rank", "name", "solved", "to par", "bytes")
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Standings</title>
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { margin: 2em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: right; white-space: nowrap }
tr { border-bottom: 1px solid #8884 }
tr > :nth-child(2) { text-align: left; unicode-bidi: isolate }
.par { background: #2a24 } .under { background: #2a28; font-weight: bold } .failed { color: #d33 }
</style>
<h1>Standings</h1>
<p>Ranked by problems solved, then by lines over par, then by bytes. Green is at or under par.</p>
"""


def _cell(best: Submission | None) -> str:
    if best is None:
        return "-"
    mark = f" [{best.same_code}]" * bool(best.same_code)
    return f"{best.score if best.status == ACCEPTED else best.status}{mark}"


def _totals(row: Row) -> list[object]:
    over_par = f"{row.over_par:+}" if row.over_par else "0" * bool(row.solved)
    return [row.rank, row.person, row.solved, over_par, row.bytes]


def table(standings: Standings) -> tuple[list[str], list[list[object]]]:
    """The header and the rows, of which the first has the pars."""
    problems = standings.problems
    pars: list[object] = ["", "(par)", "", "", "", *(problem.par for problem in problems)]
    rows = [
        _totals(row) + [_cell(row.best.get(problem.name)) for problem in problems]
        for row in standings.rows
    ]
    return [*_TOTALS, *(problem.name for problem in problems)], [pars, *rows]


def _remarks(submissions: Iterable[Submission]) -> Iterator[str]:
    for each in submissions:
        if each.status not in (ACCEPTED, SKIPPED):
            yield f"{each.file}: {each.status}: {each.message}"
        yield from (f"{each.file}: warning: {warning}" for warning in each.warnings)


def notes(standings: Standings) -> dict[str, list[str]]:
    """Lines under their headings."""
    groups = defaultdict(list)
    for each in standings.submissions:
        if each.same_code:
            groups[each.same_code].append(each.file)
    found = {
        "Entries that are not accepted, or have warnings": list(_remarks(standings.submissions)),
        "The same machine code": [f"[{k}] {', '.join(groups[k])}" for k in sorted(groups)],
    }
    return {heading: lines for heading, lines in found.items() if lines}


def csv_rows(standings: Standings) -> Iterator[list[object]]:
    """A header, then a row for each person."""
    names = [problem.name for problem in standings.problems]
    columns = (f"{name} {part}" for name in names for part in ("score", "status", "same code"))
    yield [*_TOTALS, *columns, "notes"]
    for row in standings.rows:
        cells: list[object] = [*row[: len(_TOTALS)]]
        for best in map(row.best.get, names):
            score = best.score if best and best.status == ACCEPTED else None
            cells += [score, best and best.status, best and best.same_code]
        own = (each for each in standings.submissions if each.person == row.person)
        yield [*cells, "; ".join(_remarks(own))]


def as_json(standings: Standings) -> dict[str, Any]:
    return {
        "format": JSON_FORMAT,
        "problems": [{"name": x.name, "title": x.title, "par": x.par} for x in standings.problems],
        "people": [
            {
                **row._asdict(),
                "best": {k: each.file for k, each in row.best.items() if each.status == ACCEPTED},
            }
            for row in standings.rows
        ],
        "submissions": [each._asdict() for each in standings.submissions],
    }


def _shade(best: Submission | None, par: int) -> str:
    if best is None or best.status != ACCEPTED:
        return "failed" * bool(best)
    return "par" if best.score == par else "under" * ((best.score or 0) < par)


def html(standings: Standings) -> Iterator[str]:
    """It loads nothing and has no script. Every name passes through `text`."""
    header, rows = table(standings)
    yield _PAGE
    yield f"<table>\n<tr>{''.join(f'<th>{text(name)}</th>' for name in header)}</tr>\n"
    for best, cells in zip([{}, *(row.best for row in standings.rows)], rows, strict=True):
        shades = [""] * len(_TOTALS) + [_shade(best.get(x.name), x.par) for x in standings.problems]
        starts = (f'<td class="{shade}">' if shade else "<td>" for shade in shades)
        pairs = zip(starts, cells, strict=True)
        yield f"<tr>{''.join(f'{start}{text(cell)}</td>' for start, cell in pairs)}</tr>\n"
    yield "</table>\n"
    for heading, lines in notes(standings).items():
        items = "".join(f"<li>{text(line)}</li>\n" for line in lines)
        yield f"<h2>{heading}</h2>\n<ul>\n{items}</ul>\n"
    yield "</html>\n"
