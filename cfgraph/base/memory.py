"""Refusing work that cannot fit in memory before it starts."""

import os
from functools import cache
from pathlib import Path

from cfgraph.base.errors import CfgraphError

GIB = 2**30
LIMIT_VARIABLE = "CFGRAPH_MEMORY_GIB"


@cache
def _installed() -> float:
    import psutil

    limits = [float(psutil.virtual_memory().total)]
    container = Path("/sys/fs/cgroup/memory.max")
    if container.is_file() and (text := container.read_text().strip()).isdigit():
        limits.append(float(text))
    if hasattr(psutil, "RLIMIT_AS"):
        limits += [limit for limit in psutil.Process().rlimit(psutil.RLIMIT_AS) if limit > 0]
    return min(limits)


def memory_limit() -> float:
    declared = os.environ.get(LIMIT_VARIABLE)
    try:
        return float(declared) * GIB if declared else _installed()
    except ValueError:
        raise CfgraphError(f"{LIMIT_VARIABLE} must be a number of GiB.") from None


def require_memory(size: float, work: str, remedy: str) -> None:
    if size > memory_limit():
        raise CfgraphError(
            f"{work} needs about {size / GIB:,.2f} GiB, and the limit is "
            f"{memory_limit() / GIB:,.2f} GiB ({LIMIT_VARIABLE} overrides it). {remedy}"
        )
