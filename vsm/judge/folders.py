"""Finds the .vsm files in folders that strangers have filled."""

import os
from collections.abc import Iterator
from pathlib import Path

from vsm.text.diagnostics import Diagnostic, InputError

HIDDEN = "its name starts with a dot"
NOT_VSM = "its name does not end in .vsm or .vsm.xz"


def why_skipped(entry: os.DirEntry[str]) -> str | None:
    if entry.name.startswith("."):
        return HIDDEN
    # A link or a device among strangers' files could lead anywhere.
    if entry.is_symlink():
        return "it is a link"
    if entry.is_dir():
        return None
    if not entry.is_file():
        return "it is not a regular file"
    return None if entry.name.lower().endswith((".vsm", ".vsm.xz")) else NOT_VSM


def listed(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError as error:  # to pass over it would drop its solutions from the contest
        message = f"cannot read the folder: {error.strerror}"
        raise InputError(Diagnostic("T1", message, folder)) from None


def files_below(top: str) -> Iterator[tuple[str, str | None]]:
    """The files below a folder, each with the reason to skip it if there is one."""
    folders = [top]
    for folder in folders:
        for each in listed(folder):
            reason = why_skipped(each)
            if reason is None and each.is_dir():
                folders.append(each.path)
            else:
                yield str(Path(each)), reason
