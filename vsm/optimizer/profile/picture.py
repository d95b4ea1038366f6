"""A timeline as an SVG picture, for a notebook. Its size does not grow with the program."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

from vsm import arch
from vsm.optimizer.profile.summary import share
from vsm.optimizer.profile.timeline import STALLS, Span, Timeline
from vsm.text import markup
from vsm.text.diagnostics import counted

# In pixels: the names of the tracks, their bars, and their shares.
_LEFT, _WIDTH, _RIGHT = 84, 760, 48
_ROW, _BAR, _AXIS, _CHARACTER = 18, 14, 22, 6.2
# A track with many bars, or with more than a few that are under a pixel wide, would look fuller
# than it is. It shows how busy it is in each of _COLUMNS.
_MANY, _FEW, _COLUMNS = 150, 20, 190
_L2BM = f"{arch.PLACES['c'].title} "  # how the name of such a memory starts
_STALL, _UNIT, _MEMORY = "#d9534f", "#3b7dd8", "#2e9160"  # legible on light and on dark


def _text(x: float, y: float, text: str, anchor: str = "end", colour: str = "currentColor") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}" pointer-events="none">{markup.text(text)}</text>'


def _box(x: float, width: float, height: float, tip: str) -> str:
    place = f'x="{_LEFT + x:.1f}" y="{_BAR - height:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f"<rect {place}><title>{markup.text(tip)}</title></rect>"


def _bars(spans: Sequence[Span], scale: float, word: int) -> Iterator[str]:
    """A bar that is too short for its name has this word of it."""
    for span in spans:
        x, width = span.start * scale, (span.end - span.start) * scale
        lines = f"lines {span.line}-{span.last_line}"
        tip = f"{span.name}, {lines if span.last_line != span.line else f'line {span.line}'}"
        tip += f", for the MV on line {span.mv_line}" * (span.mv_line not in (None, span.line))
        tip += f": {counted(span.end - span.start, 'cycle')} from cycle {span.start:,}"
        yield _box(x, max(width - 0.7, 0.7), _BAR, tip)  # a gap parts neighbours
        names = span.name, span.name.split()[word]
        if name := next((each for each in names if len(each) * _CHARACTER + 4 < width), ""):
            yield _text(_LEFT + x + width / 2, _BAR - 3.5, name, "middle", "#fff")


def _columns(spans: Iterable[Span], end: int) -> Iterator[str]:
    """The height of each is the share of its time that the spans take."""
    # In units of 1 / _COLUMNS cycles, a column is `end` long.
    filled = [0] * _COLUMNS
    for span in spans:
        start, stop = span.start * _COLUMNS, span.end * _COLUMNS
        for column in range(start // end, -(-stop // end)):
            filled[column] += min(stop, (column + 1) * end) - max(start, column * end)
    first = 0
    for percent, run in groupby(-(-100 * each // end) for each in filled):
        count = sum(1 for _ in run)
        if percent:
            cycles = f"{first * end // _COLUMNS:,} to {(first + count) * end // _COLUMNS:,}"
            x, width = (each * _WIDTH / _COLUMNS for each in (first, count))
            yield _box(x, width, max(_BAR * percent / 100, 0.7), f"{percent}% of cycles {cycles}")
        first += count


def _track(timeline: Timeline, name: str, cycles: int) -> Iterator[str]:
    yield _text(_LEFT - 6, _BAR - 3.5, name)
    yield f'<rect x="{_LEFT}" width="{_WIDTH}" height="{_BAR}" fill="#888" opacity=".13"/>'
    spans = timeline.spans(name)
    first, scale = list(islice(spans, _MANY + 1)), _WIDTH / timeline.end
    if len(first) <= min(_MANY, max(_FEW, cycles * scale)):
        yield from _bars(first, scale, -1 if name == STALLS else 0)
    else:
        yield from _columns(chain(first, spans), timeline.end)
    yield _text(_LEFT + _WIDTH + _RIGHT - 10, _BAR - 3.5, share(cycles, timeline))


def _axis(end: int, height: int) -> Iterator[str]:
    distances = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
    yield _text(_LEFT - 12, height + 14, "cycle")
    for cycle in range(0, end + 1, next(each for each in distances if end <= 8 * each)):
        x = _LEFT + cycle * _WIDTH / end
        yield f'<path d="M{x:.1f} 0v{height + 2}" stroke="#888" opacity=".4"/>'
        yield _text(x, height + 14, f"{cycle:,}", "middle")


def picture(timeline: Timeline) -> str:
    """Without empty tracks, and without the eight L2BMs unless one is the busiest memory."""
    stalled = sum(each.cycles for each in timeline.stalls)
    tracks = {name: n for name, n in ({STALLS: stalled} | timeline.busy).items() if n}
    memories = [name for name in tracks if name not in (STALLS, *arch.WORKING_UNITS)]
    if not max(memories, key=tracks.__getitem__, default="").startswith(_L2BM):
        tracks = {name: n for name, n in tracks.items() if not name.startswith(_L2BM)}
    if not tracks:
        return ""
    width, height = _LEFT + _WIDTH + _RIGHT, _ROW * len(tracks)
    parts = list(_axis(timeline.end, height))
    for row, (name, cycles) in enumerate(tracks.items()):
        colour = _STALL if name == STALLS else _UNIT if name in arch.WORKING_UNITS else _MEMORY
        group = f'<g transform="translate(0 {_ROW * row})" fill="{colour}">'
        parts += group, *_track(timeline, name, cycles), "</g>"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height + _AXIS}" '
        f'role="img" aria-label="timeline" style="display:block;width:100%;max-width:{width}px;'
        f'font:10px monospace">{"".join(parts)}</svg>'
    )
