"""Masked writes (SDM 3.6.2). `selectors` come from `Mask.selectors`."""

from functools import cache

import numpy as np

from vsm.arch.statements import ALWAYS
from vsm.arith.lanes import Array


@cache
def _enable_table(selectors: bytes) -> Array:
    """[word, flags]: the bits of the word that are written."""
    on = (np.arange(ALWAYS) | ALWAYS) & np.frombuffer(selectors, np.uint8)[:, None] != 0
    return np.asarray(on[0::2] * np.uint32(0xFFFF0000) + on[1::2] * np.uint32(0xFFFF))


def enables(selectors: bytes, flags: Array, words: int) -> Array:
    """[cycle, word, PE]: the bits that flags shaped [cycle, 1, PE] let through."""
    return _enable_table(selectors)[:words].take(flags[:, 0], axis=1).swapaxes(0, 1)
