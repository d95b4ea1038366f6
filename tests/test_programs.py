"""The examples under programs/ are right, hazard-free and up to date."""

import lzma
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

import vsm
from programs import build

PROGRAMS = Path(build.__file__).parent
SOLUTIONS = sorted(PROGRAMS.glob("*/solution*.vsm"))
each_solution = pytest.mark.parametrize(
    "path", SOLUTIONS, ids=lambda path: f"{path.parent.name}/{path.stem}"
)


@cache
def make(name):
    return build.load(PROGRAMS / name)


def read(path):
    data = path.read_bytes()
    return (lzma.decompress(data) if path.suffix == ".xz" else data).decode().replace("\r\n", "\n")


def assert_right(testcase, source, dirty=True):
    verdict = testcase.judge(source, dirty=dirty)
    assert verdict.accepted, (str(verdict), verdict.mismatches[:4])
    assert not verdict.diagnostics


@each_solution
def test_no_error_or_warning(path):
    assert not vsm.check(read(path))


@each_solution
def test_every_move_is_tagged_and_waited_for(path):
    running = set()
    for line in read(path).splitlines():
        code = line.partition("#")[0]
        if code.startswith("mv"):
            tag = code.split()[0][-3:]
            assert tag[0] == "i" and tag not in running
            running.add(tag)
        elif "wait" in code:
            running.remove(code.split("wait")[1].split()[0])
    assert not running


@each_solution
def test_right_on_fresh_inputs_and_edge_cases(path):
    module, source = make(path.parent.name), read(path)
    variant = module["VARIANTS"][path.stem.removeprefix("solution")]
    rng = np.random.default_rng(1)  # the committed testcase has seed 0
    testcase = module["testcase"](rng, **variant)
    assert not testcase.judge("").accepted
    assert_right(testcase, source, dirty=False)
    edges = list(module["edge_cases"](rng, **variant))
    assert edges
    for each in [testcase, *edges]:
        assert_right(each, source)


@pytest.mark.parametrize("folder", build.FOLDERS, ids=lambda folder: folder.name)
def test_committed_files_are_what_make_generates(folder):
    files = build.files(folder, search=False)
    assert [name for name, text in files.items() if read(folder / name) != text] == []
    assert {path.name for path in folder.glob("*.vsm*")} == {*files, "solution.vsm"}


def test_the_readme_lists_every_solution_with_its_score():
    rows = [line.split("|") for line in read(PROGRAMS / "README.md").splitlines()]
    listed = {row[1].split("`")[1]: int(row[2]) for row in rows if row[1:] and "`" in row[1]}
    names = {path.relative_to(PROGRAMS).as_posix(): path for path in SOLUTIONS}
    assert listed == {name: vsm.assemble(read(path)).score for name, path in names.items()}


def test_the_self_contained_product_runs_and_checks_itself(cli):
    source = read(PROGRAMS / "matmul" / "matmul.vsm")
    done = cli("run", "-", stdin=source)
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 32)
    assert cli("run", "-", stdin=source.replace("$ly $lr8v", "$ly $lr0v")).returncode == 1


def test_strided_fill_on_random_views():
    module, rng = make("strided_fill"), np.random.default_rng(2)
    source = read(PROGRAMS / "strided_fill" / "solution.vsm")
    for _ in range(8):
        extents, strides = rng.integers(1, 9, 4), rng.integers(-40, 150, 4)
        assert_right(module["case"](rng, extents, strides, rng.integers(-(2**31), 2**31)), source)


@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize("m0", range(1, 17))
def test_block_store_of_each_height_and_width(m0, saturate):
    module, rng = make("block_store"), np.random.default_rng(m0)
    for n0 in {m0, 17 - m0}:
        source = module["solution"](m0, n0, saturate)
        assert_right(module["testcase"](rng, m0, n0, saturate), source)


@pytest.mark.parametrize("size", [(0, 4), (4, 17)])
def test_block_store_refuses_other_sizes(size):
    with pytest.raises(ValueError, match="1 to 16"):
        make("block_store")["solution"](*size)


@pytest.mark.parametrize("order", [12, 20, 28])
def test_the_hadamard_matrices_are_orthogonal(order):
    matrix = make("hadamard")["MATRICES"][order]
    assert np.array_equal(matrix @ matrix.T, order * np.eye(order))


def test_a_new_hadamard_solution_is_right(monkeypatch):
    # The committed solutions are results of the whole search.
    monkeypatch.setattr(vsm, "optimize", partial(vsm.optimize, effort=0))
    module, rng = make("hadamard"), np.random.default_rng(3)
    assert_right(module["testcase"](rng, 12), module["solution"](12))


@pytest.mark.parametrize("seed", range(30))
def test_logical_product_of_random_shapes_and_strides(seed):
    module, rng = make("logical_matmul"), np.random.default_rng(seed)
    m, n = rng.choice([1, 2, 4, 5, 9], 2).tolist()
    k = int(rng.choice([1, 3, 16, 17, 32, 40]))
    a, b, c = [((m, k), (k, n), (m, n)), ((m, k), (k,), (m,)), ((k,), (k, n), (n,))][seed % 3]

    def strides(shape):
        found, step = [0] * len(shape), int(rng.integers(1, 4))
        for axis in rng.permutation(len(shape)):
            found[axis] = step * int(rng.choice([-1, 1]))
            step = step * shape[axis] + int(rng.integers(0, 3))
        return tuple(found)

    variant = {"shapes": (a, b), "strides": (strides(a), strides(b), strides(c))}
    source = module["solution"](**variant)
    for testcase in [module["testcase"](rng, **variant), *module["edge_cases"](rng, **variant)]:
        assert_right(testcase, source)


@pytest.mark.parametrize(
    ("shapes", "strides", "message"),
    [
        (((2, 3), (4, 2)), ((3, 1), (2, 1), (2, 1)), "do not conform: 3 is not 4"),
        (((2, 3), (2,)), ((3, 1), (1,), (1,)), "do not conform: 3 is not 2"),
        (((3,), (2, 3)), ((1,), (3, 1), (1,)), "do not conform: 3 is not 2"),
        (((3,), (3,)), ((1,), (1,), ()), "a matrix and a vector"),
        (((2, 2, 2), (2,)), ((4, 2, 1), (1,), (2, 1)), "a matrix and a vector"),
        (((2, 2), (2,)), ((2, 1), (1,), (1, 1)), "a stride for each"),
        (((2, 2), (2,)), ((2048, 1), (1,), (1,)), "at most 2048 words"),
        (((2, 2), (2,)), ((2, 1), (1,), (0,)), "two elements in one word"),
    ],
)
def test_logical_product_refuses(shapes, strides, message):
    with pytest.raises(ValueError, match=message):
        make("logical_matmul")["solution"](shapes, strides)
