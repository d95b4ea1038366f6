"""The hot arithmetic, from the C extension if it was built and from numpy otherwise."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np

from vsm.arith import blocks, masks, mau, reductions
from vsm.arith.lanes import Array
from vsm.arith.mau import Operation


class Kernels(NamedTuple):
    name: str
    vector_fma: Callable[[Operation, Array, Array, Array, Array], None]
    matrix_fma: Callable[[Operation, Array, Array, Array, Array, Array], bool]
    to_blocks: Callable[[str, int, bool, Array, Array], None]
    add_fours: Callable[[int, Array, Array], None]
    blend: Callable[[bytes, Array, Array, Array], None]


NUMPY = Kernels(
    "numpy", mau.vector_fma, mau.matrix_fma, blocks.to_blocks, reductions.add_fours, masks.blend
)


@cache
def native() -> Kernels | None:
    """The C kernels, if `pip install` found a compiler."""
    try:
        module = import_module("vsm.arith._native")
    except ImportError:
        return None

    def matrix_fma(operation: Operation, *buses: Array) -> bool:
        # The kernel asks for the table only when it meets an extended half.
        return bool(module.matrix_fma(operation, *buses, mau.extended_round_up))

    return Kernels(
        "C", module.vector_fma, matrix_fma, module.to_blocks, module.add_fours, module.blend
    )


# glibc hands large temporaries back to the system after each step, until it has seen a larger
# block freed. Without this, numpy arithmetic spends most of its time in page faults.
np.empty(16 << 20, np.uint8)


def chosen() -> Kernels:
    return (os.environ.get("VSM_KERNELS") != "numpy" and native()) or NUMPY
