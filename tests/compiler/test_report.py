"""`kernel.report`, and what `effort` promises."""

import numpy as np
import pytest

import vsm

ROWS = "((4:1), (4_PE:1, 2_W:1))"


def singles(*shape):
    return np.broadcast_to(np.float32(0), shape)


def network(x, w):
    hidden = abs(x @ w)  # <b>
    return hidden.sum(axis=0)


@pytest.fixture(scope="module")
def kernel():
    return vsm.compile(network, singles(32, 16), singles(16, 8), precision="pseudo")


def test_the_rows_name_their_lines_and_add_up_to_the_program(kernel):
    report, first = kernel.report, network.__code__.co_firstlineno
    lines = [row.line.partition(": ")[0] for row in report]
    assert lines == [f"test_report.py:{first + k}" for k in (1, 2)]
    assert sum(row.words for row in report) == report.words == kernel.score
    assert sum(row.cycles for row in report) == report.cycles == kernel.program.board_cycles
    assert report[0].flops == 2 * 32 * 16 * 8


def test_it_is_a_table_on_a_terminal_and_in_a_notebook(kernel):
    header, first, *_ = str(kernel.report).splitlines()
    assert header.split()[:5] == ["line", "result", "words", "cycles", "floor"]
    assert "hidden = abs(x @ w)" in first
    assert "(x @ w)  # &lt;b&gt;" in kernel.report._repr_html_()


# The chip does 4,096 FLOP a cycle on vectors of doubles, and its DRAMs move 512 bytes.
@pytest.mark.parametrize(
    ("function", "shapes", "floor", "bound"),
    [
        (np.negative, [(1 << 20,)], 2 * 8 * 2**20 // 512, "DRAM"),
        (np.matmul, [(128, 128)] * 2, 2 * 128**3 // 4096, "PEs"),
    ],
)
def test_the_floor_is_the_traffic_or_the_arithmetic(function, shapes, floor, bound):
    report = vsm.compile(function, *map(np.zeros, shapes)).report
    assert (report.floor, report[0].bound) == (floor, bound)
    assert report.cycles >= floor


def test_a_kernel_that_does_nothing_has_an_empty_report():
    report = vsm.compile(lambda x: x, singles(8), carry=1).report
    assert (len(report), report.cycles) == (0, 0)
    assert "all" in str(report)


def centred(x):
    return x - x.mean(axis=1, keepdims=True)


def test_more_effort_never_takes_more_cycles():
    kernels = [vsm.compile(centred, singles(24, 10), effort=each) for each in range(3)]
    cycles = [each.program.board_cycles for each in kernels]
    assert cycles == sorted(cycles, reverse=True)


def test_more_effort_never_takes_more_words_for_a_testcase():
    x = np.arange(32, dtype="f4").reshape(4, 8)
    places = vsm.Tensor(f"{ROWS}@LM0", x), vsm.Tensor(f"{ROWS}@LM1", centred(x))
    testcase = vsm.Testcase.from_arrays(places[:1], places[1:])
    scores = [vsm.compile(centred, like=testcase, effort=each).score for each in range(3)]
    assert scores == sorted(scores, reverse=True)
