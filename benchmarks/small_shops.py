"""Shops of every size beside the best simple rule, picked with hindsight on the test rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import orders, shops
from benchmarks.carts import carts
from benchmarks.common import Tables
from cfgraph import Recommender
from cfgraph.data.query.request import Request
from cfgraph.model.frames.query import resolve
from cfgraph.ranking.rules import SimpleRules
from cfgraph.ranking.tasks import CART, LATER

TASKS = ("first purchases", "next order", "cart of one")
_DEPTH = 10


class Contest(NamedTuple):
    ours: float
    rule: str
    of_rule: float
    standard_error: float  # of their difference

    @classmethod
    def judge(cls, scores: pd.DataFrame) -> "Contest":
        """From each list's NDCG, in a column for cfgraph and one for each rule."""
        rule = scores.drop(columns="cfgraph").mean().idxmax()
        error = (scores["cfgraph"] - scores[rule]).sem()
        return cls(scores["cfgraph"].mean(), rule, scores[rule].mean(), error)

    @property
    def ratio(self) -> float:
        return self.ours / self.of_rule

    @property
    def is_lost(self) -> bool:
        return self.ours < self.of_rule - 2 * self.standard_error


def some_customers(rows: pd.DataFrame, count: int, seed: int = 0) -> pd.DataFrame:
    users = np.random.default_rng(seed).permutation(rows["user"].dropna().unique())[:count]
    return rows[rows["user"].isin(users)]


def real_shops(seed: int = 0) -> Iterator[tuple[str, pd.DataFrame, list[str]]]:
    """Each with its cutoffs, whose lists are pooled."""
    yield "msstore", orders.msstore(), [f"2015-{month:02d}-01" for month in (1, 3, 4, 5)]
    for name, rows, cutoff in (
        ("online-retail", orders.retail(), "2011-10-01"),
        ("grocer", orders.grocer(), "2017-10-01"),
    ):
        for count in (150, 600):
            yield f"{name}, {count} customers", some_customers(rows, count, seed), [cutoff]
        yield name, rows, [cutoff]


def simulated_shops(seed: int = 0) -> Iterator[tuple[str, pd.DataFrame, list[str]]]:
    cutoffs = ["2023-10-01", "2023-11-15"]
    yield "simulated: views and carts", shops.with_views(shops.shop(1200, seed=seed), seed), cutoffs
    regulars = shops.shop(100, 600, 1095, one_time=0, loyalty=16, seed=seed)
    yield "simulated: 100 regulars for three years", regulars, ["2025-09-01", "2025-11-15"]
    yield "simulated: 95% never return", shops.shop(4000, one_time=0.95, seed=seed), cutoffs


def contests(rows: pd.DataFrame, cutoffs: list[str], **options: object) -> dict[str, Contest]:
    parts: dict[str, list[pd.DataFrame]] = {}
    for cutoff in cutoffs:
        train, later = orders.sides(rows, cutoff)
        model = Recommender(**options).fit(train)
        for task, scores in score_tasks(model, train, later):
            parts.setdefault(task, []).append(scores)
    return {task: Contest.judge(pd.concat(each)) for task, each in parts.items()}


def score_tasks(
    model: Recommender, train: pd.DataFrame, later: pd.DataFrame, with_rules: bool = True
) -> Iterator[tuple[str, pd.DataFrame]]:
    rules = SimpleRules(model._engine.model.ratings) if with_rules else None
    bought = orders.purchases(train)[["user", "item"]].drop_duplicates()
    returning = later[later["user"].isin(train["user"])]
    marked = returning.merge(bought, "left", indicator=True)
    first = marked[marked["_merge"] == "left_only"]
    yield TASKS[0], _score(model, rules, first, users=first["user"].unique())
    order = returning.get("order", returning["date"].dt.date)
    by_date = returning.assign(order=order).sort_values("date", kind="stable")
    following = by_date[by_date["order"] == by_date.groupby("user")["order"].transform("first")]
    users = following["user"].unique()
    yield TASKS[1], _score(model, rules, following, users=users, include_seen=True)
    if "order" in later:
        shown, rest = carts(train, later, 1)
        yield TASKS[2], _score(model, rules, rest, history=shown)


def _score(
    model: Recommender, rules: SimpleRules | None, truth: pd.DataFrame, **request: object
) -> pd.DataFrame:
    """Each list's NDCG. The rules too leave out fees, and what has stopped selling."""
    engine = model._engine
    query = resolve(engine, Request(n=_DEPTH, **request))
    task = CART if "history" in request else LATER
    labels = np.append(engine.model.catalogue.ids.texts, "")
    wanted = truth.astype({"user": str, "item": str}).groupby("user")["item"].agg(set)
    served = model.recommend(n=_DEPTH, **request).astype({"user": str, "item": str})
    lists = {"cfgraph": served.groupby("user")["item"].agg(list)}
    offered = {} if rules is None else rules.offered(task, query.filter.include_seen)
    for name, rule in offered.items():
        top = rules.lists(rule, task, query.users, query.filter, _DEPTH)
        lists[name] = pd.Series(list(labels[top]), pd.Index(query.labels).astype(str))
    gains = 1 / np.log2(np.arange(_DEPTH) + 2)

    def ndcg(listed: list[str], items: set[str]) -> float:
        found = sum(gain for gain, item in zip(gains, listed, strict=False) if item in items)
        return found / gains[: len(items)].sum()

    scores = {
        name: [ndcg(own[user], items) for user, items in wanted.items()]
        for name, own in lists.items()
    }
    return pd.DataFrame(scores)


def run() -> Tables:
    table = [["NDCG@10: cfgraph / best rule", *TASKS]]
    ratios = []
    for name, rows, cutoffs in (*real_shops(), *simulated_shops()):
        found = contests(rows, cutoffs)
        cells = {
            task: f"{each.ours:.3f} / {each.of_rule:.3f}" + " (a loss)" * bool(each.is_lost)
            for task, each in found.items()
        }
        table.append([name, *(cells.get(task, "") for task in TASKS)])
        if not name.startswith("simulated"):
            ratios.append([found[task].ratio for task in TASKS])
    means = np.exp(np.log(ratios).mean(axis=0))
    table.append(["Real shops, geometric mean of the ratios", *(f"{mean:.2f}" for mean in means)])
    yield "small shops", table
