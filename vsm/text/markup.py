"""Small pieces of HTML for notebook views. All text passes through `text`."""

from collections.abc import Collection, Iterable, Sequence

from vsm.text.diagnostics import Diagnostic, printable

ROWS = 400  # a longer table would stall the notebook
_CELL = "text-align:left;white-space:pre;font-family:monospace;padding:1px 8px"
_MARKED = ";background:#d3303030;font-weight:bold"


def text(value: object) -> str:
    from html import escape  # its table of entities would slow every start

    return escape(printable(str(value)))


def table(
    caption: str,
    header: Sequence[object],
    rows: Sequence[Sequence[object]],
    marked: Collection[tuple[int, int]] = (),
) -> str:
    """`marked` holds the row and column of the cells to highlight."""
    head = "".join(f'<th style="{_CELL}">{text(cell)}</th>' for cell in header)
    body = "".join(
        "<tr>"
        + "".join(
            f'<td style="{_CELL}{_MARKED * ((y, x) in marked)}">{text(cell)}</td>'
            for x, cell in enumerate(row)
        )
        + "</tr>"
        for y, row in enumerate(rows[:ROWS])
    )
    more = f"<p>and {len(rows) - ROWS:,} more rows</p>" if len(rows) > ROWS else ""
    return f"<p><b>{text(caption)}</b></p><table><tr>{head}</tr>{body}</table>{more}"


def notes(diagnostics: Iterable[Diagnostic]) -> str:
    return "".join(each._repr_html_() for each in diagnostics)
