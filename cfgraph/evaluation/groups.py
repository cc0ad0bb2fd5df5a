"""The groups of users that `evaluate` reports on: a fold for each task."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cfgraph.data.orders.numbering import kind_of_visits
from cfgraph.data.query.filters import ItemFilter
from cfgraph.evaluation.setup import Trial
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.splits import Split

NEW_USER_LENGTHS = (0, 1, 3, 10)
CART_SIZES = (1, 3)
# The most cases of a group. More would cost time, and barely narrow its standard errors.
_CARTS = 1500
_PREFIXES = 60_000
_SESSION_PREFIXES = 5000


class Group(NamedTuple):
    name: str
    ranked: Fold  # whose truth is the relevant items
    rated: Fold | None = None  # whose truth is every hidden rating


def make_groups(trial: Trial, least: int, include_seen: bool) -> list[Group]:
    """Users with nothing that a list could hold do not count, and nor do fees."""
    split = trial.split
    offered = ItemFilter(include_seen=include_seen)
    if split.train.is_ordered:
        found = [Group("next item", queries.next_items(split, _PREFIXES, trial.seed))]
    elif include_seen:
        found = [Group("next order", queries.next_orders(split))]
    else:
        found = _group_by_history(trial, least) + _group_visits(split, trial.seed)
    folds = (group.ranked.without_items(trial.fees) for group in found)
    return [
        group._replace(ranked=fold.where(fold.relevant(offered) > 0))
        for group, fold in zip(found, folds, strict=True)
    ]


def _group_by_history(trial: Trial, least: int) -> list[Group]:
    """New users count only with at least `least` items, so that every m has the same users."""
    split = trial.split
    is_known = split.train.has_entries

    def make_group(name: str, make_fold: Callable[[float], Fold]) -> Group:
        ranked = make_fold(trial.protocol.relevant_from(split.train))
        if not trial.protocol.predicts_ratings:
            return Group(name, ranked)
        rated = make_fold(-np.inf)
        return Group(name, ranked, rated.where(rated.truth.lengths > 0))

    if split.kind not in ("time", "users"):
        everyone = np.flatnonzero(split.test.has_entries)
        return [make_group("all", partial(queries.of_users, split, everyone))]
    returning = np.flatnonzero(split.test.has_entries & is_known)
    groups = [make_group("returning", partial(queries.of_users, split, returning))]
    new = np.flatnonzero(~is_known & (np.diff(split.test.matrix.indptr) >= max(least, 1)))
    has_sessions = kind_of_visits(split.train) == "sessions"
    for m in NEW_USER_LENGTHS:
        make_fold = partial(queries.baskets, split, m, new, seed=trial.seed)
        group = make_group(f"new, m = {m}", make_fold)
        if has_sessions:  # an open session asks for the next click alone, and not for the rest
            group = group._replace(ranked=group.ranked.finished())
        groups.append(group)
    return groups


def _group_visits(split: Split, seed: int) -> list[Group]:
    """Anonymous ones, so that every rule knows as much as the model does."""
    if split.test.events is None:
        return []
    kind = kind_of_visits(split.train)
    if kind == "sessions":
        return [Group("next click", queries.next_items(split, _SESSION_PREFIXES, seed, 0.0))]
    sizes = CART_SIZES if kind == "orders" else ()
    folds = {m: queries.carts(split, _CARTS, seed, (m,), 0.0, with_guests=False) for m in sizes}
    return [Group(f"cart of {m}", fold) for m, fold in folds.items()]
