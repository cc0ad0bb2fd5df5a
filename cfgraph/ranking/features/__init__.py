"""What the re-ranker knows of a user and a candidate. Each file here adds one group of features.

A subclass of `FeatureGroup` in this folder is found by itself.
"""

import pkgutil
from functools import cache
from importlib import import_module

from cfgraph.ranking.features.group import FeatureGroup


@cache
def built_in_groups() -> dict[str, FeatureGroup]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    kinds = [kind for kind in FeatureGroup.__subclasses__() if kind.__module__.startswith(__name__)]
    return {kind.name: kind() for kind in sorted(kinds, key=lambda kind: kind.name)}
