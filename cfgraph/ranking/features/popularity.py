"""How well an item sells, and whether that is rising."""

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.graph.cooccurrence.backing import pooled_by_item
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import Columns, FeatureGroup, Material, Pairs, Tables

BEST_SELLERS = "best-sellers"
_RECENT_DAYS = 30  # that a shop's own list of best-sellers would cover
_LONGEST_AGE = 120  # days; it must mean the same in a shorter history of the shop
_SMOOTHING = 0.1  # buyers, so that ratios are defined


class Popularity(FeatureGroup):
    name = "popularity"

    def tables(self, material: Material) -> Tables:
        ratings = material.ratings
        buyers = material.graph.moments.support
        tables = {"buyers": buyers / buyers[buyers > 0].mean()}
        sales = buyers / buyers.max()
        if ratings.times is not None:
            since_last = _days_since(ratings.times, material)
            is_recent = since_last < _RECENT_DAYS
            sales = sales + np.bincount(ratings.matrix.indices, is_recent, len(buyers))
            if material.shape.is_dated:
                since_first = _days_since(_first_times(ratings), material)
                tables |= _trends(ratings.matrix.indices, since_last, since_first, buyers > 0)
        tables[BEST_SELLERS] = sales
        return {name: table.astype(np.float32) for name, table in tables.items()}

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        found = {name: table[pairs.items] for name, table in tables.items() if name != BEST_SELLERS}
        histories = context.users.histories
        logs = np.log(tables["buyers"][histories.items] + 1e-3)
        totals = np.bincount(context.entry_users, logs, histories.size)
        found["mean_log_popularity"] = (totals / np.maximum(histories.lengths, 1))[pairs.users]
        return found

    def scorers(self, tables: Tables, question: str) -> dict[str, int]:
        return {BEST_SELLERS: 40 if "buyers_in_10_days" in tables else 10}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        return tables[BEST_SELLERS]


def _days_since(times: Array, material: Material) -> Floats:
    """For each entry of the matrix. An item's first and last sale are each one user's."""
    ratings = material.ratings
    assert ratings.times is not None
    days = (float(ratings.times.max()) - times) / DAY
    if material.graph.config.may_hold_users:
        return days
    return pooled_by_item(ratings.matrix.indices, days)


def _trends(
    items: Indices, since_last: Floats, since_first: Floats, is_sold: Flags
) -> dict[str, Floats]:
    """Recent buyers against the average item's and against each other; days on sale and unsold."""

    def buyers(ages: Floats, half_life: float) -> Floats:
        counts = np.bincount(items, 0.5 ** (ages / half_life), len(is_sold)) + _SMOOTHING
        return counts / counts[is_sold].mean()

    days = buyers(since_last, 3)
    week = buyers(since_last, 10)
    month = buyers(since_last, 30)
    newcomers = buyers(since_first, 10)
    on_sale = np.zeros(len(is_sold))
    np.maximum.at(on_sale, items, since_first)
    unsold = np.full(len(is_sold), float(_LONGEST_AGE))
    np.minimum.at(unsold, items, since_last)
    return {
        "buyers_in_3_days": days,
        "buyers_in_10_days": week,
        "buyers_in_30_days": month,
        "first_buyers_in_10_days": newcomers,
        "trend_of_days": days / week,
        "trend_of_weeks": week / month,
        "trend_of_months": month / buyers(since_last, np.inf),
        "share_of_first_buyers": newcomers / week,
        "days_on_sale": np.minimum(on_sale, _LONGEST_AGE),
        "days_unsold": unsold,
    }


def _first_times(ratings: Ratings) -> Floats:
    """Of each entry of the matrix."""
    pairs = ratings.pairs()
    rows = ratings.rows()
    keys = (pairs.user.astype(np.int64) << 32) + pairs.item
    entries = keys.searchsorted((rows.user.astype(np.int64) << 32) + rows.item)
    first = np.array(ratings.times, float)
    np.minimum.at(first, entries, np.asarray(rows.time, float))
    return first
