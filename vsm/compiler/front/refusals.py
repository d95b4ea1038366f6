"""What to tell a user whose function cannot be compiled, and what to write in its place."""

from typing import Any

from vsm.compiler.origin import REFERENCE, CompileError, unsupported

SHAPE_OF_VALUES = "keep the shape: `np.where(mask, x, 0)`, or `x.sum(where=mask)`"
_ADVICE = {
    "nonzero flatnonzero argwhere extract compress unique trim_zeros": (
        f"the shape of its result depends on values; {SHAPE_OF_VALUES}"
    ),
    "sort argsort partition argpartition median percentile quantile lexsort": (
        "there is no sorting; use `max`, `argmax`, or the ranks `(x[:, None] > x).sum(axis=1)`"
    ),
    "fft ifft rfft irfft fft2 ifft2 fftn ifftn rfft2 angle": (
        "there are no complex numbers; multiply by constant matrices of cosines and sines"
    ),
    "inv pinv solve lstsq det slogdet eig eigh eigvals eigvalsh svd qr cholesky": (
        "factor a constant matrix before compiling, or iterate with `@`"
    ),
    "at bincount histogram histogram2d reduceat": (
        "use `np.add.at` on `np.zeros(n, like=x)`, perhaps with `np.digitize`"
    ),
    "put putmask place put_along_axis": "assign to `x[index]`",
    "insert": "use `np.concatenate`",
    "choose piecewise": "use `np.select` or `np.where`",
    "apply_along_axis apply_over_axes": "give `axis` to the functions themselves",
    "flat": "use `.ravel()`",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def missing(function: Any, detail: str = "", method: str = "") -> CompileError:
    """`function` may be its name."""
    module = getattr(function, "__module__", None) or ""
    name = getattr(function, "__name__", function)
    path = ".".join(filter(None, (module.replace("numpy", "np", 1), name, method)))
    advice = _BY_NAME.get(path.rpartition(".")[2], REFERENCE)
    return unsupported(f"`{path}` cannot be compiled{detail}", advice)
