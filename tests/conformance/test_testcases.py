"""The contest's own testcases, and the one run of the vendor's tools that is known in full."""

import numpy as np
import pytest

import vsm
from vsm.judge.blocks import inconsistencies
from vsm.text.source import Source

VERDICT = "ACCEPTED!! score=12 j=12 m=0 bytes=355\n"
ROWS = "((4:2), (2:1, 4_PE:1, 2_W:1))@LM"


@pytest.fixture
def matmul(data):
    return data / "testcases" / "matmul_4x16x16"


def test_the_words_are_the_vendors(cli, matmul):
    assert cli("asm", matmul / "solution.vsm").stdout == (matmul / "expected.asm").read_text()


def test_the_verdict_and_the_dump_are_the_vendors(cli, matmul):
    done = cli("judge", "-v", matmul / "testcase.vsm", matmul / "solution.vsm")
    assert (done.returncode, done.stdout) == (0, VERDICT)
    emu = done.stderr.split("- emu --------------------\n")[1].split("\n-------------------")[0]
    assert emu == (matmul / "expected.dump").read_text()


def test_one_changed_operand_lists_the_wrong_values(cli, matmul):
    changed = (matmul / "solution.vsm").read_text().replace("$lbi $ln2v4", "$lbi $ln18v4")
    done = cli("judge", matmul / "testcase.vsm", "-", stdin=changed)
    assert done.returncode == 1
    assert done.stdout == "32 value(s) correct, but 32 value(s) mismatch\n"
    assert done.stderr.count("RESULT MISMATCH") == 32
    assert done.stderr.startswith(
        "RESULT MISMATCH: pos=(0, 8) actual=0.0 expected=28600.0 error=-28600.0\n"
    )


def test_the_solution_multiplies_random_matrices(matmul, each_engine):
    rng, solution = np.random.default_rng(1), (matmul / "solution.vsm").read_text()
    for _ in range(5):
        a, b = (rng.integers(-99, 100, (rows, 16)).astype(np.float32) for rows in (4, 16))
        inputs = [
            vsm.Tensor(ROWS + "0", a),
            vsm.Tensor(ROWS.replace("4:2", "16:2") + "0", b, base=16),
        ]
        testcase = vsm.Testcase.from_arrays(inputs, [vsm.Tensor(ROWS + "1", a @ b.T)])
        assert testcase.judge(solution).correct == 64


def data_lines(text):
    """Each data line without its comment. Official files differ in the case of their hex."""
    return [line.partition(" #")[0].lower() for line in text.split("\n") if line[:1] in ("d", "r")]


def test_every_testcase_is_rebuilt_from_its_arrays(data):
    paths = [path for path in (data / "testcases").glob("*/*.vsm*") if path.stem != "solution"]
    assert len(paths) >= 33
    for path in paths:
        original = vsm.Testcase.load(path)
        rebuilt = vsm.Testcase.from_arrays(original.inputs, original.outputs)
        same = data_lines(rebuilt.text) == data_lines(original.text)
        assert same, path.name
        if path.suffix != ".xz":  # the large ones would add only time
            assert not list(inconsistencies(Source(original.text))), path.name
