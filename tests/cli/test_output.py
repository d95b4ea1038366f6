"""Writes that fail, and `-o` beside the shell's `>`."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import vsm
from tests.judge.samples import RIGHT
from vsm.text.output import write_file

VSM = [sys.executable, "-m", "vsm"]
WORDS = vsm.assemble(RIGHT).to_asm()
NOBODY = 65534
posix = pytest.mark.skipif(os.name != "posix", reason="needs limits, links, signals or devices")
buffering = pytest.mark.parametrize("unbuffered", ["", "1"], ids=["buffered", "unbuffered"])


def with_full_disk(command, unbuffered="", **streams):
    """No file can grow beyond 10 bytes, so the first write is short and the next fails."""
    import resource

    return subprocess.run(
        command,
        input=b"step\n",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
    )


@posix
@buffering
@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "asm right.vsm",
        "asm right.vsm --format bin",
        "check --json absent",
        "debug right.vsm",
        "explain H10",
        "judge t.vsm right.vsm",
        "profile right.vsm",
        "run get.vsm",
        "schedule right.vsm",
        "trace right.vsm",
    ],
)
def test_a_short_write_is_one_error(folder, arguments, unbuffered):
    Path("get.vsm").write_text("d get $lm0n0c0b0m0p0 1")
    with open("out", "wb") as out:
        done = with_full_disk([*VSM, *arguments.split()], unbuffered, stdout=out)
    said = f"error: cannot write to stdout: {os.strerror(errno.EFBIG)}\n"
    assert (done.returncode, done.stderr.decode()) == (2, said)


@posix
@buffering
@pytest.mark.parametrize(
    "command",
    [
        [*VSM, "run", "right.vsm"],
        [*VSM, "asm", "t.vsm", "--no-such-flag"],
        [sys.executable, "-m", "vsm.cli.vendor", "gpfn3_package_main", "-i", "get.asm"],
    ],
    ids=["summary", "usage", "dump"],
)
def test_a_short_write_to_stderr_is_a_failure(folder, command, unbuffered):
    Path("get.asm").write_text("d get $lm0n0c0b0m0p0 1")
    with open("err", "wb") as err:
        assert with_full_disk(command, unbuffered, stderr=err).returncode == 2


@posix
def test_results_need_a_stdout(folder):
    done = subprocess.run(["sh", "-c", '"$@" asm right.vsm >&-', "sh", *VSM], capture_output=True)
    assert (done.returncode, done.stderr[:29]) == (2, b"error: cannot write to stdout")


@posix
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_a_failed_write_keeps_the_old_file(folder, link):
    Path("old").write_text("old")
    name = "old"
    if link:
        link("old", name := "link")
    before = set(folder.iterdir())
    done = with_full_disk([*VSM, "asm", "right.vsm", "-o", name])
    assert (done.returncode, done.stderr.count(b"error")) == (2, 1)
    assert (Path("old").read_text(), set(folder.iterdir())) == ("old", before)


def test_output_is_whole_or_absent(call, folder):
    def cut_off():
        yield b"half"
        raise KeyboardInterrupt

    out = folder / "out"
    out.write_text("old")
    before = set(folder.iterdir())
    assert call("asm", "-", "-o", out, stdin="nop\nbad").status == 3
    with pytest.raises(KeyboardInterrupt):
        write_file(out, cut_off())
    assert (out.read_text(), set(folder.iterdir())) == ("old", before)
    assert call("asm", "right.vsm", "-o", out) == (0, "", "")
    assert out.read_text() == WORDS


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_temporary_file(tmp_path, name):
    script = f"""
import signal
from vsm.text.output import write_file
signal.signal(signal.{name}, signal.SIG_DFL)
write_file("out", (signal.raise_signal(signal.{name}) if k else b"half" for k in (0, 1)))
"""
    assert subprocess.call([sys.executable, "-c", script], cwd=tmp_path) == -getattr(signal, name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", [".", "", "absent/", "absent/../out", "t.vsm/", "t.vsm/out"])
def test_what_names_no_file_is_refused(call, folder, name):
    if os.name == "nt" and ".." in name:
        pytest.skip("Windows takes `..` by its spelling")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = call("asm", "right.vsm", "-o", name)
    assert (done.status, "cannot write" in done.err) == (2, True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@posix
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_links_and_permissions_survive(call, link):
    Path("old").write_text("longer than the new text" * 100)
    os.chmod("old", 0o640)
    os.utime("old", (0, 0))
    link("old", "link")
    assert call("asm", "right.vsm", "-o", "link").status == 0
    assert (Path("old").read_text(), os.stat("old").st_mode & 0o777) == (WORDS, 0o640)
    assert os.path.samefile("old", "link")
    assert os.path.getmtime("old") > 0


@posix
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_dev_stdout_is_the_open_file(folder, name):
    os.symlink("/dev/stdout", "link")
    with open("out", "w+") as out:
        subprocess.run([*VSM, "asm", "right.vsm", "-o", name], stdout=out, check=True)
        out.seek(0)
        assert out.read() == WORDS


@posix
@pytest.mark.parametrize(
    ("of_folder", "of_file", "contents"), [(0o777, 0o444, "old"), (0o555, 0o666, "new")]
)
def test_the_permission_of_the_file_decides(of_folder, of_file, contents):
    # root may write anywhere, so it becomes another user once the modules are loaded.
    script = f"""
import os, shutil, signal, tempfile
from vsm.text.output import write_file
if os.geteuid() == 0:
    os.chown("out", {NOBODY}, {NOBODY})
    os.setgid({NOBODY})
    os.setuid({NOBODY})
write_file("out", [b"new"])
"""
    with tempfile.TemporaryDirectory() as name:  # others cannot reach tmp_path
        out = Path(name, "out")
        out.write_text("old")
        out.chmod(of_file)
        os.chmod(name, of_folder)
        done = subprocess.run([sys.executable, "-c", script], cwd=name, capture_output=True)
        assert out.read_text() == contents, done.stderr
        assert (b"cannot write the file" in done.stderr) == (contents == "old")
