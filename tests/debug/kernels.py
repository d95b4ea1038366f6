"""A DRAM-to-DRAM kernel in which bugs are planted: y[i] = 2 x[i - 2] + 1, in groups of eight."""

from functools import cache

import numpy as np

import vsm

VECTOR = "((512:1, 2_W:1))@DRAM"
SOURCE = """\
mvp/n256i01 $d0@0 $lc0@0.0
mvp/n256i02 $d256@0 $lc0@0.1
imm f"2" $lr0; wait i01
l2bmd $lc0 $lb0; imm f"1" $ls0; wait i02
nop/3
l1bmd $lb0 $nowrite
msl $lbf $nowrite
fvfma $aluf $lr0 $ls0 $nowrite
l1bmd $mauf $lb0
nop/3
l2bmd $lb0 $lc0
nop
mvp/n256i01 $lc0@0.0 $d1024@0
mvp/n256i02 $lc0@0.1 $d1280@0
nop; wait i01
nop; wait i02
"""


@cache
def rotating():
    x = np.float32(2 * np.random.default_rng(1).permutation(1024))  # no x equals a y
    y = 2 * np.roll(x.reshape(-1, 8), 2, axis=1).ravel() + 1
    return vsm.Testcase.from_arrays([vsm.Tensor(VECTOR, x)], [vsm.Tensor(VECTOR, y, base=1024)])


def planted(old, new, source=SOURCE):
    assert source.count(old) == 1
    return source.replace(old, new)
