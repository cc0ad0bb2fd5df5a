"""`certify`: the engine's bounds as frames."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.columns import repeated_text
from cfgraph.base.errors import CfgraphError, listed, require_choice
from cfgraph.base.spelling import option
from cfgraph.bounds.bound import COLUMNS, Bound
from cfgraph.bounds.proved.population import KINDS
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.learners.registry import CORE_BOUNDS, registry
from cfgraph.model.engine import Engine
from cfgraph.model.frames.columns import bound_columns, user_column
from cfgraph.plugin import BoundMethod

_SCOPES = ("user", "population", "list")


def certificates(
    engine: Engine, query: Query, kinds: Collection[str] | None = None, scope: str | None = None
) -> Iterator[pd.DataFrame]:
    kinds = check_kinds(kinds, scope)
    if kinds is not None and "asked" in kinds:
        raise CfgraphError(
            f"The bound 'asked' needs {option('answers')}: the output of `ask`, with ratings."
        )
    # Those averages are over the users of the call, and one user would get no row at all.
    if query.users.size == 1 and scope == "population" and kinds and set(kinds) <= set(KINDS):
        raise CfgraphError(
            f"For a population, the bound {listed(kinds)} is an average over the users that you "
            f"name, and needs at least two. Name more or none, or use {option('scope', 'user')}."
        )
    return (
        tabulate_bounds(engine, query.request, query.labels[span], found)
        for span, found in engine.certify(query, kinds, scope)
    )


def check_kinds(kinds: Collection[str] | None, scope: str | None) -> Collection[str] | None:
    """Refuses an unknown kind or scope. One name stands for a list of one."""
    if scope is not None:
        require_choice("scope", scope, _SCOPES)
    if kinds is not None and (isinstance(kinds, str) or not isinstance(kinds, Collection)):
        kinds = [kinds]
    for kind in kinds or ():
        require_choice("bounds", kind, [*CORE_BOUNDS, *registry.all(BoundMethod)])
    return kinds


def tabulate_bounds(
    engine: Engine, request: Request, labels: Any, found: list[list[Bound]]
) -> pd.DataFrame:
    """A row for each bound of each of the users with these ids."""
    places = np.arange(len(found)).repeat(list(map(len, found)))
    bounds = [bound for own in found for bound in own]
    columns = {
        "user": user_column(labels, places),
        "learner": repeated_text(engine.model.learner.name, len(places)),
        **bound_columns(bounds, np.ones(len(places), int), COLUMNS, request.in_words),
    }
    return pd.DataFrame(columns, copy=False)
