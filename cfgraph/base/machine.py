"""The cores and the memory that this process may use, inside a container too."""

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
def usable_cores() -> int:
    import joblib

    return joblib.cpu_count()


@cache
def has_quota() -> bool:
    """Whether this process may use fewer cores than the machine has."""
    return usable_cores() < (os.cpu_count() or 1)


@cache
def installed_memory() -> float:
    import psutil

    limits = [psutil.virtual_memory().total]
    for folder in _folders("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    if hasattr(psutil, "RLIMIT_AS"):
        limits += [limit for limit in psutil.Process().rlimit(psutil.RLIMIT_AS) if limit > 0]
    return float(min(limits))
