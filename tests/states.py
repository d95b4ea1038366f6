"""Compares two states of the chip."""

import numpy as np

from vsm.engine.blockmemory import PAGE
from vsm.engine.state import BLOCK_MEMORIES


def _words(memory, pages):
    rows = memory.index(*np.divmod(pages.astype(np.int64) * PAGE, memory.size), writing=False)
    return memory.words.reshape(-1, 2 * PAGE).take(rows // PAGE, axis=0)


def _same_blocks(first, second):
    pages = np.union1d(first.pages, second.pages)
    parts = np.array_split(pages, len(pages) // 1024 + 1)  # so that few are copied at a time
    return all(np.array_equal(_words(first, part), _words(second, part)) for part in parts)


def differences(first, second, names):
    """Those of the named memories that differ between two states of one shape."""

    def same(name):
        if name in BLOCK_MEMORIES:
            return _same_blocks(first.block(name), second.block(name))
        untouched = name not in first.arrays and name not in second.arrays
        return untouched or np.array_equal(first.array(name), second.array(name))

    return [name for name in names if not same(name)]
