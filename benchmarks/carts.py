"""What else goes into a cart, beside the simple rules."""

import numpy as np
import pandas as pd

from benchmarks import orders
from benchmarks.common import DATA, Tables
from benchmarks.shop import ndcg
from cfgraph import Recommender
from cfgraph.data.query.request import Request
from cfgraph.model.frames.query import resolve
from cfgraph.ranking.rules import SimpleRules
from cfgraph.ranking.tasks import CART

SETS = {"online-retail": (orders.retail, "2011-10-01"), "grocer": (orders.grocer, "2017-11-01")}
_CARTS = 1500


def run() -> Tables:
    ours = ["cfgraph"]
    best = ["Best simple rule"]
    for read, cutoff in SETS.values():
        train, later = orders.sides(read(), cutoff)
        model = Recommender().fit(train)
        found = cart_quality(model, train, later, 3)
        ours.append(f"{found.pop('cfgraph'):.3f}")
        best.append(f"{max(found.values()):.3f}")
    yield "carts", [["NDCG@10", *SETS], ours, best]

    products = pd.read_parquet(DATA / "grocer/products.parquet")
    rows = [["Catalogue", "Hits", "Lists that follow"]]
    for label, fitted in (("Without", model), ("With", Recommender().fit(train, items=products))):
        hits = len(fitted.recommend().merge(later[["user", "item"]].drop_duplicates()))
        rows.append([label, f"{hits:,}", f"{steered(fitted, train, products):.0%}"])
    rows.append(["Recent best-sellers", f"{best_sellers_hits(train, later):,}", ""])
    yield "product table", rows


def best_sellers_hits(train: pd.DataFrame, later: pd.DataFrame) -> int:
    """Of each customer's ten new items with the most buyers in the last 30 days."""
    lines = orders.purchases(train)
    recent = lines[lines["date"] > lines["date"].max() - pd.Timedelta(days=30)]
    ranking = recent.groupby("item")["user"].nunique().sort_values(ascending=False).index
    taken = later.groupby("user")["item"].agg(set)
    return sum(
        len(taken.get(user, set()) & set(ranking[~ranking.isin(own)][:10]))
        for user, own in lines.groupby("user")["item"]
    )


def carts(
    train: pd.DataFrame, later: pd.DataFrame, size: int, least: int = 1
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Random known items of later orders, and the at least `least` others. `user` is the cart."""
    lines = later[["order", "item"]].drop_duplicates().sample(frac=1, random_state=size)
    lines = lines.assign(is_known=lines["item"].isin(orders.purchases(train)["item"]))
    by_order = lines.groupby("order")["is_known"]
    lines = lines.assign(is_shown=lines["is_known"] & (by_order.cumsum() <= size))
    lines = lines[
        (by_order.transform("sum") >= size) & (by_order.transform("size") >= size + least)
    ]
    chosen = lines["order"].drop_duplicates().sort_values().sample(frac=1, random_state=0)[:_CARTS]
    lines = lines[lines["order"].isin(chosen)]
    lines = lines.assign(user="cart " + lines["order"].astype(str))
    return tuple(lines.loc[lines["is_shown"] == shown, ["user", "item"]] for shown in (True, False))


def cart_quality(
    model: Recommender, train: pd.DataFrame, later: pd.DataFrame, size: int
) -> dict[str, float]:
    shown, rest = carts(train, later, size)
    found = {"cfgraph": ndcg(model.recommend(history=shown), rest, 10)}
    engine = model._engine
    query = resolve(engine, Request(history=shown))
    rules = SimpleRules(engine.model.ratings)
    places = {"user": np.repeat(query.labels, 10), "rank": np.tile(range(1, 11), query.users.size)}
    for name, rule in rules.offered(CART, False).items():
        top = rules.lists(rule, CART, query.users, query.filter, 10)
        items = engine.model.catalogue.ids.labels.take(top.ravel())
        found[name] = ndcg(pd.DataFrame(places).assign(item=items), rest, 10)
    return found


def steered(model: Recommender, train: pd.DataFrame, products: pd.DataFrame) -> float:
    """A known customer puts three items of a category that is new to them in the cart.

    The share of such lists that hold another item of that category.
    """
    category = products.set_index("product_id")["product_category"]
    lines = orders.purchases(train)
    lines = lines.assign(category=lines["item"].map(category)).dropna(subset="category")
    sales = lines.groupby("category")["item"].value_counts()
    sizes = lines["category"].value_counts()
    usual = sizes.index[(sizes >= 300) & (sales.groupby("category").size()[sizes.index] >= 20)]
    random = np.random.default_rng(0)
    wanted = {}
    shown = []
    for user, own in list(lines.groupby("user")["category"])[:400]:
        wanted[user] = random.choice(usual.difference(own.unique()))
        among = sales[wanted[user]]
        picked = random.choice(among.index, 3, replace=False, p=among / among.sum())
        shown += [(user, item) for item in picked]
    lists = model.recommend(history=pd.DataFrame(shown, columns=["user", "item"]))
    follows = lists["item"].map(category) == lists["user"].map(wanted)
    return float(follows.groupby(lists["user"]).any().mean())
