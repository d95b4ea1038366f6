import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from vsm.engine import native as native_engine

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


@pytest.fixture(scope="module", params=["numpy", "C"])
def each_kernels(request):
    """Runs a test once with each engine, and gives its name as VSM_KERNELS has it."""
    if request.param != "numpy":
        request.getfixturevalue("native")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VSM_KERNELS", request.param)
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
