"""Sixty nightly updates beside a fresh fit: the lists, the promises and the time."""

import numpy as np
import pandas as pd

from benchmarks import floors, orders
from benchmarks.common import Tables, seconds
from benchmarks.shop import ndcg
from cfgraph import Recommender

_SETS = {"online-retail": (orders.retail, "2011-09-01"), "grocer": (orders.grocer, "2017-09-01")}
_NIGHTS = 60
_COMPARED_EVERY = 12  # nights


def run() -> Tables:
    header = ["60 nights", "Trainings", "NDCG@10 over a fresh fit's", "Floors that held"]
    table = [[*header, "Violations in `update`'s check", "A night over a fit, in time"]]
    table += [[name, *nights(read(), start)] for name, (read, start) in _SETS.items()]
    yield "refresh", table


def nights(rows: pd.DataFrame, start: str) -> list[str]:
    days = pd.date_range(start, periods=_NIGHTS + 1)
    model = Recommender().fit(rows[rows["date"] < days[0]])
    times, fits, ratios, held, trainings = [], [], [], [], set()
    for night, day in enumerate(days[1:], 1):
        new = rows[rows["date"].between(days[night - 1], day, "left")]
        if len(new):
            times.append(seconds(lambda new=new: model.update(new)))
        trainings.add(model._model.training)
        if night % _COMPARED_EVERY == 0:
            train, later = orders.sides(rows, str(day))
            fresh = Recommender()
            fits.append(seconds(lambda fresh=fresh, train=train: fresh.fit(train)))
            ratios.append(_quality(model, train, later) / _quality(fresh, train, later))
            held += [each.holds for each in floors.segments(model, rows, str(day)).values()]
    violated = sum(each["verdict"] == "violated" for each in model.summary()["track_record"])
    return [
        str(len(trainings) - 1),
        " / ".join(f"{mean:.3f}" for mean in np.mean(ratios, axis=0)),
        f"{sum(held)} of {len(held)}",
        str(violated),
        f"{np.median(times) / np.median(fits):.2f}",
    ]


def _quality(model: Recommender, train: pd.DataFrame, later: pd.DataFrame) -> np.ndarray:
    """For first purchases, and for the next order."""
    known = orders.purchases(train)[["user", "item"]].drop_duplicates()
    later = later[later["user"].isin(known["user"])]
    marked = later[["user", "item"]].drop_duplicates().merge(known, "left", indicator=True)
    following = floors.next_orders(later)[["user", "item"]].drop_duplicates()
    users = later["user"].unique()
    first = ndcg(model.recommend(users), marked[marked["_merge"] == "left_only"], 10)
    return np.array([first, ndcg(model.recommend(users, include_seen=True), following, 10)])
