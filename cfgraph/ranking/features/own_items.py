"""How often and how lately the user took or looked at this very item, and how active they are."""

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data.histories import holds
from cfgraph.ranking.candidates import Columns, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import CLUE, GATE, SHARE, TILT, FeatureGroup, Tables, Term
from cfgraph.ranking.features.sales import trend
from cfgraph.ranking.habits import BY_ENTRY, BY_USER
from cfgraph.ranking.tasks import CART, DataShape
from cfgraph.ranking.training_data import TrainingData

OWN_PREFIXES = ("own_", "seen_", "wished_")  # of the features that are 0 for an unknown item
_ORDERS_GATE = "user_log_orders"
_PRIOR_ITEMS = 5  # that a user is taken to have bought once, before their repeats say much
_WEEK = 7

_OF_PURCHASES = {
    "own_share_7": Term(SHARE, 1.0, _ORDERS_GATE),
    "own_share_120": Term(SHARE, 2.0, _ORDERS_GATE),
    "own_share_of_8_orders": Term(SHARE, 2.0, _ORDERS_GATE),
    _ORDERS_GATE: Term(GATE),
    "own_item": Term(TILT),
    "own_log_orders": Term(TILT, 0.25),
    "own_log_weeks_since": Term(TILT),
    "own_repeat_rate": Term(TILT, 0.25),
    "own_rebuy": Term(TILT, 0.25),
    "own_trend": Term(TILT),
    "user_log_recent_orders": Term(CLUE),
    "user_log_idle_weeks": Term(CLUE),
    "user_log_basket": Term(CLUE),
    "user_repeat_rate": Term(CLUE),
    "user_is_known": Term(CLUE),
}
_OF_VIEWS = {
    **dict.fromkeys(BY_ENTRY[3:7], Term(SHARE, 1.0)),
    "seen_item": Term(TILT),
    "seen_log_times": Term(TILT),
    "user_log_views": Term(CLUE),
}
_IN_THE_CART = {"own_in_visit": Term(TILT, -5.0)}  # it is in the cart, and cannot go in again


class OwnItems(FeatureGroup):
    name = "own items"

    def suits(self, shape: DataShape, task: str) -> bool:
        return shape.has_events

    def tables(self, data: TrainingData) -> Tables:
        rising = trend(data.sales.decayed(30), data.sales.decayed(120))
        sums = dict(zip(BY_USER, data.habits.by_user, strict=True))
        has_ordered = sums["orders"] > 0
        totals = {name: own @ has_ordered for name, own in _growing(sums).items()}
        return {
            "usual": {name: float(own / max(has_ordered.sum(), 1)) for name, own in totals.items()},
            "rebuy": data.rebuy.astype(np.float32),
            "trend": rising.astype(np.float32),
            "has_views": data.ratings.is_graded,
        }

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        habits = context.habits
        sums = dict(zip(BY_USER, habits.by_user, strict=True))
        user = _of_users(sums, context.users.rows >= 0)
        for name, grown in _growing(sums).items():
            user[name] = (grown - tables["usual"][name]) * (sums["orders"] > 0)
        entry = dict(zip(BY_ENTRY, habits.by_entry, strict=True))
        # The last entry stands for every item that the user does not know.
        users = np.append(context.entry_users, 0)
        items = np.append(context.users.histories.items, 0)
        times = entry["own_orders"]
        is_own = np.minimum(times, 1)
        usual_gap = (entry["own_days_since_first"] - entry["own_days_since"]) / (times - 0.999)
        own = {name: entry[name] for name in (*BY_ENTRY[:3], "own_orders", "own_orders_since")}
        own["own_item"] = is_own
        own["own_log_orders"] = np.log(np.maximum(times, 1))
        own["own_log_weeks_since"] = np.log1p(entry["own_days_since"] / _WEEK)
        own["own_repeat_rate"] = is_own * user["user_repeat_rate"][users]
        own["own_rebuy"] = is_own * tables["rebuy"][items]
        own["own_trend"] = is_own * tables["trend"][items]
        own["own_share_of_orders"] = times / (habits.of_users("orders")[users] + 1)
        own["own_days_over_usual_gap"] = (times > 1) * entry["own_days_since"] / (usual_gap + 1)
        if tables["has_views"]:
            own |= {name: entry[name] for name in BY_ENTRY[3:7]}
            own["seen_item"] = np.sign(entry["seen_30"])
            own["seen_log_times"] = np.log1p(entry["seen_30"])
        found = _gathered(own, pairs.entries) | _gathered(user, pairs.users)
        visits = context.users.visits
        if visits is not None:
            found["own_in_visit"] = holds(visits, pairs.users, pairs.items).astype(np.float32)
        return found

    def terms(self, tables: Tables, task: str) -> dict[str, Term]:
        terms = dict(_OF_PURCHASES)
        if tables["has_views"]:
            terms |= _OF_VIEWS
        if task == CART:
            terms |= _IN_THE_CART
        return terms


def _growing(sums: Columns) -> Columns:
    """These grow with the length of the export, so each is taken against the shop's mean.

    Otherwise today's users would all look more loyal than the backtest's.
    """
    repeats = sums["lines"] - sums["items"]
    return {
        _ORDERS_GATE: np.log1p(sums["orders"]),
        "user_repeat_rate": np.log((repeats + 1) / (sums["items"] + _PRIOR_ITEMS)),
    }


def _of_users(sums: Columns, is_known: Flags) -> Columns:
    return {
        "user_log_recent_orders": np.log(sums["orders_60"] + 0.1),
        "user_log_idle_weeks": np.log1p(sums["idle_days"] / _WEEK),
        "user_log_basket": np.log((sums["lines"] + 1) / (sums["orders"] + 1)),
        "user_log_views": np.log1p(sums["views_30"]),
        "user_is_known": is_known.astype(np.float32),
    }


def _gathered(columns: Columns, places: Indices) -> Columns:
    matrix = np.array(list(columns.values()), np.float32)
    return dict(zip(columns, matrix.take(places, axis=1), strict=True))
