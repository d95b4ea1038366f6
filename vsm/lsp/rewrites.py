"""The actions that rewrite a whole file. Each is a `vsm` command, run as a process of its own.

They can take many seconds. A thread would slow the checks down, and could not be stopped.
"""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE
from typing import NamedTuple

from vsm.text import source as files


class Rewrite(NamedTuple):
    title: str
    arguments: tuple[str, ...]


REWRITES = {
    "vsm.schedule": Rewrite("Schedule: reorder and pack the file", ("schedule",)),
    "vsm.setNops": Rewrite("Schedule: only set the nops", ("schedule", "--nops-only")),
}


class Rewritten(NamedTuple):
    text: str | None  # None if the command failed
    message: str
    warnings: tuple[str, ...] = ()


async def rewritten(rewrite: Rewrite, text: str) -> Rewritten:
    # -P: the editor's folder may hold a `vsm.py` of someone else's.
    command = sys.executable, "-P", "-m", "vsm", *rewrite.arguments, "-"
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=os.environ | {"PYTHONUTF8": "1"}
    )
    try:
        output, errors = await process.communicate(files.encode(text))
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    said = errors.decode(errors="replace").strip().splitlines() or [f"status {process.returncode}"]
    if process.returncode:
        return Rewritten(None, next((line for line in said if line.startswith("error")), said[-1]))
    warnings = tuple(line for line in said if line.startswith("warning"))
    return Rewritten(files.decode(output, "<result>"), said[-1], warnings)
