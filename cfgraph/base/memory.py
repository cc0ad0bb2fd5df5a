"""Refusing work that cannot fit in memory before it starts."""

import os

from cfgraph.base.errors import CfgraphError
from cfgraph.base.machine import installed_memory

GIB = 2**30
LIMIT_VARIABLE = "CFGRAPH_MEMORY_GIB"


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
