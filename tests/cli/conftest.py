import io
import sys
from typing import NamedTuple

import pytest

from tests.judge.samples import RIGHT, WRONG, copying
from vsm.cli.main import cli, invoke


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with t.vsm, right.vsm and wrong.vsm."""
    monkeypatch.chdir(tmp_path)
    copying().save("t.vsm")
    (tmp_path / "right.vsm").write_text(RIGHT)
    (tmp_path / "wrong.vsm").write_text(WRONG)
    return tmp_path


@pytest.fixture
def call(folder, capsysbinary, monkeypatch):
    """Runs a command in this process, which is many times quicker than the `cli` fixture."""

    def run(*arguments, stdin=b"", command=cli):
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        status = invoke(command, "vsm", list(map(str, arguments)))
        streams = (each.decode("utf-8", "surrogateescape") for each in capsysbinary.readouterr())
        return Done(status, *streams)

    return run
