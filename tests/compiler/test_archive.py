"""`Kernel.save` and `Kernel.load`."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import vsm

STORED = Path(__file__).with_name("version_1.kernel")  # never written again: it is of a release
WEIGHTS = np.sin(np.arange(128)).astype(np.float32).reshape(2, 64)
X = np.arange(64, dtype=np.float32)


def function(x, scale):
    return x * scale, x * WEIGHTS > 1, x.astype(np.float16) * WEIGHTS.astype(np.float16)


def assert_works(kernel):
    machine = vsm.Machine(dirty=True)
    scaled, truths, halves = kernel(X, np.float32(2), machine=machine)
    assert (scaled == 2 * X).all() and (truths == (X * WEIGHTS > 1)).all()
    assert (truths.dtype, halves.dtype) == (bool, np.float16)
    np.testing.assert_allclose(halves, X * WEIGHTS, rtol=4e-3)
    assert (kernel(None, None, machine=machine)[0] == 4 * X).all()


@pytest.fixture(scope="module")
def kernel():
    return vsm.compile(function, X, np.float32(2), carry=1)


def test_a_loaded_kernel_is_the_same(kernel, tmp_path):
    kernel.save(tmp_path / "k")
    loaded = vsm.Kernel.load(tmp_path / "k")
    assert_works(loaded)
    assert (loaded.source, repr(loaded.report)) == (kernel.source, repr(kernel.report))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "k").read_bytes()
    with pytest.raises(ValueError, match="a loaded kernel has no function"):
        loaded.testcase(X, 2)


def test_version_1_still_opens():
    assert_works(vsm.Kernel.load(STORED))


def test_damage_is_refused_or_harmless(tmp_path):
    data, path, whole = STORED.read_bytes(), tmp_path / "k", tmp_path / "whole"
    flipped = (data[:k] + bytes([data[k] ^ 0x21]) + data[k + 1 :] for k in range(0, len(data), 7))
    for damaged in (b"", b"text", data[:-1], data[: len(data) // 2], *flipped):
        path.write_bytes(damaged)
        try:
            vsm.Kernel.load(path).save(whole)
        except vsm.InputError as error:
            assert error.diagnostics[0].code == "C8"
        else:
            vsm.Kernel.load(STORED).save(path)
            assert whole.read_bytes() == path.read_bytes()
    with pytest.raises(vsm.InputError, match="cannot read the file"):
        vsm.Kernel.load(tmp_path / "missing")


def test_a_later_version_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "k", "w") as archive:
        archive.writestr("kernel.json", json.dumps({"format": "vsm kernel", "version": 2}))
    with pytest.raises(vsm.InputError, match="format version 2, and this vsm reads 1"):
        vsm.Kernel.load(tmp_path / "k")
