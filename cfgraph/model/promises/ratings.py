"""The checks of a model of ratings."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Flags
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.calibrated import track
from cfgraph.bounds.calibrated.calibration import POPULATION_HORIZON
from cfgraph.bounds.formulas.losses import losses, measure
from cfgraph.model.promises.observations import (
    ALL_USERS,
    Check,
    Depth,
    Observation,
    observe_error,
    observe_losses,
)
from cfgraph.model.promises.proofs import check_proofs
from cfgraph.model.promises.rating_cases import RatingCases, ServedUser


def check_intervals(cases: RatingCases) -> Iterator[Observation]:
    """The promise is for a random user, so every user weighs the same."""
    about = "the share of a user's new ratings that lay in their interval, averaged over users"
    for group in cases.groups:
        check = _make_interval_check(cases, group.name)
        check = check._replace(about=about, is_main=group is cases.everyone)
        for user in group.users:
            seen = _observe_intervals(cases, check, user, group.allow(check.allowed))
            yield seen._replace(weight=1 / len(user.predictions))


def check_intervals_by_item(cases: RatingCases) -> Iterator[Observation]:
    """Nothing is promised for a group of items, but a reader may assume it."""
    users = cases.everyone.users
    if not users:
        return
    support = cases.replay.engine.model.graph.moments.support
    hidden = [user.case.hidden.items for user in users]
    limits = np.quantile(support[np.concatenate(hidden)], [0.25, 0.5, 0.75])
    quartile = np.searchsorted(limits, support)
    groups = {"all ratings": [np.ones(len(items), bool) for items in hidden]}
    for at in range(4):
        groups[f"item popularity, quartile {at + 1}"] = [quartile[items] == at for items in hidden]
    request = replace(cases.replay.query.request, max_risk=None)
    lists = zip(hidden, cases.recommend(users, request), strict=True)
    groups[f"top {request.n}"] = [np.isin(items, listed) for items, (listed, _) in lists]
    for name, kept in groups.items():
        check = _make_interval_check(cases, name)._replace(gates=False)
        limit = cases.everyone.allow(check.allowed)
        for user, among in zip(users, kept, strict=True):
            yield _observe_intervals(cases, check, user, limit, among)


def _make_interval_check(cases: RatingCases, group: str) -> Check:
    misses = round(1 - cases.replay.query.levels.coverage, 12)
    bound = cases.bound_everyone("mae")
    bound = bound._replace(bound="interval", scope="rating", side="both", delta=misses)
    return cases.replay.make_check(bound, group, track.INTERVALS)


def _observe_intervals(
    cases: RatingCases,
    check: Check,
    user: ServedUser,
    limit: float,
    among: Flags | slice = slice(None),
) -> Observation:
    ratings = user.case.hidden.values[among]
    lower = user.lower[among]
    upper = user.upper[among]
    return Observation(
        check,
        user.case.row,
        loss=(ratings < lower) | (ratings > upper),
        limit=limit,
        value=upper - lower,
        realised=2 * np.abs(ratings - user.predictions[among]),
        vacuous=upper - lower >= cases.scale.width,
    )


def check_user_bounds(cases: RatingCases) -> Iterator[Observation]:
    """Each is about a user's next so many ratings, so only users who gave that many count."""
    replay = cases.replay
    for group in cases.groups:
        for user in group.users:
            ratings = user.case.hidden.values
            for bound in user.bounds:
                count = 1 if math.isnan(bound.horizon) else int(bound.horizon)
                is_shown = bound.status != "heuristic" or replay.depth >= Depth.AUDIT
                if count > len(ratings) or not is_shown:
                    continue
                about = f"the share of users whose {bound.metric} stayed within their own bound"
                is_main = group is cases.everyone
                check = replay.make_check(bound, group.name, track.USER_BOUND, about, True, is_main)
                first = slice(count)
                error = measure(bound.metric, user.predictions[first], ratings[first], cases.scale)
                yield observe_error(check, bound, user.case.row, error, group.allow(bound.delta))


def check_population_bounds(cases: RatingCases) -> Iterator[Observation]:
    users = cases.everyone.users
    rows = np.array([user.case.row for user in users])
    first = slice(POPULATION_HORIZON)
    about = f"the error on each user's first {POPULATION_HORIZON} new ratings, averaged over users"
    for metric in cases.metrics:
        bound = cases.bound_everyone(metric)
        means = [
            losses(metric, user.predictions, user.case.hidden.values, cases.scale)[first].mean()
            for user in users
        ]
        check = cases.replay.make_check(bound, ALL_USERS, track.POPULATION, about, is_main=True)
        yield observe_losses(check, bound, rows, np.array(means), cases.scale)


def check_risk(cases: RatingCases) -> Iterator[Observation]:
    """The dislikes among the listed items that users went on to rate."""
    request = replace(cases.replay.query.request, with_bound=True)
    # A user is in several groups, and needs one list.
    users = {id(user): user for group in cases.groups for user in group.users}
    if request.max_risk is None or not users:
        return
    lists = dict(zip(users, cases.recommend(list(users.values()), request), strict=True))
    about = "the share of dislikes among the listed items that a user rated, averaged over users"
    for group in cases.groups:
        name = f"--max-risk {request.max_risk:g}"
        if group is not cases.everyone:
            name += f", {group.name}"
        bounds: dict[Check, Bound] = {}
        shares: dict[Check, dict[int, float]] = defaultdict(dict)
        for user in group.users:
            items, bound = lists[id(user)]
            ratings = user.case.hidden.values[np.isin(user.case.hidden.items, items)]
            if bound and len(ratings):
                check = cases.replay.make_check(bound, name, "max_risk", about)
                bounds.setdefault(check, bound)
                shares[check][user.case.row] = 1 - cases.scale.likes(ratings).mean()
        for check, by_user in shares.items():
            dislikes = np.array(list(by_user.values()))
            yield observe_losses(check, bounds[check], list(by_user), dislikes, cases.scale)


# Each check, and the depth from which it runs.
CHECKS = (
    (check_intervals, Depth.UPDATE),
    (check_user_bounds, Depth.UPDATE),
    (check_population_bounds, Depth.UPDATE),
    (check_risk, Depth.MONITOR),
    (check_intervals_by_item, Depth.AUDIT),
    (check_proofs, Depth.PROOFS),
)
