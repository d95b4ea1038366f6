"""The trace as a page. That of a wrong answer opens on what `vsm why` finds, and follows its PEs.

`data` packs a trace for page.js, which page.html holds together with page.css.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from html import escape
from importlib.resources import files
from itertools import chain, zip_longest

from vsm.arch import FORWARDS
from vsm.arch.chip import LEVELS, Location
from vsm.debug.causes import answer
from vsm.debug.causes.explanation import Explanation
from vsm.debug.causes.table import RowLimits
from vsm.debug.job import Job
from vsm.debug.page.data import page_data
from vsm.debug.tracing import formats
from vsm.debug.tracing.tracer import FIRST_PE, Trace, chosen_pes
from vsm.syntax.datalines import parse_location
from vsm.tensors import arguments
from vsm.text.clock import Tick
from vsm.text.diagnostics import Problem
from vsm.text.output import write_file
from vsm.text.progress import progress
from vsm.text.source import Path, encode

_ROWS = RowLimits(200, advice="`vsm why --all` shows them")
# Unasked, the page follows no more PEs than these, nor more than are recorded in about a second.
_MOST_PES, _RECORDS = 64, 6000


def _behind(explanation: Explanation) -> list[tuple[int, ...]]:
    """The first PE of each row, then the second, and so on; and the rest of the first one's MAB."""
    rows = sorted(
        explanation.rows, key=lambda row: row.unit not in FORWARDS
    )  # the page opens there
    names = filter(None, chain(*zip_longest(*(row.at for row in rows))))
    found = [tuple(k or 0 for k in parse_location(name)) for name in names] or [FIRST_PE]
    mab = chosen_pes([(*found[0][: len(LEVELS) - 1], None)])
    return list(dict.fromkeys([*found, *mab]))


class Page:
    """Raises Problem for a range that holds no statement."""

    def __init__(
        self,
        job: Job,
        locations: Sequence[Location],
        steps: range | None,
        lines: range | None,
        tick: Tick | None = None,
    ) -> None:
        self.explanation = Explanation()
        with suppress(Problem):  # no value is checked
            self.explanation = answer.of_run(job, "", _ROWS, tick, asked=False)
        pes = chosen_pes(locations) if locations else _behind(self.explanation)
        # Text has no links to follow into further PEs.
        self.trace = self.as_text = Trace(job, pes if locations else pes[:1], steps, lines, tick)
        if not locations and (fit := _RECORDS // max(self.as_text.records, 1)) > 1:
            self.trace = Trace(job, sorted(pes[: min(fit, _MOST_PES)]), steps, lines, tick)

    def html(self, dtype: str) -> Iterator[str]:
        """Runs the job. `dtype` is for values that have none."""
        folder = files(__package__)
        text = folder.joinpath("page.html").read_text(encoding="utf-8")
        for name in "page.css", "page.js":
            text = text.replace(f"/* {name} */", folder.joinpath(name).read_text(encoding="utf-8"))
        head, tail = text.split("TRACE_DATA")
        data = json.dumps(page_data(self.trace, self.explanation, dtype), separators=(",", ":"))
        # With no `<` left, no text of the user's can end the script element.
        yield from (head, data.replace("<", "\\u003c"), tail)


class TracePage:
    """What each unit read and wrote in each cycle. A notebook shows it as the interactive page."""

    def __init__(self, page: Page) -> None:
        self._trace = page.as_text
        self._html = "".join(page.html(page.trace.job.dtype))

    @property
    def html(self) -> str:
        """The page as one HTML document that loads nothing else."""
        return self._html

    def save(self, path: Path) -> None:
        """Writes `html` to a file."""
        write_file(path, [encode(self._html)])

    def __str__(self) -> str:
        """The trace as `vsm trace` prints it."""
        return "".join(formats.text(self._trace, self._trace.job.dtype))

    def __repr__(self) -> str:
        return f"<TracePage of {self._trace.job.main.source.name}>"

    def _repr_html_(self) -> str:
        # The sandbox keeps the page's script and styles apart from the notebook's.
        frame = 'sandbox="allow-scripts" style="width:100%;height:560px;border:1px solid #8884"'
        return f'<iframe title="vsm trace" {frame} srcdoc="{escape(self._html)}"></iframe>'


def page_of(
    job: Job, pes: str | Sequence[str], steps: range | None = None, lines: range | None = None
) -> TracePage:
    try:
        texts = pes.split(",") if isinstance(pes, str) else pes
        locations = [parse_location(arguments.text("pes", each)) for each in texts]
    except Problem as problem:
        raise ValueError(f"`pes`: {problem.message}") from None
    try:
        with progress("tracing") as tick:
            return TracePage(Page(job, locations, steps, lines, tick))
    except Problem as problem:
        raise ValueError(problem.message) from None
