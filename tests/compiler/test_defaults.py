"""With default settings a kernel gives numpy's values or a clear error, never a wrong value."""

import numpy as np
import pytest

import vsm

ROW = "((4_PE:1, 2_W:1))"
RAMP = np.arange(1, 9, dtype="f4")


def singles(*values):
    return np.array(values, "f4")


@pytest.mark.parametrize(
    "product",
    [np.dot, np.matmul, lambda a, b: (a[None] @ b[:, None])[0, 0], lambda a, b: (a * b).sum()],
)
def test_small_factors_beside_large_ones_count_in_a_product(product):
    a, b = singles(1e-4, 0, 1e4, 0), singles(1e4, 0, 1e-4, 0)
    assert vsm.compile(product, a, b)(a, b) == pytest.approx(2, rel=1e-6)


@pytest.mark.parametrize(("dtype", "reach"), [("f2", 3), ("f4", 40), ("f8", 300)])
def test_a_product_is_as_accurate_as_numpy_for_any_scaling(dtype, reach, junk):
    rng = np.random.default_rng(0)
    scales = 2.0 ** rng.integers(-reach, reach, 24)
    a, b = rng.integers(1, 4, (5, 24)) * scales, rng.integers(1, 4, (24, 6)) / scales[:, None]
    a, b = a.astype(dtype), b.astype(dtype)
    found = vsm.compile(np.matmul, a, b)(a, b, machine=junk)
    np.testing.assert_array_equal(found, a @ b, strict=True)


def case_of(function, *inputs, expected=None, **tolerances):
    places = [vsm.Tensor(f"{ROW}@LM0", x, base=2 * k) for k, x in enumerate(inputs)]
    with np.errstate(divide="ignore"):
        expected = function(*inputs) if expected is None else expected
    return vsm.Testcase.from_arrays(places, [vsm.Tensor(f"{ROW}@LM1", expected, **tolerances)])


@pytest.mark.parametrize("tolerances", [{"atol": 1e-3}, {"rtol": 1e-3}])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.floor(a / b),
        lambda a, b: np.where(a / b >= 3, a, b),
        lambda a, b: (a / b - 3) * 1e6,
        lambda a, b: (a / b).astype("i4").astype("f4"),
    ],
)
def test_a_tolerance_allows_no_error_that_later_work_enlarges(function, tolerances):
    # The testcase's own quotients are exact by any method, so judging on it cannot tell.
    mild = case_of(function, np.full(8, 6, "f4"), np.full(8, 2, "f4"), **tolerances)
    kernel = vsm.compile(function, like=mild, effort=0)
    np.testing.assert_array_equal(kernel(3 * RAMP, RAMP), function(3 * RAMP, RAMP))


def test_an_absolute_tolerance_is_not_taken_as_relative():
    a, b = 3 * 2**20 * RAMP, RAMP
    kernel = vsm.compile(np.divide, like=case_of(np.divide, 2**20 * b, b * 0 + 2, atol=1e-3))
    np.testing.assert_array_equal(kernel(a, b), a / b)


def test_a_tolerance_does_not_change_the_sign_of_a_zero_that_is_divided_by():
    def function(a):
        return 1 / np.maximum(a, 0)

    kernel = vsm.compile(function, like=case_of(function, RAMP, atol=1e-3), effort=0)
    assert kernel(-RAMP).tolist() == [np.inf] * 8


def test_a_kernel_that_its_testcase_rejects_is_not_returned():
    with pytest.raises(vsm.CompileError, match="the testcase rejects this kernel") as caught:
        vsm.compile(np.add, like=case_of(np.subtract, RAMP, RAMP), effort=0)
    assert (caught.value.diagnostics[0].code, caught.value.diagnostics[0].file) == ("C4", __file__)


@pytest.fixture(scope="module", params=["chosen", "row-major", "LM0"])
def accumulate(request):
    examples = [RAMP, RAMP]
    if request.param == "LM0":
        examples = [vsm.Tensor(f"{ROW}@LM0", RAMP, base=each) for each in (0, 2)]
    layout = request.param if request.param == "row-major" else None
    return vsm.compile(lambda total, x: total + x, *examples, carry=1, layout=layout)


@pytest.mark.parametrize("layout", [None, "row-major"])
def test_none_never_stands_for_the_data_of_another_kernel(accumulate, layout):
    machine = vsm.Machine()
    accumulate(0 * RAMP, RAMP, machine=machine)
    assert accumulate(None, RAMP, machine=machine).tolist() == (2 * RAMP).tolist()
    vsm.compile(lambda x: x * 7, RAMP, layout=layout)(100 * RAMP, machine=machine)
    with pytest.raises(ValueError, match="`total` has been overwritten"):
        accumulate(None, RAMP, machine=machine)


def test_none_is_refused_on_a_machine_that_was_never_written(accumulate):
    with pytest.raises(ValueError, match="`total` was never written"):
        accumulate(None, RAMP, machine=vsm.Machine())


def test_a_snapshot_brings_back_what_none_stands_for(accumulate):
    machine = vsm.Machine()
    empty = machine.snapshot()
    accumulate(RAMP, RAMP, machine=machine)
    full = machine.snapshot()
    machine.restore(empty)
    with pytest.raises(ValueError, match="never written"):
        accumulate(None, RAMP, machine=machine)
    machine.restore(full)
    assert accumulate(None, RAMP, machine=machine).tolist() == (3 * RAMP).tolist()


