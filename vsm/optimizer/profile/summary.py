"""A timeline in a few sentences: where the cycles go, and what bounds the program."""

from collections import Counter
from collections.abc import Iterator

from vsm import arch
from vsm.optimizer.profile.timeline import NOPS, SLOT, WAIT, Stall, Timeline
from vsm.rules.timing import estimate_text
from vsm.text.diagnostics import counted

_MOST_TAGS, _MOST_PARTS = 3, 3


def share(cycles: int, timeline: Timeline) -> str:
    text = f"{cycles / timeline.end:.0%}"
    return "<1%" if text == "0%" else text


def _parts(timeline: Timeline) -> list[tuple[str, int]]:
    """The busiest first, with one entry for each kind of memory. Of equals, the farther memory."""
    found: dict[str, int] = {}
    kinds: dict[str, dict[str, int]] = {}
    for name, cycles in timeline.busy.items():
        if name in arch.WORKING_UNITS:
            found[name + " transfers" * (name == arch.L2BM)] = cycles  # the unit, not the memory
        else:
            kinds.setdefault(name.split()[0], {})[name] = cycles
    for kind, members in kinds.items():
        most = max(members.values())
        busiest = [name for name, cycles in members.items() if cycles == most]
        found[busiest[0] if len(busiest) == 1 else f"{kind}s"] = most
    return sorted(((name, n) for name, n in found.items() if n), key=lambda each: -each[1])


def bound_by(timeline: Timeline) -> str:
    """The busiest unit or memory, unless more cycles than that are lost to one cause."""
    lost = [(use, timeline.uses[use]) for use in (NOPS, SLOT, WAIT) if timeline.uses[use]]
    return max([*_parts(timeline), *lost], key=lambda each: each[1], default=("", 0))[0]


def _waits(timeline: Timeline) -> Iterator[str]:
    tags: dict[int, list[Stall]] = {}
    for stall in (each for each in timeline.stalls if each.cause == WAIT):
        tags.setdefault(stall.tag, []).append(stall)
    totals = Counter({tag: sum(each.cycles for each in own) for tag, own in tags.items()})
    for tag, cycles in totals.most_common(_MOST_TAGS):
        worst = max(tags[tag], key=lambda each: each.cycles)
        which = f" in {len(tags[tag]):,} stalls, the longest" * (len(tags[tag]) > 1)
        where = f"on line {worst.line}, for the MV on line {worst.mv_line}"
        yield f"  {worst.name}: {counted(cycles, 'cycle')}{which} {where}"


def time_lines(timeline: Timeline) -> list[str]:
    if not timeline.end:
        return []
    uses = [f"{use} {share(cycles, timeline)}" for use, cycles in timeline.uses.items() if cycles]
    parts = _parts(timeline)[:_MOST_PARTS]
    shares = ", ".join(f"{name} {share(cycles, timeline)}" for name, cycles in parts)
    return [
        f"{estimate_text(timeline.end)}: {', '.join(uses)}",
        *_waits(timeline),
        f"bound by: {bound_by(timeline)}" + f"; time at work: {shares}" * bool(parts),
    ]
