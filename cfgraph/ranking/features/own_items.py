"""How often and how lately the user took or looked at this very item, and how active they are."""

import numpy as np

from cfgraph.base.arrays import Array
from cfgraph.base.compiled import compiled
from cfgraph.ranking import habits
from cfgraph.ranking.candidates import FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import CLUE, GATE, SHARE, TILT, BlendTerm, FeatureGroup, Tables
from cfgraph.ranking.features.sales import trend
from cfgraph.ranking.tasks import DataShape
from cfgraph.ranking.training_data import TrainingData

OWN_PREFIXES = ("own_", "seen_", "wished_")  # of the features that are 0 for an unknown item
_ORDERS_GATE = "user_log_orders"
_PRIOR_ITEMS = 5  # that a user is taken to have bought once, before their repeats say much
_LEAST_ORDERS = 0.1  # recent ones, so that the log of none is finite
_WEEK = 7

# In the order in which the compiled loops give them. None is for the trees alone.
_OF_USERS: dict[str, BlendTerm | None] = {
    _ORDERS_GATE: BlendTerm(GATE),
    "user_repeat_rate": BlendTerm(CLUE),
    "user_log_recent_orders": BlendTerm(CLUE),
    "user_log_idle_weeks": BlendTerm(CLUE),
    "user_log_basket": BlendTerm(CLUE),
    "user_log_views": BlendTerm(CLUE),
    "user_is_known": BlendTerm(CLUE),
}
_OF_PURCHASES = {
    "own_share_7": BlendTerm(SHARE, 1.0, _ORDERS_GATE),
    "own_share_120": BlendTerm(SHARE, 2.0, _ORDERS_GATE),
    "own_share_of_8_orders": BlendTerm(SHARE, 2.0, _ORDERS_GATE),
    "own_item": BlendTerm(TILT),
    "own_log_orders": BlendTerm(TILT, 0.25),
    "own_log_weeks_since": BlendTerm(TILT),
    "own_repeat_rate": BlendTerm(TILT, 0.25),
    "own_trend": BlendTerm(TILT),
    "own_in_cart": BlendTerm(TILT, -5.0),  # it cannot go in again
    "own_orders": None,
    "own_orders_since": None,
    "own_share_of_orders": None,
    "own_days_over_usual_gap": None,
}
_OF_VIEWS = {
    "seen_share_3": BlendTerm(SHARE, 1.0),
    "seen_share_10": BlendTerm(SHARE, 1.0),
    "seen_share_30": BlendTerm(SHARE, 1.0),
    "wished_share_10": BlendTerm(SHARE, 1.0),
    "seen_item": BlendTerm(TILT),
    "seen_log_times": BlendTerm(TILT),
}
_WITHOUT_VIEWS = _OF_USERS | _OF_PURCHASES
_WITH_VIEWS = _WITHOUT_VIEWS | _OF_VIEWS


class OwnItems(FeatureGroup):
    name = "own items"

    def suits(self, shape: DataShape, task: str) -> bool:
        return shape.has_events

    def tables(self, data: TrainingData) -> Tables:
        rising = trend(data.sales.decayed(30), data.sales.decayed(120))
        sums = data.habits.by_user
        buyers = sums[:, sums[habits.ORDERS] > 0]
        usual = [own.sum() / max(len(own), 1) for own in _loyalty(buyers)]
        times = data.habits.of_entries("own_orders")
        usual.append(times @ np.log(np.maximum(times, 1)) / max(times.sum(), 1))
        return {
            "usual": [float(each) for each in usual],
            "trend": rising.astype(np.float32),
            "has_views": data.ratings.is_graded,
        }

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        names = _WITH_VIEWS if tables["has_views"] else _WITHOUT_VIEWS
        found = np.zeros((len(names), len(pairs.items)), np.float32)
        is_known = context.users.rows >= 0
        _describe(
            *context.habits, tuple(tables["usual"]), tables["trend"], is_known, pairs[:], found
        )
        return FeatureRows(tuple(names), found)

    def terms(self, tables: Tables, task: str) -> dict[str, BlendTerm]:
        every = _WITH_VIEWS if tables["has_views"] else _WITHOUT_VIEWS
        return {name: term for name, term in every.items() if term is not None}

    def fits(self, tables: Tables, items: int) -> bool:
        return tables["trend"].shape == (items,) and len(tables["usual"]) == 3


@compiled
def _loyalty(sums: Array) -> tuple[Array, Array]:
    """Both grow with the length of the export, as an item's count of orders does.

    Features take all three against the shop's mean, or today's users would all look more loyal
    than the backtest's.
    """
    repeats = sums[habits.LINES] - sums[habits.ITEMS]
    return np.log1p(sums[habits.ORDERS]), np.log(
        (repeats + 1) / (sums[habits.ITEMS] + _PRIOR_ITEMS)
    )


@compiled
def _describe(
    by_entry: Array,
    by_user: Array,
    usual: tuple[float, float, float],
    trends: Array,
    is_known: Array,
    pairs: tuple[Array, Array, Array, Array],
    found: Array,
) -> None:
    indptr, items, _, entries = pairs
    for user in range(len(is_known)):
        sums = by_user[:, user]
        orders = sums[habits.ORDERS]
        log_orders, repeat_rate = _loyalty(sums)
        repeat_rate = (repeat_rate - usual[1]) * (orders > 0)
        of_user = (
            np.float32((log_orders - usual[0]) * (orders > 0)),
            np.float32(repeat_rate),
            np.float32(np.log(sums[habits.RECENT_ORDERS] + _LEAST_ORDERS)),
            np.float32(np.log1p(sums[habits.IDLE_DAYS] / _WEEK)),
            np.float32(np.log((sums[habits.LINES] + 1) / (orders + 1))),
            np.float32(np.log1p(sums[habits.VIEWS])),
            np.float32(is_known[user]),
        )
        for row in range(len(of_user)):
            for pair in range(indptr[user], indptr[user + 1]):
                found[row, pair] = of_user[row]
        for pair in range(indptr[user], indptr[user + 1]):
            if entries[pair] >= 0:
                of_entry = by_entry[:, entries[pair]]
                of_pair = _describe_entry(
                    of_entry, trends[items[pair]], orders, repeat_rate, usual[2]
                )
                for row in range(len(of_user), len(found)):
                    found[row, pair] = of_pair[row - len(of_user)]


@compiled
def _describe_entry(
    sums: Array, rise: float, orders: float, repeat_rate: float, usual_log_times: float
) -> tuple:
    times = sums[habits.BOUGHT]
    is_own = np.float32(times > 0)
    days_since = sums[habits.DAYS_SINCE]
    usual_gap = (sums[habits.DAYS_SINCE_FIRST] - days_since) / max(times - 1, 1)
    return (
        sums[habits.OWN_7],
        sums[habits.OWN_120],
        sums[habits.OWN_8_ORDERS],
        is_own,
        np.float32(is_own * (np.log(max(times, 1)) - usual_log_times)),
        np.float32(np.log1p(days_since / _WEEK)),
        np.float32(is_own * repeat_rate),
        is_own * rise,
        sums[habits.IN_CART],
        times,
        sums[habits.ORDERS_SINCE],
        np.float32(times / (orders + 1)),
        np.float32((times > 1) * days_since / (usual_gap + 1)),
        sums[habits.SEEN_3],
        sums[habits.SEEN_10],
        sums[habits.SEEN_30],
        sums[habits.WISHED],
        np.float32(sums[habits.SEEN] > 0),
        np.float32(np.log1p(sums[habits.SEEN])),
    )
