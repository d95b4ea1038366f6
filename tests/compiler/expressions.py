"""Draws functions, shapes and layouts, and compares their kernels with numpy.

    python -m tests.compiler.expressions FIRST LAST [--large] [-j PROCESSES]

runs the seeds in that range, and prints the failures and a total.

The values are small whole numbers, so that sums and products are exact in any order and a result
must equal numpy's. Only a last operation may be one that rounds.
"""

import argparse
import signal
import sys
import traceback
from functools import cache
from math import prod
from pathlib import Path

import numpy as np
import pebble
from numpy.lib.stride_tricks import sliding_window_view

import vsm
from tests.compiler.interpreter import interpreted
from vsm.assembler.lint import diagnose
from vsm.judge.blocks import input_statements
from vsm.text.source import Source

DTYPES = ["f4"] * 5 + ["f8", "f2", "i4", "i4", "i8", "i2", "u4", "u8", "u2"]
SIZES = [1, 2, 2, 3, 4, 4, 5, 7, 8, 8, 12, 16, 16, 17, 32, 33, 64, 100]
MOST_ELEMENTS = 3000
LARGE_SIZES = [3, 16, 50, 64, 100, 128, 257, 512, 768, 1000, 1024, 4096, 5000]
LARGE_BYTES = 33 << 20  # an array of this size does not stay in the LMs
EXACT = 250  # every format, block floats too, holds the whole numbers up to this
EXACT_IN_WORDS = 4000  # and a single holds the product of two of these
UNARY = [np.negative, np.abs, np.square, np.sign, lambda x: x > 1, lambda x: 2 - x, lambda x: x * 3]
BINARY = [np.add, np.subtract, np.multiply, np.maximum, np.minimum, np.less, np.equal]
BINARY += [np.greater_equal, lambda x, y: np.where(x > y, x, 1), lambda x, y: x * y + y]
UNARY += [lambda x: x % 3, lambda x: x // 2, lambda x: x**3, lambda x: np.isin(x, [1, -2])]
UNARY += [lambda x: np.round(x / 2), np.isfinite, lambda x: np.fmod(x, -2)]
BINARY += [lambda x, y: x % (abs(y) + 1), lambda x, y: x // (abs(y) + 1)]
BITWISE = [np.bitwise_and, np.bitwise_xor, lambda x, y: x << (y & 3), lambda x, y: ~x >> 1 | y]
REDUCTIONS = [np.sum, np.sum, np.max, np.min, np.any, np.all, np.prod, np.count_nonzero]
ROUNDING = [np.exp, np.tanh, np.mean, lambda x: np.sqrt(abs(x)), lambda x: np.log(abs(x) + 1)]
ROUNDING += [lambda x: x / (abs(x).max(axis=-1, keepdims=True) + 1), lambda x: np.floor(x / 4)]
ROUNDING += [np.sin, np.cos, np.expm1, np.exp2, np.arctan, lambda x: (abs(x) + 1) ** -1.5]
ROUNDING += [lambda x: np.log1p(abs(x)), lambda x: abs(x) ** 0.75, np.linalg.norm]


def draw_layout(rng, shape, lanes):
    """Each axis gets some levels and lanes, in any order, and addresses for the rest."""
    place = rng.choice(["LM0", "LM0", "LM1", "DRAM"])
    free = [("W", lanes)] + [("PE", 4), ("MAB", 16), ("L1B", 8), ("L2B", 8)] * (place != "DRAM")
    axes, stride = [], 1
    for size in reversed(shape):
        factors = []
        while size > 1 or not factors:
            if free and rng.random() < 0.75:
                level, most = free.pop(0 if rng.random() < 0.8 else rng.integers(len(free)))
                if level == "W" and (factors or axes):  # a testcase fills the first lanes
                    continue
                count = min(most, 1 << (size - 1).bit_length())
                factors.insert(0, f"{count}_{level}:1")
            else:
                count = 2 if size > 4 and rng.random() < 0.3 else size
                factors.insert(0, f"{count}:{stride}")
                stride *= 1 << (count - 1).bit_length() if rng.random() < 0.9 else count
            size = -(-size // count)
        axes.insert(0, f"({', '.join(factors)})")
    return f"({', '.join(axes)})@{place}" if stride <= 64 or place == "DRAM" else None


class Drawing:
    """Applies random steps to real arrays, and keeps those that numpy takes and does exactly."""

    def __init__(self, seed, large=False):
        self.rng = rng = np.random.default_rng(seed)
        self.dtype, self.inputs, self.steps = np.dtype(self.pick(DTYPES)), [], []
        self.large, self.kinds = large, []
        self.most = LARGE_BYTES // self.dtype.itemsize if large else MOST_ELEMENTS
        sizes, count = LARGE_SIZES if large else SIZES, self.pick([1, 2, 2, 2, 3])
        while prod(shape := [self.pick(sizes) for _ in range(count)]) > self.most:
            pass
        if large:
            axis = rng.integers(count)
            shape[axis] *= -(-self.most // prod(shape))
        self.values = [self.new_input(shape)]
        for _ in range(rng.integers(1, 4 if large else 5)):
            kind, x = self.pick(self.KINDS), self.values[-1]
            if x.ndim or kind in self.KINDS[:4]:
                self.kinds += [kind.__name__] * self.attempt(*kind(self, x))
        self.rounds = rng.random() < 0.25 and self.values[-1].dtype.kind == "f"
        self.rounds = self.rounds and self.values[-1].ndim and abs(self.values[-1]).max() < 10
        if self.rounds:
            # numpy's own sums of that many squares or halves are not exact.
            self.attempt(
                self.pick(ROUNDING[: -1 if large or self.values[-1].itemsize == 2 else None]),
                exact=False,
            )

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def new_input(self, shape):
        least = -3 * (self.dtype.kind != "u")
        self.inputs.append(self.rng.integers(least, 4, shape, "i1").astype(self.dtype))
        return self.inputs[-1]

    def attempt(self, step, *others, exact=True):
        """`others` pick further operands from the inputs and the values so far."""
        try:
            with np.errstate(all="ignore"):
                result = step(self.values[-1], *(each(self.inputs, self.values) for each in others))
        except (TypeError, ValueError, IndexError, OverflowError):
            return False
        if not 0 < result.size <= 4 * self.most or result.dtype.str[1:] not in (*DTYPES, "b1"):
            return False
        most = EXACT if result.itemsize == 2 else EXACT_IN_WORDS
        if exact and result.dtype.kind == "f" and not (np.abs(result) <= most).all():
            return False
        self.steps.append((step, others))
        self.values.append(result)
        return True

    def given(self, values):
        """As a constant, or as an input."""
        if self.rng.random() < 0.3:
            return lambda *_: values
        self.inputs.append(values)
        number = len(self.inputs) - 1
        return lambda inputs, _: inputs[number]

    def operand(self, shape):
        if self.rng.random() < 0.15:
            table = self.rng.integers(0, 4, shape).astype(self.dtype)
            return lambda *_: table
        self.new_input(shape)
        number = len(self.inputs) - 1
        return lambda inputs, _: inputs[number]

    def unary(self, x):
        return (self.pick(UNARY),)

    def binary(self, x):
        step, chance = self.pick(BINARY + BITWISE * (x.dtype.kind in "iu")), self.rng.random()
        if chance < 0.25:
            number = self.rng.integers(len(self.values))
            return step, lambda _, values: values[number]
        if chance < 0.35 and x.ndim:
            return step, lambda *_: np.arange(x.shape[-1]).astype(self.dtype)
        return step, self.operand([1 if self.rng.random() < 0.3 else n for n in x.shape])

    def cast(self, x):
        dtype = np.dtype(self.pick([*DTYPES, "b1"]))
        defined = np.abs(x.astype("f8")).max() <= EXACT and (dtype.kind != "u" or x.min() >= 0)
        return (lambda x: x.astype(dtype) if defined else x,)

    def reduction(self, x):
        axes = tuple(k for k in range(x.ndim) if self.rng.random() < 0.5) or None
        step, keepdims = self.pick(REDUCTIONS), self.rng.random() < 0.5
        return (lambda x: step(x, axis=axes, keepdims=keepdims),)

    def is_factor(self, x):
        return np.abs(x.astype("f4")).max() <= 20 and (self.large or x.size <= 1000)

    def product(self, x):
        if not self.is_factor(x):
            return self.unary(x)
        k, n = x.shape[-1], min(self.pick(SIZES[:-3]), max(self.most // x.shape[-1], 1))
        return self.pick([(np.matmul, [k, n]), (lambda x, y: x @ y.T, [n, k]), (np.matmul, [k])])

    def product_with_operand(self, x):
        step, *shapes = self.product(x)
        return step, *map(self.operand, shapes)

    def index(self, x):
        ends = [None, None, 1, 2, -1, 4, 8]

        def item(size):
            stepping = slice(self.pick(ends), None, self.pick([1, 1, 2, 3, -1]))
            return self.pick(
                [slice(None), self.rng.integers(size), stepping, slice(self.pick(ends))]
            )

        return tuple(map(item, x.shape))

    def view(self, x):
        order, index = self.rng.permutation(x.ndim), self.index(x)
        first = self.pick([n for n in SIZES if x.size % n == 0])
        views = [lambda x: x.transpose(order), lambda x: x.reshape(first, -1), lambda x: x[index]]
        return (self.pick([*views, lambda x: np.broadcast_to(x[..., None], (*x.shape, 3))]),)

    def axis(self, x):
        return int(self.rng.integers(x.ndim))

    def stencil(self, x):
        axis, shift = self.axis(x), self.pick([1, 1, -1, 2, -3, 8, 17])
        widths = self.rng.integers(0, 3, (x.ndim, 2))
        mode = self.pick(["constant", "constant", "edge", "wrap", "reflect"])
        inner = [slice(1, -1) if n > 2 else slice(None) for n in x.shape]
        near = [
            (*inner[:k], side, *inner[k + 1 :])
            for k, n in enumerate(x.shape)
            for side in (slice(2, None), slice(-2)) * (n > 2)
        ]
        steps = [
            lambda x: np.roll(x, shift, axis),
            lambda x: np.roll(x, 1, axis) + np.roll(x, -1, -1) + x,
            lambda x: np.pad(x, widths, mode),
            lambda x: np.diff(x, axis=axis),
            lambda x: sum((x[each] for each in near), x[tuple(inner)]),
            lambda x: sliding_window_view(x, 3, axis).max(-1),
            lambda x: np.cumsum(x, axis),
        ]
        return (self.pick(steps),)

    def assembly(self, x):
        axis, k = self.axis(x), self.pick([0, 0, 1, -2])
        if self.rng.random() < 0.4:
            shape = [*x.shape]
            shape[axis] = min(self.pick(SIZES), 2 * shape[axis])
            order = self.pick([1, -1])
            return lambda *both: np.concatenate(both[::order], axis), self.operand(shape)
        steps = [
            lambda x: np.stack([x, x * x], axis - 1),
            lambda x: np.array_split(x, 3, axis)[1],
            lambda x: np.tile(x, 2),
            lambda x: np.repeat(x, 2 + k % 2, axis),
            lambda x: np.triu(x[None], k)[0],
            lambda x: np.tril(x[None], k)[0],
            lambda x: np.diagonal(x, k, axis, axis - 1),
        ]
        return (self.pick(steps),)

    def look_up(self, x):
        axis, dtype = self.axis(x), self.pick(["i4", "i8"])
        size = x.shape[axis]
        count = min(self.pick(SIZES), 2 * size)
        if self.rng.random() < 0.6:
            step, shape = np.take, self.pick([[count], [count], [2, -(-count // 2)]])
        else:
            step, shape = np.take_along_axis, [*x.shape[:axis], count, *x.shape[axis + 1 :]]
        positions = self.given(self.rng.integers(-size, size, shape, dtype))
        return lambda x, i: step(x, i, axis), positions

    def contraction(self, x):
        if not self.is_factor(x):
            return self.unary(x)
        axis, ours = self.axis(x), "abcdefgh"[: x.ndim]
        if self.rng.random() < 0.3:  # a convolution
            shape = [3, *self.pick([[], [2]])][: 1 if self.large else None]
            return lambda x, w: np.tensordot(sliding_window_view(x, 3, axis), w, 1), self.operand(
                shape
            )
        sizes = dict(zip(ours, x.shape, strict=True)) | {"z": self.pick(SIZES[:8])}
        theirs = "".join(
            k for k in self.rng.permutation([*sizes]) if k == ours[axis] or self.rng.random() < 0.4
        )
        kept = "".join(
            k
            for k in self.rng.permutation(sorted({*ours, *theirs} - {ours[axis]}))
            if self.rng.random() < 0.8
        )
        if prod(map(sizes.get, theirs)) > 2 * self.most:
            return self.unary(x)
        text = f"{ours},{theirs}->{kept}"
        return lambda x, y: np.einsum(
            text, x.astype(np.result_type(x, y)), y, optimize=self.large
        ), self.operand([*map(sizes.get, theirs)])

    def assignment(self, x):
        index, adds = self.index(x), self.rng.random() < 0.5

        def step(x, y):
            x = x.copy()
            x[index] = x[index] + y if adds else y
            return x

        shape = [1 if self.rng.random() < 0.2 else n for n in x[index].shape]
        return step, self.operand(shape) if x[index].size else lambda *_: 1

    def scattering(self, x):
        size, how = len(x), self.rng.integers(3)
        positions = self.given(self.rng.integers(-size, size, min(size, 5), "i4"))

        def step(x, i, y):
            x = x.copy()
            if how == 0:
                x[i] = y
            elif how == 1:
                np.add.at(x, i, y.astype(x.dtype))
            else:
                x[x > 0] *= x[x > 0]
            return x

        return step, positions, self.operand([min(size, 5), *x.shape[1:]])

    # The first four also take an array without axes.
    KINDS = (unary, binary, binary, cast, reduction, reduction, product_with_operand, view, view)
    KINDS += (stencil, stencil, assembly, look_up, contraction, assignment, scattering)

    def function(self, *inputs):
        values = [inputs[0]]
        for step, others in self.steps:
            values.append(step(values[-1], *(each(inputs, values) for each in others)))
        return values[-1]

    def layout(self, array):
        if self.large or not array.ndim or array.dtype.kind == "b" or self.rng.random() < 0.6:
            return None
        return draw_layout(self.rng, array.shape, 8 // array.itemsize)


def assert_matches(case, found):
    expected = case.values[-1]
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if case.rounds:
        np.testing.assert_allclose(found, expected, rtol=8 * np.finfo(found.dtype).eps, atol=1e-30)
    else:
        np.testing.assert_array_equal(found, expected)


def check_front_end(case):
    assert_matches(case, *interpreted(case.function, *case.inputs))


def check(case, machine, effort=0):
    """The machine starts from junk, and each case leaves its own."""
    examples = [
        vsm.Tensor(layout, x, base=128 * k * (32 if "DRAM" in layout else 1))
        if (layout := case.layout(x))
        else x
        for k, x in enumerate(case.inputs)
    ]
    precision = case.pick([None, None, "double", "single", "pseudo", "half"])
    options = {"outputs": [case.layout(case.values[-1])], "precision": precision, "effort": effort}
    kernel = vsm.compile(case.function, *examples, **options)
    assert_matches(case, kernel(*case.inputs, machine=machine))
    in_lm = any("LM" in each.layout for each in examples if isinstance(each, vsm.Tensor))
    inputs = input_statements(Source(kernel.testcase(*case.inputs).text)) if in_lm else ()
    warnings = diagnose(kernel.source, "kernel", "flat", True, inputs)
    assert not warnings, str(warnings[0])


@cache
def used_machine():
    return vsm.Machine(dirty=True)


def too_slow(*_):
    raise TimeoutError("the time is up")


def failure(seed, large, effort, seconds):
    """What goes wrong, if anything."""
    case = Drawing(seed, large)
    signal.signal(signal.SIGPROF, too_slow)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        if not large:
            check_front_end(case)
        check(case, used_machine(), effort)
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1 - isinstance(error, TimeoutError)]
        types = " ".join(f"{x.dtype.str[1:]}{list(x.shape)}" for x in case.values)
        cause = " ".join(str(error).split())[:200]
        where = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
        return f"{', '.join(case.kinds)} on {types}: {where}: {cause}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int, help="the seed after the last")
    parser.add_argument("--large", action="store_true", help="arrays too large for the LMs")
    parser.add_argument("-j", type=int, default=1, help="processes; a large case takes up to 3 GB")
    parser.add_argument("--effort", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=120, help="CPU seconds for a case")
    options = parser.parse_args()
    seeds, failed = range(options.first, options.last), 0
    with pebble.ProcessPool(options.j, max_tasks=int(options.large)) as pool:
        cases = [(seed, options.large, options.effort, options.timeout) for seed in seeds]
        futures = [pool.schedule(failure, each) for each in cases]
        for seed, future in zip(seeds, futures, strict=True):
            if found := repr(future.exception()) if future.exception() else future.result():
                failed += 1
                print(f"seed {seed}: {found}", flush=True)
    print(f"{len(seeds) - failed} of {len(seeds)} cases pass")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
