"""Writing files."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from vsm.text.diagnostics import Diagnostic, InputError
from vsm.text.source import Path

_DESCRIPTORS = ("/proc/", "/dev/fd/")  # names of files that are already open, as /dev/stdout is


@contextmanager
def _reported(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"cannot write the file: {error.strerror}"
        raise InputError(Diagnostic("T1", message, os.fspath(path))) from None


@contextmanager
def _temporary_name(folder: str) -> Iterator[str]:
    """A name whose file is removed afterwards, or before a signal ends the process."""
    import signal

    name = os.path.join(folder, f".vsm-{os.urandom(6).hex()}.tmp")

    def remove() -> None:
        with suppress(OSError):
            os.remove(name)

    def end(number: int, _: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    caught = []
    try:
        with suppress(ValueError):  # only the main thread may set handlers
            for each in signal.Signals:
                if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) == signal.SIG_DFL:
                    signal.signal(each, end)
                    caught.append(each)
        yield name
    finally:
        remove()
        for each in caught:
            signal.signal(each, signal.SIG_DFL)


def _followed(path: Path) -> str:
    """Where links lead, up to a descriptor. Unlike `realpath`, it keeps a bad path bad."""
    while True:
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder, strict=True), name)
        if path.startswith(_DESCRIPTORS) or not os.path.islink(path):
            return path
        path = os.path.join(os.path.dirname(path), os.readlink(path))


def _may_rename_over(target: str, old: os.stat_result) -> bool:
    """Whether a new file can take the place of the old one with nobody the wiser."""
    owner = (os.geteuid(), os.getegid()) if hasattr(os, "geteuid") else (old.st_uid, old.st_gid)
    return (
        not target.startswith(_DESCRIPTORS)
        and os.access(os.path.dirname(target), os.W_OK)
        and (old.st_nlink, old.st_uid, old.st_gid) == (1, *owner)
    )


def _rename_over(target: Path, chunks: Iterable[bytes], inherit: bool = False) -> None:
    from shutil import copyfile, copystat

    with _temporary_name(os.path.dirname(target)) as temporary:
        with open(temporary, "xb") as file:
            if inherit:
                copystat(target, temporary)  # first, so that private contents stay private
                os.utime(temporary)
            file.writelines(chunks)
        try:
            os.replace(temporary, target)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            copyfile(temporary, target)  # a file mounted into a container cannot be replaced


def _write_in_place(path: Path, chunks: Iterable[bytes]) -> None:
    from shutil import copyfileobj
    from tempfile import TemporaryFile

    with TemporaryFile() as complete:  # the old contents stay until the new ones exist
        complete.writelines(chunks)
        complete.seek(0)
        with open(path, "wb") as file:
            copyfileobj(complete, file)


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Writes where the shell's `>` would and refuses what it would, but whole or not at all."""
    with _reported(path):
        try:
            old = os.stat(path)
        except FileNotFoundError:
            _rename_over(_followed(path), chunks)
            return
        if not stat.S_ISREG(old.st_mode):  # a pipe or a device; a folder fails here
            with open(path, "wb") as device:
                device.writelines(chunks)
            return
        os.close(os.open(path, os.O_WRONLY))  # a rename would not ask the file's permission
        target = _followed(path)
        if _may_rename_over(target, old):
            _rename_over(target, chunks, inherit=True)
        else:
            _write_in_place(path, chunks)


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Gives the name to a new file. What a link of that name leads to is left alone."""
    with _reported(path):
        _rename_over(path, chunks)
