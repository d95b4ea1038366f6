import pytest

import vsm
from vsm.compiler import pipeline


@pytest.fixture(scope="module", autouse=True)
def verified_passes():
    """Verifies the form after every pass of every try, in all kernels that these tests compile."""
    run = pipeline._run

    def verified(stages, name, work):
        form = run(stages, name, work)
        form.verify()
        return form

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "_run", verified)
        yield


@pytest.fixture(scope="module")
def junk():
    return vsm.Machine(dirty=True)
