"""Shields numpy arithmetic from the thread's floating-point environment, as c/team.h does C's.

Another library may have called `fesetround`, or have switched subnormals off as it was loaded.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")
_TINY, _SUBNORMAL = 2.0**-60, 5e-324
_TO_NEAREST, _LINUX_DEFAULTS = 0, ctypes.c_void_p(-1)  # FE_TONEAREST and FE_DFL_ENV


def _is_default() -> bool:
    return 1.0 + _TINY == 1.0 - _TINY and _SUBNORMAL + _SUBNORMAL > 0.0


def to_nearest(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a function whose bits depend on how the host rounds."""

    @wraps(function)
    def shielded(*arguments: _P.args, **options: _P.kwargs) -> _R:
        if _is_default():
            return function(*arguments, **options)
        library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
        before = (ctypes.c_uint64 * 32)()  # more than any fenv_t
        library.fegetenv(before)
        try:
            library.fesetround(_TO_NEAREST)
            if sys.platform == "linux":
                library.fesetenv(_LINUX_DEFAULTS)
            return function(*arguments, **options)
        finally:
            library.fesetenv(before)

    return shielded
