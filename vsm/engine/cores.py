"""How many cores this process may keep busy."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil


def _text(*path: str) -> str:
    """Without pathlib, whose import would add a fortieth to a small verdict."""
    with open(os.path.join(*path), encoding="utf-8", errors="replace") as file:
        return file.read()


def _quotas(root: str) -> Iterator[int]:
    """The cores that each control group of this process allows, from its own up to the top.

    A container mostly sees its own group as the top, and none of the folders on its path.
    """
    with suppress(OSError):  # Linux only
        for line in _text(root, "proc/self/cgroup").splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            top, group = os.path.join(root, "sys/fs/cgroup", controllers), name.split("/")
            for depth in range(1, 1 + len(group)):
                with suppress(OSError, ValueError):  # without a limit, the quota is -1 or "max"
                    text = " ".join(_text(top, *group[:depth], file) for file in files)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield ceil(quota / period)


@cache
def quota(root: str = "/") -> int | None:
    """The CPU quota of a container or a service, in cores."""
    return min(_quotas(root), default=None)


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # Linux only
    count = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(count, quota() or count)
