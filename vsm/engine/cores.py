"""How many cores this process may keep busy."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path, PurePosixPath


def _quotas(root: Path) -> Iterator[int]:
    """The cores that each control group of this process allows, from its own up to the top.

    A container mostly sees its own group as the top, and none of the folders on its path.
    """
    with suppress(OSError):  # Linux only
        for line in (root / "proc/self/cgroup").read_text("utf-8", "replace").splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            top, group = root / "sys/fs/cgroup" / controllers, PurePosixPath(name.lstrip("/"))
            for each in group, *group.parents:
                with suppress(OSError, ValueError):  # without a limit, the quota is -1 or "max"
                    text = b" ".join((top / each / file).read_bytes() for file in files)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield ceil(quota / period)


@cache
def quota(root: Path = Path("/")) -> int | None:
    """The CPU quota of a container or a service, in cores."""
    return min(_quotas(root), default=None)


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # Linux only
    count = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(count, quota() or count)
