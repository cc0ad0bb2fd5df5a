"""The next item of undated histories and sessions, over the whole catalogue."""

import numpy as np
import pandas as pd

from benchmarks.common import DATA, Tables
from cfgraph import Recommender

MODELS = {
    "cfgraph": {},
    "cfgraph, `preset=fast`": {"settings": {"preset": "fast"}},
}


def run() -> Tables:
    header = [
        "",
        "sports, hit rate / NDCG at 10",
        "The same, strict",
        "diginetica, hit rate / MRR at 20",
    ]
    rows = [
        [name, *(f"{a:.4f} / {b:.4f}" for a, b in (sports(o), sports(o, True), diginetica(o)))]
        for name, o in MODELS.items()
    ]
    yield "sequences", [header, *rows]


def _renamed(*frames: pd.DataFrame) -> list[pd.DataFrame]:
    """The files' ids follow first appearance, test rows included, so they must not break ties."""
    ids = np.random.default_rng(0).permutation(max(each["item"].max() for each in frames) + 1)
    return [each.assign(item=ids[each["item"]]) for each in frames]


def _ranks(lists: pd.DataFrame, truth: pd.DataFrame) -> np.ndarray:
    lists = lists.astype({"user": str})
    return truth.astype({"user": str}).merge(lists, "left")["rank"].fillna(np.inf).to_numpy()


def sports(options: dict, strict: bool = False) -> tuple[float, float]:
    """Strict keeps the second-last item out of the fit too, and gives it as history."""
    (rows,) = _renamed(pd.read_csv(DATA / "sports/sequences.csv.gz"))
    from_end = rows.groupby("user").cumcount(ascending=False)
    model = Recommender(**options).fit(rows[from_end > strict], ordered=True)
    history = rows[from_end == 1] if strict else None
    ranks = _ranks(model.recommend(history=history), rows[from_end == 0])
    return float(np.mean(ranks <= 10)), float(np.mean(1 / np.log2(ranks + 1)))


def diginetica(options: dict) -> tuple[float, float]:
    """Every prefix of a test session is a query, and repeats are allowed."""
    files = (pd.read_csv(DATA / f"diginetica/{part}.csv.gz") for part in ("train", "test"))
    train, test = _renamed(*files)
    model = Recommender(**options).fit(train, ordered=True)
    test = test.assign(place=test.groupby("user").cumcount())
    truth = test[test["place"] > 0].reset_index(names="query")
    shown = truth[["query", "user", "place"]].merge(test, on="user", suffixes=("", "_shown"))
    shown = shown[shown["place_shown"] < shown["place"]].sort_values(["query", "place_shown"])
    shown, truth = (each.assign(user="q" + each["query"].astype(str)) for each in (shown, truth))
    lists = model.recommend(history=shown[["user", "item"]], n=20, include_seen=True)
    ranks = _ranks(lists, truth[["user", "item"]])
    return float(np.mean(ranks <= 20)), float(np.mean(1 / ranks))
