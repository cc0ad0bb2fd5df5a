"""New items, and what diversity costs, on online-retail with a catalogue made from its own rows."""

import numpy as np
import pandas as pd

from benchmarks.common import DATA, Tables
from cfgraph import Recommender, read_ratings

CUTOFF = "2011-10-01"


def retail() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows, and each item's usual description and price."""
    rows = pd.read_csv(
        DATA / "online-retail/orders.csv.gz",
        dtype={"CustomerID": "Int64"},
        parse_dates=["InvoiceDate"],
    )
    sold = rows[(rows["Quantity"] > 0) & (rows["UnitPrice"] > 0)].dropna(subset="Description")
    by_item = sold.groupby("StockCode")
    items = by_item["Description"].agg(lambda texts: texts.mode()[0]).to_frame("title")
    return rows, items.assign(price=by_item["UnitPrice"].median()).reset_index()


def ndcg(lists: pd.DataFrame, wanted: pd.DataFrame, n: int) -> float:
    hits, counts = lists.merge(wanted[["user", "item"]]), wanted["user"].value_counts()
    gain = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user"]).sum()
    ideal = np.cumsum(1 / np.log2(np.arange(2, n + 2)))[np.minimum(counts, n) - 1]
    return float((gain.reindex(counts.index).fillna(0) / ideal).mean())


def sides(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The training rows; returning customers' first purchases; and the items first sold later."""
    train = rows[rows["InvoiceDate"] < CUTOFF]
    before, after = (
        read_ratings(part).to_frame() for part in (train, rows[rows["InvoiceDate"] >= CUTOFF])
    )
    new = sorted(set(after["item"]) - set(train["StockCode"]))
    wanted = after[after["user"].isin(before["user"])].merge(
        before[["user", "item"]], "left", indicator=True
    )
    return train, wanted[wanted["_merge"] == "left_only"], new


def run() -> Tables:
    rows, items = retail()
    train, wanted, new = sides(rows)
    users, of_new = wanted["user"].unique(), wanted[wanted["item"].isin(new)]
    table = [
        ["Catalogue", "First purchases, NDCG@20", "New items, NDCG@10", "Lists with a new item"]
    ]
    for name, given in (("Without", None), ("With", items)):
        model = Recommender().fit(train, items=given)
        lists = model.recommend(users, n=20)
        among_new = ndcg(model.recommend(of_new["user"].unique(), candidates=new), of_new, 10)
        share = lists[lists["item"].isin(new)]["user"].nunique() / len(users)
        table.append([name, f"{ndcg(lists, wanted, 20):.3f}", f"{among_new:.3f}", f"{share:.1%}"])
    yield "new items", table

    words = items.set_index("StockCode")["title"].str.split().map(set)
    table = [["`--diversity`", "NDCG@10", "Most titles on a list that share two words"]]
    for diversity in (0, 0.4, 0.8):
        lists = model.recommend(users, diversity=diversity)
        alike = lists.groupby("user")["item"].agg(
            lambda own: _largest_family(words.reindex(own).dropna().tolist())
        )
        table.append([str(diversity), f"{ndcg(lists, wanted, 10):.3f}", f"{alike.mean():.1f}"])
    yield "diversity", table


def _largest_family(titles: list[set[str]]) -> int:
    return max(sum(len(own & other) >= 2 or own is other for other in titles) for own in titles)
