"""The memory that this process may use, inside a container too, and refusing work beyond it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from cfgraph.base.errors import CfgraphError

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
GIB = 2**30
LIMIT_VARIABLE = "CFGRAPH_MEMORY_GIB"


def _folders() -> Iterator[Path]:
    """The process's control groups and all above them, in version 2 and in version 1."""
    lines = []
    with suppress(OSError):
        lines = _MEMBERSHIP.read_text().splitlines()
    for line in [*lines, "0::/", "1:memory:/"]:
        _, names, path = line.split(":", 2)
        if not names or "memory" in names.split(","):
            own = Path(path.lstrip("/"))
            yield from (_GROUPS / names / each for each in (own, *own.parents))


@cache
def installed_memory() -> float:
    import psutil

    limits = [psutil.virtual_memory().total]
    for folder in _folders():
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError):
                words = (folder / name).read_text().split()
                limits += map(int, filter(str.isdigit, words))  # no limit is spelled "max" or -1
    if hasattr(psutil, "RLIMIT_AS"):
        limits += [limit for limit in psutil.Process().rlimit(psutil.RLIMIT_AS) if limit > 0]
    return float(min(limits))


def memory_limit() -> float:
    declared = os.environ.get(LIMIT_VARIABLE)
    try:
        return float(declared) * GIB if declared else installed_memory()
    except ValueError:
        raise CfgraphError(f"{LIMIT_VARIABLE} must be a number of GiB.") from None


def require_memory(size: float, work: str, remedy: str) -> None:
    if size > memory_limit():
        raise CfgraphError(
            f"{work} needs about {size / GIB:,.2f} GiB, and the limit is "
            f"{memory_limit() / GIB:,.2f} GiB ({LIMIT_VARIABLE} overrides it). {remedy}"
        )
