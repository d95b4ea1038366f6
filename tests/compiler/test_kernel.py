"""`vsm.compile` as a user meets it: kernels, places, warm machines, and errors."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import vsm

ROWS = "((4:1), (4_PE:1, 2_W:1))"
rng = np.random.default_rng(0)


def normal(*shape, dtype="f4"):
    return rng.standard_normal(shape).astype(dtype)


def whole(*shape, dtype="f4"):
    return rng.integers(-3, 4, shape).astype(dtype)


def compiled(function, *examples, **options):
    return vsm.compile(function, *examples, effort=0, **options)


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def test_large_work_is_right_safe_on_a_board_and_on_most_mabs(junk):
    x = normal(4096, 16)
    kernel = compiled(softmax, x)
    np.testing.assert_allclose(kernel(x, machine=junk), softmax(x), atol=1e-6)
    assert vsm.check(kernel.source, hardware=True) == []
    first = next(line for line in kernel.source.splitlines() if line.startswith("# compute"))
    members = re.findall(r"(\d+) (?:MAB|L1B|L2B)", first)
    assert np.prod(list(map(int, members))) >= 512


@pytest.mark.parametrize(
    ("precision", "dtype", "bits"),
    [
        ("double", "f8", 51),
        ("single", "f4", 22),
        ("half", "f2", 8),
        ("pseudo", "f4", 17),
        ("half", "f4", 8),
    ],
)
def test_a_product_keeps_the_bits_of_its_precision(precision, dtype, bits, junk):
    a, b = normal(19, 21, dtype=dtype), normal(21, 6, dtype=dtype)
    found = compiled(np.matmul, a, b, precision=precision)(a, b, machine=junk)
    error = abs(found - a.astype("f8") @ b.astype("f8")).max()
    assert found.dtype == dtype
    assert 2.0 ** -(bits + 2) < error < 21 * 2.0**-bits


def test_padding_that_holds_infinities_reaches_no_result(junk):
    def function(x):
        return x.sum(axis=1), x.max(), x.min(axis=0), x @ x.T, x.T @ x, (x > -9).all()

    x = whole(3, 5)
    kernel = compiled(function, vsm.Tensor(f"{ROWS}@LM0", x))
    for fill in np.inf, -np.inf:
        junk.write(f"{ROWS}@LM0", np.pad(x, ((0, 1), (0, 3)), constant_values=fill))
        for found, expected in zip(kernel(None, machine=junk), function(x), strict=True):
            np.testing.assert_array_equal(found, expected)


def test_only_shapes_and_dtypes_count():
    zeros, others = np.zeros((4, 8), "f4"), normal(4, 8)
    assert compiled(softmax, zeros).source == compiled(softmax, others).source


def test_the_source_names_the_python_lines_and_the_layouts():
    source = compiled(softmax, vsm.Tensor(f"{ROWS}@LM0", normal(4, 8), base=16)).source
    assert source.startswith(f"# x: Float [4, 8] in {ROWS}@LM0 from 16\n# result: Float [4, 8] in")
    assert re.search(r"# test_kernel.py:\d+: return e / e.sum\(axis=1, keepdims=True\)", source)


def test_constants_scalars_and_several_results(junk):
    small, large = whole(6), whole(20, 6)

    def function(x, scale):
        return x * small + large, (x > 0) & (small > 0), x.argmax(), scale * 2, 7, x[::-1, 1::2]

    inputs = whole(20, 6), np.float64(1.5)
    kernel = compiled(function, *inputs)
    for found, expected in zip(kernel(*inputs, machine=junk), function(*inputs), strict=True):
        assert found.dtype == np.asarray(expected).dtype
        np.testing.assert_array_equal(found, expected)
    assert kernel.testcase(*inputs).judge(kernel.source, dirty=True).accepted


def test_a_testcase_of_a_kernel_judges_it_and_can_be_compiled_for():
    x = normal(4, 8)
    kernel = compiled(softmax, vsm.Tensor(f"{ROWS}@LM0", x), outputs=f"{ROWS}@LM1")
    testcase = kernel.testcase(x, atol=1e-6)
    assert testcase.judge(kernel.source, dirty=True).accepted
    assert not testcase.judge("").accepted
    lenient = compiled(softmax, like=testcase)
    assert testcase.judge(lenient.source, dirty=True).accepted
    assert lenient.score < kernel.score


def test_carried_results_take_the_places_of_the_inputs(junk):
    kernel = compiled(lambda a, b, k: (b, a + b * k, a.sum()), *[np.zeros(5, "i4")] * 3, carry=2)
    a, b, k = whole(3, 5, dtype="i4")
    kernel.write(junk, a, b, k)
    for _ in range(3):
        junk.run(kernel.program)
        a, b, total = b, a + b * k, a.sum()
    assert [each.tolist() for each in kernel.read(junk)] == [a.tolist(), b.tolist(), total]


def test_a_carried_result_reaches_every_copy_of_its_input(junk):
    def function(w, x):
        return w + x.sum(axis=0), w * x

    w, x = whole(8), whole(16, 8)
    examples = [
        vsm.Tensor("((4_PE:1, 2_W:1))@LM0", w),
        vsm.Tensor("((16_MAB:1), (4_PE:1, 2_W:1))@LM1", x),
    ]
    kernel = compiled(function, *examples, carry=1)
    kernel(w, x, machine=junk)
    assert kernel(None, None, machine=junk)[1].tolist() == (function(w, x)[0] * x).tolist()


@pytest.mark.parametrize("memory", ["GRF1", "L1BM", "L2BM", "PDM"])
def test_inputs_and_results_may_lie_in_any_memory(memory, junk):
    x, layout = whole(4, 8), f"((4:4), (4:1, 2_W:1))@{memory}"
    kernel = compiled(lambda x: x + 1, vsm.Tensor(layout, x), outputs=layout)
    assert kernel(x, machine=junk).tolist() == (x + 1).tolist()
    assert kernel(None, machine=junk).tolist() == (x + 1).tolist()


def test_a_long_chain_needs_no_recursion():
    def function(x):
        for _ in range(600):
            x = -x[None].T[:, 0]
        return x

    x = whole(8)
    assert compiled(function, x)(x).tolist() == x.tolist()


def test_an_assignment_in_place_is_seen_under_every_name():
    def function(x):
        y = x + 1
        same = y
        y *= 2
        return same

    x = whole(8)
    assert compiled(function, x)(x).tolist() == function(x).tolist()


def running_totals(x, scale):
    first = total = x.sum()
    corner = best = x[0]
    given = scale
    total += x.max()
    best *= 2
    scale -= x  # which a 0-d array would refuse
    x += 1
    return first, total, corner, best, given, scale


def array_without_axes(x, scale):
    same = total = np.zeros_like(scale)
    total += x.sum()
    return (same,)


@pytest.mark.parametrize("function", [running_totals, array_without_axes])
def test_an_assignment_in_place_changes_an_array_but_never_a_scalar(function):
    x, scale = np.arange(1, 5, dtype="f4"), np.float32(3)
    kernel = compiled(function, x, scale)
    np.testing.assert_equal(kernel(x, scale), function(x.copy(), scale))
    assert kernel.testcase(x, scale).judge(kernel.source).accepted


@pytest.mark.parametrize("dtype", ["i2", "u4"])
def test_a_bound_may_lie_outside_the_range_of_the_integers(dtype):
    def function(x):
        return x > -70_000, x >= 2**32, np.equal(2**70, x), x.clip(-70_000, 2**32), x.clip(min=1)

    x = np.array([np.iinfo(dtype).min, 0, 2, np.iinfo(dtype).max], dtype)
    expected = [True] * 4, [False] * 4, [False] * 4, x, np.maximum(x, 1)
    for found, wanted in zip(compiled(function, x)(x), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_signed_integers_compare_with_uint64():
    def function(x, y):
        return x < y, y <= x, x == y, y > np.arange(-2, 2)

    x, y = np.array([-1, -1, 5, 2**63 - 1]), np.array([2**64 - 1, 0, 5, 1], "u8")
    np.testing.assert_equal(compiled(function, x, y)(x, y), function(x, y))


@pytest.mark.parametrize("base", [0, 6])
def test_inputs_that_would_overwrite_each_other_are_refused(base):
    a, b = (vsm.Tensor(f"{ROWS}@LM0", whole(4, 8), base=each) for each in (0, base))
    with pytest.raises(vsm.CompileError, match="`a` and `b` have addresses in common"):
        compiled(lambda a, b: a - b, a, b)


def test_inputs_may_interleave():
    a, b = whole(2, 4, 8)
    places = [vsm.Tensor("((4:2), (4_PE:1, 2_W:1))@LM0", a, base=each) for each in (0, 2)]
    assert compiled(np.subtract, *places)(a, b).tolist() == (a - b).tolist()


def test_floats_are_not_carried_in_integers():
    with pytest.raises(TypeError, match="float64, so it cannot be carried in int32"):
        compiled(lambda w: w * 0.5, whole(4, dtype="i4"), carry=1)


def test_a_notebook_shows_the_source_and_the_profile():
    def function(x):
        return x * 3  # <b>

    page = compiled(function, vsm.Tensor(f"{ROWS}@LM0", normal(4, 8)))._repr_html_()
    assert all(text in page for text in ("Kernel function: score", "fvmul", "Profile", "&lt;b&gt;"))


def stale(x):
    y = x + 1
    view = y.ravel()
    y += 1
    return view + 0


def assigns(x):
    x[x > 0] = x[0, :2]


@pytest.mark.parametrize(
    ("function", "code", "message", "marked"),
    [
        (lambda x: np.sort(x), "C1", "`np.sort` cannot be compiled", "np.sort(x)"),
        (lambda x: x.astype(int, casting="safe"), "C1", "with `casting`", "x.astype"),
        (lambda x: x.flatten("K"), "C1", "order of an array in memory", "x.flatten"),
        (lambda x: x.var(mean=0), "C1", "with these arguments", "x.var(mean=0)"),
        (lambda x: x.astype("i1"), "C1", "the chip has no int8", 'x.astype("i1")'),
        (lambda x: x[x > 0][0], "C1", "depends on values", "x[x > 0]"),
        (lambda x: x[:0] + x[0], "C1", "is empty", "x[:0]"),
        (lambda x: x + np.nan, "C1", "no NaN", "x + np.nan"),
        (stale, "C1", "may share memory", "view + 0"),
        (assigns, "C1", "depends on values", "x[x > 0]"),
        (lambda x: np.asarray(x), "C2", "needs values", "np.asarray(x)"),
        (lambda x: float(x.sum()), "C2", "needs values", "float(x.sum())"),
        (lambda x: max(x[0, 0], 1), "C2", "needs values", "max(x[0, 0], 1)"),
        (
            lambda x: np.broadcast_to(x, (1 << 24, 4, 8)),
            "C3",
            "MiB of DRAM",
            "np.broadcast_to",
        ),
    ],
)
def test_an_error_marks_the_python_line(function, code, message, marked):
    with pytest.raises(vsm.CompileError) as caught:
        compiled(function, normal(4, 8))
    (found,) = caught.value.diagnostics
    (label,) = found.labels
    assert (found.code, found.file) == (code, __file__)
    assert message in found.message
    assert label.text[label.start : label.end].startswith(marked)


def test_a_kernel_that_would_be_too_long_is_refused_before_it_is_written():
    x = np.broadcast_to(np.float32(0), (1 << 20,))
    with pytest.raises(vsm.CompileError, match=r"(?s)at most 2,000,000 words.*np\.tanh"):
        compiled(lambda x: np.tanh(x[:, None] - x).sum(axis=1), x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + x.T,
        lambda x: x @ x,
        lambda x: x.sum(axis=2),
        lambda x: x.reshape(5, -1),
        lambda x: x[4],
        lambda x: x << 1,
        lambda x: (x > 0) - (x < 0),
        lambda x: x.astype("i2") + 70_000,
    ],
)
def test_what_numpy_refuses_raises_the_same(function):
    x = normal(4, 8)
    with pytest.raises((ValueError, TypeError, IndexError, OverflowError)) as real:
        function(x)
    with pytest.raises(real.type):
        compiled(function, x)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"precision": "float"}, ValueError, "`precision` is one of"),
        ({"carry": 2}, ValueError, "1 input and 1 result, but `carry` is 2"),
        ({"outputs": [None, None]}, ValueError, "but 2 have places"),
        ({"outputs": "((2:1))@LM0"}, ValueError, "the layout is for shape"),
        ({"outputs": "((4:1), (8:1))@LM0"}, ValueError, "two elements in the same place"),
        ({"outputs": [3]}, TypeError, "a layout, a Tensor or None"),
        ({"outputs": 3}, TypeError, "a layout, a Tensor or None"),
        ({"like": "testcase.vsm"}, TypeError, "`like` is a Testcase"),
    ],
)
def test_bad_options_are_refused_by_name(options, error, message):
    with pytest.raises(error, match=message):
        compiled(np.negative, normal(4, 8), **options)


def test_a_call_with_other_arrays_is_refused():
    kernel = compiled(lambda x: x, normal(8))
    with pytest.raises(ValueError, match=r"`x` has shape \(8,\), not \(9,\)"):
        kernel(normal(9))
    with pytest.raises(TypeError, match="takes 1 array, not 2"):
        kernel(normal(8), normal(8))
    with pytest.raises(TypeError, match="give `machine` too"):
        kernel(None)


def test_the_perceptron_learns_as_it_does_under_numpy():
    example = runpy.run_path(str(Path(__file__).parents[2] / "programs/perceptron/train.py"))
    losses, _ = example["train"](steps=8, seed=1)
    random, expected = np.random.default_rng(1), []
    weights, data = example["first_weights"](random), example["batches"](random)
    for _ in losses:
        *weights, loss = example["step"](*weights, *next(data))
        expected.append(loss)
    np.testing.assert_allclose(losses, expected, rtol=1e-3)
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize("memory", ["LM0", "LM1"])
def test_the_padding_of_an_input_is_cleared_before_it_is_read(memory, junk):
    x = whole(2, 8, 7, dtype="i8")
    given = vsm.Tensor(f"((2_MAB:1), (4_PE:1, 2:8), (4:2, 2:1))@{memory}", x)
    wanted = "((8_MAB:1), (2_PE:1), (8:1))@LM0"
    kernel = compiled(lambda x: abs(x.transpose(2, 0, 1)), given, outputs=[wanted])
    assert np.array_equal(kernel(x, machine=junk), abs(x.transpose(2, 0, 1)))
    loads = kernel.testcase(x).text.partition("# ======= YOUR")[0]
    assert vsm.check(loads + kernel.source, hardware=True) == []
