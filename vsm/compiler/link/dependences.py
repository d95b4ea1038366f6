"""Which blocks must wait for which, from the ranges of addresses that they read and write."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

from vsm.compiler.link.unroll import Instance


class _Memory:
    """Cut into intervals, each with its last writer and the readers since."""

    def __init__(self) -> None:
        self.starts = [-(1 << 62)]
        self.users: list[tuple[int, tuple[int, ...]]] = [(-1, ())]

    def cut(self, first: int, stop: int) -> slice:
        for address in (first, stop):
            k = bisect_right(self.starts, address)
            if self.starts[k - 1] != address:
                self.starts.insert(k, address)
                self.users.insert(k, self.users[k - 1])
        return slice(bisect_left(self.starts, first), bisect_left(self.starts, stop))


def predecessors(instances: Sequence[Instance]) -> list[set[int]]:
    """For each, the numbers of the earlier ones that must have finished when it starts."""
    memories, found = defaultdict[str, _Memory](_Memory), []
    for number, (code, addresses, _) in enumerate(instances):
        before = set[int]()
        for at, (place, reads, _) in zip(addresses, code.slots, strict=True):
            if reads:
                memory = memories[place]
                own = memory.cut(at + reads.start, at + reads.stop)
                before.update([writer for writer, _ in memory.users[own]])
                memory.users[own] = [(x, (*readers, number)) for x, readers in memory.users[own]]
        for at, (place, _, writes) in zip(addresses, code.slots, strict=True):
            if writes:
                memory = memories[place]
                own = memory.cut(at + writes.start, at + writes.stop)
                for writer, readers in memory.users[own]:
                    before.update(readers, [writer])
                memory.starts[own], memory.users[own] = [at + writes.start], [(number, ())]
        found.append(before - {-1, number})
    return found
