"""Floors and estimates, by segment, against what customers did next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import orders, shops
from benchmarks.carts import carts
from benchmarks.common import Tables
from cfgraph import Recommender
from cfgraph.shop.floors.wording import Estimates

FEWEST_TRIALS = 20
_SHOWN = ("lapsed", "first orders")  # segments with a column of their own


class Segment(NamedTuple):
    trials: int  # the lists whose user made a next visit
    floor: float  # the mean one
    real: float  # the share of those visits with a listed item
    status: str

    @property
    def holds(self) -> bool:
        """Within two standard errors."""
        return self.real >= self.floor - 2 * (self.floor * (1 - self.floor) / self.trials) ** 0.5


class Mailing(NamedTuple):
    """The lists of all known customers."""

    buyers: int  # of a listed item
    lower: float  # the estimate's range for them
    upper: float
    expected_over_real: float  # listed items taken


def cases(seed: int = 0) -> Iterator[tuple[str, pd.DataFrame, list[str]]]:
    """Those of one name share a row of the table."""
    yield "online-retail", orders.retail(), [f"2011-{month:02d}-01" for month in range(4, 12)]
    yield "grocer", orders.grocer(), ["2017-07-01", "2017-11-01"]
    yield "msstore", orders.msstore(), [f"2015-{month:02d}-01" for month in range(1, 6)]
    yield "movietweetings", orders.tweets(), ["2013-06-15", "2013-07-15"]
    for options in shops.KINDS.values():
        rows = shops.shop(**options, seed=seed)
        if "christmas" in options:  # the first January has no last year to go by
            yield "simulated: two Christmases", rows, ["2024-01-01", "2024-12-01", "2025-01-01"]
        else:
            yield "simulated: four shops", rows, ["2023-11-01"]
    sale = shops.with_a_sale(shops.shop(seed=seed), "2023-10-01")
    yield "simulated: a sale", sale, ["2023-10-01", "2023-10-08", "2023-11-01"]


def run() -> Tables:
    found: dict[str, list[tuple[str, Segment]]] = {}
    mailings: dict[str, list[Mailing]] = {}
    for name, rows, cutoffs in cases():
        for cutoff in cutoffs:
            model = Recommender().fit(orders.sides(rows, cutoff)[0])
            found.setdefault(name, []).extend(segments(model, rows, cutoff).items())
            mailings.setdefault(name, []).append(mailing(model, rows, cutoff))
    header = ["Shop", "Floors that held", "Floor / real", *map(str.capitalize, _SHOWN)]
    header += ["Ranges that held", "Expected / real hits"]
    yield "floors", [header, *(_row(name, found[name], mailings[name]) for name in found)]


def _row(name: str, found: list[tuple[str, Segment]], mailings: list[Mailing]) -> list[str]:
    every = [each for _, each in found]
    ratios = [each.expected_over_real for each in mailings]
    in_range = sum(each.lower <= each.buyers <= each.upper for each in mailings)
    return [
        name,
        _held(every),
        _tightness(every),
        *(_tightness([each for own, each in found if own == group]) for group in _SHOWN),
        f"{in_range} of {len(mailings)}",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
    ]


def _held(found: list[Segment]) -> str:
    return f"{sum(each.holds for each in found)} of {len(found)}"


def _tightness(found: list[Segment]) -> str:
    """The median."""
    ratios = [each.floor / each.real for each in found if each.real]
    return f"{np.median(ratios):.2f}" if ratios else ""


def outcomes(lists: pd.DataFrame, taken: pd.DataFrame) -> pd.DataFrame:
    """A row per list."""
    pairs = taken[["user", "item"]].drop_duplicates().astype(str).assign(hits=1)
    lists = lists.astype({"user": str, "item": str}).merge(pairs, "left").fillna({"hits": 0})
    how = {"hits": "sum", "chance": "sum", "value": "first", "status": "first"}
    found = lists.groupby("user").agg(how)
    return found.assign(came=found.index.isin(pairs["user"]))


def segment(lists: pd.DataFrame) -> Segment:
    """`lists` are outcomes in the next visit."""
    trials = lists[lists["came"]]
    real = (trials["hits"] > 0).mean()
    return Segment(len(trials), trials["value"].mean(), real, lists["status"].mode()[0])


def next_orders(later: pd.DataFrame) -> pd.DataFrame:
    """Each customer's first order, or first day, among these rows."""
    later = later.sort_values("date", kind="stable")
    order = later.get("order", later["date"].dt.date)
    return later[order == order.groupby(later["user"]).transform("first")]


