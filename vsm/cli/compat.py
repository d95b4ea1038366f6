"""`vsm compat`: launchers that stand where the vendor's tools stood."""

import os
import shlex
import sys
from pathlib import Path

import click

from vsm.cli import terminal
from vsm.cli.options import LAUNCHER_MARK
from vsm.text import source as files
from vsm.text.diagnostics import Diagnostic, InputError, printable
from vsm.text.output import replace_file

# To a shell, the second line runs this file with our Python; to Python it is a string. A
# launcher that some other Python starts, as in `python3 judge.py`, hands over in the same way.
_LAUNCHER = """#!/bin/sh
"exec" {shell_python} "$0" "$@"
# {mark}.
import os
import sys

PYTHON = {python!r}
if sys.executable != PYTHON and os.path.exists(PYTHON):
    import subprocess

    sys.exit(subprocess.call([PYTHON, "-P", "-m", "vsm.cli.vendor", {tool!r}] + sys.argv[1:]))

if not sys.flags.safe_path:
    del sys.path[0]  # a vsm.py or a folder vsm/ beside this file must not hide the package

from vsm.cli.vendor import main

main({tool!r}, sys.argv[1:])
"""
_BATCH_FILE = '@rem {mark}.\r\n@"{python}" -P -m vsm.cli.vendor {tool} %*\r\n'
_TOOLS = ("judge.py", "mncore2_emuenv/assemble3", "mncore2_emuenv/gpfn3_package_main")


def _contents() -> dict[str, str]:
    markers = f'VSM_HERE_COMMENT = "{files.INSERTION_MARKER}"\n'
    markers += f'GET_OUTPUT_COMMENT = "{files.OUTPUT_MARKER}"\n'
    contents = {"vsm_here.py": f"# {LAUNCHER_MARK}.\n{markers}"}
    quoted = shlex.quote(sys.executable.replace("\\", "/"))
    for name in _TOOLS:
        fields = {"mark": LAUNCHER_MARK, "python": sys.executable, "tool": os.path.basename(name)}
        contents[name] = _LAUNCHER.format(
            shell_python=quoted if quoted[0] == "'" else f"'{quoted}'", **fields
        )
        if os.name == "nt" and not name.endswith(".py"):
            contents[name + ".bat"] = _BATCH_FILE.format(**fields)
    return contents


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace files that are already there.")
def compat(directory: Path, force: bool) -> None:
    """Write judge.py, vsm_here.py and mncore2_emuenv/ into DIR, in place of the vendor's."""
    contents = {directory / name: text for name, text in _contents().items()}
    taken = [path for path in contents if os.path.lexists(path)]
    if taken and not force:
        advice = "nothing was written; `--force` replaces it"
        raise InputError(
            *(Diagnostic("T1", "the file exists", str(path), help=advice) for path in taken)
        )
    for path, text in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, [files.encode(text)])  # a link may lead to the vendor's only copy
        if text.startswith("#!"):
            path.chmod(path.stat().st_mode | 0o111)
        terminal.write(printable(str(path)) + "\n")
