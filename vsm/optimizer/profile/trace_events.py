"""A timeline in Chrome's trace event format, which Perfetto opens. docs/formats.md describes it."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from vsm import arch
from vsm.arch.chip import CLOCK_HZ
from vsm.optimizer.profile.timeline import STALLS, Span, Timeline
from vsm.text.clock import Tick
from vsm.text.diagnostics import printable
from vsm.text.source import code_of

VERSION = 1
_PES, _MEMORIES = 1, 2  # the viewer's processes
_BATCH = 4096  # events in a chunk of text


def _nanoseconds(cycles: int) -> int:
    """Viewers count in these. Rounding a start and a length apart would make neighbours overlap."""
    return round(cycles * 1e9 / CLOCK_HZ)


def _label(kind: str, process: int, thread: int, **arguments: object) -> dict[str, Any]:
    return {"ph": "M", "name": kind, "pid": process, "tid": thread, "args": arguments}


def _events(timeline: Timeline, tick: Tick | None) -> Iterator[dict[str, Any]]:
    @lru_cache(maxsize=1 << 10)
    def code(line: int) -> str:
        return printable(code_of(timeline.source.line(line)).strip())

    def event(span: Span, process: int, thread: int) -> dict[str, Any]:
        arguments = {"line": span.line, "source": code(span.line)}
        arguments |= {"cycle": span.start, "cycles": span.end - span.start}
        if span.last_line != span.line:
            arguments["last_line"] = span.last_line
        if span.tag:
            arguments["tag"] = f"i{span.tag:02x}"
        if span.mv_line:
            arguments |= {"mv_line": span.mv_line, "mv_source": code(span.mv_line)}
        start, end = _nanoseconds(span.start), _nanoseconds(span.end)
        place = {"pid": process, "tid": thread, "ts": start / 1000, "dur": (end - start) / 1000}
        return {"ph": "X", "name": span.name, **place, "args": arguments}

    yield _label("process_name", _PES, 0, name="PEs")
    yield _label("process_name", _MEMORIES, 0, name="MVs")
    tracks = STALLS, *timeline.busy
    for number, track in enumerate(tracks):
        if tick:
            tick(number, len(tracks))
        process = _PES if track == STALLS or track in arch.WORKING_UNITS else _MEMORIES
        thread = _MEMORIES + 1 + number  # one with the number of a process is its main thread
        yield _label("thread_name", process, thread, name=track)
        yield _label("thread_sort_index", process, thread, sort_index=number)
        yield from (event(span, process, thread) for span in timeline.spans(track))


def trace_events(timeline: Timeline, tick: Tick | None = None) -> Iterator[str]:
    """The text of the file, in chunks."""
    about = {"format": "vsm timeline", "version": VERSION, "file": printable(timeline.source.name)}
    about |= {"cycles": timeline.end, "clock_hz": CLOCK_HZ}
    yield f'{{"displayTimeUnit":"ns","otherData":{json.dumps(about)},"traceEvents":['
    encode, events = json.JSONEncoder(separators=(",", ":")).encode, _events(timeline, tick)
    separator = "\n"
    while batch := list(islice(events, _BATCH)):
        yield separator + ",\n".join(map(encode, batch))
        separator = ",\n"
    yield "\n]}\n"
