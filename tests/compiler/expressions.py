"""Draws functions, shapes and layouts, and compares their kernels with numpy.

    python -m tests.compiler.expressions FIRST LAST    runs the seeds in that range

The values are small whole numbers, so that sums and products are exact in any order and a result
must equal numpy's. Only a last operation may be one that rounds.
"""

import sys
from math import prod

import numpy as np

import vsm
from vsm.assembler.lint import diagnose
from vsm.judge.blocks import input_statements
from vsm.text.source import Source

DTYPES = ["f4"] * 5 + ["f8", "f2", "i4", "i4", "i8", "i2", "u4", "u8", "u2"]
SIZES = [1, 2, 2, 3, 4, 4, 5, 7, 8, 8, 12, 16, 16, 17, 32, 33, 64, 100]
MOST_ELEMENTS = 3000
EXACT = 250  # every format, block floats too, holds the whole numbers up to this
UNARY = [np.negative, np.abs, np.square, np.sign, lambda x: x > 1, lambda x: 2 - x, lambda x: x * 3]
BINARY = [np.add, np.subtract, np.multiply, np.maximum, np.minimum, np.less, np.equal]
BINARY += [np.greater_equal, lambda x, y: np.where(x > y, x, 1), lambda x, y: x * y + y]
BITWISE = [np.bitwise_and, np.bitwise_xor, lambda x, y: x << (y & 3), lambda x, y: ~x >> 1 | y]
REDUCTIONS = [np.sum, np.sum, np.max, np.min, np.any, np.all]
ROUNDING = [np.exp, np.tanh, np.mean, lambda x: np.sqrt(abs(x)), lambda x: np.log(abs(x) + 1)]
ROUNDING += [lambda x: x / (abs(x).max(axis=-1, keepdims=True) + 1), lambda x: np.floor(x / 4)]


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

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.dtype, self.inputs, self.steps = np.dtype(self.pick(DTYPES)), [], []
        while (
            prod(shape := [self.pick(SIZES) for _ in range(self.pick([1, 2, 2, 2, 3]))])
            > MOST_ELEMENTS
        ):
            pass
        self.values = [self.new_input(shape)]
        for _ in range(rng.integers(1, 5)):
            self.attempt(*self.pick(self.KINDS)(self, self.values[-1]))
        self.rounds = rng.random() < 0.25 and self.values[-1].dtype.kind == "f"
        self.rounds = self.rounds and self.values[-1].ndim and abs(self.values[-1]).max() < 10
        if self.rounds:
            self.attempt(self.pick(ROUNDING), exact=False)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def new_input(self, shape):
        self.inputs.append(
            self.rng.integers(-3 * (self.dtype.kind != "u"), 4, shape).astype(self.dtype)
        )
        return self.inputs[-1]

    def attempt(self, step, *others, exact=True):
        """`others` pick further operands from the inputs and the values so far."""
        try:
            with np.errstate(all="ignore"):
                result = step(self.values[-1], *(each(self.inputs, self.values) for each in others))
        except (TypeError, ValueError, IndexError, OverflowError):
            return
        small = result.dtype.kind != "f" or not exact or (np.abs(result) <= EXACT).all()
        if (
            small
            and 0 < result.size <= 4 * MOST_ELEMENTS
            and result.dtype.str[1:] in (*DTYPES, "b1")
        ):
            self.steps.append((step, others))
            self.values.append(result)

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

    def product(self, x):
        if not x.ndim or np.abs(x.astype("f8")).max() > 20 or x.size > 1000:
            return self.unary(x)
        k, n = x.shape[-1], self.pick(SIZES[:-3])
        return self.pick([(np.matmul, [k, n]), (lambda x, y: x @ y.T, [n, k]), (np.matmul, [k])])

    def product_with_operand(self, x):
        step, *shapes = self.product(x)
        return step, *map(self.operand, shapes)

    def view(self, x):
        order, first = (
            self.rng.permutation(x.ndim),
            self.pick([n for n in SIZES if x.size % n == 0]),
        )
        ends = [None, None, 1, 2, -1, 4, 8]
        index = tuple(
            self.pick(
                [
                    slice(None),
                    int(self.rng.integers(n)),
                    slice(self.pick(ends), None, self.pick([1, 1, 2, 3, -1])),
                    slice(self.pick(ends)),
                ]
            )
            for n in x.shape
        )
        views = [lambda x: x.transpose(order), lambda x: x.reshape(first, -1), lambda x: x[index]]
        return (self.pick([*views, lambda x: np.broadcast_to(x[..., None], (*x.shape, 3))]),)

    KINDS = (unary, binary, binary, cast, reduction, reduction, product_with_operand, view, view)

    def function(self, *inputs):
        values = [inputs[0]]
        for step, others in self.steps:
            values.append(step(values[-1], *(each(inputs, values) for each in others)))
        return values[-1]

    def layout(self, array):
        if not array.ndim or array.dtype.kind == "b" or self.rng.random() < 0.6:
            return None
        return draw_layout(self.rng, array.shape, 8 // array.itemsize)


def check(seed, machine, effort=0):
    """The machine starts from junk, and each case leaves its own."""
    case = Drawing(seed)
    examples = [
        vsm.Tensor(layout, x, base=128 * k * (32 if "DRAM" in layout else 1))
        if (layout := case.layout(x))
        else x
        for k, x in enumerate(case.inputs)
    ]
    expected = case.values[-1]
    precision = case.pick([None, None, "double", "single", "pseudo", "half"])
    options = {"outputs": [case.layout(expected)], "precision": precision, "effort": effort}
    kernel = vsm.compile(case.function, *examples, **options)
    found = kernel(*case.inputs, machine=machine)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if case.rounds:
        np.testing.assert_allclose(found, expected, rtol=8 * np.finfo(found.dtype).eps, atol=1e-30)
    else:
        np.testing.assert_array_equal(found, expected)
    in_lm = any("LM" in each.layout for each in examples if isinstance(each, vsm.Tensor))
    inputs = input_statements(Source(kernel.testcase(*case.inputs).text)) if in_lm else ()
    warnings = diagnose(kernel.source, "kernel", "flat", True, inputs)
    assert not warnings, str(warnings[0])


if __name__ == "__main__":
    used = vsm.Machine(dirty=True)
    for each in range(*map(int, sys.argv[1:])):
        print(each, end="\r", flush=True)
        check(each, used)