def segments(
    model: Recommender, rows: pd.DataFrame, cutoff: str, **rules: object
) -> dict[str, Segment]:
    """By name, where they have enough trials and a floor."""

    def served(visits: pd.DataFrame, **whom: object) -> pd.DataFrame:
        if "candidates" in rules:  # only a visit that holds an allowed item counts
            visits = visits[visits["item"].isin(rules["candidates"])]
        return outcomes(model.recommend(with_bound=True, **whom, **rules), visits)

    horizon = model.summary()["second_stage"] or {}
    days = horizon.get("horizon") or 30
    train, later = orders.sides(rows, cutoff, days)
    lists = served(next_orders(later))
    past = orders.purchases(train).astype({"user": str})
    past = past.assign(order=past.get("order", past["date"].dt.date)).groupby("user")
    idle = (pd.Timestamp(cutoff) - past["date"].max().reindex(lists.index)).dt.days
    count = past["order"].nunique().reindex(lists.index)
    place = lists["chance"].rank(method="first", pct=True)
    groups = {
        "everyone": lists,
        "recent": lists[idle < 30],
        "lapsed": lists[idle >= 90],
        "one order": lists[count == 1],
        "ten or more orders": lists[count >= 10],
        "top fifth": lists[place > 0.8],
        "bottom fifth": lists[place <= 0.2],
    }
    first, after = first_orders(orders.purchases(rows), cutoff, days)
    if len(first):
        groups["first orders"] = served(next_orders(after), history=first)
    with_guests = rows[rows["date"].between(later["date"].min(), later["date"].max())]
    with_guests = orders.purchases(with_guests.assign(user=0))
    for size in (1, 3) if "order" in rows else ():
        shown, rest = carts(train, with_guests, size)
        groups[f"carts of {size}"] = served(rest, history=shown)
    found = {name: segment(each) for name, each in groups.items() if len(each)}
    return {name: own for name, own in found.items() if own.trials >= FEWEST_TRIALS and own.floor}


def mailing(model: Recommender, rows: pd.DataFrame, cutoff: str, **rules: object) -> Mailing:
    """The range is worked out as `cfgraph recommend` prints it."""
    lists = model.recommend(with_bound=True, **rules)
    found = outcomes(lists, orders.sides(rows, cutoff, int(lists["horizon"].max()))[1])
    firsts = lists[lists["rank"] == 1].dropna(subset="list_chance")
    middle, lower = firsts["list_chance"].to_numpy(), firsts["list_chance_lower"].to_numpy()
    upper = 1 / (1 + (1 / middle - 1) ** 2 / (1 / lower - 1))  # as far off in log odds
    ends = Estimates(middle, lower, upper).count_lists()[1:]
    return Mailing((found["hits"] > 0).sum(), *ends, found["chance"].sum() / found["hits"].sum())


def first_orders(
    rows: pd.DataFrame, cutoff: str, days: int = 30
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those of the month after the cutoff, and their customers' purchases of the next days."""
    horizon = pd.Timedelta(days=days)
    start = rows.groupby("user")["date"].transform("min")
    is_new = start.between(pd.Timestamp(cutoff), pd.Timestamp(cutoff) + pd.Timedelta(days=30))
    is_new &= start + horizon <= rows["date"].max()
    since = (rows["date"] - start)[is_new]
    is_first = since <= pd.Timedelta(minutes=5)
    return rows[is_new][is_first], rows[is_new][~is_first & (since <= horizon)]