def test_results_are_not_read_once_another_kernel_has_overwritten_them():
    machine = vsm.Machine()
    double, triple = (vsm.compile(lambda x, k=k: k * x, RAMP) for k in (2, 3))
    with pytest.raises(ValueError, match="`result` was never written"):
        double.read(machine)
    double(RAMP, machine=machine)
    triple(RAMP, machine=machine)
    with pytest.raises(ValueError, match="`result` has been overwritten"):
        double.read(machine)


def test_constants_are_written_again_after_another_kernel():
    machine, rng = vsm.Machine(), np.random.default_rng(0)
    x, *tables = rng.integers(-9, 9, (3, 200)).astype("f4")
    kernels = [vsm.compile(lambda x, table=table: x + table, x) for table in tables]
    for k in 0, 1, 0, 0:
        assert kernels[k](x, machine=machine).tolist() == (x + tables[k]).tolist()


@pytest.mark.parametrize(
    "before",
    [
        'imm i"64" $nowrite\nipassa $aluf $mb $nb',
        'imm i"64" $t',
        "maskm 0b0101",
        "zero $omr1",
    ],
)
def test_no_state_that_a_program_leaves_changes_a_result(before):
    def function(x):
        return np.where(x > 4, x * x, x.sum())

    placed = vsm.Tensor(f"{ROW}@LM0", RAMP)
    for kernel in (
        vsm.compile(function, RAMP),
        vsm.compile(function, placed, outputs=f"{ROW}@LM1"),
        vsm.compile(function, like=case_of(function, RAMP), effort=0),
    ):
        machine = vsm.Machine()
        machine.run(before)
        assert kernel(RAMP, machine=machine).tolist() == function(RAMP).tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: -abs(x),
        lambda x: np.where(x > 0, x, np.finfo("f2").min),
        lambda x: x.astype("f4").astype("f2"),
        lambda x: x.astype("f4"),
        lambda x: x + x,
    ],
)
def test_what_is_finite_in_float16_stays_finite(function):
    x = np.array([np.finfo("f2").min, np.finfo("f2").max, 1, -2], "f2")
    with np.errstate(over="ignore"):
        expected = function(x)
    np.testing.assert_allclose(vsm.compile(function, x)(x), expected, rtol=2**-10)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("special", "message"),
    [(lambda x: np.ma.masked_equal(x, 1), "masked"), (np.matrix, "np.matrix")],
)
def test_an_array_with_other_rules_is_refused_wherever_it_comes_in(special, message):
    x = np.arange(4, dtype="f4").reshape(2, 2)
    odd, kernel = special(x), vsm.compile(lambda x: x * x, x)
    attempts = [
        lambda: kernel(odd),
        lambda: kernel.testcase(odd),
        lambda: vsm.compile(lambda x: x * x, odd)(odd),
        lambda: vsm.compile(lambda x: x * odd, x),
        lambda: vsm.compile(lambda x: x @ odd, x),
        lambda: vsm.compile(lambda x: np.where(x > 0, x, odd), x),
        lambda: vsm.compile(lambda x: (x, odd), x),
    ]
    for attempt in attempts:
        with pytest.raises((vsm.CompileError, TypeError, ValueError), match=message):
            attempt()


@pytest.mark.parametrize("floats", ["f2", "f4", "f8"])
def test_a_negative_float_wraps_to_unsigned(floats):
    x = np.array([-1, -2.5, -0.5, 3.5], floats)
    types = "u2", "u4", "u8"
    kernel = vsm.compile(lambda x: [x.astype(each) for each in types], x)
    for found, each in zip(kernel(x), types, strict=True):
        np.testing.assert_array_equal(found, x.astype("i8").astype(each), strict=True)


def test_an_argument_without_axes_changes_in_place_unless_it_is_a_scalar():
    def function(x):
        y = x
        x += 1
        return y

    for x, expected in (np.array(2, "f4"), 3), (np.float32(2), 2):
        kernel = vsm.compile(function, x)
        assert kernel(x) == expected
        assert kernel.testcase(x).judge(kernel.source).accepted
        assert x == 2


@pytest.mark.parametrize("changed", ["number", "small array", "large array"])
def test_a_testcase_is_refused_once_what_the_function_uses_has_changed(changed):
    rng = np.random.default_rng(0)
    used = {"number": np.array(2.0), "small array": rng.random(8), "large array": rng.random(80)}
    x = np.ones(used[changed].shape or 8)
    kernel, before = vsm.compile(lambda x: x * used[changed], x), used[changed].copy()
    used[changed] += 1
    np.testing.assert_array_equal(kernel(x), x * before)
    with pytest.raises(ValueError, match="compile it again"):
        kernel.testcase(x)


@pytest.mark.parametrize("bad", [RAMP[:7], RAMP * np.nan, RAMP * np.float64(1e300), RAMP * 1j])
def test_a_refused_write_stores_nothing(accumulate, bad):
    machine = vsm.Machine()
    accumulate.write(machine, RAMP, RAMP)
    with pytest.raises((TypeError, ValueError)):
        accumulate.write(machine, 5 * RAMP, bad)
    assert accumulate(None, None, machine=machine).tolist() == (2 * RAMP).tolist()


@pytest.mark.parametrize("layout", [None, "row-major"])
@pytest.mark.parametrize("bad", [[0.5, 1], [2**31, 1], np.array([2**40, 1])])
def test_integers_are_not_rounded_or_wrapped_on_the_way_in(bad, layout):
    kernel = vsm.compile(lambda x: x, np.zeros(2, "i4"), layout=layout)
    with pytest.raises((TypeError, ValueError)):
        kernel(bad)
