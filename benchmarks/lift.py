"""Lists by value, and `lift` over random groups of real customers, whom no mailing reached."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import orders
from benchmarks.common import Tables
from benchmarks.floors import next_orders, outcomes, segment
from cfgraph import Recommender
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.orders.usual import usual_prices
from cfgraph.shop.lift.api import MailingOutcomes, count_purchases, read_orders
from cfgraph.shop.lift.estimate import Comparison
from cfgraph.shop.lift.record import read_record

_DAYS = 30
_DRAWS = 2000


class Shop(NamedTuple):
    name: str
    rows: pd.DataFrame  # until 30 days after the cutoff
    cutoff: str

    def fit(self) -> Recommender:
        return Recommender().fit(orders.sides(self.rows, self.cutoff)[0])

    def purchases(self, model: Recommender) -> MailingOutcomes:
        record = read_record(model.recommend(control=0.5), None, None, None)
        return count_purchases(record, read_orders(self.rows, ReadOptions()))


def shops() -> Iterator[Shop]:
    for name, rows, cutoff in (
        ("online-retail", orders.retail("UnitPrice"), "2011-09-01"),
        ("grocer", orders.grocer("sales_value"), "2017-11-01"),
    ):
        yield Shop(
            name, rows[rows["date"] < pd.Timestamp(cutoff) + pd.Timedelta(days=_DAYS)], cutoff
        )


def by_value(shop: Shop, model: Recommender) -> Iterator[list[str]]:
    """A hit is worth one unit, at the price of the month in which it was taken."""
    later = orders.sides(shop.rows, shop.cutoff, _DAYS)[1]
    prices = usual_prices(read_orders(later, ReadOptions()))
    taken = later[["user", "item"]].astype(str).drop_duplicates()
    for rank_by in ("relevance", "value"):
        lists = model.recommend(rank_by=rank_by, with_bound=True)
        hits = lists[["user", "item"]].astype(str).merge(taken)
        found = segment(outcomes(lists, next_orders(later)))
        yield [
            shop.name,
            f"`{rank_by}`",
            f"{len(hits):,}",
            f"{hits['item'].map(prices).sum():,.0f}",
            f"{found.floor:.1%} / {found.real:.1%}",
        ]


def without_effect(shop: Shop, bought: MailingOutcomes) -> Iterator[list[str]]:
    random = np.random.default_rng(1)
    for share in (0.5, 0.1):
        cells = []
        for values in bought.outcomes.values():
            size = round(share * len(values))
            draws = [random.permutation(len(values)) < size for _ in range(_DRAWS)]
            found = pd.DataFrame(map(Comparison(values, bought.clues, size).between, draws))
            holds = ((found["lower"] <= 0) & (found["upper"] >= 0)).mean()
            width = (found["upper"] - found["lower"]).mean()
            cells.append(f"{holds:.1%}; ±{width / 2:.3g}")
        yield [shop.name, f"{size:,} of {len(values):,}", *cells]


def run() -> Tables:
    value = [["Shop", "Ranked by", "Hits", "Their prices", "Floor / real"]]
    null = [["Shop", "Held back", "`listed_items`", "`buyers`", "`revenue`"]]
    for shop in shops():
        model = shop.fit()
        bought = shop.purchases(model)
        value += by_value(shop, model)
        null += without_effect(shop, bought)
    yield "value", value
    yield "no effect", null
