"""Chances and floors, by segment, against what customers did next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import orders, shop, shops
from benchmarks.carts import carts
from benchmarks.common import Tables
from cfgraph import Recommender

_WORDS = ("BAG", "HEART", "CHRISTMAS", "GARDEN")


class Segment(NamedTuple):
    lists: int
    floor: float  # the mean one
    real: float  # the share of lists with a hit
    expected_over_real: float  # hits
    status: str

    @property
    def holds(self) -> bool:
        """Within two standard errors."""
        return self.real >= self.floor - 2 * (self.floor * (1 - self.floor) / self.lists) ** 0.5


def cases() -> Iterator[tuple[str, pd.DataFrame, str]]:
    retail = orders.retail()
    for month in range(5, 12):
        yield "online-retail", retail, f"2011-{month:02d}-01"
    yield "grocer", orders.grocer(), "2017-11-01"
    yield "movietweetings", orders.tweets(), "2013-07-15"
    for name, options in shops.KINDS.items():
        rows = shops.shop(**options)
        cutoffs = ["2024-12-01", "2025-01-01"] if "christmas" in options else ["2023-11-01"]
        yield from ((f"simulated: {name}", rows, cutoff) for cutoff in cutoffs)


def run() -> Tables:
    table = [
        [
            "Shop",
            "Cutoff",
            "Expected / real hits",
            "Hits of the top fifth",
            "Everyone",
            "Seen in 30 days",
            "Idle for 120 days",
            "First orders",
            "Carts",
            "Segments and ranges that held",
        ]
    ]
    for name, rows, cutoff in cases():
        train, later = orders.sides(rows, cutoff)
        model = Recommender().fit(train)
        found, top_fifth = segments(model, rows, cutoff)
        held = [each.holds for each in found.values()]
        held += _filters_that_hold(model, later) if name == "online-retail" else []
        shown = (
            found.get(each) for each in ("all", "recent", "idle", "first orders", "carts of 1")
        )
        table.append(
            [
                name,
                cutoff,
                f"{found['all'].expected_over_real:.2f}",
                f"{top_fifth:.0%}",
                *("" if each is None else f"{each.floor:.1%} / {each.real:.1%}" for each in shown),
                f"{sum(held)} of {len(held)}",
            ]
        )
    yield "chances", table


def _filters_that_hold(model: Recommender, later: pd.DataFrame) -> list[bool]:
    """On online-retail: ranges by a word of the title, by price, and as a random stock."""
    items = shop.retail()[1]
    rules = [items["title"].str.contains(word) for word in _WORDS]
    rules += [items["price"].between(*ends) for ends in ((0, 1), (1, 3), (3, 1e6))]
    rules.append(items.index % 3 == 0)
    ranges = (items.loc[rule, "StockCode"] for rule in rules)
    lists = (model.recommend(candidates=each, with_bound=True) for each in ranges)
    return [segment(outcomes(each, later)).holds for each in lists]


def outcomes(lists: pd.DataFrame, taken: pd.DataFrame) -> pd.DataFrame:
    """A row per list."""
    pairs = taken[["user", "item"]].drop_duplicates().astype(str).assign(hits=1)
    lists = lists.astype({"user": str, "item": str}).merge(pairs, "left").fillna({"hits": 0})
    how = {"hits": "sum", "chance": "sum", "value": "first", "status": "first"}
    return lists.groupby("user").agg(how)


def segment(lists: pd.DataFrame) -> Segment:
    ratio = lists["chance"].sum() / max(lists["hits"].sum(), 1)
    real = (lists["hits"] > 0).mean()
    return Segment(len(lists), lists["value"].mean(), real, ratio, lists["status"].mode()[0])


def segments(
    model: Recommender, rows: pd.DataFrame, cutoff: str, **rules: object
) -> tuple[dict[str, Segment], float]:
    """By name; and the share of the hits that the fifth with the most expected ones had."""
    train, later = orders.sides(rows, cutoff)
    lists = outcomes(model.recommend(with_bound=True, **rules), later)
    last = orders.purchases(train).astype({"user": str}).groupby("user")["date"].max()
    idle = (pd.Timestamp(cutoff) - last.reindex(lists.index)).dt.days
    fifth = 5 * lists["chance"].rank(method="first", pct=True)
    groups = {
        "all": lists,
        "recent": lists[idle < 30],
        "30 to 120 days": lists[idle.between(30, 119)],
        "idle": lists[idle >= 120],
        **{f"fifth {at}": lists[np.ceil(fifth) == at] for at in range(1, 6)},
    }
    first, after = first_orders(orders.purchases(rows), cutoff)
    if len(first):
        groups["first orders"] = outcomes(
            model.recommend(history=first, with_bound=True, **rules), after
        )
    for size in (1, 3) if "order" in rows else ():
        shown, rest = carts(train, later, size, least=0)
        answers = model.recommend(history=shown, with_bound=True, **rules)
        groups[f"carts of {size}"] = outcomes(answers, rest)
    found = {name: segment(each) for name, each in groups.items() if len(each)}
    return found, groups["fifth 5"]["hits"].sum() / lists["hits"].sum()


def first_orders(rows: pd.DataFrame, cutoff: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those of the month after the cutoff, and their customers' purchases of the next 30 days."""
    month = pd.Timedelta(days=30)
    start = rows.groupby("user")["date"].transform("min")
    is_new = start.between(pd.Timestamp(cutoff), pd.Timestamp(cutoff) + month)
    is_new &= start + month <= rows["date"].max()
    since = (rows["date"] - start)[is_new]
    is_first = since <= pd.Timedelta(minutes=5)
    return rows[is_new][is_first], rows[is_new][~is_first & (since <= month)]
