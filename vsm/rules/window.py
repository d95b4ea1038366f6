"""What the rules on neighbouring statements need to know of the templates before one."""

from collections.abc import Iterator
from typing import NamedTuple

from vsm.arch import ALU, COLLECT, EMIT, FORWARDS, REACH
from vsm.arch.shapes import Shape
from vsm.arch.statements import Expression, Step
from vsm.arch.transfers import l1bm_shape
from vsm.ir.lower import Lowered
from vsm.ir.ops import START, Access, Context, Op
from vsm.syntax.parse import UNREADABLE

_LBF = FORWARDS[EMIT]


class Earlier(NamedTuple):
    shape: Shape
    lowered: Lowered  # its template


class _Sent(NamedTuple):
    """The write of the turnaround register."""

    shape: tuple[int, int, int] | None  # as `l1bm_shape` gives it; None if the line has an error
    updates: bool


class Window(NamedTuple):
    steps: tuple[Earlier | None, ...] = (None,) * REACH  # the last first, and None for a nop
    context: Context = START
    has_lbf: bool = False  # the last step that updated had an L1BM expression
    sent: _Sent | None = None

    def working(self) -> Iterator[tuple[int, Earlier]]:
        """The steps but nops, each with its distance."""
        return ((found, step) for found, step in enumerate(self.steps, 1) if step)

    def after_nops(self, count: int) -> "Window":
        """A nop could end a run of `l2bmdars`, but no rule sees that part of the context."""
        return self._replace(steps=((None,) * min(count, REACH) + self.steps)[:REACH])

    def after(self, shape: Shape, lowered: Lowered) -> "Window":
        """After an MV, or a step that is no nop."""
        step, has_lbf, sent = shape.template, self.has_lbf, self.sent
        if not isinstance(step, Step):
            return self
        if step.updates:
            has_lbf = collects(step) or EMIT in step.units
        if collects(step) and (step.updates or not sent):
            write = step.units.get(COLLECT)
            sent = _Sent(l1bm_shape(write) if write else None, step.updates)
        return Window((Earlier(shape, lowered), *self.steps[:-1]), lowered.after, has_lbf, sent)

    def turnaround_fault(self, read: Expression) -> str:
        """What is wrong with this read of the register, or the name of its caveat, or nothing."""
        before = self.steps[0] and self.steps[0].shape.template
        if not self.sent:
            return "unwritten"
        if isinstance(before, Step) and before.only_reads_turnaround and before.updates:
            return "read twice"
        written, wanted = self.sent.shape, l1bm_shape(read)
        if not written:
            return ""
        if written[:2] != wanted[:2]:
            return "other shape"
        if not self.sent.updates:
            return "held turnaround"
        return "other shift" if written != wanted else ""


def collects(step: Step) -> bool:
    """A line with an error may have been meant to."""
    return step is UNREADABLE or COLLECT in step.units


def unfilled_lbf(reader: Lowered) -> tuple[Op, Access] | None:
    """The ALU's op and its read of `$lbf`, which is the read that needs the register filled."""
    ops = (op for op in reader.ops if op.unit == ALU) if _LBF in reader.uses else ()
    return next(((op, read) for op in ops for read in op.inputs if read.space == _LBF), None)
