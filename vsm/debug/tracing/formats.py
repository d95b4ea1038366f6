"""A trace as text and as JSON Lines. `dtype` is for values that have none."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from vsm import arch
from vsm.arch.chip import location_name
from vsm.arch.statements import Move
from vsm.debug.job import Job
from vsm.debug.tracing.records import (
    DATA,
    FLAGS,
    HIDDEN,
    INITIAL,
    INPUT,
    Origin,
    Record,
    Share,
    Value,
    element,
    hex_text,
    values,
)
from vsm.debug.tracing.tracer import Trace
from vsm.judge.ranges import locations_text
from vsm.text.diagnostics import printable

_LISTED = 4  # origins of one value that the text names
_EXCERPT = 400  # characters of a source line


def source_text(job: Job, position: int) -> str:
    text = job.text(position)
    return printable(text if len(text) <= _EXCERPT else text[:_EXCERPT] + "...")


def place_text(access: Value) -> str:
    if access.address is None:
        return access.memory
    if access.memory in ("X", "Y"):
        return f"{access.memory} row {access.address}"
    more = f"+{access.total}" if access.total else ""
    return f"{access.memory}[{access.address}{more}]"


def trimmed(access: Value) -> Value:
    """Without the second long word of a register's bus if that is zero, as it mostly is."""
    whole_bus = access.memory[0] == "$" or access.memory in ("T", "turnaround", "nowhere")
    if not whole_bus or len(access.words) < 4 or any(access.words[2:]):
        return access
    shares = tuple(s._replace(stop=min(s.stop, 4)) for s in access.shares if s.start < 4)
    return access._replace(words=access.words[:2], shares=shares)


def _cut(access: Value) -> str:
    return " ..." * (2 * access.total > len(access.words))


def bits_text(access: Value) -> str:
    return hex_text(access.words) + _cut(access)


def value_text(access: Value, dtype: str) -> str:
    """The lanes. Those that a mask keeps whole are in parentheses."""
    dtype = access.dtype or dtype
    lanes = list(values(access.words, dtype, access.exponents))
    if access.enabled and lanes and element(dtype).width >= 16:
        halves = element(dtype).width // 16
        kept = ["1" not in access.enabled[k * halves : (k + 1) * halves] for k in range(len(lanes))]
        lanes = [f"({lane})" if old else lane for lane, old in zip(lanes, kept, strict=True)]
    return " ".join(lanes) + _cut(access) * bool(lanes)


@lru_cache(maxsize=1 << 8)
def _members_text(members: tuple[tuple[int, ...], ...]) -> str:
    return locations_text(np.array(members))


def note_text(access: Value) -> str:
    mask = ""
    if access.enabled:
        mask = f"mask {access.enabled}" if "1" in access.enabled else "masked off"
    across = f"across {_members_text(access.across)}" if access.across else ""
    return ", ".join(filter(None, [mask, access.note, across]))


def origin_text(job: Job, origin: Origin, reader: Record) -> str:
    if origin.kind in (INITIAL, INPUT):
        return "initial value" if origin.kind == INITIAL else "testcase input"
    where = job.where(origin.position)
    if origin.kind == DATA:
        return f"data on {where}"
    if origin.cycle is None:
        return f"{where} {origin.unit}"
    if origin.kind == HIDDEN:
        return f"{where} cycle {origin.cycle}, which has no {origin.unit}"
    other = any(a not in (b, None) for a, b in zip(origin.at, reader.at, strict=False))
    return f"{where} cycle {origin.cycle} {origin.unit}" + f" of {location_name(origin.at)}" * other


def part_text(access: Value, share: Share) -> str:
    """Which part of a value a share is, in the largest unit that fits all shares."""
    if len(access.shares) == 1:
        return ""
    units = ("long word", 4), ("word", 2), ("half word", 1)
    name, size = next(u for u in units if all(s.stop % u[1] == 0 for s in access.shares))
    first, last = share.start // size, share.stop // size - 1
    return f"{name} {first}: " if first == last else f"{name}s {first}-{last}: "


