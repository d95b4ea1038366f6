"""The backward slice of one value: its links, its inputs, and what was never written."""

from collections.abc import Sequence
from functools import cached_property

from vsm.debug.causes.labels import RIGHT_SAMPLES, WRONG_SAMPLES, reach_of
from vsm.debug.causes.places import Halves, Inputs
from vsm.debug.causes.walk import Seed, Touch, Walk
from vsm.debug.tracing.records import precision_of
from vsm.ir.ops import Op
from vsm.judge.contents import inputs_of
from vsm.judge.testcase import stores_of

_WRONG, _RIGHT = sum(WRONG_SAMPLES), sum(RIGHT_SAMPLES)


class Slice:
    """Of the values in the first seed. `dtype` is for those to which no opcode has given a type."""

    def __init__(self, walk: Walk, seeds: Sequence[Seed], dtype: str) -> None:
        self.walk, self.job, self.dtype, self.shape = walk, walk.job, dtype, walk.state.shape
        self.position = min(seeds[0].position, walk.stop)
        self.links = list(walk.links(seeds))
        (self.touch,) = Touch.of(seeds[0].where, seeds[0].labels)
        testcase = self.job.testcase
        self.inputs = Inputs(walk.state, inputs_of(testcase) if testcase else [])
        self.on_inputs = self.inputs.labelled(walk.labels)
        for store in stores_of(testcase) if testcase else ():
            if (where := reach_of(walk.state, store.cells)[1]).units.size:
                walk.labels.take(where)
        # The reads that find nothing, by their links. Those that no right value shares come first.
        self.unwritten = sorted(
            walk.unwritten(self.links, [self.touch]),
            key=lambda pair: pair[0] >= 0 and self.links[pair[0]].labels & _RIGHT != 0,
        )
        self.compares = False  # whether right and wrong samples were followed

    @property
    def subject(self) -> str:
        """Where the value lies: at its first word, as in the table."""
        halves = Halves.of(self.touch.where(self.walk.steer(self.position)), self.touch.chosen)
        first = halves.some(halves.words == halves.words.min())
        return first.text(self.shape, precision_of(self.dtype))

    def place(self, touch: Touch, position: int, op: Op | None = None) -> str:
        halves = Halves.of(touch.where(self.walk.steer(position)), touch.chosen)
        return halves.text(self.shape, op.precision if op else precision_of(self.dtype))

    @cached_property
    def suspects(self) -> set[int]:
        """The links that lead to every wrong sample and to no right one."""
        labels = (link.labels & (_WRONG | _RIGHT) for link in self.links)
        found = {k for k, each in enumerate(labels) if each == _WRONG}
        return found if self.compares and len(found) < len(self.links) else set()

    def made_from(self, label: int) -> list[str]:
        pairs = enumerate(self.on_inputs)
        return [self.inputs.text(k, (own & label) != 0) for k, own in pairs if (own & label).any()]

    def unused_inputs(self) -> list[str]:
        pairs = enumerate(self.on_inputs)
        return [self.inputs.text(k, own == 0) for k, own in pairs if not own.all()]
