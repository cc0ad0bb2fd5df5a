"""`certify`: the engine's bounds as frames."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from cfgraph.base.columns import repeated_text
from cfgraph.base.errors import CfgraphError, listed, require_choice
from cfgraph.base.spelling import option
from cfgraph.bounds.bound import COLUMNS
from cfgraph.bounds.proved.population import KINDS
from cfgraph.data.query.query import Query
from cfgraph.learners.registry import CORE_BOUNDS, registry
from cfgraph.model.engine import Engine
from cfgraph.model.frames.columns import bound_columns, sentence_column, user_column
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
    _require_several_users(query, kinds, scope)
    return _frames(engine, query, kinds, scope)


def _require_several_users(query: Query, kinds: Collection[str] | None, scope: str | None) -> None:
    """Those averages are over the users of the call, and one user would get no row at all."""
    if query.users.size == 1 and scope == "population" and kinds and set(kinds) <= set(KINDS):
        raise CfgraphError(
            f"For a population, the bound {listed(kinds)} is an average over the users that you "
            f"name, and needs at least two. Name more or none, or use {option('scope', 'user')}."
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


def _frames(
    engine: Engine, query: Query, kinds: Collection[str] | None, scope: str | None
) -> Iterator[pd.DataFrame]:
    for span, found in engine.certify(query, kinds, scope):
        users = np.arange(span.start, span.stop).repeat(list(map(len, found)))
        who = {
            "user": user_column(query, users),
            "learner": repeated_text(engine.model.learner.name, len(users)),
        }
        bounds = [bound for own in found for bound in own]
        yield pd.DataFrame(
            who | bound_columns(bounds, np.ones(len(users), int), COLUMNS + sentence_column(query)),
            copy=False,
        )
