import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from vsm.engine import cuda
from vsm.engine import native as native_engine
from vsm.engine.choice import Choice, using

# Seeded and quick. VSM_EXAMPLES=5000 makes a long run of the same properties.
settings.register_profile(
    "vsm",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("VSM_EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("vsm")
# A shell's background job starts with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite the golden files")


@pytest.fixture
def golden(request):
    """Compares a text with a file, which `--update-golden` rewrites. Review what that changes."""

    def compare(path, text):
        if request.config.getoption("--update-golden"):
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8")

    return compare


def pytest_sessionfinish():
    # pytest's last collections would walk the full caches for longer than the 5 s after which
    # xdist interrupts a worker.
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The folder of outside data: vectors/, testcases/ and reference/."""
    if not os.environ.get("VSM_CONFORMANCE_DATA"):
        pytest.skip("VSM_CONFORMANCE_DATA is not set")
    return Path(os.environ["VSM_CONFORMANCE_DATA"]).resolve()


@pytest.fixture(scope="session")
def native():
    """Skips without the native engine. With VSM_REQUIRE_KERNELS set, its absence is a failure."""
    if native_engine.extension() is None:
        assert not os.environ.get("VSM_REQUIRE_KERNELS"), "the C extension did not build"
        pytest.skip("the C extension is not built")


@pytest.fixture(scope="session")
def gpu():
    """Skips without the CUDA engine. With VSM_REQUIRE_GPU set, its absence is a failure."""
    if lack := cuda.lack():
        assert not os.environ.get("VSM_REQUIRE_GPU"), lack
        pytest.skip(lack)


def _present(request):
    if request.param != "numpy":
        request.getfixturevalue("gpu" if request.param == "cuda" else "native")
    return request.param


@pytest.fixture(params=["native", "cuda"])
def compiled(request):
    """Runs a test once with the name of each compiled engine."""
    return _present(request)


@pytest.fixture(params=["_native_avx512", "_native_avx2", "_native", "cuda"])
def each_build(request, monkeypatch):
    """As `compiled`, but with each build of the native engine that this CPU can run."""
    if request.param == "cuda":
        return _present(request)
    request.getfixturevalue("native")
    builds = {each.__name__.rpartition(".")[2]: each for each in native_engine.builds()}
    if request.param not in builds:
        pytest.skip("this CPU has no such build")
    monkeypatch.setattr(native_engine, "extension", lambda: builds[request.param])
    return "native"


@pytest.fixture(params=["numpy", "native", *["cuda"] * ("VSM_REQUIRE_GPU" in os.environ)])
def each_engine(request):
    """Runs a test once with each engine as the default, and gives its name."""
    with using(Choice(_present(request))):
        yield request.param


@pytest.fixture
def cli(tmp_path):
    """Runs `vsm` as a process in tmp_path."""

    def run(*arguments, stdin="", **options):
        command = [sys.executable, "-m", "vsm", *map(str, arguments)]
        return subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            timeout=120,
            **options,
        )

    return run