def has_more(access: Value, listed: int) -> bool:
    """Whether the value has origins beyond its first `listed` shares."""
    shares = access.shares[:listed]
    return bool(shares) and shares[-1].stop < max(4 * access.total, 2 * len(access.words))


def _access_line(job: Job, record: Record, access: Value, dtype: str) -> str:
    lanes = value_text(access, dtype)
    shown = [f"{access.dtype or dtype} {lanes}"] if lanes else []
    if not (lanes and access.total):  # a transfer is long enough without its bits
        shown.insert(0, bits_text(access))
    text = f"{access.operand:<12} {place_text(access):<11} {'  '.join(shown)}"
    if note := note_text(access):
        text += f"  [{note}]"
    origins = [
        part_text(access, share) + origin_text(job, share.origin, record)
        for share in access.shares[:_LISTED]
    ]
    origins += ["and more"] * has_more(access, _LISTED)
    return text + f"  <- {'; '.join(origins)}" * bool(origins)


def text(trace: Trace, dtype: str = "") -> Iterator[str]:
    job = trace.job
    for position, records in trace:
        step = "MV before step" if isinstance(job.statements[position], Move) else "step"
        lines = [
            f"{step} {job.steps[position]}, {job.title(position)}: {source_text(job, position)}"
        ]
        for record in records:
            if not record.cycle:
                lines.append(f"  {record.unit} {location_name(record.at)}".rstrip())
            cycle = "" if record.cycle is None else f"c{record.cycle} "
            for verb, accesses in ("read ", record.reads), ("write", record.writes):
                lines += [
                    f"    {cycle}{verb} {_access_line(job, record, trimmed(access), dtype)}"
                    for access in accesses
                    # A product reads the same rows in every cycle.
                    if not (
                        record.cycle and record.unit == arch.MAU and access.memory in ("X", "Y")
                    )
                ]
        yield "\n".join(lines) + "\n"


def _position_json(job: Job, position: int) -> dict[str, Any]:
    name = job.source(position).name
    return {"file": name, "line": job.lines[position], "step": job.steps[position]}


def _share_json(job: Job, share: Share) -> dict[str, Any]:
    origin = share.origin
    found: dict[str, Any] = {"half_words": [share.start, share.stop], "kind": origin.kind}
    if origin.kind not in (INITIAL, INPUT):
        found |= _position_json(job, origin.position)
    if origin.unit:
        found |= {"unit": origin.unit, "cycle": origin.cycle, "at": location_name(origin.at)}
    return found


def _lane_json(lane: str, dtype: str) -> str | float:
    if dtype == FLAGS or lane.endswith("inf"):  # JSON has no infinity
        return lane
    return float(lane) if element(dtype).kind == "float" else int(lane)


def _access_json(job: Job, access: Value, dtype: str) -> dict[str, Any]:
    dtype = access.dtype or dtype
    lanes = values(access.words, dtype, access.exponents)
    optional = {
        "long_words": access.total,
        "mask": access.enabled,
        "note": access.note,
        "across": list(map(location_name, access.across)),
        "from": [_share_json(job, share) for share in access.shares],
    }
    return {
        "operand": access.operand,
        "memory": access.memory,
        "address": access.address,
        "bits": "".join([f"{word:08x}" for word in access.words]),
        "dtype": dtype or None,
        "values": [_lane_json(lane, dtype) for lane in lanes],
        **{name: value for name, value in optional.items() if value},
    }


def jsonl(trace: Trace, dtype: str = "") -> Iterator[str]:
    job = trace.job
    for position, records in trace:
        head = {**_position_json(job, position), "source": source_text(job, position)}
        if phase := job.phase(position):
            head["phase"] = phase
        for record in records or [Record(arch.NOP, None, ())]:
            body = {
                "unit": record.unit,
                "cycle": record.cycle,
                "at": location_name(record.at),
                "reads": [_access_json(job, access, dtype) for access in record.reads],
                "writes": [_access_json(job, access, dtype) for access in record.writes],
            }
            yield json.dumps(head | body) + "\n"
    if trace.fault:
        yield json.dumps({"fault": trace.fault.to_dict()}) + "\n"


FORMATS: dict[str, Callable[[Trace, str], Iterator[str]]] = {"text": text, "jsonl": jsonl}
