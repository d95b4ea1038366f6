"""`x[mask]`, whose length is only known at run time.

It is kept as all of `x` beside the mask. That is enough to compute with each element, to reduce it,
and to assign it under the same mask, as in `x[mask] *= 2` and `x[mask].sum()`.
"""

from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from vsm.compiler.front.refusals import SHAPE_OF_VALUES
from vsm.compiler.origin import unsupported

_REDUCTIONS = {"sum", "prod", "any", "all", "max", "min", "amax", "amin", "mean"}


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise unsupported("the shape of `x[mask]` depends on values", SHAPE_OF_VALUES)


class Selection(NDArrayOperatorsMixin):
    """`mask` covers the first axes of `values`, and has length 1 along the others."""

    def __init__(self, values: Any, mask: Any, count: int) -> None:
        self.values, self.mask, self.count = values, mask, count  # of those first axes

    @classmethod
    def of(cls, values: Any, mask: Any) -> "Selection":
        return cls(
            values.copy(), mask[(..., *[None] * (values.ndim - mask.ndim))].copy(), mask.ndim
        )

    def aligned(self, other: Any) -> Any:
        """An operand that has the same mask, or is the same for all that was selected."""
        if not isinstance(other, Selection):
            return other if np.ndim(other) <= self.values.ndim - self.count else refuse()
        is_same = other.mask.node is self.mask.node and other.count == self.count
        return other.values if is_same else refuse()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (target,) = options.pop("out", (None,))[:1]
        if method != "__call__" or ufunc.signature or ufunc.nout > 1 or options:
            refuse()
        if target is None:
            return Selection(ufunc(*map(self.aligned, inputs)), self.mask, self.count)
        ufunc(*map(self.aligned, inputs), out=self.aligned(target) if target is self else refuse())
        return self

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if not arguments or arguments[0] is not self:
            refuse()
        return getattr(self, function.__name__)(*arguments[1:], **options)

    def _reduced(self, name: str, axis: Any = None, **options: Any) -> Any:
        if options or axis not in (None, 0):
            refuse()
        values, given = self.values, {"where": self.mask}
        if name.endswith(("max", "min")):  # of nothing, it is the other end of the type's range
            kind = values.dtype.kind
            ends = {"f": (-np.inf, np.inf), "b": (False, True)}.get(kind)
            low, high = ends or (np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
            given["initial"] = low if name.endswith("max") else high
        return getattr(np, name)(
            values, None if axis is None else tuple(range(self.count)), **given
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self._reduced, name) if name in _REDUCTIONS else refuse()

    __array__ = __bool__ = __len__ = __iter__ = __getitem__ = __setitem__ = refuse
