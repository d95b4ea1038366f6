"""Runs two programs from the same random state and compares everything they leave."""

from vsm.engine.engine import Engine
from vsm.engine.initial import Initial
from vsm.engine.pruning import Needs
from vsm.engine.state import State
from vsm.ir.stream import each_lowered
from vsm.isa import PLACES
from vsm.judge.selfcheck import Watcher
from vsm.optimizer.spacing import unmatched_waits
from vsm.text.listing import Listing

# Everything but the forwarding and turnaround registers, which only carry values between steps.
_MEMORIES = ("r", "s", "m", "n", "t", "mb", "nb", "omr", "x", "y", "b", "c", "p", "d", "dar")


def difference(first: Listing, second: Listing, seed: int = 0) -> str | None:
    """What differs, in words. Raises RunError if a program faults.

    All PEs run the same code, so a few of them do, with those that send them data. Junk is no
    block float, so malformed blocks are let through.
    """
    needs = Needs()
    needs.program(first.statements)
    needs.may_fault = False
    host_tags = {tag for _, tag in unmatched_waits(each_lowered(first.statements))}
    states, dumps = [], []
    for listing in first, second:
        state = State(needs.shape(), Initial(seed, "junk", tame=True))
        dump: list[str] = []
        engine = Engine(state, host_tags, check_blocks=False)
        engine.run(listing, Watcher(listing, dump.extend, checks=False), goes_on=False)
        states.append(state)
        dumps.append(dump)
    if dumps[0] != dumps[1]:
        return "the dump"
    return next((PLACES[name].title for name in states[0].differences(states[1], _MEMORIES)), None)
