"""The cores and the memory that this process may use, inside a container too."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _folders(controller: str) -> Iterator[Path]:
    """The process's control groups and all above them, in version 2 and in version 1."""
    lines = []
    with suppress(OSError):
        lines = _MEMBERSHIP.read_text().splitlines()
    for line in [*lines, "0::/", f"1:{controller}:/"]:
        _, names, path = line.split(":", 2)
        if not names or controller in names.split(","):
            own = Path(path.lstrip("/"))
            yield from (_GROUPS / names / each for each in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """Empty where there is no limit, which is spelled "max" or -1."""
    with suppress(OSError):
        words = [word for file in files for word in file.read_text().split()]
        return list(map(int, words)) if all(map(str.isdigit, words)) else []
    return []


@cache
def cpu_quota() -> float:
    found = [
        _numbers(folder / "cpu.max")
        or _numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        for folder in _folders("cpu")
    ]
    return min([math.inf, *(pair[0] / pair[1] for pair in found if len(pair) == 2 and pair[1])])


@cache
def has_quota() -> bool:
    """Whether a container allows fewer cores than the machine has."""
    return cpu_quota() < (os.cpu_count() or 1)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(math.ceil(min(cores or 1, cpu_quota())), 1)


@cache
def installed_memory() -> float:
    import psutil

    limits = [psutil.virtual_memory().total]
    for folder in _folders("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    if hasattr(psutil, "RLIMIT_AS"):
        limits += [limit for limit in psutil.Process().rlimit(psutil.RLIMIT_AS) if limit > 0]
    return float(min(limits))
