"""How well an item sells now, and whether that is rising."""

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.ranking.candidates import FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import SHARE, TILT, BlendTerm, FeatureGroup, Source, Tables
from cfgraph.ranking.tasks import LATER, DataShape
from cfgraph.ranking.training_data import TrainingData, as_shares
from cfgraph.ranking.value import item_prices

BEST_SELLERS = "best-sellers"
_HALF_LIVES = (3, 10, 30, 120)  # days; trends are measured against the last
_LAST_YEAR = 350  # days ago: the middle of the coming month, a year earlier
_LAST_YEARS_WIDTH = 15
_LONGEST_AGE = 120  # days; it must mean the same in a shorter history of the shop
_PRIOR_OF_SHARES = -1.0  # a third of the weight of a kind of link
_PRIOR_OF_POPULARITY = 0.4  # one and a half times it
_PRIOR_OF_TREND = 0.25


class Sales(FeatureGroup):
    name = "sales"

    def suits(self, shape: DataShape, task: str) -> bool:
        return shape.is_dated or shape.is_about_orders(task)

    def tables(self, data: TrainingData) -> Tables:
        sales = {half_life: data.sales.decayed(half_life) for half_life in _HALF_LIVES}
        shares = {"popularity": data.popularity, "evenly": data.evenly}
        first_purchases = data.by_buyer("own_days_since_first")
        counts = {f"trend_{half_life}": sales[half_life] for half_life in _HALF_LIVES[:-1]}
        counts["trend_of_all_time"] = data.sales.decayed(np.inf)
        counts["trend_of_first_purchases"] = first_purchases.decayed(10)
        is_last_year = data.sales.ages > _LAST_YEAR - 3 * _LAST_YEARS_WIDTH
        last_year = data.sales._replace(weights=data.sales.weights * is_last_year)
        counts["trend_of_last_year"] = last_year.decayed(_LAST_YEARS_WIDTH, _LAST_YEAR)
        if data.ratings.is_graded:
            counts["trend_of_views"] = data.views.decayed(10)
            shares["views_10"] = as_shares(counts["trend_of_views"])
        tilts = {name: trend(own, sales[_HALF_LIVES[-1]]) for name, own in counts.items()}
        tilts["log_popularity"] = np.log(data.popularity / data.evenly)
        tilts["log_price"] = _log_prices(data)
        on_sale = np.zeros(data.graph.size, np.float32)
        np.maximum.at(on_sale, first_purchases.items, first_purchases.ages)
        last_purchases = data.by_buyer("own_days_since")
        unsold = np.full(data.graph.size, _LONGEST_AGE, np.float32)
        np.minimum.at(unsold, last_purchases.items, last_purchases.ages)
        others = {"days_on_sale": np.minimum(on_sale, _LONGEST_AGE), "days_unsold": unsold}
        columns = shares | tilts | others
        return {
            "names": list(columns),
            "shares": list(shares),
            "tilts": list(tilts),
            "by_item": np.column_stack(list(columns.values())).astype(np.float32),
            BEST_SELLERS: data.popularity.astype(np.float32),
        }

    def sources(self, tables: Tables, shape: DataShape, task: str) -> dict[str, Source]:
        return {BEST_SELLERS: Source(40 if task == LATER else 15)}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        return tables[BEST_SELLERS]

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        return FeatureRows(tuple(tables["names"]), tables["by_item"].take(pairs.items, axis=0).T)

    def fits(self, tables: Tables, items: int) -> bool:
        has_every_column = tables["by_item"].shape == (items, len(tables["names"]))
        return has_every_column and super().fits(tables, items)

    def terms(self, tables: Tables, task: str) -> dict[str, BlendTerm]:
        terms = dict.fromkeys(tables["shares"], BlendTerm(SHARE, _PRIOR_OF_SHARES))
        terms |= dict.fromkeys(tables["tilts"], BlendTerm(TILT))
        terms["popularity"] = BlendTerm(SHARE, _PRIOR_OF_POPULARITY)
        return terms | {"trend_10": BlendTerm(TILT, _PRIOR_OF_TREND)}


def trend(counts: Floats, usual: Floats) -> Floats:
    """The log of each item's count over what its usual share would give. Thin evidence gives 0."""
    expected = counts.sum() * usual / max(usual.sum(), 1e-30)
    return np.log((counts + 1) / (expected + 1))


def _log_prices(data: TrainingData) -> Floats:
    """Against the median. Dear items are picked less often than their sales alone would say."""
    prices = item_prices(data.ratings)
    if prices is None or not (prices > 0).any():
        return np.zeros(data.graph.size)
    usual = np.median(prices[prices > 0])
    return np.log(np.where(prices > 0, prices, usual) / usual)
