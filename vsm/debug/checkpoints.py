"""Copies of the state, from which a debugger replays. Together they stay within a budget."""

from bisect import bisect_right, insort
from copy import copy

from vsm.engine.state import Sparse, State


class Checkpoint:
    """A state without the addresses that hold only zeros, which are most."""

    def __init__(self, state: State) -> None:
        hollow = copy(state)
        hollow.arrays = {}
        self._rest = hollow.copy()
        self._arrays = {name: Sparse.of(array) for name, array in state.arrays.items()}
        self.size = sum(each.words.nbytes for each in self._arrays.values())
        self.size += sum(m.words.nbytes + m.slots.nbytes for m in self._rest.blocks.values())

    def state(self) -> State:
        state = self._rest.copy()
        state.arrays = {name: each.array() for name, each in self._arrays.items()}
        return state


class Checkpoints:
    """Position 0 needs none, as the job can always start again."""

    def __init__(self, budget: int) -> None:
        self.budget = budget  # in bytes
        self.saved: dict[int, Checkpoint] = {}
        self._positions = [0]

    @property
    def size(self) -> int:
        return sum(each.size for each in self.saved.values())

    def before(self, position: int) -> int:
        """The latest position with a checkpoint, up to this one."""
        return self._positions[bisect_right(self._positions, position) - 1]

    def add(self, position: int, state: State) -> None:
        if self.before(position) == position:
            return
        self.saved[position] = Checkpoint(state)
        insort(self._positions, position)
        while self.size > self.budget:
            del self.saved[self._positions.pop(self._least_missed(position))]

    def drop_from(self, position: int) -> None:
        """Forgets the states that a change at this position has made stale."""
        while self._positions[-1] >= max(position, 1):
            del self.saved[self._positions.pop()]

    def _least_missed(self, now: int) -> int:
        """Gaps may grow with their distance from now, so that a short way back stays quick."""
        marks = [*self._positions, self._positions[-1]]
        return min(
            range(1, len(self._positions)),
            key=lambda k: (marks[k + 1] - marks[k - 1]) / (abs(marks[k] - now) + 1e-9),
        )
