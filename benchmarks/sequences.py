"""The next item of undated histories and sessions, over the whole catalogue."""

import numpy as np
import pandas as pd

from benchmarks import sequence_rules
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
    by_rule = _sports_rules(False), _sports_rules(True), _diginetica_rules()
    best = (max(each.values()) for each in by_rule)
    rows.append(["Best simple rule", *("{:.4f} / {:.4f}".format(*each) for each in best)])
    yield "sequences", [header, *rows]


def _renamed(*frames: pd.DataFrame) -> list[pd.DataFrame]:
    """The files' ids follow first appearance, test rows included, so they must not break ties."""
    ids = np.random.default_rng(0).permutation(max(each["item"].max() for each in frames) + 1)
    return [each.assign(item=ids[each["item"]]) for each in frames]


def _ranks(lists: pd.DataFrame, truth: pd.DataFrame) -> np.ndarray:
    lists = lists.astype({"user": str})
    return truth.astype({"user": str}).merge(lists, "left")["rank"].fillna(np.inf).to_numpy()


def _sports_rows() -> tuple[pd.DataFrame, pd.Series]:
    (rows,) = _renamed(pd.read_csv(DATA / "sports/sequences.csv.gz"))
    return rows, rows.groupby("user").cumcount(ascending=False)


def _at_10(ranks: np.ndarray) -> tuple[float, float]:
    """The hit rate and NDCG."""
    return float(np.mean(ranks <= 10)), float(np.mean((ranks <= 10) / np.log2(ranks + 1)))


def _at_20(ranks: np.ndarray) -> tuple[float, float]:
    """The hit rate and MRR."""
    return float(np.mean(ranks <= 20)), float(np.mean((ranks <= 20) / ranks))


def sports(options: dict, strict: bool = False) -> tuple[float, float]:
    """Strict keeps the second-last item out of the fit too, and gives it as history."""
    rows, from_end = _sports_rows()
    model = Recommender(**options).fit(rows[from_end > strict], ordered=True)
    history = rows[from_end == 1] if strict else None
    return _at_10(_ranks(model.recommend(history=history), rows[from_end == 0]))


def _sports_rules(strict: bool) -> dict[str, tuple[float, float]]:
    rows, from_end = _sports_rows()
    sides = rows[from_end > strict], rows[from_end > 0], rows[from_end == 0]
    return {name: _at_10(each) for name, each in sequence_rules.ranks(*sides, False).items()}


def _diginetica_rows() -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The training rows; and for every prefix of a test session, its rows and the next one."""
    files = (pd.read_csv(DATA / f"diginetica/{part}.csv.gz") for part in ("train", "test"))
    train, test = _renamed(*files)
    test = test.assign(place=test.groupby("user").cumcount())
    truth = test[test["place"] > 0].reset_index(names="query")
    shown = truth[["query", "user", "place"]].merge(test, on="user", suffixes=("", "_shown"))
    shown = shown[shown["place_shown"] < shown["place"]].sort_values(["query", "place_shown"])
    shown, truth = (each.assign(user="q" + each["query"].astype(str)) for each in (shown, truth))
    return train, shown[["user", "item"]], truth[["user", "item"]]


def diginetica(options: dict) -> tuple[float, float]:
    """Repeats are allowed."""
    train, shown, truth = _diginetica_rows()
    model = Recommender(**options).fit(train, ordered=True)
    return _at_20(_ranks(model.recommend(history=shown, n=20, include_seen=True), truth))


def _diginetica_rules() -> dict[str, tuple[float, float]]:
    found = sequence_rules.ranks(*_diginetica_rows(), True)
    return {name: _at_20(each) for name, each in found.items()}
